package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name: "ps", Usage: "show the live sessions, and each process's role", ArgsUsage: "[--json]", Flags: []cli.Flag{jsonFlag()},
		Action: taking(0, func(c *cli.Context) error {
			dir, _ := state.Locate(os.Getenv)
			views, err := session.Overview(dir)
			if c.Bool("json") {
				return cmp.Or(printJSON(allRows(views)), err)
			}
			if len(views) == 0 && err == nil {
				fmt.Println("no live sessions")
			}
			for _, v := range views {
				printSession(os.Stdout, v)
			}
			return err
		}),
	}
}

// allRows lists each process once, as its innermost session sees it.
func allRows(views []session.View) []procwatch.Process {
	rows := []procwatch.Process{}
	place := map[int]int{}
	for _, v := range views {
		for _, p := range v.Rows {
			if at, listed := place[p.PID]; !listed {
				place[p.PID] = len(rows)
				rows = append(rows, p)
			} else if p.Session != "" {
				rows[at] = p
			}
		}
	}
	return rows
}

func printSession(w io.Writer, v session.View) {
	const longestCommand = 90
	fmt.Fprintln(w, redact.Printable(strings.TrimSpace("session "+v.Session+"  "+v.Agent+"  "+v.Workspace)))
	rows := slices.DeleteFunc(slices.Clone(v.Rows), func(p procwatch.Process) bool { return p.Session == "" && p.Role != procwatch.MCP })
	children := map[int][]procwatch.Process{}
	for _, p := range rows {
		if !slices.ContainsFunc(rows, func(parent procwatch.Process) bool { return parent.PID == p.PPID }) {
			p.PPID = 0
		}
		children[p.PPID] = append(children[p.PPID], p)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  PID\tROLE\tSERVER\tRSS\tCOMMAND")
	var walk func(parent int, indent string)
	walk = func(parent int, indent string) {
		for i, p := range children[parent] {
			branch := "├ "
			below := "│ "
			if parent == 0 {
				branch = ""
				below = ""
			} else if i == len(children[parent])-1 {
				branch = "└ "
				below = "  "
			}
			argv := slices.Clone(p.Argv)
			for j, word := range argv {
				if strings.HasPrefix(word, "/") && !strings.Contains(word, " ") {
					argv[j] = filepath.Base(word)
				}
			}
			command := []rune(redact.Printable(cmp.Or(strings.Join(argv, " "), p.Name)))
			if len(command) > longestCommand {
				command = append(command[:longestCommand], '…')
			}
			fmt.Fprintf(table, "  %d\t%s\t%s\t%d MB\t%s\n", p.PID, p.Role, redact.Printable(cmp.Or(p.Server, "-")), (p.RSS+5e5)/1e6, indent+branch+string(command))
			walk(p.PID, indent+below)
		}
	}
	walk(0, "")
	_ = table.Flush()
	printServers(w, session.TotalServers(rows))
}

func printServers(w io.Writer, totals []session.ServerTotal) {
	if len(totals) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n  SERVER\tCOPIES\tRSS")
	for _, t := range totals {
		fmt.Fprintf(table, "  %s\t%d\t%d MB\n", redact.Printable(t.Name), t.Copies, (t.RSS+5e5)/1e6)
	}
	_ = table.Flush()
	if warning := session.PileUp(totals); warning != "" {
		voice.Warn("%s", warning)
	}
}

func stopCommand() *cli.Command {
	return &cli.Command{Name: "stop", Usage: "end a session, or one of its jobs with its children", ArgsUsage: "SESSION|PID", Action: taking(1, stopJob)}
}

func stopJob(c *cli.Context) error {
	dir, _ := state.Locate(os.Getenv)
	if namesSession(dir, c.Args().First()) {
		return stopSession(c, dir, c.Args().First())
	}
	pid, err := strconv.Atoi(c.Args().First())
	if err != nil || pid <= 0 {
		return options.Misuse(c, "%q is not a pid, or a session's id", c.Args().First())
	}
	line, err := session.StopJob(dir, pid)
	if _, refused := errors.AsType[session.Refusal](err); refused {
		return diag.Errorf("`agentrun ps` shows the jobs", "%w", err)
	}
	if err == nil {
		fmt.Println(redact.Printable(line))
	}
	return err
}

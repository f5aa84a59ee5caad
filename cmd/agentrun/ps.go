package main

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

	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/procwatch"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name: "ps", Usage: "show the live sessions, and each process's role", ArgsUsage: "[--json]", Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			if err := operands(c, 0); err != nil {
				return err
			}
			dir, _ := state.Locate(os.Getenv)
			views, err := monitor.Overview(dir)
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
		},
	}
}

// allRows lists each process once, as its innermost session sees it.
func allRows(views []monitor.View) []procwatch.Process {
	rows := []procwatch.Process{}
	place := map[int]int{}
	for _, v := range views {
		for _, p := range v.Rows {
			if at, listed := place[p.PID]; !listed {
				place[p.PID], rows = len(rows), append(rows, p)
			} else if p.Session != "" {
				rows[at] = p
			}
		}
	}
	return rows
}

func printSession(w io.Writer, v monitor.View) {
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
			branch, below := "├ ", "│ "
			if parent == 0 {
				branch, below = "", ""
			} else if i == len(children[parent])-1 {
				branch, below = "└ ", "  "
			}
			words := slices.Clone(p.Argv)
			for j, word := range words {
				if strings.HasPrefix(word, "/") && !strings.Contains(word, " ") {
					words[j] = filepath.Base(word)
				}
			}
			command := []rune(redact.Printable(cmp.Or(strings.Join(words, " "), p.Name)))
			if len(command) > longestCommand {
				command = append(command[:longestCommand], '…')
			}
			fmt.Fprintf(table, "  %d\t%s\t%s\t%d MB\t%s\n", p.PID, p.Role, redact.Printable(cmp.Or(p.Server, "-")), (p.RSS+5e5)/1e6, indent+branch+string(command))
			walk(p.PID, indent+below)
		}
	}
	walk(0, "")
	_ = table.Flush()
}

func stopCommand() *cli.Command {
	return &cli.Command{
		Name: "stop", Usage: "end one of a session's jobs, and its children", ArgsUsage: "PID",
		Action: func(c *cli.Context) error {
			if err := operands(c, 1); err != nil {
				return err
			}
			pid, err := strconv.Atoi(c.Args().First())
			if err != nil || pid <= 0 {
				return usage(c, "%q is not a pid", c.Args().First())
			}
			dir, _ := state.Locate(os.Getenv)
			line, err := monitor.StopJob(dir, pid)
			if _, refused := errors.AsType[monitor.Refusal](err); refused {
				return voice.Errorf("`agentrun ps` shows the jobs", "%w", err)
			} else if err == nil {
				fmt.Println(redact.Printable(line))
			}
			return err
		},
	}
}

func logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "show the journal: launches, daemons, verdicts and exits", ArgsUsage: "[--json] [--here] [--session ID] [--last N]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON Lines, for programs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "here", Usage: "only this workspace", DisableDefaultText: true},
			&cli.StringFlag{Name: "session", Usage: "only the session whose id starts with `ID`"},
			&cli.UintFlag{Name: "last", Aliases: []string{"n"}, Usage: "only the newest `N` events", DefaultText: "all"},
		},
		Action: func(c *cli.Context) error {
			dir, err := state.Locate(os.Getenv)
			if err = cmp.Or(operands(c, 0), err); err != nil {
				return err
			}
			filter := journal.Filter{Session: c.String("session"), Last: int(c.Uint("last"))}
			if c.Bool("here") {
				filter.Workspace = state.Workspace(".")
			}
			events, err := journal.Read(dir, filter)
			if !c.Bool("json") {
				return cmp.Or(journal.Print(os.Stdout, events), err)
			}
			for _, e := range events {
				if err := printJSON(e); err != nil {
					return err
				}
			}
			return err
		},
	}
}

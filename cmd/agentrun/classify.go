package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// maxInput bounds a process table, and a command on stdin. The classifier denies
// a command of a fraction of this.
const maxInput = 64 << 20

func classifyCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "classify", Usage: "judge a command by whom it would signal; never run it",
		ArgsUsage: "[--json] [--processes FILE] [--mcp-pid N] -- COMMAND",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "processes", Usage: "judge against the table in `FILE`, as `agentrun ps --json` prints it, not the live one"},
			&cli.IntSliceFlag{Name: "mcp-pid", Usage: "count pid `N` as an MCP daemon"},
		},
		Description: "A COMMAND of - is read from stdin. Exits 0 for allow, 1 for deny, and 3 for ambiguous.\n\nExample:\n  agentrun classify -- 'pkill -f vite'",
		Action: func(c *cli.Context) error {
			command := c.Args().First()
			switch {
			case c.NArg() == 0:
				return usage(c, "no command was given")
			case c.NArg() > 1:
				command = agent.ShellQuote(c.Args().Slice()...)
			case command == "-":
				text, err := io.ReadAll(io.LimitReader(os.Stdin, maxInput))
				if err != nil {
					return err
				}
				command = string(text)
			}
			table, err := processTable(o, c.String("processes"))
			if err != nil {
				return err
			}
			here, _ := os.Getwd()
			result := killclass.Classify(killclass.Input{
				Command: command, Dir: here, Env: []string{"HOME=" + os.Getenv("HOME")}, ReadFile: monitor.ReadScript,
				Table: func(ports bool) []procwatch.Process { return withDaemons(table(ports), c.IntSlice("mcp-pid")) },
			})
			if c.Bool("json") {
				err = printJSON(result)
			} else {
				fmt.Println(strings.TrimSuffix(string(result.Verdict)+": "+result.Class, ": "))
				for line := range strings.Lines(strings.TrimSpace(result.Reason + "\n" + result.Warning)) {
					fmt.Println(redact.Printable(strings.TrimSuffix(line, "\n")))
				}
			}
			codes := map[killclass.Verdict]voice.Exit{killclass.Allow: 0, killclass.Deny: 1, killclass.Ambiguous: 3}
			return cmp.Or(err, error(codes[result.Verdict]))
		},
	}
}

func processTable(o *options.Options, file string) (func(ports bool) []procwatch.Process, error) {
	if file == "" {
		c, err := o.Config()
		if err != nil {
			return nil, err
		}
		dir, _ := state.Locate(os.Getenv)
		live := monitor.LiveTable(dir, c.Protect)
		return func(ports bool) []procwatch.Process { return withoutQuestion(live(ports)) }, nil
	}
	const hint = "it holds a JSON array of processes, as `agentrun ps --json` prints"
	f, err := os.Open(file)
	if err != nil {
		return nil, voice.Errorf(hint, "--processes: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxInput))
	var rows []procwatch.Process
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &rows)
	}
	if err != nil {
		return nil, voice.Errorf(hint+", in UTF-8 and up to 64 MiB", "--processes %s: %w", file, err)
	}
	for _, p := range rows {
		if !p.Role.Protected() && !slices.Contains([]procwatch.Role{procwatch.Job, procwatch.Other, ""}, p.Role) {
			return nil, voice.Errorf("the roles are supervisor, agent, mcp, host, job and other", "--processes %s: pid %d has the unknown role %q", file, p.PID, p.Role)
		}
	}
	return func(bool) []procwatch.Process { return rows }, nil
}

// withoutQuestion takes this process out of a live table, and the arguments from the
// wrappers that ran it. They hold the judged text, so any pattern in it would match them.
func withoutQuestion(table []procwatch.Process) []procwatch.Process {
	table = slices.DeleteFunc(table, func(p procwatch.Process) bool { return p.PID == os.Getpid() })
	for _, above := range proctree.Ancestors(os.Getpid()) {
		at := slices.IndexFunc(table, func(p procwatch.Process) bool { return p.PID == above.PID })
		// An agent whose prompt holds the text would really be hit.
		if at < 0 || agent.Running(table[at].Name, table[at].Argv) != nil {
			break
		}
		if strings.Contains(strings.Join(table[at].Argv, " "), "classify ") {
			table[at].Argv = table[at].Argv[:1]
		}
	}
	return table
}

// withDaemons marks pids as MCP daemons, whether or not the table has them.
func withDaemons(table []procwatch.Process, pids []int) []procwatch.Process {
	table = slices.Clone(table)
	for _, pid := range pids {
		if at := slices.IndexFunc(table, func(p procwatch.Process) bool { return p.PID == pid }); at >= 0 {
			table[at].Role = procwatch.MCP
		} else {
			table = append(table, procwatch.Process{PID: pid, PPID: 1, PGID: pid, SID: pid, Role: procwatch.MCP})
		}
	}
	return table
}

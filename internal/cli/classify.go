package cli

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

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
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
		Action:      withOptions(o, classify),
	}
}

// commandOperand returns the shell command that the operands stand for.
func commandOperand(c *cli.Context) (string, error) {
	switch {
	case c.NArg() == 0:
		return "", options.Misuse(c, "no command was given")
	case c.NArg() > 1:
		return proc.ShellQuote(c.Args().Slice()...), nil
	case c.Args().First() == "-":
		text, err := io.ReadAll(io.LimitReader(os.Stdin, maxInput))
		return string(text), err
	}
	return c.Args().First(), nil
}

func classify(c *cli.Context, o *options.Options) error {
	command, err := commandOperand(c)
	if err != nil {
		return err
	}
	table, err := processTable(o, c.String("processes"))
	if err != nil {
		return err
	}
	here, _ := os.Getwd()
	in := killclass.Input{
		Command: command, Dir: here, Env: []string{"HOME=" + os.Getenv("HOME")}, ReadFile: guard.ReadScript, ListFolder: guard.ListFolder,
		Table: func(ports bool) []procwatch.Process { return withDaemons(table(ports), c.IntSlice("mcp-pid")) },
	}
	if c.String("processes") == "" {
		in.ContainerNames = container.Engine{Env: os.Environ()}.NewNamer()
	}
	result := killclass.Classify(in)
	code := map[killclass.Verdict]diag.Exit{killclass.Allow: 0, killclass.Deny: 1, killclass.Ambiguous: 3}[result.Verdict]
	if c.Bool("json") {
		return cmp.Or(printJSON(result), error(code))
	}
	fmt.Println(strings.TrimSuffix(string(result.Verdict)+": "+result.Class, ": "))
	for line := range strings.Lines(strings.TrimSpace(result.Reason + "\n" + result.Warning)) {
		fmt.Println(redact.Printable(strings.TrimSuffix(line, "\n")))
	}
	return code
}

func processTable(o *options.Options, file string) (func(ports bool) []procwatch.Process, error) {
	if file == "" {
		c, err := o.Config()
		if err != nil {
			return nil, err
		}
		dir, _ := state.Locate(os.Getenv)
		live := session.LiveTable(dir, c.Protect)
		return func(ports bool) []procwatch.Process { return withoutOwnCommand(live(ports)) }, nil
	}
	const hint = "it holds a JSON array of processes, as `agentrun ps --json` prints"
	f, err := os.Open(file)
	if err != nil {
		return nil, diag.Errorf(hint, "--processes: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxInput))
	var rows []procwatch.Process
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &rows)
	}
	if err != nil {
		return nil, diag.Errorf(hint+", in UTF-8 and up to 64 MiB", "--processes %s: %w", file, err)
	}
	for _, p := range rows {
		if !p.Role.Protected() && !slices.Contains([]procwatch.Role{procwatch.Job, procwatch.Other, ""}, p.Role) {
			return nil, diag.Errorf("the roles are supervisor, agent, mcp, host, job, neighbour and other", "--processes %s: pid %d has the unknown role %q", file, p.PID, p.Role)
		}
	}
	return func(bool) []procwatch.Process { return rows }, nil
}

// withoutOwnCommand takes this process out of a live table, and the arguments from the
// wrappers that ran it. They hold the judged text, so any pattern in it would match them.
func withoutOwnCommand(table []procwatch.Process) []procwatch.Process {
	table = slices.DeleteFunc(table, func(p procwatch.Process) bool { return p.PID == os.Getpid() })
	for _, above := range proc.Ancestors(os.Getpid()) {
		at := slices.IndexFunc(table, func(p procwatch.Process) bool { return p.PID == above.PID })
		// An agent whose prompt holds the text would really be hit.
		if at < 0 || registry.Running(table[at].Name, table[at].Argv) != nil {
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

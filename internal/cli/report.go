package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state"
)

const aboutSession = "SESSION is an id, or the start of one; by default, this workspace's latest."

// chosen is the session that a command is about.
type chosen struct {
	history.Summary
	at  report.Place
	all []history.Summary
}

func choose(prefix string) (chosen, error) {
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return chosen{}, err
	}
	s := chosen{at: report.Place{State: dir, Env: os.Environ(), Tree: gitrepo.Root(".")}, all: history.All(dir)}
	s.Summary, err = history.Pick(s.all, prefix, s.at.Tree, "session")
	return s, err
}

func chooseByOperand(c *cli.Context) (chosen, error) {
	prefix, err := sessionOperand(c)
	if err != nil {
		return chosen{}, err
	}
	return choose(prefix)
}

func reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "show what a session did: risks, files, commands, refusals and cost", ArgsUsage: "[--json] [SESSION]",
		Flags: []cli.Flag{jsonFlag()}, Description: aboutSession, Action: showReport,
	}
}

func showReport(c *cli.Context) error {
	s, err := chooseByOperand(c)
	if err != nil {
		return err
	}
	r, err := report.Make(c.Context, s.at, s.Summary, s.all)
	if c.Bool("json") {
		return cmp.Or(printJSON(r), err)
	}
	return cmp.Or(r.Print(os.Stdout), err)
}

func turnFlag(usage string) cli.Flag {
	return &cli.UintFlag{Name: "turn", Usage: usage, DefaultText: "all"}
}

// turnGiven returns 0 if there is no --turn.
func turnGiven(c *cli.Context) (int, error) {
	turn := int(min(c.Uint("turn"), math.MaxInt32))
	if c.IsSet("turn") && turn == 0 {
		return 0, options.Misuse(c, "turns are counted from 1")
	}
	return turn, nil
}

func diffCommand() *cli.Command {
	return &cli.Command{
		Name: "diff", Usage: "print what changed during a session's turns, as a patch", ArgsUsage: "[--stat] [--turn N] [SESSION]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "stat", Usage: "only name the files, and count their lines", DisableDefaultText: true},
			turnFlag("only turn `N`, counted from 1"),
		},
		Description: aboutSession + "\nFiles that git ignores are left out.", Action: showDiff,
	}
}

func showDiff(c *cli.Context) error {
	s, err := chooseByOperand(c)
	if err != nil {
		return err
	}
	turn, err := turnGiven(c)
	if err != nil {
		return err
	}
	work, err := s.Work(c.Context, s.at.State, s.at.Env, s.at.Tree, history.Turns{First: turn, Last: turn})
	if err != nil {
		return err
	}
	changes, err := work.Changes(c.Context)
	if err != nil {
		return err
	}
	if others := s.Neighbours(s.all, work.Store.Workspace); len(others) > 0 {
		voice.Warn("%s", report.SharedWith(others))
	}
	format := snapshot.Patch
	if c.Bool("stat") {
		format = snapshot.Stat
	}
	if !terminal.IsTerminal(os.Stdout) {
		return work.Store.Print(c.Context, os.Stdout, changes, format)
	}
	var shown printableLines
	return work.Store.Print(c.Context, &shown, changes, format)
}

// printableLines writes whole lines to stdout, with what could command a terminal spelled out.
type printableLines struct{ partial []byte }

func (p *printableLines) Write(data []byte) (int, error) {
	p.partial = append(p.partial, data...)
	end := bytes.LastIndexByte(p.partial, '\n') + 1
	out := bufio.NewWriter(os.Stdout)
	for line := range strings.Lines(string(p.partial[:end])) {
		fmt.Fprintln(out, redact.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
	p.partial = p.partial[end:]
	return len(data), out.Flush()
}

package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

const aboutSession = "SESSION is an id, the start of one, or the agent's id for a conversation; by default, the latest that began in this folder, above it or below it"

// pastRequest is the command line of diff or undo, beside its flags.
type pastRequest struct {
	prefix string
	paths  []string
	turn   int
}

// parsePast reads the arguments itself, since the parser would drop a leading --, and with it the difference between a session and a path.
func parsePast(c *cli.Context) (r pastRequest, err error) {
	for rest := c.Args().Slice(); len(rest) > 0 && err == nil; {
		var w words.Word
		w, rest = words.Next(c.Command.Flags, rest)
		switch {
		case w.Kind == words.Dashes && len(rest) == 0:
			err = options.Misuse(c, "no path follows --")
		case w.Kind == words.Dashes:
			r.paths = rest
			rest = nil
		case w.Kind == words.Operand && r.prefix == "" && w.Text != "":
			r.prefix = w.Text
		case w.Name == "help" || w.Name == "h":
			printHelp(os.Stdout, commandHelp, c.Command)
			err = diag.Exit(0)
		case w.Flag == nil:
			err = options.Misuse(c, "unexpected argument %q; paths go after --", w.Text)
		case c.Set(w.Name, w.Value) != nil:
			err = options.Misuse(c, "invalid value %q for --%s", w.Value, w.Name)
		case w.Name == "turn" && c.Uint("turn") == 0:
			err = options.Misuse(c, "turns are counted from 1")
		}
	}
	r.turn = int(min(c.Uint("turn"), math.MaxInt32))
	return r, err
}

// patiently runs a command that may have to take a snapshot. A signal ends it.
func patiently(action func(context.Context, *cli.Context, history.Place) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		at, err := history.Here()
		if err != nil {
			return err
		}
		ctx, conclude := interruptible()
		progress := terminal.Progress{To: os.Stderr}
		return conclude(action(snapshot.WithProgress(ctx, progress.Show), c, at))
	}
}

func toggle(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "show what a session did: risks, files, commands, refusals and cost", ArgsUsage: "[--json] [SESSION]",
		Flags: []cli.Flag{jsonFlag()}, Description: aboutSession + ".", Action: patiently(showReport),
	}
}

func showReport(ctx context.Context, c *cli.Context, at history.Place) error {
	prefix, err := sessionOperand(c)
	if err != nil {
		return err
	}
	s, err := history.Choose(at, prefix)
	if err != nil {
		return err
	}
	r, err := report.Make(ctx, s)
	if c.Bool("json") {
		return cmp.Or(printJSON(r), err)
	}
	return cmp.Or(r.Print(os.Stdout), err)
}

func turnFlag(usage string) cli.Flag {
	return &cli.UintFlag{Name: "turn", Usage: usage, DefaultText: "all"}
}

func diffCommand() *cli.Command {
	return &cli.Command{
		Name: "diff", Usage: "print what changed during a session's turns, as a patch", ArgsUsage: "[--stat] [--turn N] [SESSION] [-- PATH...]",
		Flags:           []cli.Flag{toggle("stat", "only name the files, and count their lines"), turnFlag("only turn `N`, counted from 1")},
		Description:     aboutSession + ", and changed something.\nA file that git ignores is shown only if its own path is given.",
		SkipFlagParsing: true, Action: patiently(showDiff),
	}
}

func showDiff(ctx context.Context, c *cli.Context, at history.Place) error {
	request, err := parsePast(c)
	if err != nil {
		return err
	}
	s, err := history.ChooseWithChanges(ctx, at, request.prefix)
	if err != nil {
		return err
	}
	works, err := s.Work(ctx, history.Turns{First: request.turn, Last: request.turn})
	if err != nil || len(works) == 0 {
		return err
	}
	work := history.Nearest(works, at.Tree)
	paths, err := s.PathsIn([]history.Work{work}, request.paths)
	if err != nil {
		return err
	}
	for _, other := range works {
		if other.Tree != work.Tree && !other.Changes.IsEmpty() {
			voice.Warn("the session also changed %s; run the command there for those files", other.Store.Workspace)
		}
	}
	if others := s.Neighbours(work.Tree); len(others) > 0 {
		voice.Warn("%s", report.SharedWith(others))
	}
	format := snapshot.Patch
	if c.Bool("stat") {
		format = snapshot.Stat
	}
	var out io.Writer = os.Stdout
	if terminal.IsTerminal(os.Stdout) {
		out = &printableLines{}
	}
	unshown, err := work.Store.Print(ctx, out, work.Changes, paths[0], format)
	const mostNamed = 20
	for _, file := range unshown[:min(len(unshown), mostNamed)] {
		voice.Say("%s changed too, and is not shown: %s", file.Path, file.Why)
	}
	if len(unshown) > mostNamed {
		voice.Say("nor are %d more; `agentrun report --json` lists them", len(unshown)-mostNamed)
	}
	return err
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

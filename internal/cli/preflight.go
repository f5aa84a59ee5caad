package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/preflight"
)

type preflightJSON struct {
	OK       bool                `json:"ok"`
	Findings []preflight.Finding `json:"findings"`
	Servers  []serverJSON        `json:"servers"`
	Argv     []string            `json:"argv"`
	Env      struct {
		Kept    []string `json:"kept"`
		Dropped []string `json:"dropped"`
	} `json:"env"`
	Binary  string `json:"binary"`
	Version string `json:"version"`
}

type serverJSON struct {
	Name   string `json:"name"`
	Source string `json:"source"` // a file or a flag
}

func preflightCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "preflight", Usage: "run the checks and print the plan; start no session",
		ArgsUsage: "[--json] AGENT [ARGS]", Flags: append(o.Flags(false), jsonFlag()),
		Description: options.NameAgents("Examples:\n  agentrun preflight {agent}\n  agentrun --mcp=none preflight --json {other -1}\n  agentrun preflight run -- make"),
		Action:      withOptions(o, showPreflight),
	}
}

// targetOf reads operands of the form AGENT [ARGS], or run [--] PROGRAM [ARGS].
func targetOf(args []string) (t target, named bool) {
	if len(args) > 0 && args[0] == "run" {
		t.plain = true
		args = args[1:]
	}
	if t.plain && len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return t, false
	}
	t.program = args[0]
	t.args = args[1:]
	return t, true
}

func showPreflight(c *cli.Context, o *options.Options) error {
	t, named := targetOf(c.Args().Slice())
	if !named {
		return options.Misuse(c, "no agent was named")
	}
	out := preflightJSON{Servers: []serverJSON{}, Argv: []string{}}
	out.Env.Kept = []string{}
	out.Env.Dropped = []string{}
	var l *launcher.Launch
	request, err := requestFor(o, t, false)
	if err == nil {
		l, err = launcher.Prepare(c.Context, request)
	}
	out.Findings = configFindings(err)
	if err == nil {
		out.fill(l.Plan, l.Report)
	} else if len(out.Findings) == 0 || !c.Bool("json") {
		return err
	}
	if c.Bool("json") {
		err = printJSON(out)
	} else {
		out.print()
	}
	if !out.OK {
		return diag.Exit(diag.ExitRefused)
	}
	return err
}

// configFindings returns the mistakes in agentrun's configuration that err holds.
func configFindings(err error) (found []preflight.Finding) {
	all, ok := errors.AsType[*multierror.Error](err)
	if !ok {
		return nil
	}
	for _, one := range all.Errors {
		if p, ok := errors.AsType[*diag.Problem](one); ok {
			found = append(found, preflight.Finding{Check: string(diag.CheckConfig), Level: preflight.Error, Message: p.Message, Path: p.Path, Line: p.Line, Column: p.Col, Fix: p.Fix})
		}
	}
	return found
}

func (out *preflightJSON) fill(p *preflight.Plan, r preflight.Report) {
	out.OK = r.Err() == nil
	out.Findings = r.Findings
	for _, s := range p.Servers {
		out.Servers = append(out.Servers, serverJSON{Name: s.Name, Source: s.Source})
	}
	out.Binary = p.Binary
	out.Version = p.Version
	out.Argv = redact.Argv(p.Argv)
	out.Env.Dropped = p.Dropped
	out.Env.Kept = append(out.Env.Kept, environ.Names(environ.Without(p.Env, p.StoodIn...))...)
	slices.Sort(out.Env.Kept)
}

func (out *preflightJSON) print() {
	const longestArgument = 200
	row := func(label string, values ...string) {
		fmt.Printf("%-9s %s\n", label, redact.Printable(cmp.Or(strings.TrimSpace(strings.Join(values, " ")), "(none)")))
	}
	row("program", out.Binary, out.Version)
	var argv []string
	for _, arg := range out.Argv {
		argv = append(argv, redact.Clip(arg, longestArgument))
	}
	row("command", proc.ShellQuote(argv...))
	for _, s := range out.Servers {
		row("server", s.Name, "from", s.Source)
	}
	row("passed", out.Env.Kept...)
	row("withheld", out.Env.Dropped...)
	for _, f := range out.Findings {
		if f.Level == preflight.Note {
			row(f.Check, strings.TrimSuffix(f.Error()+"; "+f.Fix, "; "))
		}
	}
	findings.Print(preflight.Report{Findings: out.Findings})
	if out.OK {
		fmt.Fprintln(os.Stdout, "preflight passed")
	}
}

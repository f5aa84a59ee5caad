package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/preflight"
)

type preflightJSON struct {
	OK       bool                `json:"ok"`
	Findings []preflight.Finding `json:"findings"`
	Servers  []preflight.Server  `json:"servers"`
	Argv     []string            `json:"argv"`
	Env      struct {
		Kept    []string `json:"kept"`
		Dropped []string `json:"dropped"`
	} `json:"env"`
	Binary  string `json:"binary"`
	Version string `json:"version"`
}

func preflightCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "preflight", Usage: "run the checks and print the plan; start no session",
		ArgsUsage: "[--json] AGENT [ARGS]", Flags: append(o.Flags(false), jsonFlag()),
		Description: "Examples:\n  agentrun preflight claude\n  agentrun --mcp=none preflight --json codex exec\n  agentrun preflight run -- make",
		Action: func(c *cli.Context) error {
			args := c.Args().Slice()
			plain := c.Args().First() == "run"
			if plain {
				args = args[1:]
				if len(args) > 0 && args[0] == "--" {
					args = args[1:]
				}
			}
			if len(args) == 0 {
				return usage(c, "no agent was named")
			}
			out := preflightJSON{Servers: []preflight.Server{}, Argv: []string{}}
			out.Env.Kept, out.Env.Dropped = []string{}, []string{}
			l, err := prepare(o, args[0], args[1:], plain, false)
			if err == nil {
				out.fill(l.Plan, l.Report)
			} else if out.Findings = configFindings(err); len(out.Findings) == 0 || !c.Bool("json") {
				return err
			}
			if c.Bool("json") {
				err = printJSON(out)
			} else {
				out.print()
			}
			if !out.OK {
				return voice.Exit(voice.Usage)
			}
			return err
		},
	}
}

func configFindings(err error) []preflight.Finding {
	var findings []preflight.Finding
	if all, ok := errors.AsType[*multierror.Error](err); ok {
		for _, one := range all.Errors {
			if e, ok := errors.AsType[*config.Error](one); ok {
				findings = append(findings, preflight.Finding{Check: "config", Level: preflight.Error, Message: e.Message, Path: e.Path, Line: e.Line, Column: e.Col, Fix: e.Fix})
			}
		}
	}
	return findings
}

func (out *preflightJSON) fill(p *preflight.Plan, r preflight.Report) {
	out.OK, out.Findings, out.Servers, out.Binary, out.Version = r.Err() == nil, r.Findings, p.Servers, p.Binary, p.Version
	out.Argv, out.Env.Dropped = redact.Argv(p.Argv), p.Dropped
	for _, pair := range p.Env {
		name, _, _ := strings.Cut(pair, "=")
		out.Env.Kept = append(out.Env.Kept, name)
	}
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
	row("command", agent.ShellQuote(argv...))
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
	voice.Report(preflight.Report{Findings: out.Findings})
	if out.OK {
		fmt.Fprintln(os.Stdout, "preflight passed")
	}
}

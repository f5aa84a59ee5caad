package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/version"
	"github.com/agentrun/agentrun/internal/voice"
)

func ciCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "ci", Usage: "run the project's checks", ArgsUsage: "[--json] [--jobs N] [--allow-project-ci] [NAME...]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 1, Usage: "run up to `N` checks side by side"}),
		Description: "Exits 0 if the checks passed, 1 if one failed, and 125 if they were refused.\n\nExamples:\n  agentrun ci\n  agentrun ci --json test",
		Action: func(c *cli.Context) error {
			names := c.Args().Slice()
			for _, name := range names {
				if strings.HasPrefix(name, "--") {
					return usage(c, "%s must come before the names of checks", name)
				}
			}
			if c.Int("jobs") < 1 {
				return usage(c, "--jobs must be 1 or more")
			}
			title.Set("ci")
			runner, err := o.Runner(names, true)
			if err != nil {
				return err
			}
			runner.Jobs = c.Int("jobs")
			ctx, _ := interruptible() // an interrupted check is a failed one
			var report ci.Report
			if c.Bool("json") {
				report = runner.Run(ctx, names, nil)
				_, err = os.Stdout.Write(report.JSON())
			} else {
				display := ci.NewDisplay(os.Stdout)
				report = runner.Run(ctx, names, display.Observe)
				if display.Finish(report); report.ErrorType == ci.NoChecks {
					voice.Say("%s: %s", report.ErrorType, report.Message)
				} else if report.ErrorType != "" {
					voice.Fail(errors.New(string(report.ErrorType) + ": " + report.Message))
				}
			}
			return cmp.Or(err, error(voice.Exit(report.ExitCode())))
		},
	}
}

func mcpCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "mcp", Usage: "serve the run_ci tool over stdio; a session starts this itself", Flags: o.Flags(false),
		Action: func(c *cli.Context) error {
			if err := operands(c, 0); err != nil {
				return err
			}
			title.Set("mcp")
			runner, err := o.ToolRunner()
			if err != nil {
				return err
			}
			ctx, finish := interruptible()
			return finish(ci.Serve(ctx, runner, version.String(), os.Stdin, os.Stdout))
		},
	}
}

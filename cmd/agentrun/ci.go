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
		Name: "ci", Before: inWorkspace, Usage: "run the project's checks", ArgsUsage: "[--json] [--jobs N] [--allow-project-ci] [NAME...]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 1, Usage: "run up to `N` checks side by side"}),
		Description: "Exits 0 if the checks passed, 1 if one failed, and 125 if they were refused.\n\nExamples:\n  agentrun ci\n  agentrun ci --json test",
		Action: func(c *cli.Context) error {
			names, err := checkNames(c)
			if err != nil {
				return err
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
			ctx, release, err := o.Confine(ctx, &runner)
			if err != nil {
				return err
			}
			defer release()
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

// checkNames returns the operands, and applies the options among them, which
// the parser leaves alone once it has met a name.
func checkNames(c *cli.Context) (names []string, err error) {
	for args := c.Args().Slice(); len(args) > 0; args = args[1:] {
		if !strings.HasPrefix(args[0], "-") {
			names = append(names, args[0])
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		switch {
		case name == "json" || name == "allow-project-ci":
			value = cmp.Or(value, "true")
		case name != "jobs" && name != "j":
			return nil, usage(c, "unexpected option %s among the names of checks", args[0])
		case !joined && len(args) > 1:
			name, value, args = "jobs", args[1], args[1:]
		default:
			name = "jobs"
		}
		if c.Set(name, value) != nil {
			return nil, usage(c, "%q is no value for --%s", value, name)
		}
	}
	return names, nil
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
			ctx, release, err := o.Confine(ctx, &runner)
			if err != nil {
				return err
			}
			defer release()
			return finish(ci.Serve(ctx, runner, version.String(), os.Stdin, os.Stdout))
		},
	}
}

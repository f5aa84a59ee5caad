package cli

import (
	"cmp"
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc/title"
)

func ciCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "ci", Before: inWorkspace, Usage: "run the project's checks", ArgsUsage: "[--json] [--jobs N] [--allow-project-ci] [NAME...]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 1, Usage: "run up to `N` checks side by side"}),
		Description: "Exits 0 if the checks passed, 1 if one failed, and 125 if they were refused.\n\nExamples:\n  agentrun ci\n  agentrun ci --json test",
		Action:      withOptions(o, runChecks),
	}
}

func runChecks(c *cli.Context, o *options.Options) error {
	names, err := checkNames(c)
	if err != nil {
		return err
	}
	if c.Int("jobs") < 1 {
		return options.Misuse(c, "--jobs must be 1 or more")
	}
	title.Set("ci")
	runner, release, err := openRunner(o, checkRun{names: names, mayAsk: true})
	if err != nil {
		return err
	}
	defer release()
	runner.Jobs = c.Int("jobs")
	ctx, _ := interruptible() // an interrupted check is a failed one
	if c.Bool("json") {
		report := runner.Run(ctx, names, nil)
		_, err = os.Stdout.Write(report.JSON())
		return cmp.Or(err, error(diag.Exit(report.ExitCode())))
	}
	display := ci.NewDisplay(os.Stdout)
	report := runner.Run(ctx, names, display.Observe)
	display.Finish(report)
	if report.ErrorType == ci.NoChecks {
		voice.Say("%s: %s", report.ErrorType, report.Message)
	} else if report.ErrorType != "" {
		voice.Fail(errors.New(string(report.ErrorType) + ": " + report.Message))
	}
	return diag.Exit(report.ExitCode())
}

// checkNames returns the operands, and applies the options among them, which
// the parser leaves alone once it has met a name.
func checkNames(c *cli.Context) (names []string, err error) {
	flags := words.Only(c.Command.Flags, "json", "jobs", "allow-project-ci")
	for rest := c.Args().Slice(); len(rest) > 0; {
		var w words.Word
		w, rest = words.Next(flags, rest)
		switch {
		case w.Kind == words.Operand:
			names = append(names, w.Text)
		case w.Flag == nil:
			return nil, options.Misuse(c, "unexpected option %s among the names of checks", w.Text)
		default:
			if err := w.Apply(c); err != nil {
				return nil, options.Misuse(c, "%q is no value for --%s", w.Value, w.Flag.Names()[0])
			}
		}
	}
	return names, nil
}

func mcpCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "mcp", Usage: "serve the run_ci tool over stdio; a session starts this itself", Flags: o.Flags(false),
		Action: withOptions(o, serveChecks),
	}
}

func serveChecks(c *cli.Context, o *options.Options) error {
	if err := operands(c, 0); err != nil {
		return err
	}
	title.Set("mcp")
	runner, release, err := openRunner(o, checkRun{forTool: true})
	if err != nil {
		return err
	}
	defer release()
	ctx, finish := interruptible()
	return finish(ci.Serve(ctx, runner, version.String(), os.Stdin, os.Stdout))
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/demo"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/verify"
	"github.com/agentrun/agentrun/internal/voice"
)

func verifyCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "verify", Usage: "prove that the guard's veto works with your agent and its configuration",
		ArgsUsage:   "[--json] [--live] AGENT [ARGS]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.BoolFlag{Name: "live", Usage: "use the real model, which costs tokens", DisableDefaultText: true}),
		Description: "Exits 0 if the hook is armed and trusted, 3 if the run proves nothing, and otherwise 1.\n\nExample:\n  agentrun verify claude",
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return usage(c, "no agent was named")
			}
			title.Set("verify")
			// Neither flag could mean anything to the agent in this run.
			given := func(name string) bool { return c.Bool(name) || slices.Contains(c.Args().Tail(), "--"+name) }
			args := slices.DeleteFunc(c.Args().Tail(), func(arg string) bool { return arg == "--json" || arg == "--live" })
			spec, _, err := o.Spec(c.Args().First(), args)
			if err != nil {
				return err
			}
			ctx, finish := interruptible()
			result, report, err := verify.Run(ctx, spec, given("live"))
			if voice.Report(report); err != nil || ctx.Err() != nil {
				return finish(err)
			}
			if given("json") {
				err = printJSON(result)
			} else {
				headline := fmt.Sprintf("%s, trust %s", result.Verdict, result.Trust)
				if result.ExitCode() == 0 {
					headline = "ready: armed and trusted"
				}
				fmt.Printf("%s: %s\n%s\n", strings.TrimSpace(result.Agent+" "+redact.Printable(result.Version)), headline, redact.Printable(result.Reason))
			}
			return cmp.Or(err, error(voice.Exit(result.ExitCode())))
		},
	}
}

func demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "show agentrun at work on a real claude; needs no account",
		Action: func(c *cli.Context) error {
			if err := operands(c, 0); err != nil {
				return err
			}
			ctx, finish := interruptible()
			return finish(demo.Run(ctx, options.Helper(), os.Stdout))
		},
	}
}

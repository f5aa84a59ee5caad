package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/demo"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/verify"
)

func verifyCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "verify", Usage: "prove that the guard's veto works with your agent and its configuration",
		ArgsUsage:   "[--json] [--live] AGENT [ARGS]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.BoolFlag{Name: "live", Usage: "use the real model, which costs tokens", DisableDefaultText: true}),
		Description: "Exits 0 if the hook is armed and trusted, 3 if the run proves nothing, and otherwise 1.\n\nExample:\n  agentrun verify " + registry.Default().Name(),
		Action:      withOptions(o, runVerify),
	}
}

// agentsArguments returns the words after the agent's name, and applies verify's own
// two options among them. Neither could mean anything to the agent in this run.
func agentsArguments(c *cli.Context) (args []string, err error) {
	own := words.Only(c.Command.Flags, "json", "live")
	for rest := c.Args().Tail(); len(rest) > 0 && err == nil; {
		var w words.Word
		w, rest = words.Next(own, rest)
		if w.Flag == nil {
			args = append(args, w.Text)
		} else {
			err = w.Apply(c)
		}
	}
	return args, err
}

func runVerify(c *cli.Context, o *options.Options) error {
	if c.NArg() == 0 {
		return options.Misuse(c, "no agent was named")
	}
	proc.SetTitle("verify")
	args, err := agentsArguments(c)
	if err != nil {
		return err
	}
	request, _, err := o.Request(c.Args().First(), args)
	if err != nil {
		return err
	}
	ctx, finish := interruptible()
	result, report, err := verify.Run(ctx, request, c.Bool("live"))
	findings.Print(report)
	if err != nil || ctx.Err() != nil {
		return finish(err)
	}
	if c.Bool("json") {
		return cmp.Or(printJSON(result), error(diag.Exit(result.ExitCode())))
	}
	headline := fmt.Sprintf("%s, trust %s", result.Verdict, result.Trust)
	if result.ExitCode() == 0 {
		headline = "ready: armed and trusted"
	}
	fmt.Printf("%s: %s\n%s\n", strings.TrimSpace(result.Agent+" "+redact.Printable(result.Version)), headline, redact.Printable(result.Reason))
	return diag.Exit(result.ExitCode())
}

func demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "show agentrun at work on a real " + registry.Default().Name() + "; needs no account",
		Action: taking(0, func(c *cli.Context) error {
			ctx, finish := interruptible()
			return finish(demo.Run(ctx, options.Helper(), os.Stdout))
		}),
	}
}

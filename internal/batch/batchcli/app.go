// Package batchcli is the program agentrun-batch: `agentrun batch` and the commands of
// agentrun-fleet. They parse their arguments, call the packages that do the work, and tell the user.
package batchcli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/cli/batchflags"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
)

// Run runs the command line argv, as the program that the user has started. The error is for [voice.Fail].
func Run(argv []string) error {
	call, err := sibling.ReadCall(argv)
	os.Args = call.Argv // as typed, for the hints that repeat it
	switch {
	case err != nil:
		return err
	case call.Name == sibling.Fleet:
		return words.Run(fleetApp(), call.Argv)
	case call.Path != "":
		return runLocal(call)
	case slices.Equal(argv[1:], []string{"--version"}):
		fmt.Println(sibling.Batch, version.String())
		return nil
	}
	return diag.Errorf("see `agentrun batch --help` or `agentrun-fleet --help`",
		"%s is started by `agentrun batch` and agentrun-fleet, and has no options but --version", sibling.Batch)
}

func newApp(name string, flags []cli.Flag, commands ...*cli.Command) *cli.App {
	for _, c := range commands {
		c.OnUsageError = options.UsageError
		c.HideHelpCommand = true
	}
	return &cli.App{
		Name: name, HelpName: name, Commands: commands,
		Compiled:       time.Unix(1, 0), // or it is looked up
		Flags:          append(flags, &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true}),
		OnUsageError:   options.UsageError,
		ExitErrHandler: func(*cli.Context, error) {},

		DisableSliceFlagSeparator: true,
	}
}

// runLocal runs the command line of `agentrun batch`, which the agentrun at call.Path has parsed
// once already. So it is well-formed, and does not ask for help.
func runLocal(call sibling.Call) error {
	proc.SetTitle("batch")
	o := &options.Options{}
	command := batchflags.Command(o, func(c *cli.Context) error {
		return open(c, func(b *batch.Batch) error { return runBatch(o, call.Path, b) })
	})
	return words.Run(newApp(sibling.Agentrun, o.Flags(false), command), call.Argv)
}

// runBatch runs b on this machine. Its sessions use the agentrun at the path helper.
func runBatch(o *options.Options, helper string, b *batch.Batch) error {
	base, _, err := o.Request(b.Job.Agent, nil)
	if err != nil {
		return err
	}
	if o.Given("max_wait") { // before the command's name
		b.MaxWait = base.MaxWait
	}
	if len(base.Args) > 0 {
		return diag.Errorf("put the agent's arguments after --", "a batch takes no --args-file")
	}
	base.Helper = helper
	interrupt, ctx := watchSignals(base.Timeout)
	pool, err := openPool(ctx, base, b.Job)
	if err != nil {
		return err
	}
	defer pool.Close()
	if b.Job.Tools {
		findings.TellWithheld(findings.UntoldWithheld(pool.Launch.Plan), "agentrun --env-allow NAME batch ...")
	}
	if err := checkAgent(b); err != nil {
		return err
	}
	var secondPool *runner.Pool
	if b.Second != "" {
		secondPool, err = openPool(ctx, base, b.SecondJob())
		if err != nil {
			return err
		}
		defer secondPool.Close()
	}
	if err := resume(b); err != nil {
		return err
	}
	first := runOn(ctx, interrupt, pool, b)
	return conclude(b, withSecond(b, first, func(second *batch.Batch) (outcome, error) {
		return runOn(ctx, interrupt, secondPool, second), nil
	}))
}

// runOn asks a pool what is left of a batch that has been resumed.
func runOn(ctx, interrupt context.Context, pool *runner.Pool, b *batch.Batch) outcome {
	for _, note := range pool.Plan.Notes {
		voice.Say("%s", note)
	}
	if left := b.Count - b.Done; left > 0 {
		voice.Say("%d of %d items to do with %s, %s, paid by %s", left, b.Count, pool.Launch.Plan.Agent, modelInBanner(pool.Plan.Model), payer(pool))
	}

	var bar io.Writer = os.Stderr
	if b.Out == batch.Stdout {
		voice.Say("the rows go to standard output; with --out FILE, the batch could be resumed")
		info, err := os.Stdout.Stat()
		if err != nil || !info.Mode().IsRegular() {
			bar = io.Discard // the rows may end up on the same screen
		}
	}
	meter := progress.Start(bar, say, b.Count, b.Done, pool.Plan.Model)
	pool.Warn = meter.Say
	stop := b.Run(ctx, interrupt, pool, meter)
	return outcome{meter.Stop(), stop}
}

package batchcli

import (
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/cli/batchflags"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc/title"
)

// runLocal runs the command line of `agentrun batch`, which the agentrun at call.Path has parsed
// once already. So it is well-formed, and does not ask for help.
func runLocal(call sibling.Call) error {
	title.Set("batch")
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
		findings.TellWithheld(pool.Launch.Plan, "agentrun --env-allow NAME batch ...")
	}
	if err := checkAgent(b); err != nil {
		return err
	}
	if err := resume(b); err != nil {
		return err
	}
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
	return conclude(b, meter.Stop(), stop)
}

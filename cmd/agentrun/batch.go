package main

import (
	"cmp"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/flags"
	"github.com/agentrun/agentrun/internal/batch/front"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/voice"
)

func batchCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "batch", Usage: "put one prompt to many documents, and keep a validated row for each",
		ArgsUsage: "[OPTIONS] " + flags.ArgsUsage, Flags: append(flags.WithStdout(flags.Flags()), o.Flags(false)...),
		Description: `Exits 0 when every item is ok, 1 when some failed, and 75 when it stopped early.
With --out, the same command resumes, and retries what failed.

Examples:
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl -j 8 invoices/
  agentrun batch --agent codex --records reviews.csv --prompt 'Translate: {{.body}}' --out english.jsonl`,
		Action: func(c *cli.Context) error {
			title.Set("batch")
			return front.Open(c, func(b *batch.Batch) error { return runBatch(o, b) })
		},
	}
}

func runBatch(o *options.Options, b *batch.Batch) error {
	base, _, err := o.Spec(b.Job.Agent, nil)
	if err != nil {
		return err
	}
	if len(base.Args) > 0 {
		return voice.Errorf("put the agent's arguments after --", "a batch takes no --args-file")
	}
	ctx, interrupt := front.Signals(base.Timeout)
	pool, err := runner.Open(ctx, base, b.Job)
	if err != nil {
		return err
	}
	defer pool.Close()
	voice.Report(pool.Launch.Report)
	if pool.Launch.Report.Err() != nil {
		return voice.Exit(voice.Usage)
	}
	if b.Job.Tools {
		options.TellWithheld(pool.Launch.Plan, "agentrun --env-allow NAME batch ...")
	}
	if b.MaxCost > 0 && !pool.Priced {
		return voice.Errorf("use --max-tokens", "--max-cost cannot be kept, since %s reports no cost", pool.Launch.Plan.Agent)
	}
	if err := front.Resume(b); err != nil {
		return err
	}
	for _, note := range pool.Notes {
		voice.Say("%s", note)
	}
	if left := b.Count - b.Done; left > 0 {
		voice.Say("%d of %d items to do with %s, paid by %s", left, b.Count, pool.Launch.Plan.Agent,
			cmp.Or(pool.Launch.Plan.Credential, "a credential that agentrun cannot see"))
	}

	var bar io.Writer = os.Stderr
	if b.Out == batch.Stdout {
		voice.Say("the rows go to standard output; with --out FILE, the batch could be resumed")
		if info, err := os.Stdout.Stat(); err != nil || !info.Mode().IsRegular() {
			bar = io.Discard // the rows may end up on the same screen
		}
	}
	meter := progress.Start(bar, func(line string) { voice.Say("%s", line) }, b.Count, b.Done)
	pool.Warn = meter.Say
	stop := b.Run(ctx, interrupt, pool.Try, meter)
	return front.Conclude(b, meter.Stop(), stop)
}

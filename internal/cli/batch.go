package cli

import (
	"cmp"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/batchcli"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc/title"
)

func batchCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "batch", Usage: "put one prompt to many documents, and keep a validated row for each",
		ArgsUsage: "[OPTIONS] " + batchcli.ArgsUsage, Flags: append(batchcli.WithStdout(batchcli.Flags()), o.Flags(false)...),
		Description: options.NameAgents(`Exits 0 when every item is ok, 1 when some failed, and 75 when it stopped early.
With --out, the same command resumes, and retries what failed.

Examples:
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl -j 8 invoices/
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl --sample 20 invoices/
  agentrun batch --prompt-file extract.txt --schema invoice.json --evidence --out results.jsonl --html review.html inbox/
  agentrun batch --agent {other} --records reviews.csv --prompt 'Translate: {{.body}}' --out english.jsonl`),
		Action: func(c *cli.Context) error {
			title.Set("batch")
			return batchcli.Open(c, batchcli.Here, func(b *batch.Batch) error { return runBatch(o, b) })
		},
	}
}

func runBatch(o *options.Options, b *batch.Batch) error {
	base, _, err := o.Request(b.Job.Agent, nil)
	if err != nil {
		return err
	}
	if len(base.Args) > 0 {
		return diag.Errorf("put the agent's arguments after --", "a batch takes no --args-file")
	}
	ctx, interrupt := batchcli.Signals(base.Timeout)
	pool, err := runner.Open(ctx, base, b.Job)
	if err != nil {
		return err
	}
	defer pool.Close()
	findings.Print(pool.Launch.Report)
	if pool.Launch.Report.Err() != nil {
		return diag.Exit(diag.ExitRefused)
	}
	if b.Job.Tools {
		findings.TellWithheld(pool.Launch.Plan, "agentrun --env-allow NAME batch ...")
	}
	if b.MaxCost > 0 && !pool.Priced {
		return diag.Errorf("use --max-tokens", "--max-cost cannot be kept, since %s reports no cost", pool.Launch.Plan.Agent)
	}
	if err := batchcli.Resume(b); err != nil {
		return err
	}
	for _, note := range pool.Notes {
		voice.Say("%s", note)
	}
	if left := b.Count - b.Done; left > 0 {
		voice.Say("%d of %d items to do with %s, %s, paid by %s", left, b.Count, pool.Launch.Plan.Agent, batchcli.ModelInBanner(pool.Model),
			cmp.Or(pool.Launch.Plan.Command.Credential.Name, "a credential that agentrun cannot see"))
	}

	var bar io.Writer = os.Stderr
	if b.Out == batch.Stdout {
		voice.Say("the rows go to standard output; with --out FILE, the batch could be resumed")
		info, err := os.Stdout.Stat()
		if err != nil || !info.Mode().IsRegular() {
			bar = io.Discard // the rows may end up on the same screen
		}
	}
	meter := progress.Start(bar, func(line string) { voice.Say("%s", line) }, b.Count, b.Done, pool.Model)
	pool.Warn = meter.Say
	stop := b.Run(ctx, interrupt, pool.Try, meter)
	return batchcli.Conclude(b, meter.Stop(), stop)
}

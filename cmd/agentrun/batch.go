package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/flags"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/voice"
)

func batchCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "batch", Usage: "put one prompt to many documents, and keep a validated row for each",
		ArgsUsage: "[OPTIONS] " + flags.ArgsUsage, Flags: append(flags.Flags(), o.Flags(false)...),
		Description: `Exits 0 when every item is ok, 1 when some failed, and 75 when it stopped early.
The same command resumes, and retries what failed.

Examples:
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl -j 8 invoices/
  agentrun batch --agent codex --records reviews.csv --prompt 'Translate: {{.body}}' --out english.jsonl`,
		Action: func(c *cli.Context) error {
			title.Set("batch")
			asked, err := flags.Options(c)
			if err != nil {
				return voice.Errorf("see `agentrun batch --help`", "%w", err)
			}
			b, err := batch.Open(asked)
			if err != nil {
				return err
			}
			defer b.Close()
			for _, note := range b.Notes {
				voice.Say("%s", note)
			}
			if b.DryRun {
				return b.Preview(os.Stdout)
			}
			return runBatch(o, b)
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
	ctx, interrupt := batchSignals(base.Timeout)
	pool, err := runner.Open(ctx, base, b.Job)
	if err != nil {
		return err
	}
	defer pool.Close()
	voice.Report(pool.Launch.Report)
	if pool.Launch.Report.Err() != nil {
		return voice.Exit(voice.Usage)
	}
	if b.MaxCost > 0 && !pool.Priced {
		return voice.Errorf("use --max-tokens", "--max-cost cannot be kept, since %s reports no cost", pool.Launch.Plan.Agent)
	}
	if err := b.Resume(); err != nil {
		return err
	}
	if b.Strays > 0 {
		voice.Say("%s also has %d rows of items that are not in this input; they are kept, at its end", b.Out, b.Strays)
	}
	for _, note := range pool.Notes {
		voice.Say("%s", note)
	}
	if left := b.Count - b.Done; left > 0 {
		voice.Say("%d of %d items to do with %s, paid by %s", left, b.Count, pool.Launch.Plan.Agent,
			cmp.Or(pool.Launch.Plan.Credential, "a credential that agentrun cannot see"))
	}

	meter := progress.Start(os.Stderr, func(line string) { voice.Say("%s", line) }, b.Count, b.Done)
	pool.Warn = meter.Say
	stop := b.Run(ctx, interrupt, pool.Try, meter)
	totals := meter.Stop()
	if stop != nil {
		voice.Warn("stopped early: %s", stop.Reason)
		if stop.Fix != "" {
			voice.Hint("%s", stop.Fix)
		}
	}
	for _, line := range totals.Summary() {
		voice.Say("%s", line)
	}
	code := batch.ExitCode(totals, stop != nil)
	if again := cmp.Or(flags.Again(os.Args), "run the same command"); code == batch.ExitStopped {
		voice.Hint("to resume: %s", again)
	} else if code == batch.ExitFailed {
		voice.Hint("the reasons are in %s; to retry the failed items: %s", b.Out, again)
	}
	return voice.Exit(code)
}

// batchSignals returns a channel that the first signal or the timeout closes,
// and a context that the next signal ends.
func batchSignals(timeout time.Duration) (context.Context, <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed stderr must not end the batch. Ignoring the signal would pass to the agents.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	ctx, cancel := context.WithCancel(context.Background())
	interrupt := make(chan struct{})
	go func() {
		select {
		case <-signals:
		case <-expired:
		}
		close(interrupt)
		<-signals
		cancel()
	}()
	return ctx, interrupt
}

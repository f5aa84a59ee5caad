package batchcli

import (
	"context"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/cli/batchflags"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
)

func submitCommand(o *options.Options) *cli.Command {
	own := batchflags.Flags()
	jobs := words.Find(own, "jobs").(*cli.IntFlag)
	jobs.Value = 256
	jobs.Usage = "offer the workers `N` items at once"
	words.Find(own, "tools").(*cli.BoolFlag).Usage = "give each item a full guarded session, in the worker's folder, if the worker allows it"
	return &cli.Command{
		Name: "submit", Usage: "run a batch on the fleet, and keep a validated row for each item",
		ArgsUsage: batchflags.ArgsUsage, Flags: o.FlagsAfter(append(own, rateFlag(), sharedFlag())),
		Description: `Exits 0 when every item is ok, 1 when some failed, 3 when some need review, and 75 when it stopped early.
If it is interrupted, the batch goes on, and the same command attaches again.

Example:
  agentrun-fleet submit --prompt-file extract.txt --schema invoice.json --out results.jsonl invoices/`,
		Action: func(c *cli.Context) error {
			proc.SetTitle("fleet", "submit")
			return open(c, func(b *batch.Batch) error { return submit(c, o, b) })
		},
	}
}

// checkJob refuses here what no worker could run, or would be told.
func checkJob(c *cli.Context, o *options.Options, b *batch.Batch) error {
	for _, f := range o.Flags(false) {
		name := f.Names()[0]
		if _, ok := given(c, name); ok && name != "timeout" && name != "max-wait" {
			return diag.Errorf("give it to `agentrun-fleet worker`", "--%s is for a worker's operator to set, and not for a job", name)
		}
	}
	return checkAgent(b)
}

func submit(c *cli.Context, o *options.Options, b *batch.Batch) error {
	if err := checkJob(c, o, b); err != nil {
		return err
	}
	config, err := o.Config()
	if err != nil {
		return err
	}
	if o.Given("max_wait") { // before the command's name
		b.MaxWait = config.MaxWait
	}
	ctx, _ := watchSignals(config.Timeout)
	client, shared, err := join(ctx, c, false, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := resume(b); err != nil {
		return err
	}
	ask := func(b *batch.Batch) (outcome, error) { return follow(ctx, client, shared, b) }
	first, err := ask(b)
	if err != nil {
		return err
	}
	return conclude(b, withSecond(b, first, ask))
}

// follow has the fleet do what is left of a batch that has been resumed.
func follow(ctx context.Context, client *fleet.Client, shared *fleet.Shared, b *batch.Batch) (outcome, error) {
	s, err := client.Submit(ctx, b, shared)
	if err != nil {
		return outcome{}, err
	}
	if left := b.Count - b.Done; left > 0 {
		how := "started"
		pace := ""
		if s.Attached {
			how = "attached to"
		}
		if rate, _, _ := client.Rate(ctx); rate > 0 {
			pace = ", at no more than " + rate.String()
		}
		voice.Say("%s batch %s: %d of %d items to do with %s, %s, paid by the credentials of the workers of %s%s",
			how, s.Name, left, b.Count, b.Job.Agent, modelInBanner(b.Job.Model), client.Queue, pace)
		if workers, err := client.Workers(ctx); err == nil && len(workers) == 0 {
			voice.Warn("the queue %s has no worker; items wait for one: agentrun-fleet worker", client.Queue)
		}
	}
	meter := progress.Start(os.Stderr, say, b.Count, b.Done, b.Job.Model)
	stop := s.Follow(ctx, meter)
	return outcome{meter.Stop(), stop}, nil
}

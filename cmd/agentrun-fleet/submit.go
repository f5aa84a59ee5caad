package main

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/extract"
	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/flags"
	"github.com/agentrun/agentrun/internal/batch/front"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/voice"
)

func submitCommand(o *options.Options) *cli.Command {
	own := flags.Flags()
	for _, f := range own {
		if jobs, ok := f.(*cli.IntFlag); ok && jobs.Name == "jobs" {
			jobs.Value, jobs.Usage = 256, "offer the workers `N` items at once"
		} else if tools, ok := f.(*cli.BoolFlag); ok && tools.Name == "tools" {
			tools.Usage = "give each item a full guarded session, in the worker's folder, if the worker allows it"
		}
	}
	return &cli.Command{
		Name: "submit", Usage: "run a batch on the fleet, and keep a validated row for each item",
		ArgsUsage: "[OPTIONS] " + flags.ArgsUsage, Flags: append(append(own, rateFlag(), sharedFlag()), o.Flags(false)...),
		Description: `Exits 0 when every item is ok, 1 when some failed, and 75 when it stopped early.
If it is interrupted, the batch goes on, and the same command attaches again.

Example:
  agentrun-fleet submit --prompt-file extract.txt --schema invoice.json --out results.jsonl invoices/`,
		Action: func(c *cli.Context) error {
			title.Set("fleet", "submit")
			return front.Open(c, func(b *batch.Batch) error { return submit(c, o, b) })
		},
	}
}

// checkJob refuses here what no worker could run, or would be told.
func checkJob(c *cli.Context, o *options.Options, b *batch.Batch) error {
	for _, f := range o.Flags(false) {
		name := f.Names()[0]
		if _, ok := given(c, name); ok && name != "timeout" {
			return voice.Errorf("give it to `agentrun-fleet worker`", "--%s is for a worker's operator to set, and not for a job", name)
		}
	}
	known := agent.Identify(b.Job.Agent)
	if known == nil {
		return fmt.Errorf("--agent %s: use claude, codex or the path of either", b.Job.Agent)
	}
	driver := extract.Named(known.Name())
	if b.MaxCost > 0 && !driver.Priced() {
		return voice.Errorf("use --max-tokens", "--max-cost cannot be kept, since %s reports no cost", known.Name())
	}
	return driver.Check(b.Job.Args, b.Job.Tools)
}

func submit(c *cli.Context, o *options.Options, b *batch.Batch) error {
	if err := checkJob(c, o, b); err != nil {
		return err
	}
	config, err := o.Config()
	if err != nil {
		return err
	}
	_, interrupt := front.Signals(config.Timeout)
	ctx, detach := context.WithCancel(context.Background())
	defer detach()
	go func() {
		<-interrupt
		detach()
	}()
	client, shared, err := join(ctx, c, false, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := front.Resume(b); err != nil {
		return err
	}
	s, err := client.Submit(ctx, b, shared)
	if err != nil {
		return err
	}
	if left := b.Count - b.Done; left > 0 {
		how, pace := "started", ""
		if s.Attached {
			how = "attached to"
		}
		if rate, _, _ := client.Rate(ctx); rate > 0 {
			pace = ", at no more than " + rate.String()
		}
		voice.Say("%s batch %s: %d of %d items to do with %s, paid by the credentials of the workers of %s%s", how, s.Name, left, b.Count, b.Job.Agent, client.Queue, pace)
		if workers, err := client.Workers(ctx); err == nil && len(workers) == 0 {
			voice.Warn("the queue %s has no worker; items wait for one: agentrun-fleet worker", client.Queue)
		}
	}
	meter := progress.Start(os.Stderr, say, b.Count, b.Done)
	stop := s.Follow(ctx, meter)
	return front.Conclude(b, meter.Stop(), stop)
}

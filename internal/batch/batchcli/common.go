package batchcli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/launcher"
)

// The exit statuses of a batch that is not done.
const (
	exitFailed  = 1  // some items failed
	exitReview  = 3  // none failed, and some need a person's look
	exitStopped = 75 // stopped early; the same command resumes
)

// open checks the batch that the command line asks for, and passes it to run,
// unless this is a dry run.
func open(c *cli.Context, run func(*batch.Batch) error) error {
	asked, err := optionsOf(c)
	if err != nil {
		return diag.Errorf("see `"+c.Command.HelpName+" --help`", "%w", err)
	}
	b, err := batch.Open(asked)
	if err != nil {
		return err
	}
	defer b.Close()
	tell(b)
	if b.DryRun {
		defer tell(b)
		return b.Preview(os.Stdout)
	}
	return run(b)
}

// tell passes on what the batch has had to say since the last time.
func tell(b *batch.Batch) {
	for _, note := range b.Notes {
		voice.Say("%s", note)
	}
	for _, warning := range b.Warnings {
		voice.Warn("%s", warning)
	}
	b.Notes = nil
	b.Warnings = nil
}

// modelInBanner names a model, which is "" where the agent picks one.
func modelInBanner(model string) string {
	if model == "" {
		return "its default model"
	}
	return "model " + model
}

// resume is the batch's Resume, and tells what it has found.
func resume(b *batch.Batch) error {
	if err := b.Resume(); err != nil {
		return err
	}
	tell(b)
	return nil
}

// tellAccuracy prints the measurement against --truth.
func tellAccuracy(b *batch.Batch) error {
	if b.Truth == "" {
		return nil
	}
	report, err := b.Accuracy()
	if err != nil {
		return err
	}
	if !b.JSON {
		for _, line := range report.Lines() {
			voice.Say("%s", redact.Printable(line))
		}
		return nil
	}
	data, err := jsontree.Marshal(report)
	if err == nil {
		_, err = fmt.Printf("%s\n", results.PrintableJSON(data))
	}
	return err
}

// conclude writes the tables, prints the account of a run, and returns its exit status.
func conclude(b *batch.Batch, end outcome) error {
	totals := end.totals
	stop := cmp.Or(end.stop, b.Publish())
	tell(b)
	totals.Review += b.DoneForReview
	if stop != nil {
		voice.Warn("stopped early: %s", stop.Message)
		if stop.Fix != "" {
			voice.Hint("%s", stop.Fix)
		}
	}
	for _, line := range totals.Summary() {
		voice.Say("%s", line)
	}
	if b.Pick.Trial() {
		if projection := b.Project(totals); projection != "" {
			voice.Say("%s", projection)
		}
	}
	if err := tellAccuracy(b); err != nil {
		stop = cmp.Or(stop, &diag.Problem{Message: err.Error()})
		voice.Warn("no accuracy: %v", err)
	}
	code := 0
	hint := ""
	switch {
	case stop != nil, totals.Left() > 0:
		code = exitStopped
		hint = "to resume"
	case totals.Failures() > 0:
		code = exitFailed
		hint = "the reasons are in " + b.Out + "; to retry the failed items"
	case totals.Review > 0:
		voice.Hint(`each row for review has its "reasons"; --html FILE writes a page on which to correct them, for --corrections`)
		return diag.Exit(exitReview)
	}
	if code != 0 && b.Out == batch.Stdout {
		voice.Hint("to do only the rest, save the rows in a file and run the command again with --out FILE")
	} else if code != 0 {
		voice.Hint("%s: %s", hint, cmp.Or(commandToRepeat(os.Args), "run the same command"))
	}
	return diag.Exit(code)
}

// watchSignals returns a context that the first signal or the timeout ends, and one that the next signal ends.
func watchSignals(timeout time.Duration) (interrupt, abort context.Context) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	proc.TakeSignals()
	// A closed stderr must not end the batch. Ignoring the signal would pass to the agents.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	interrupt, endInterrupt := context.WithCancel(context.Background())
	abort, endAbort := context.WithCancel(context.Background())
	go func() {
		select {
		case <-signals:
		case <-expired:
		}
		endInterrupt()
		<-signals
		endAbort()
	}()
	return interrupt, abort
}

// openPool opens a pool for a job, and prints what preflight has found. The pool is fit to run.
func openPool(ctx context.Context, base launcher.Spec, j job.Job) (*runner.Pool, error) {
	pool, err := runner.Open(ctx, base, j)
	if err != nil {
		return nil, err
	}
	findings.Print(pool.Launch.Report)
	if pool.Launch.Report.Err() != nil {
		pool.Close()
		return nil, diag.Exit(diag.ExitRefused)
	}
	return pool, nil
}

// payer names the credential that a pool's agent uses.
func payer(pool *runner.Pool) string {
	return cmp.Or(pool.Launch.Plan.Command.Credential.Name, "a credential that agentrun cannot see")
}

// checkAgent refuses a job that its agent cannot run as asked.
func checkAgent(b *batch.Batch) error {
	agentDriver, err := runner.DriverFor(b.Job)
	if err == nil && b.MaxCost > 0 && !agentDriver.Priced() {
		return diag.Errorf("use --max-tokens", "--max-cost cannot be kept, since %s reports no cost", registry.Identify(b.Job.Agent).Name())
	}
	return err
}

func say(line string) { voice.Say("%s", line) }

package monitor

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// afterLimit is the prompt of a run that follows a limit.
const afterLimit = "A usage or rate limit interrupted you, and agentrun has waited for it to end. " +
	"Go on with the task from where you stopped. What you have already done stands, so do not do it again."

// limitsInARow follows the limits that a session has met since its model last answered. --max-wait is for all of them together.
type limitsInARow struct {
	count int
	since time.Time
	// tokens is how many the model had written by the first.
	tokens int64
}

// wait returns how long to wait for a limit that is met now; 0 if it outlasts maxWait. tokens is how many the model has written so far.
func (l *limitsInARow) wait(limit fault.Failure, now time.Time, tokens int64, maxWait time.Duration) time.Duration {
	if l.count == 0 || tokens != l.tokens {
		*l = limitsInARow{since: now, tokens: tokens}
	}
	l.count++
	left := maxWait - now.Sub(l.since)
	lasts := limit.Lasts(now)
	mayEndInTime := limit.Until.After(now) && !limit.Until.After(now.Add(left+limit.Rounding))
	if mayEndInTime {
		lasts = min(lasts, left)
	}
	pause := fault.LimitPause(lasts, l.count, left)
	if pause > 0 && l.count > 1 { // each try adds to the conversation, so a service that keeps naming short waits gets longer ones
		pause = max(pause, fault.LimitPause(0, l.count, left))
	}
	return pause
}

// planWait comes after a run that has failed. It returns the step that waits, if a limit was the
// cause and the session may wait for it; otherwise nil.
func (r *runs) planWait() func(context.Context) string {
	limit := r.lastError()
	if limit.Class != fault.RateLimited {
		return nil
	}
	now := time.Now().Round(0) // by the wall clock, which goes on while the machine sleeps
	what := "a usage or rate limit, whose end is not known"
	ends := limit.Until
	if ends.IsZero() && limit.Wait > 0 {
		ends = now.Add(limit.Wait)
	}
	if !ends.IsZero() {
		what = "a usage or rate limit, which ends at " + history.Clock(ends)
	}
	const longestQuote = 200
	quote := redact.Clip(redact.String(limit.Message), longestQuote)
	met := fmt.Sprintf("%s met %s (%s)", r.agent.Name(), what, quote)
	r.account.Log(journal.Event{Kind: journal.KindLimit, Detail: met})

	maxWait := r.order.Spec.MaxWait
	usage, _ := r.tracker.Used()
	wait := r.limits.wait(limit, now, usage.Output, maxWait)
	obstacle := r.whyNoResumption()
	if wait > 0 && obstacle == "" {
		return func(ctx context.Context) string { return r.waitUntil(ctx, now.Add(wait), met) }
	}
	r.account.update(func(o *session.Outcome) {
		o.Limited = true
		o.LimitEnds = ends
	})
	r.ending = "stopped at " + what
	const usualHours = 6 // longer than a subscription's shortest window
	hours := max(usualHours, int(limit.Lasts(now).Hours())+1, int(maxWait.Hours())+1)
	retry := diag.Retry(r.agent.Name(), fmt.Sprintf("--max-wait %dh", hours))
	advice := "to wait for a limit and go on: " + retry
	switch {
	case wait > 0:
		advice = "it cannot be resumed, since " + obstacle
	case maxWait > 0:
		r.ending += ", and outlasts --max-wait " + maxWait.String()
		advice = fmt.Sprintf("that outlasts --max-wait %v; to wait longer: %s", maxWait, retry)
	}
	r.closingLines = []string{met + "; " + advice}
	return nil
}

// waitUntil returns the prompt with which the agent goes on; "" if ctx has ended first.
func (r *runs) waitUntil(ctx context.Context, until time.Time, met string) string {
	// A timer stands still while the machine sleeps, so the clock is read again and again.
	const lookEvery = 30 * time.Second
	r.doing = "it waited for a limit to end"
	r.say(ctx, "%s; waiting until %s", met, history.Clock(until))
	defer r.tracker.BeginWaiting(until)()
	for time.Until(until) > 0 {
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(min(time.Until(until), lookEvery)):
		}
	}
	r.say(ctx, "the wait is over; resuming the conversation")
	return afterLimit
}

// lastError returns the error with which the model's service ended the latest run, by the end of its transcript.
func (r *runs) lastError() fault.Failure {
	const tail = 1 << 20
	start := r.calls.sessionStart.Load()
	if start == nil {
		return fault.Failure{}
	}
	f, err := os.OpenFile(start.Transcript, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return fault.Failure{}
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return fault.Failure{}
	}
	text, _ := io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-tail), tail))
	return r.agent.LastError(bytes.Split(text, []byte("\n")), r.began.Truncate(time.Millisecond))
}

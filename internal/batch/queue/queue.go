// Package queue decides when each task runs: it bounds concurrency, spaces
// retries, pauses for rate limits and stops a run that should not go on.
package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

const (
	// Grace is how long the attempts under way get to finish, since they are
	// paid for, after an interrupt or a stop that should be quick.
	Grace = 3 * time.Second
	// MaxJobs is the highest value of -j.
	MaxJobs = 1024
	// Outage is how many items in a row may fail for no fault of their own.
	Outage = 25
)

// Config is a queue's limits, and what it drives.
type Config struct {
	Jobs      int
	MaxWait   time.Duration
	MaxCost   float64 // 0 is no limit
	MaxTokens int64   // 0 is no limit

	// Try makes one attempt. An error stops the run. Try and Record are called concurrently.
	Try    func(context.Context, job.Task) (job.Outcome, error)
	Record func(results.Row) error
	// FollowUps, if set, returns the tasks that have arisen from the rows so far. They go before the fresh ones.
	FollowUps func() ([]job.Task, error)
	// FailedBefore reports whether an earlier run failed at the task. A rerun
	// meets those back to back, so their failures are no sign of an outage.
	FailedBefore func(job.Task) bool
	// Paused announces a pause, and the concurrency after it.
	Paused func(limit job.Limit, jobs int)
	// Interrupt stops the run after Grace when it is closed. Run's context stops it at once.
	Interrupt <-chan struct{}
}

// waiting is a task between attempts.
type waiting struct {
	task   job.Task
	last   job.Outcome
	due    time.Time
	limits int // that it has met in a row
}

type attempt struct {
	waiting
	epoch   int
	repeat  bool // it failed in an earlier run too
	outcome job.Outcome
	stop    *diag.Problem
}

type queue struct {
	Config
	cancel  func()
	waiting []waiting
	running int
	stop    *diag.Problem
	grace   <-chan time.Time
	dropped bool // a task has been left without its final row

	pace       Pace
	resume     time.Time
	epoch      int       // counts pauses, so that attempts which began before one do not cause another
	since      time.Time // the first of the pauses with no answer between them
	failures   int       // items in a row, towards an outage
	rejections Rejections

	cost   float64
	tokens int64
}

// Run runs tasks until each has a final row, and then returns nil. It reads only
// a few tasks ahead.
func Run(ctx context.Context, tasks iter.Seq2[job.Task, error], c Config) *diag.Problem {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := &queue{Config: c, cancel: cancel, pace: NewPace(c.Jobs)}
	next, release := iter.Pull2(tasks)
	defer release()
	fresh, err, more := next()
	finished := make(chan attempt)
	cancelled := ctx.Done()
	for {
		if err != nil { // more is still true, so the run ends as stopped
			q.halt(&diag.Problem{Message: err.Error()}, false)
		}
		q.takeFollowUps()
		var wake <-chan time.Time
		if q.stop == nil && q.running < q.pace.Allowed() && (more || len(q.waiting) > 0) {
			w := waiting{task: fresh}
			// Bounding the waiting bounds both memory and the items that an outage touches.
			takeFresh := more && len(q.waiting) < max(16, 4*q.Jobs)
			if len(q.waiting) > 0 && (!takeFresh || !q.waiting[0].due.After(time.Now())) {
				w = q.waiting[0]
				takeFresh = false
			}
			if wait := max(time.Until(q.resume), time.Until(w.due)); wait > 0 {
				wake = time.After(wait)
			} else if !q.interrupted(ctx) {
				q.running++
				go q.try(ctx, attempt{waiting: w, epoch: q.epoch}, finished)
				if takeFresh {
					fresh, err, more = next()
				} else {
					q.waiting = slices.Delete(q.waiting, 0, 1)
				}
				continue
			}
		}
		if q.running == 0 && wake == nil {
			return q.end(more)
		}
		select {
		case a := <-finished:
			q.running--
			q.settle(a)
		case <-wake:
		case <-q.Interrupt:
			q.interrupted(ctx)
		case <-cancelled:
			q.interrupted(ctx)
			cancelled = nil
		case <-q.grace:
			cancel()
		}
	}
}

func (q *queue) takeFollowUps() {
	if q.FollowUps == nil {
		return
	}
	tasks, err := q.FollowUps()
	if err != nil {
		q.dropped = true
		q.halt(&diag.Problem{Message: "cannot write a row: " + err.Error()}, true)
	}
	for _, task := range tasks {
		q.wait(waiting{task: task, due: time.Now()})
	}
}

// wait puts a task among those that wait, in the order in which they are due.
func (q *queue) wait(w waiting) {
	at, _ := slices.BinarySearchFunc(q.waiting, w.due, func(w waiting, due time.Time) int { return w.due.Compare(due) })
	q.waiting = slices.Insert(q.waiting, at, w)
}

func (q *queue) interrupted(ctx context.Context) bool {
	select {
	case <-q.Interrupt:
	case <-ctx.Done():
	default:
		return false
	}
	q.Interrupt = nil
	q.halt(&diag.Problem{Message: "interrupted"}, true)
	return true
}

// halt starts no more attempts. The first reason is the one that counts.
func (q *queue) halt(stop *diag.Problem, quick bool) {
	if q.stop == nil {
		q.stop = stop
	}
	if quick && q.grace == nil {
		q.grace = time.After(Grace)
	}
}

func (q *queue) try(ctx context.Context, a attempt, finished chan<- attempt) {
	a.repeat = q.FailedBefore != nil && q.FailedBefore(a.task)
	var err error
	a.outcome, err = q.Try(ctx, a.task)
	if ctx.Err() != nil && err != nil {
		a.stop = &diag.Problem{Message: "interrupted"}
	} else if err != nil {
		a.stop = &diag.Problem{Message: err.Error()}
	} else if a.outcome.Final() {
		if err := q.Record(a.outcome.Row); err != nil {
			a.stop = &diag.Problem{Message: "cannot write a row: " + err.Error()}
			if !errors.Is(err, syscall.EPIPE) {
				a.stop.Fix = "make room on the disk; the rows so far are safe"
			}
		}
	}
	finished <- a
}

func (q *queue) settle(a attempt) {
	if a.stop != nil {
		q.dropped = true
		q.halt(a.stop, true)
		return
	}
	o := a.outcome
	before := a.task.Row()
	q.cost += o.Row.Cost() - before.Cost()
	q.tokens += o.Row.Usage.Total() - before.Usage.Total()
	w := waiting{task: a.task, last: o, due: time.Now().Add(o.Delay)}
	w.task.Tally = o.Tally
	if o.Limit != nil {
		q.pause(*o.Limit, a.epoch)
		// An item that is itself too much for the limit must not hold up the others.
		w.limits = a.limits + 1
		if w.limits > 2 {
			w.due = q.resume.Add(job.LimitBackoff(w.limits - 2))
		}
	} else if a.task.Fault == nil {
		q.answered(a)
	}
	if !o.Final() {
		q.wait(w)
	}
	switch {
	case q.MaxCost > 0 && q.cost >= q.MaxCost:
		q.halt(&diag.Problem{Message: fmt.Sprintf("this run has reached --max-cost %g", q.MaxCost)}, false)
	case q.MaxTokens > 0 && q.tokens >= q.MaxTokens:
		q.halt(&diag.Problem{Message: fmt.Sprintf("this run has reached --max-tokens %d", q.MaxTokens)}, false)
	}
}

// answered takes note of an attempt that met no limit.
func (q *queue) answered(a attempt) {
	failure := results.Error{}
	if a.outcome.Row.Error != nil {
		failure = *a.outcome.Row.Error
	}
	if EndsRejections(failure.Class) {
		q.rejections = Rejections{}
	}
	switch failure.Class {
	case driver.ModelNotFound:
		q.dropped = true
		q.halt(UnknownModel(failure.Message), true)
	case driver.BadInput:
		if a.repeat {
			break
		}
		if stop := q.rejections.Add(failure.Message); stop != nil {
			q.halt(stop, false)
		}
	case driver.Auth:
		q.dropped = true
		q.halt(&diag.Problem{Message: "the credential was refused (auth): " + failure.Message, Fix: "log in again, or check the API key and its balance"}, true)
	case driver.Server, driver.Crashed, driver.Timeout:
		if a.outcome.Final() && !a.repeat {
			q.failures++
		}
		if q.failures >= Outage {
			q.halt(&diag.Problem{Message: fmt.Sprintf("%d items in a row have failed, the last with %s: %s", Outage, failure.Class, failure.Message),
				Fix: "check the agent, the model's name and the network"}, false)
		}
	default:
		q.failures = 0
		if a.epoch == q.epoch {
			q.pace.Answered()
		}
	}
}

func (q *queue) pause(limit job.Limit, epoch int) {
	now := time.Now()
	named := limit.Wait > 0
	if epoch != q.epoch && (!named || now.Add(limit.Wait).Sub(q.resume) < time.Second) {
		return // the pause that was called covers it
	}
	inARow := q.pace.Paused()
	if inARow == 1 {
		q.since = now
	}
	left := q.MaxWait - now.Sub(q.since)
	if !named {
		limit.Wait = min(job.LimitBackoff(inARow), left)
	}
	if left <= 0 || limit.Wait > left {
		stop := &diag.Problem{Message: fmt.Sprintf("a rate or usage limit outlasts --max-wait %s: %s", q.MaxWait, limit.Message), Fix: "try later, or raise --max-wait"}
		if named {
			stop.Fix = "the limit ends at " + now.Add(limit.Wait).Format("15:04 on 2 January") + "; try then, or raise --max-wait"
		}
		q.halt(stop, false)
		return
	}
	q.epoch++
	q.resume = now.Add(limit.Wait)
	if q.stop == nil {
		q.Paused(limit, q.pace.Allowed())
	}
}

// end records how the waiting tasks last failed, and says whether work is left.
func (q *queue) end(more bool) *diag.Problem {
	for _, w := range q.waiting {
		tried := w.last.Row.Status != ""
		if tried && q.Record(w.last.Row) != nil {
			break // a rerun does these items in any case
		}
	}
	if more || q.dropped || len(q.waiting) > 0 {
		return q.stop
	}
	return nil
}

// Package queue decides when each task runs: it bounds concurrency, spaces
// retries, pauses for rate limits and stops a run that should not go on.
package queue

import (
	"context"
	"errors"
	"iter"
	"slices"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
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
)

// Config is a queue's limits, and what it drives.
type Config struct {
	Jobs int
	Limits

	// Try makes one attempt. An error stops the run. Try and Record are called concurrently.
	Try    func(context.Context, job.Task) (job.Outcome, error)
	Record func(results.Row) error
	// FollowUps, if set, returns the tasks that have arisen from the rows so far. They go before the fresh ones.
	FollowUps func() ([]job.Task, error)
	// EndTasks, if set, makes the sequence of tasks end with an error, if it is waiting for its next one.
	EndTasks func()
	// FailedBefore reports whether an earlier run failed at the task.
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
	pauses  int  // that there had been when it began
	repeat  bool // it failed in an earlier run too
	outcome job.Outcome
	stop    *diag.Problem
}

type queue struct {
	Config
	waiting []waiting
	running int
	stop    *diag.Problem
	grace   <-chan time.Time
	dropped bool // a task has been left without its final row

	pace   Pace
	resume time.Time // when the last pause ends
	pauses int       // so far; an attempt that began before a pause does not cause another
	since  time.Time // the first of the pauses with no answer between them

	streaks Streaks
	cost    float64
	tokens  int64
}

// Run runs tasks until each has a final row, and then returns nil. It reads only
// a few tasks ahead.
func Run(ctx context.Context, tasks iter.Seq2[job.Task, error], c Config) *diag.Problem {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q := &queue{Config: c, pace: NewPace(c.Jobs), streaks: NewStreaks()}
	incoming := readAhead(tasks)
	var fresh *job.Task
	finished := make(chan attempt)
	cancelled := ctx.Done()
	for {
		q.takeFollowUps()
		q.checkInterrupt(ctx)
		var wake <-chan time.Time
		hasWork := fresh != nil || len(q.waiting) > 0
		if hasWork && q.mayStart() {
			takeFresh := fresh != nil && q.prefersFresh()
			var w waiting
			if takeFresh {
				w.task = *fresh
			} else {
				w = q.waiting[0]
			}
			if wait := max(time.Until(q.resume), time.Until(w.due)); wait > 0 {
				wake = time.After(wait)
			} else {
				q.running++
				go q.try(ctx, attempt{waiting: w, pauses: q.pauses}, finished)
				if takeFresh {
					fresh = nil
				} else {
					q.waiting = slices.Delete(q.waiting, 0, 1)
				}
				continue
			}
		}
		var next <-chan nextTask
		if fresh == nil && q.stop == nil {
			next = incoming.tasks
		}
		if q.running == 0 && wake == nil && next == nil {
			more := incoming.end(q.EndTasks)
			return q.end(more || fresh != nil)
		}
		select {
		case n, isOpen := <-next:
			switch {
			case !isOpen:
				incoming.tasks = nil
			case n.err != nil:
				q.checkInterrupt(ctx)
				q.dropped = true
				q.halt(&diag.Problem{Message: n.err.Error()}, false)
			default:
				fresh = &n.task
			}
		case a := <-finished:
			q.running--
			q.takeResult(a)
		case <-wake:
		case <-q.Interrupt:
		case <-cancelled:
			cancelled = nil
		case <-q.grace:
			cancel()
		}
	}
}

// reader takes tasks from a sequence beside the queue, which so goes on while the next one is being prepared.
type reader struct {
	tasks chan nextTask // nil once it has been seen closed
	quit  chan struct{}
}

type nextTask struct {
	task job.Task
	err  error
}

func readAhead(sequence iter.Seq2[job.Task, error]) *reader {
	tasks := make(chan nextTask)
	r := &reader{tasks: tasks, quit: make(chan struct{})}
	go func() {
		defer close(tasks)
		for task, err := range sequence {
			tasks <- nextTask{task, err}
			select {
			case <-r.quit:
				return
			default:
			}
		}
	}()
	return r
}

// end returns once the sequence has ended, and reports whether it had more.
func (r *reader) end(endTasks func()) (more bool) {
	if r.tasks == nil {
		return false
	}
	close(r.quit)
	if endTasks != nil {
		endTasks()
	}
	for range r.tasks {
		more = true
	}
	return more
}

func (q *queue) mayStart() bool { return q.stop == nil && q.running < q.pace.Allowed() }

// prefersFresh reports whether a new task goes before those that wait.
func (q *queue) prefersFresh() bool {
	if len(q.waiting) == 0 {
		return true
	}
	// Bounding the waiting bounds both memory and the items that an outage touches.
	return len(q.waiting) < max(16, 4*q.Jobs) && q.waiting[0].due.After(time.Now())
}

func (q *queue) takeFollowUps() {
	if q.FollowUps == nil {
		return
	}
	tasks, err := q.FollowUps()
	if err != nil {
		q.dropped = true
		q.halt(stopFor(err), true)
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

// checkInterrupt stops the run if it has been interrupted.
func (q *queue) checkInterrupt(ctx context.Context) {
	select {
	case <-q.Interrupt:
	case <-ctx.Done():
	default:
		return
	}
	q.Interrupt = nil
	q.halt(&diag.Problem{Message: "interrupted"}, true)
}

// halt starts no more attempts, unless stop is nil. The first reason is the one that counts.
// With quick, the attempts under way get only Grace to finish.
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
			a.stop = stopFor(err)
		}
	}
	finished <- a
}

// stopFor explains an error of Record.
func stopFor(err error) *diag.Problem {
	if refusal, isRefusal := errors.AsType[Refusal](err); isRefusal {
		return &refusal.Problem
	}
	stop := &diag.Problem{Message: "cannot write a row: " + err.Error()}
	if !errors.Is(err, syscall.EPIPE) {
		stop.Fix = "make room on the disk; the rows so far are safe"
	}
	return stop
}

// Refusal is the error of a Record that will not take a row, so that the run must stop.
type Refusal struct{ Problem diag.Problem }

func (r Refusal) Error() string { return r.Problem.Message }

func (q *queue) takeResult(a attempt) {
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
	beganBeforePause := a.pauses != q.pauses
	if o.Limit != nil {
		q.pause(*o.Limit, beganBeforePause)
		w.limits = a.limits + 1
		if w.limits > LimitsForgiven {
			w.due = q.resume.Add(fault.LimitBackoff(w.limits - LimitsForgiven))
		}
	} else if a.task.Fault == nil {
		verdict := q.streaks.Add(Attempt{Failure: o.Row.Error, Final: o.Final(), Repeat: a.repeat})
		q.dropped = q.dropped || verdict.Hopeless
		q.halt(verdict.Stop, verdict.Hopeless)
		if verdict.Served && !beganBeforePause {
			q.pace.AddAnswer()
		}
	}
	if !o.Final() {
		q.wait(w)
	}
	q.halt(q.CheckBudget(q.cost, q.tokens), false)
}

func (q *queue) pause(limit job.Limit, beganBeforePause bool) {
	now := time.Now()
	named := limit.Wait > 0
	endsLater := named && now.Add(limit.Wait).Sub(q.resume) >= time.Second
	if beganBeforePause && !endsLater {
		return // the pause that was called covers it
	}
	inARow := q.pace.AddPause()
	if inARow == 1 {
		q.since = now
	}
	wait := fault.LimitPause(limit.Wait, inARow, q.MaxWait-now.Sub(q.since))
	if wait == 0 {
		stop := q.WaitedTooLong(limit.Message)
		if named {
			stop.Fix = "the limit ends at " + now.Add(limit.Wait).Format("15:04 on 2 January") + "; try then, or raise --max-wait"
		}
		q.halt(stop, false)
		return
	}
	limit.Wait = wait
	q.pauses++
	q.resume = now.Add(limit.Wait)
	if q.stop == nil {
		q.Paused(limit, q.pace.Allowed())
	}
}

// end records how the waiting tasks last failed, and says whether work is left.
func (q *queue) end(more bool) *diag.Problem {
	for _, w := range q.waiting {
		tried := w.last.Row.Status != ""
		if !tried {
			continue
		}
		if err := q.Record(w.last.Row); err != nil {
			break // a rerun does these items in any case
		}
	}
	if more || q.dropped || len(q.waiting) > 0 {
		return q.stop
	}
	return nil
}

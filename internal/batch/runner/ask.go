package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/launcher"
)

var (
	errItemTimeout = errors.New("the attempt took too long")
	errOneShot     = errors.New("the agent does not take a second item")
)

// ask puts a prompt to a process that holds no other. An error is not the
// item's: the launcher refused, or ctx ended.
func (p *Pool) ask(ctx context.Context, prompt string, attached []driver.Attachment) (driver.Reply, error) {
	if p.Plan.Staggered {
		if err := p.gate.enter(ctx); err != nil {
			return driver.Reply{}, err
		}
	}
	defer p.gate.open() // also if the first process never wrote, or never started
	if err := p.renewLogin(ctx); err != nil {
		return driver.Reply{}, err
	}
	if failure := p.askOverage(ctx); failure != nil {
		return driver.Reply{Failure: failure}, ctx.Err()
	}
	if limit := p.overage.failure(time.Now()); limit != nil {
		return driver.Reply{Failure: limit}, nil
	}
	// An agent may read those files again for each conversation.
	if err := p.checkArgFiles(); err != nil {
		return driver.Reply{}, err
	}
	if len(attached) > 0 && p.Plan.PictureArgs != nil {
		return p.askWithFiles(ctx, prompt, attached)
	}
	for {
		w, err := p.take()
		if err != nil {
			return driver.Reply{}, err
		}
		if reply, tried, err := p.askOn(ctx, w, prompt, attached); tried {
			return reply, err
		}
	}
}

// askOn is ask on one process. If a used one cannot be readied, nothing was
// sent, and another can take the item at no cost.
func (p *Pool) askOn(ctx context.Context, w *worker, prompt string, attached []driver.Attachment) (reply driver.Reply, tried bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	disarm := context.AfterFunc(ctx, w.kill)
	used := w.items > 0
	if used {
		if err := p.reset(w); err != nil {
			w.kill()
			return reply, ctx.Err() != nil, ctx.Err()
		}
	}
	// The time that a process takes to forget the last item is not this one's.
	if p.job.ItemTimeout > 0 {
		defer time.AfterFunc(p.job.ItemTimeout, func() { cancel(errItemTimeout) }).Stop()
	}
	if !used {
		defer p.watchStart(w)()
		err = w.reset(p.startLimit())
	}
	if err == nil {
		reply, err = w.session.Ask(prompt, attached...)
		w.items++
		w.bytes += len(prompt) + driver.SizeOf(attached) + len(reply.Text)
		w.clean = false
	}
	if reply.Streams {
		p.streams.Store(true)
	}
	if reply.Overage != nil && !p.job.AllowOverage {
		p.overage.begin(*reply.Overage, time.Now())
		reply.Busy = reply.Busy || !w.once // a process tells of it only once, so the next attempt needs a new one
	}
	reusable := false
	if err != nil {
		reply.Failure = w.endWithFailure(err)
	} else {
		reply, reusable = p.afterVerdict(ctx, w, reply)
	}
	interrupted := !disarm()
	if reusable && !interrupted {
		p.keep(w)
	}
	if err == nil || ctx.Err() == nil {
		return reply, true, nil
	}
	if context.Cause(ctx) != errItemTimeout {
		return reply, true, ctx.Err()
	}
	reply.Failure = &driver.Failure{Class: driver.Timeout, Message: fmt.Sprintf("no answer within --item-timeout %s", p.job.ItemTimeout)}
	return reply, true, nil
}

// afterVerdict readies a process for the next item, or else ends it, which may turn its answer into a failure.
func (p *Pool) afterVerdict(ctx context.Context, w *worker, reply driver.Reply) (_ driver.Reply, reusable bool) {
	switch {
	case reply.Busy:
		w.kill()
		return reply, false
	case w.once:
		return w.finish(reply), false
	case w.nudged.Load():
		reply = w.finish(reply)
		if !p.streams.Load() {
			p.stopReusing(errOneShot)
		}
		return reply, false
	case p.takesMany.Load():
		return reply, true
	}
	// Until one process has shown that it goes on, this one may be about to exit, and its status counts.
	if err := p.reset(w); err == nil {
		return reply, true
	}
	w.in.Close()
	if ctx.Err() == nil {
		p.stopReusing(errOneShot)
	}
	return w.finish(reply), false
}

// reset starts a new conversation in a process that has had an item.
func (p *Pool) reset(w *worker) error {
	err := w.reset(maxReset)
	if err == nil {
		p.takesMany.Store(true)
		p.streams.Store(true)
	} else if errors.Is(err, driver.ErrNotIsolated) {
		p.stopReusing(err)
	}
	return err
}

// startLimit returns how long a new process may take to get ready.
func (p *Pool) startLimit() time.Duration {
	if p.job.Tools { // it waits for the user's servers, which only the item's time limits
		return math.MaxInt64
	}
	return maxStart
}

// watchStart deals with a new process that stays silent, until stop is called.
func (p *Pool) watchStart(w *worker) (stop func()) {
	wait := maxSilence
	if p.job.ItemTimeout > 0 {
		wait = min(wait, p.job.ItemTimeout/2)
	}
	// A wrapper may read all of its input before it starts the agent.
	nudge := time.AfterFunc(wait, func() {
		mayAwaitEnd := p.Plan.Nudge && !w.once && !p.streams.Load()
		unanswered := w.sent.Load() && !w.spoke.Load()
		if mayAwaitEnd && unanswered {
			w.nudged.Store(true)
			w.in.Close()
		}
	})
	stall := time.AfterFunc(maxStart, func() {
		if !w.spoke.Load() && !p.job.Tools { // with tools, it waits for the user's servers first
			w.stall()
		}
	})
	return func() {
		nudge.Stop()
		stall.Stop()
	}
}

// askWithFiles is ask for an agent that takes pictures only as files in its arguments, so that the item needs a launch of its own.
func (p *Pool) askWithFiles(ctx context.Context, prompt string, attached []driver.Attachment) (driver.Reply, error) {
	dir, err := os.MkdirTemp(p.scratch.Name(), "pictures-")
	if err != nil {
		return driver.Reply{}, err
	}
	defer os.RemoveAll(dir)
	var paths []string
	for i, picture := range attached {
		name := filepath.Join(dir, fmt.Sprintf("%d.%s", i+1, path.Base(picture.MediaType)))
		if err := os.WriteFile(name, picture.Data, 0o600); err != nil {
			return driver.Reply{}, fmt.Errorf("no room for an item's pictures (set TMPDIR): %w", err)
		}
		paths = append(paths, name)
	}
	request := p.request
	request.Args = p.Plan.PictureArgs(paths)
	launch, err := launcher.Prepare(ctx, request)
	if err != nil {
		return driver.Reply{}, err
	}
	w, err := p.newWorker(sessionsOf(launch), true)
	if err != nil {
		return driver.Reply{}, err
	}
	reply, _, err := p.askOn(ctx, w, prompt, attached)
	return reply, err
}

package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
)

var (
	errItemTimeout = errors.New("the attempt took too long")
	errOneShot     = errors.New("the agent does not take a second item")
)

// message is what the agent is sent.
type message struct {
	prompt   string
	attached []driver.Attachment
}

func (m message) size() int {
	size := len(m.prompt)
	for _, file := range m.attached {
		size += len(file.Data)
	}
	return size
}

// ask puts a prompt to a process that holds no other. An error is not the
// item's: the launcher refused, or ctx ended.
func (p *Pool) ask(ctx context.Context, m message) (driver.Reply, error) {
	if p.plan.Staggered && p.led.Swap(true) {
		select {
		case <-p.ready:
		case <-ctx.Done():
			return driver.Reply{}, ctx.Err()
		}
	}
	defer p.open() // also if the first process never wrote, or never started
	// An agent may read those files again for each conversation.
	if err := p.checkArgFiles(); err != nil {
		return driver.Reply{}, err
	}
	if len(m.attached) > 0 && p.plan.PictureArgs != nil {
		return p.askWithFiles(ctx, m)
	}
	for {
		w, err := p.take()
		if err != nil {
			return driver.Reply{}, err
		}
		if reply, tried, err := p.askOn(ctx, w, m); tried {
			return reply, err
		}
	}
}

// askOn is ask on one process. If a used one cannot be readied, nothing was
// sent, and another can take the item at no cost.
func (p *Pool) askOn(ctx context.Context, w *worker, m message) (reply driver.Reply, tried bool, err error) {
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
		err = w.reset(maxStart)
	}
	if err == nil {
		reply, err = w.session.Ask(m.prompt, m.attached...)
		w.items = w.items + 1
		w.bytes = w.bytes + m.size() + len(reply.Text)
		w.clean = false
	}
	if reply.Streams {
		p.streams.Store(true)
	}
	reusable := false
	switch {
	case err != nil:
		reply.Failure = w.postmortem(err)
	case reply.Busy:
		w.kill()
	case w.once:
		reply = w.finish(reply)
	case w.nudged.Load():
		reply = w.finish(reply)
		if !p.streams.Load() {
			p.doubt(errOneShot)
		}
	// Until one process has shown that it goes on, this one may be about to
	// exit, and its status counts.
	case !p.proven.Load() && p.reset(w) != nil:
		w.in.Close()
		if ctx.Err() == nil {
			p.doubt(errOneShot)
		}
		reply = w.finish(reply)
	default:
		reusable = true
	}
	if disarm() && reusable {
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

// reset starts a new conversation in a process that has had an item.
func (p *Pool) reset(w *worker) error {
	err := w.reset(maxReset)
	if err == nil {
		p.proven.Store(true)
		p.streams.Store(true)
	} else if errors.Is(err, driver.ErrNotIsolated) {
		p.doubt(err)
	}
	return err
}

// watchStart deals with a new process that stays silent, until stop is called.
func (p *Pool) watchStart(w *worker) (stop func()) {
	wait := patience
	if p.job.ItemTimeout > 0 {
		wait = min(wait, p.job.ItemTimeout/2)
	}
	// A wrapper may read all of its input before it starts the agent.
	nudge := time.AfterFunc(wait, func() {
		if !w.once && !p.streams.Load() && !w.spoke.Load() && w.sent.Load() && p.plan.Nudge {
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

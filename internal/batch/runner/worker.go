package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/launcher"
)

const (
	// linger is how long a process gets to exit once it has nothing left to do.
	linger = 5 * time.Second
	// maxStart bounds the start of a process, and maxReset the clearing of its
	// conversation. Neither needs the model.
	maxStart = time.Minute
	maxReset = 15 * time.Second
	// patience is how long a new process may be silent before its input is closed.
	patience = 10 * time.Second
	// stderrKept is how many bytes from the end of its stderr explain a process's failure.
	stderrKept = 1000
)

// worker is one agent process.
type worker struct {
	session      driver.Session
	once         bool
	clean        bool // its conversation is new
	items, bytes int
	expiry       *time.Timer // while it is idle

	in, out *os.File
	cancel  func()
	killed  atomic.Bool
	stalled atomic.Bool
	sent    atomic.Bool // a whole message has been written to it
	spoke   atomic.Bool
	nudged  atomic.Bool   // its input was closed to make it answer
	done    chan struct{} // closed once result and stderr are set
	result  launcher.Result
	stderr  stream.Buffer
}

func (p *Pool) start(launch *launcher.Launch, once bool) (*worker, error) {
	var ours, theirs [3]*os.File
	closeAll := func(files [3]*os.File) {
		for _, file := range files {
			file.Close() // harmless on nil
		}
	}
	defer func() { closeAll(theirs) }()
	var err error
	theirs[0], ours[0], err = os.Pipe()
	if err == nil {
		ours[1], theirs[1], err = os.Pipe()
		if err == nil {
			ours[2], theirs[2], err = os.Pipe()
		}
	}
	ctx, cancel := context.WithCancel(p.ctx)
	var session *launcher.Session
	if err == nil {
		session, err = launch.Start(ctx, launcher.Stdio{In: theirs[0], Out: theirs[1], Err: theirs[2]})
	}
	if err != nil {
		cancel()
		closeAll(ours)
		return nil, err
	}
	w := &worker{once: once, in: ours[0], out: ours[1], cancel: cancel, done: make(chan struct{})}
	w.stderr.TailSize = stderrKept
	lingering := time.AfterFunc(linger, w.kill)
	lingering.Stop()
	out := notifyingReader{w.out, func() {
		w.spoke.Store(true)
		p.open()
	}}
	w.session = p.plan.Attach(driver.Conn{In: notifyingWriter{w.in, &w.sent}, Out: out, Once: once, Settled: func(settled bool) {
		lingering.Stop()
		if settled {
			lingering.Reset(linger)
		}
	}})
	drained := make(chan struct{})
	go func() {
		_, _ = io.Copy(&w.stderr, ours[2])
		close(drained)
	}()
	p.workers.Go(func() {
		w.result = session.Wait()
		p.passOnWarnings(w.result.Notes)
		// A process that teardown spares may hold stderr open for ever.
		_ = ours[2].SetReadDeadline(time.Now().Add(time.Second))
		<-drained
		ours[2].Close()
		w.in.Close()
		close(w.done)
	})
	return w, nil
}

// kill ends the process, and any call that waits for it. It does not wait.
func (w *worker) kill() {
	w.killed.Store(true)
	w.cancel()
	w.in.Close()
	w.out.Close()
}

func (w *worker) stall() {
	w.stalled.Store(true)
	w.kill()
}

func (w *worker) reset(limit time.Duration) error {
	if w.clean {
		return nil
	}
	defer time.AfterFunc(limit, w.stall).Stop()
	err := w.session.Reset()
	w.clean = err == nil
	return err
}

// wait gives the process time to exit, and reports whether it did so by itself.
func (w *worker) wait() bool {
	defer w.kill()
	select {
	case <-w.done:
	case <-time.After(linger):
		w.kill()
		<-w.done
	}
	return !w.killed.Load()
}

// finish weighs the exit status of a process that has given its one verdict.
// An answer outlives a process that had to be ended, but not one that failed.
func (w *worker) finish(reply driver.Reply) driver.Reply {
	r := &w.result
	if w.wait() && reply.Failure == nil && (r.Contaminated || (r.Code != 0 && r.Code != reply.ExitCode)) {
		reply.Failure = &driver.Failure{Class: driver.Crashed, Message: "the agent answered, but " + w.ending()}
	}
	return reply
}

// postmortem explains a process that gave no verdict.
func (w *worker) postmortem(cause error) *driver.Failure {
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, driver.ErrCut) && !errors.As(cause, new(*os.PathError)) {
		w.kill()
		return &driver.Failure{Class: driver.Crashed, Message: "the agent was ended: " + cause.Error()}
	}
	switch exited := w.wait(); {
	case w.stalled.Load():
		return &driver.Failure{Class: driver.Timeout, Message: fmt.Sprintf("the agent was not ready after %s", maxStart)}
	case exited && w.result.Stalled:
		return &driver.Failure{Class: driver.Timeout, Message: "the agent stalled: it showed no progress for its --stall-timeout"}
	case errors.Is(cause, driver.ErrCut) && w.result.Code == 0:
		return &driver.Failure{Class: driver.Truncated, Message: "the agent exited, and " + cause.Error()}
	case exited && w.result.Code == 0 && w.result.Err == nil:
		return &driver.Failure{Class: driver.Empty, Message: "the agent gave no answer, and " + w.ending()}
	}
	return &driver.Failure{Class: driver.Crashed, Message: "the agent gave no answer, and " + w.ending()}
}

func (w *worker) ending() string {
	text := fmt.Sprintf("exited with status %d", w.result.Code)
	if w.result.Contaminated {
		text = "contaminated the workspace (see agentrun status)"
	} else if w.result.Err != nil {
		text = w.result.Err.Error()
	}
	if said := strings.TrimSpace(strings.ToValidUTF8(string(w.stderr.Tail()), "")); said != "" {
		text += ": " + said
	}
	return text
}

// notifyingWriter notes that a write has ended.
type notifyingWriter struct {
	io.WriteCloser
	done *atomic.Bool
}

func (t notifyingWriter) Write(p []byte) (int, error) {
	defer t.done.Store(true)
	return t.WriteCloser.Write(p)
}

// notifyingReader calls then after each read.
type notifyingReader struct {
	from io.Reader
	then func()
}

func (h notifyingReader) Read(p []byte) (int, error) {
	defer h.then()
	return h.from.Read(p)
}

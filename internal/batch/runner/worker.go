package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/environ"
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
	// maxSilence is how long a new process may be silent before its input is closed.
	maxSilence = 10 * time.Second
)

// worker is one agent process, and the conversation with it.
type worker struct {
	process
	session      driver.Session
	once         bool        // it gets one prompt
	clean        bool        // its conversation is new
	items, bytes int         // that it has had
	expiry       *time.Timer // while it is idle

	cancel  func()
	killed  atomic.Bool
	stalled atomic.Bool
	sent    atomic.Bool   // a whole message has been written to it
	spoke   atomic.Bool   // it has written something
	nudged  atomic.Bool   // its input was closed to make it answer
	done    chan struct{} // closed once result and stderr are set
	result  launcher.Result
	stderr  string
}

func (p *Pool) newWorker(start starter, once bool) (*worker, error) {
	ctx, cancel := context.WithCancel(p.ctx)
	started, err := start(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	w := &worker{process: started, once: once, cancel: cancel, done: make(chan struct{})}
	lingering := time.AfterFunc(linger, w.kill)
	lingering.Stop()
	out := notifyingReader{w.out, func() {
		w.spoke.Store(true)
		p.gate.open()
	}}
	onSettled := func(settled bool) {
		lingering.Stop()
		if settled {
			lingering.Reset(linger)
		}
	}
	w.session = p.Plan.Attach(driver.Conn{In: notifyingWriter{w.in, &w.sent}, Out: out, Once: once, Settled: onSettled, Key: w.key, Model: w.model})
	p.workers.Go(func() {
		w.result, w.stderr = w.wait()
		p.passOnWarnings(w.result.Notes)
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

// end gives the process time to exit, and then kills it.
func (w *worker) end() (exitedByItself bool) {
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
	exited := w.end()
	badStatus := w.result.Code != 0 && w.result.Code != reply.ExitCode
	failed := exited && (badStatus || w.result.Contaminated)
	if failed && reply.Failure == nil {
		reply.Failure = &driver.Failure{Class: driver.Crashed, Message: "the agent answered, but " + w.ending()}
	}
	return reply
}

// endWithFailure ends a process that gave no verdict, and explains that. cause is the session's error.
func (w *worker) endWithFailure(cause error) *driver.Failure {
	pipeEnded := errors.Is(cause, io.EOF) || errors.Is(cause, driver.ErrCut) || errors.As(cause, new(*os.PathError))
	if !pipeEnded {
		w.kill()
		return &driver.Failure{Class: driver.Crashed, Message: "the agent was ended: " + cause.Error()}
	}
	exited := w.end()
	switch {
	case w.stalled.Load():
		return &driver.Failure{Class: driver.Timeout, Message: fmt.Sprintf("the agent was not ready after %s", maxStart)}
	case exited && w.result.Stalled:
		return &driver.Failure{Class: driver.Timeout, Message: "the agent stalled: it showed no progress for its --stall-timeout"}
	case exited && w.result.Looped:
		return &driver.Failure{Class: driver.Timeout, Message: "the agent was ended in a loop: one tool call gave the same result again and again"}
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
	if w.stderr != "" {
		text += ": " + w.stderr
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

// stderrKept is how many bytes from the end of its stderr explain a process's failure.
const stderrKept = 1000

// process is an agent that has been started.
type process struct {
	in  io.WriteCloser
	out io.ReadCloser
	// key and model are as in a [driver.Conn].
	key, model string
	// wait returns once the process has ended, with the end of what it wrote to stderr.
	wait func() (result launcher.Result, stderr string)
}

// A starter starts a process, which ends when ctx does.
type starter func(ctx context.Context) (process, error)

// sessionsOf returns the starter that gives each process a session of this launch.
func sessionsOf(launch *launcher.Launch) starter {
	return func(ctx context.Context) (process, error) {
		said := stream.Buffer{TailSize: stderrKept}
		stderr, err := stream.Capture(&said)
		if err != nil {
			return process{}, err
		}
		theirIn, in, errIn := os.Pipe()
		out, theirOut, errOut := os.Pipe()
		defer closeAll(theirIn, theirOut)
		var session *launcher.Session
		err = cmp.Or(errIn, errOut)
		if err == nil {
			session, err = launch.Start(ctx, launcher.Stdio{In: theirIn, Out: theirOut, Err: stderr.Child})
		}
		if err != nil {
			closeAll(in, out)
			stderr.Close()
			return process{}, err
		}
		told := launch.Plan.Command.ForBatch
		key := environ.Get(launch.Plan.Env, told.KeyVariable)
		return process{in, out, strings.TrimSpace(key), told.Model, func() (launcher.Result, string) {
			result := session.Wait()
			stderr.Close()
			return result, strings.TrimSpace(strings.ToValidUTF8(string(said.Tail()), ""))
		}}, nil
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close() // harmless on nil
	}
}

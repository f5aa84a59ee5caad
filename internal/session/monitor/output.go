package monitor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/spool"
)

// output makes the stdout of a session's runs read like that of one run. It holds back what says
// how a run has ended, and drops that if another run follows.
//
// A nil output leaves stdout to the agent: no run can follow. At a terminal too, the agent writes as it would bare.
type output struct {
	order *session.Order
	agent agent.Agent
	// to is the session's stdout. It does not block, since the parent spools what goes to a pipe.
	to *os.File
	// abort has the session ended, for this reason.
	abort func(why string)

	// started counts the runs.
	started int
	// closing is that of the runs so far, and isCostCarried is as in [agent.Agent.JoinClosings].
	closing       []byte
	isCostCarried bool
	// end comes after the latest run. With isLast it passes on what was held back.
	end func(isLast bool) error
}

func newOutput(order *session.Order, a agent.Agent, stdout int, abort func(why string)) (*output, error) {
	if order.Resumption == nil {
		return nil, nil
	}
	own, err := unix.FcntlInt(uintptr(stdout), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot copy stdout: %w", err)
	}
	return &output{order: order, agent: a, to: os.NewFile(uintptr(own), "stdout"), abort: abort}, nil
}

// withStdout calls start with the stdout for a new run. own is the monitor's, which it has only until the first has started.
func (o *output) withStdout(own int, start func(stdout uintptr) error) error {
	if o == nil {
		return start(uintptr(own))
	}
	if term.IsTerminal(int(o.to.Fd())) {
		return start(o.to.Fd())
	}
	// The parent keeps to --max-output, for all that is passed on.
	file, err := spool.New(o.order.SpoolIn, math.MaxInt64, o.order.DropsOutput)
	if err != nil {
		return fmt.Errorf("cannot make a file for the agent's output: %w", err)
	}
	defer file.Writer.Close()
	if o.end != nil {
		if err := o.end(false); err != nil {
			o.abort(cutOutput(err).Error())
		}
	}
	o.end = o.follow(file, o.started)
	o.started++
	return start(file.Writer.Fd())
}

// follow passes on what a run writes to a file, and returns the run's end.
func (o *output) follow(file *spool.Spool, run int) func(isLast bool) error {
	finish := func() error {
		full := file.Full()
		file.Finish()
		if len(file.Trouble) > 0 {
			return <-file.Trouble
		}
		return full
	}
	if o.order.Resumption.Output != agent.Events {
		return func(isLast bool) error {
			trouble := finish()
			if !isLast {
				return o.deliverWhole(file, io.Discard)
			}
			return cmp.Or(o.deliverWhole(file, o.to), trouble)
		}
	}
	events := &eventWriter{to: o.to, agent: o.agent, run: run, join: o.join}
	delivered := make(chan error, 1)
	go func() { delivered <- file.Deliver(events) }()
	return func(isLast bool) error {
		trouble := finish()
		return cmp.Or(<-delivered, events.end(isLast), trouble)
	}
}

// deliverWhole passes on the output of a run that has ended.
func (o *output) deliverWhole(file *spool.Spool, to io.Writer) error {
	if o.order.Resumption.Output != agent.OneResult || file.Waiting() > maxEvent {
		return file.Deliver(to)
	}
	var result bytes.Buffer
	if err := file.Deliver(&result); err != nil {
		return err
	}
	_, err := to.Write(o.join(result.Bytes()))
	return err
}

// join takes in a run's closing, and returns it with the totals of all runs so far.
func (o *output) join(closing []byte) []byte {
	if len(o.closing) > 0 {
		closing = o.agent.JoinClosings(o.closing, closing, o.isCostCarried)
	}
	o.closing = closing
	return closing
}

// finish comes when the last run, and all that could write to its stdout, has ended.
func (o *output) finish(account *account) {
	if o == nil {
		return
	}
	defer o.to.Close()
	if o.end == nil {
		return
	}
	// A pipe breaks only when the parent has died.
	if err := o.end(true); err != nil && !errors.Is(err, syscall.EPIPE) {
		account.fail(cutOutput(err))
	}
}

func cutOutput(err error) error { return fmt.Errorf("the agent's output may be cut: %w", err) }

// maxEvent is the length above which a line of output is passed on without being read.
const maxEvent = 64 << 20

// eventWriter passes on one run's [agent.Events], line by line.
type eventWriter struct {
	to    io.Writer
	agent agent.Agent
	run   int
	join  func(closing []byte) []byte
	// partial is a line that has not ended yet.
	partial []byte
	// held has the lines from the first that may close the run, and remarks has those of them that do not.
	held, remarks []byte
	// closingAt is where in held the last closing line begins.
	closingAt int
}

func (w *eventWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) && len(w.partial) < maxEvent {
			continue
		}
		if err := w.take(w.partial); err != nil {
			return 0, err
		}
		w.partial = w.partial[:0]
	}
	return len(p), nil
}

func (w *eventWriter) take(line []byte) error {
	kind, line := w.agent.ReadEvent(line, w.run)
	if kind == agent.Opening && w.run > 0 {
		return nil
	}
	followsClosing := len(w.held) > 0 && len(w.held) < maxEvent
	w.held = append(w.held, line...)
	switch {
	case kind == agent.Closing:
		w.closingAt = len(w.held) - len(line)
		return nil
	case kind == agent.Remark && followsClosing:
		w.remarks = append(w.remarks, line...)
		return nil
	}
	_, err := w.to.Write(w.held)
	w.held = w.held[:0]
	w.remarks = nil
	w.closingAt = 0
	return err
}

// end passes on what is left. Unless the run is the last, that leaves out how it closed, and any line that it did not finish.
func (w *eventWriter) end(isLast bool) error {
	if closing, after, isWhole := bytes.Cut(w.held[w.closingAt:], []byte("\n")); isWhole {
		joined := w.join(slices.Concat(closing, []byte("\n")))
		w.held = slices.Concat(w.held[:w.closingAt], joined, after)
	}
	rest := w.remarks
	if isLast {
		rest = append(w.held, w.partial...)
	}
	_, err := w.to.Write(rest)
	return err
}

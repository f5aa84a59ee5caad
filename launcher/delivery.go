package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/internal/spool"
)

// lastChance is what a reader gets when the session itself has used up the grace.
const lastChance = 250 * time.Millisecond

// finishOutput delivers the rest of a spooled stdout. failure is what has gone
// wrong with it so far. Unless patient, the reader gets only a last chance.
func (s *Session) finishOutput(ctx context.Context, failure error, patient bool) {
	out := s.output
	full := out.spool.Full()
	out.spool.Finish()
	if !patient {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, lastChance)
		defer cancel()
	}
	if s.awaitReader(ctx, out.delivered, "the reader of stdout", out.spool.Waiting) {
		failure = cmp.Or(failure, out.err)
	}
	failure = cmp.Or(failure, full)
	if failure == nil && len(out.spool.Trouble) > 0 {
		// Once the agent has finished, an overflow loses nothing.
		if trouble := <-out.spool.Trouble; !errors.Is(trouble, spool.ErrOverflow) {
			failure = trouble
		}
	}
	if failure != nil && !readerLeft(failure) {
		s.result.fail(s.explainCut(failure))
	}
}

// awaitReader waits until done is closed, for as long as nobody objects, and reports
// whether it was. If not, the result says how many bytes the reader left unread.
func (s *Session) awaitReader(ctx context.Context, done <-chan struct{}, reader string, unread func() int64) bool {
	r := &s.result
	soonest := time.Now().Add(lastChance)
	for why := ""; ; {
		var expired <-chan time.Time
		if end, bounded := s.graceEnds(); bounded {
			expired = time.After(max(time.Until(end), time.Until(soonest)))
		}
		select {
		case <-done:
			return true
		case <-ctx.Done():
			select {
			case <-done:
				return true
			case <-time.After(time.Until(soonest)):
			}
			r.fail(context.Cause(ctx))
			why = "the wait was called off"
		case <-expired:
			why = "the --grace ran out"
			r.TimedOut = r.TimedOut || s.terminated == 0
			r.Code = 128 + int(s.terminated)
			if r.TimedOut {
				r.Code = diag.ExitTimedOut
			}
		case received := <-s.signals:
			sig := received.(syscall.Signal)
			s.noteTermination(sig)
			if sig == syscall.SIGTSTP {
				terminal.StopJob(syscall.SIGTSTP)
				s.signals.dropStops()
			}
			if sig != syscall.SIGINT && sig != syscall.SIGQUIT {
				continue
			}
			r.Code = 128 + int(sig)
			why = "agentrun was interrupted"
		}
		lost := fmt.Errorf("%s before %s had taken all of the output; up to %d bytes were left unread", why, reader, unread())
		s.log(journal.Event{Kind: journal.KindUnread, Detail: lost.Error()})
		r.Err = errors.Join(r.Err, lost)
		return false
	}
}

// graceEnds returns when to stop waiting for readers, if the session has been
// told to end or has a timeout.
func (s *Session) graceEnds() (end time.Time, bounded bool) {
	request := &s.plan.Spec
	start := s.terminatedAt
	if timeout := s.began.Add(request.Timeout); request.Timeout > 0 && (start.IsZero() || timeout.Before(start)) {
		start = timeout
	}
	return start.Add(request.Grace), !start.IsZero()
}

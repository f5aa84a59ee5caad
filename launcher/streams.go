package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/session/spool"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// streams are the agent's stdin, stdout and stderr.
type streams struct {
	files [3]*os.File
	// opened are those that we made for it, to be closed once it has them.
	opened []*os.File
}

// replace puts a file that we have made in the place of a stream.
func (st *streams) replace(stream int, f *os.File) {
	st.files[stream] = f
	st.opened = append(st.opened, f)
}

func (st *streams) closeTheirs() {
	for _, f := range st.opened {
		_ = f.Close()
	}
}

// wire gives the agent the caller's streams themselves wherever it can, which
// keeps their bytes and their end exactly.
func (s *Session) wire(stdio Stdio) (*streams, error) {
	st := &streams{}
	for i, f := range []*os.File{stdio.In, stdio.Out, stdio.Err} {
		st.files[i] = s.relay.Wire(f)
		if f == nil || terminal.Descriptor(f) < 0 {
			null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
			if err != nil {
				return st, err
			}
			st.replace(i, null)
		}
		if !s.plan.Spec.Foreground {
			st.files[i].Fd() // a pipe made in Go is non-blocking, which programs do not expect
		}
	}
	facts := &s.plan.Facts
	s.driven = isKind(st.files[0], fs.ModeSocket) && facts.Converses
	if feed := s.plan.Command.Feed; feed != nil {
		source, err := duplicate(st.files[0])
		if err != nil {
			return st, err
		}
		r, w, err := os.Pipe()
		if err != nil {
			return st, err
		}
		r.Fd()
		st.replace(0, r)
		go feedPrompt(w, *feed, source)
	}
	// A program that converses with the agent reads its answers as they come.
	out := st.files[1]
	readAtOnce := facts.Converses && (!s.plan.Spec.Foreground || isKind(out, fs.ModeSocket))
	if facts.Headless && !readAtOnce && isKind(out, fs.ModeNamedPipe|fs.ModeSocket) {
		// Two streams that share a pipe keep their order only by sharing ours.
		shared := sameFile(out, st.files[2])
		w, err := s.spoolOutput(out, shared)
		if err != nil {
			return st, err
		}
		if shared {
			st.files[2] = w
		}
		st.replace(1, w)
	}
	return st, nil
}

func isKind(f *os.File, kinds fs.FileMode) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&kinds != 0
}

func sameFile(a, b *os.File) bool {
	infoA, _ := a.Stat()
	infoB, _ := b.Stat()
	return os.SameFile(infoA, infoB)
}

// duplicate lets the caller close its own copy. Writing to the duplicate of
// stdout also gives EPIPE, where Go would raise SIGPIPE.
func duplicate(f *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(terminal.Descriptor(f)), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot copy a standard stream: %w", err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// feedPrompt writes a prompt that did not fit the command line, and then what
// the user piped in.
func feedPrompt(w *os.File, feed agent.Feed, source *os.File) {
	defer w.Close()
	defer source.Close()
	if _, err := io.WriteString(w, feed.Text); err != nil || terminal.IsTerminal(source) {
		return
	}
	for deadline := time.Now().Add(feed.Patience); feed.Patience > 0; {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(terminal.Descriptor(source)), Events: unix.POLLIN}}, int(max(time.Until(deadline), 0).Milliseconds()))
		if n > 0 {
			break
		}
		if err != unix.EINTR {
			return
		}
	}
	first := make([]byte, 4096)
	if n, _ := source.Read(first); n > 0 {
		_, _ = io.WriteString(w, feed.Before+string(first[:n]))
		_, _ = io.Copy(w, source)
		_, _ = io.WriteString(w, feed.After)
	}
}

// output takes a headless agent's stdout as it comes, whatever its reader does.
type output struct {
	spool *spool.Spool
	// delivered is closed when the copy to the real reader has ended, with err.
	delivered chan struct{}
	err       error
}

func (s *Session) spoolOutput(out *os.File, shared bool) (*os.File, error) {
	target, err := duplicate(out)
	if err != nil {
		return nil, err
	}
	// A wrapper script that writes to /dev/stderr would truncate a shared file.
	direct := s.plan.Facts.DropsOutput && (!s.plan.Script || !shared)
	sp, err := spool.New(s.plan.TempBase, s.plan.Spec.MaxOutput, direct)
	if err != nil {
		_ = target.Close()
		return nil, fmt.Errorf("cannot make a file for the agent's output: %w", err)
	}
	s.output = &output{spool: sp, delivered: make(chan struct{})}
	go func() {
		s.output.err = sp.Deliver(target)
		_ = target.Close()
		close(s.output.delivered)
	}()
	return sp.Writer, nil
}

// readerLeft reports whether err means that the reader has had enough, as head has.
func readerLeft(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// explainCut says why the output is not whole.
func (s *Session) explainCut(err error) error {
	if errors.Is(err, spool.ErrOverflow) {
		return fmt.Errorf("more than --max-output (%d bytes) was waiting for the reader of stdout, so the session was ended and its output is cut; "+
			"redirect to a file, or raise the limit: %s", s.plan.Spec.MaxOutput, diag.Retry(s.order.Agent, "--max-output SIZE"))
	}
	return fmt.Errorf("the agent's output may be cut: %w", err)
}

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

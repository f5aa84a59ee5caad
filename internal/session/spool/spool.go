// Package spool stands between a headless agent and a reader of its stdout that
// may be slow.
//
// What waits is kept in a file that has no name, whose blocks are given back as
// they are delivered. The agent writes to a pipe that is emptied into that file.
// But claude exits 0 with the end of its answer unwritten if a pipe is full at
// the wrong moment, however promptly that is read, so it gets the file itself.
// Others do not, because reopening /dev/stdout truncates a file.
package spool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/stream"
)

const (
	// freeEvery is how much is delivered between two returns of disk space.
	freeEvery = 8 << 20
	// pollEvery stands in for change events where there are none.
	pollEvery = 5 * time.Millisecond
	// diskMargin is the free space below which the agent's writes may have failed.
	diskMargin = 64 << 10
)

// ErrOverflow says that more than the limit is waiting for the reader.
var ErrOverflow = errors.New("the reader has fallen too far behind")

// Spool is one file and its follower.
type Spool struct {
	// Writer is for the agent. The caller closes it once the agent has it.
	Writer *os.File
	// Trouble gets ErrOverflow, or word of a full disk, at most once. The spool
	// still delivers all that was written.
	Trouble chan error

	reader    *os.File
	limit     int64
	grew      chan struct{}
	finished  chan struct{}
	delivered atomic.Int64
	troubled  atomic.Bool
	// pipe is nil when the agent has the file itself.
	pipe               *stream.Drain
	pumping, following sync.WaitGroup
}

// New makes a spool in dir that lets limit bytes wait. With direct, Writer is the file.
func New(dir string, limit int64, direct bool) (*Spool, error) {
	reader, err := os.CreateTemp(dir, "agentrun-output-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(reader.Name())
	writer, err := os.OpenFile(reader.Name(), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		_ = reader.Close()
		return nil, err
	}
	s := &Spool{
		Writer: writer, Trouble: make(chan error, 1), reader: reader, limit: limit,
		grew: make(chan struct{}, 1), finished: make(chan struct{}),
	}
	if direct {
		s.follow()
		return s, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		_ = reader.Close()
		_ = writer.Close()
		return nil, err
	}
	widen(w.Fd())
	s.Writer = w
	s.pipe = stream.NewDrain(r)
	s.pumping.Go(func() {
		defer r.Close()
		defer writer.Close()
		for buf := make([]byte, 128<<10); ; {
			n, err := s.pipe.Read(buf)
			if err != nil {
				return
			}
			if _, err := writer.Write(buf[:n]); err != nil {
				s.report(err)
			}
			s.changed()
		}
	})
	return s, nil
}

// follow keeps watch on the file even while Deliver is stuck on the reader. It does so from its return on.
func (s *Spool) follow() {
	events := make(chan struct{}, 1)
	var polls <-chan time.Time
	stop := watch(s.reader, events)
	if stop == nil {
		poll := time.NewTicker(pollEvery)
		polls = poll.C
		stop = poll.Stop
	}
	s.following.Go(func() {
		defer stop()
		for {
			select {
			case <-s.finished:
				return
			case <-polls:
			case <-events:
			}
			s.changed()
		}
	})
}

func (s *Spool) changed() {
	select {
	case s.grew <- struct{}{}:
	default:
	}
	if err := s.check(); err != nil {
		s.report(err)
	}
}

func (s *Spool) report(err error) {
	if !s.troubled.Swap(true) {
		s.Trouble <- err
	}
}

func (s *Spool) check() error {
	if s.Waiting() > s.limit {
		return ErrOverflow
	}
	return s.Full()
}

// Waiting returns how many bytes have yet to be delivered. The reader may have had
// a part of the first 128 KiB of them.
func (s *Spool) Waiting() int64 {
	info, err := s.reader.Stat()
	if err != nil {
		return 0
	}
	return info.Size() - s.delivered.Load()
}

// Full returns an error if the disk has no room left for the agent's output.
func (s *Spool) Full() error {
	var full bool
	if raw, err := s.reader.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			var fs unix.Statfs_t
			err := unix.Fstatfs(int(fd), &fs)
			isLow := err == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < diskMargin
			hasRootsReserve := os.Geteuid() == 0 && fs.Bfree != fs.Bavail
			full = isLow && !hasRootsReserve
		})
	}
	if full {
		return fmt.Errorf("the disk of %s is full", filepath.Dir(s.reader.Name()))
	}
	return nil
}

// Finish says that the agent has ended. What a survivor writes later is not waited for.
func (s *Spool) Finish() {
	if s.pipe != nil {
		s.pipe.Finish()
		s.pumping.Wait()
	}
	close(s.finished)
	s.following.Wait()
}

// Deliver copies the file to w as it grows, until Finish or until w fails.
func (s *Spool) Deliver(w io.Writer) error {
	defer s.reader.Close()
	buf := make([]byte, 128<<10)
	var at, freed int64
	for last := false; !last; {
		select {
		case <-s.grew:
		case <-s.finished:
			last = true
		}
		info, err := s.reader.Stat()
		if err != nil {
			return err
		}
		if info.Size() < at {
			at = 0
			freed = 0
			s.report(errors.New("the agent reopened its stdout and truncated it"))
		}
		for at < info.Size() {
			n, err := s.reader.ReadAt(buf, at)
			if n == 0 && err == io.EOF {
				break
			}
			if n > 0 {
				_, err = w.Write(buf[:n])
			}
			if err != nil {
				return err
			}
			at += int64(n)
			s.delivered.Store(at)
			if at-freed >= freeEvery {
				free(s.reader, at)
				freed = at
			}
		}
	}
	return nil
}

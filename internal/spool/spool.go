// Package spool stands between a headless agent and a reader of its stdout that
// may be slow.
//
// claude exits 0 with the end of its answer unwritten if a pipe is full at the
// wrong moment, however promptly that pipe is read. It cannot do so with a
// regular file. So the agent writes to a file that has no name, and the spool
// follows that file, giving its blocks back as they are delivered.
package spool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// freeEvery is how much is delivered between two returns of disk space.
	freeEvery = 8 << 20
	// pollEvery stands in for change events where there are none to be had.
	pollEvery = 10 * time.Millisecond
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
	changes   *os.File // nil if there are no events
	grew      chan struct{}
	finished  chan struct{}
	delivered atomic.Int64
}

// New makes a spool in dir that lets limit bytes wait.
func New(dir string, limit int64) (*Spool, error) {
	reader, err := os.CreateTemp(dir, "agentrun-output-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(reader.Name())
	writer, err := os.OpenFile(reader.Name(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		_ = reader.Close()
		return nil, err
	}
	s := &Spool{
		Writer: writer, Trouble: make(chan error, 1), reader: reader, limit: limit,
		changes: watch(reader.Name()), grew: make(chan struct{}, 1), finished: make(chan struct{}),
	}
	go s.follow()
	return s, nil
}

// follow keeps watch on the file even while Deliver is stuck on the reader.
func (s *Spool) follow() {
	events := make([]byte, 4096)
	for troubled := false; ; {
		if s.changes == nil {
			time.Sleep(pollEvery)
		} else if _, err := s.changes.Read(events); err != nil {
			return
		}
		select {
		case <-s.finished:
			return
		case s.grew <- struct{}{}:
		default:
		}
		if err := s.check(); err != nil && !troubled {
			s.Trouble <- err
			troubled = true
		}
	}
}

func (s *Spool) check() error {
	if info, err := s.reader.Stat(); err == nil && info.Size()-s.delivered.Load() > s.limit {
		return ErrOverflow
	}
	return s.Full()
}

// Full returns an error if the disk has no room left for the agent's output.
func (s *Spool) Full() error {
	var full bool
	if raw, err := s.reader.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			var fs unix.Statfs_t
			full = unix.Fstatfs(int(fd), &fs) == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < diskMargin && (os.Geteuid() != 0 || fs.Bfree == fs.Bavail)
		})
	}
	if full {
		return fmt.Errorf("the disk of %s is full", filepath.Dir(s.reader.Name()))
	}
	return nil
}

// Finish says that the agent has ended. What a survivor writes later is not waited for.
func (s *Spool) Finish() {
	close(s.finished)
	if s.changes != nil {
		go s.changes.Close() // the kernel takes milliseconds over this
	}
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
			at, freed = 0, 0 // as `echo >/dev/stdout` does to any file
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
			if s.delivered.Store(at); at-freed >= freeEvery {
				free(s.reader, at)
				freed = at
			}
		}
	}
	return nil
}

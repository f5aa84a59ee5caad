package stream

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxTail bounds what is read after Finish. It exceeds what a pipe or a pty
	// can hold, so only a survivor's output is cut off.
	maxTail = 4 << 20
	// flushWait bounds Flush, where the output never pauses or cannot be shown.
	flushWait = time.Second
)

// Drain reads a non-blocking pipe or pty without ever waiting for the end of
// the stream, which a surviving descendant could put off for ever.
type Drain struct {
	file     *os.File
	finished atomic.Bool
	flush    atomic.Pointer[chan struct{}]
	tail     int
}

// NewDrain returns a Drain of file.
func NewDrain(file *os.File) *Drain { return &Drain{file: file} }

// Read waits for data, until Finish; from then on it returns io.EOF instead.
func (r *Drain) Read(p []byte) (int, error) {
	for {
		n, err := r.file.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		// The deadline is how Finish and Flush get the reader's attention.
		if n := r.readNow(p); n > 0 && r.tail < maxTail {
			if r.Finished() {
				r.tail += n
			}
			return n, nil
		}
		_ = r.file.SetReadDeadline(time.Time{})
		if flushed := r.flush.Swap(nil); flushed != nil {
			close(*flushed)
		}
		if r.Finished() {
			// Finish may have come after the read that found nothing.
			r.interrupt()
			if n := r.readNow(p); n > 0 && r.tail < maxTail {
				return n, nil
			}
			return 0, io.EOF
		}
	}
}

func (r *Drain) readNow(p []byte) (n int) {
	if raw, err := r.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	return n
}

func (r *Drain) interrupt() { _ = r.file.SetReadDeadline(time.Unix(1, 0)) }

// Flush returns once the reading goroutine has dealt with all that was written.
func (r *Drain) Flush() {
	flushed := make(chan struct{})
	r.flush.Store(&flushed)
	r.interrupt()
	select {
	case <-flushed:
	case <-time.After(flushWait):
	}
}

// Finish says that the writers that matter have ended.
func (r *Drain) Finish() {
	r.finished.Store(true)
	r.interrupt()
}

// Finished reports whether Finish was called.
func (r *Drain) Finished() bool { return r.finished.Load() }

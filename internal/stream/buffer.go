// Package stream takes in what another process writes, without trusting it to be
// short or to end, and encodes the JSON that others read.
package stream

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"syscall"
	"time"
)

// JSON is json.Marshal that leaves <, > and & as they are, for readers that search the text.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Buffer is a writer that holds a bounded part of a stream of any length: its start,
// its end, or both. It is not safe for concurrent use.
type Buffer struct {
	// HeadSize and TailSize are how many bytes to keep of the start and of the end.
	HeadSize, TailSize int
	// OnOverflow, if not nil, is called for each write that goes past HeadSize, and
	// its error is the write's. Otherwise no write fails.
	OnOverflow func() error

	head, tail []byte
	total      int64
}

// Write implements io.Writer.
func (b *Buffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	room := b.HeadSize - len(b.head)
	b.head = append(b.head, p[:min(len(p), room)]...)
	b.tail = append(b.tail, p[max(0, len(p)-b.TailSize):]...)
	// The tail is cut back only now and then, so that a small write copies little.
	if len(b.tail) > 2*b.TailSize {
		b.tail = append(b.tail[:0], b.Tail()...)
	}
	if b.OnOverflow != nil && b.Overflowed() {
		return len(p), b.OnOverflow()
	}
	return len(p), nil
}

// Head returns the start of the stream.
func (b *Buffer) Head() []byte { return b.head }

// Tail returns the end of the stream, which in a short one overlaps the Head.
func (b *Buffer) Tail() []byte { return b.tail[max(0, len(b.tail)-b.TailSize):] }

// Total returns the length of the whole stream.
func (b *Buffer) Total() int64 { return b.total }

// Overflowed reports whether the stream is longer than its Head.
func (b *Buffer) Overflowed() bool { return b.total > int64(b.HeadSize) }

// linger is how long a descendant may go on writing after the child has ended.
const linger = 250 * time.Millisecond

// maxBacklog is the most that a pipe can hold.
const maxBacklog = 1 << 20

// Pipe copies what a child writes to a writer, without losing its end. os/exec either waits for
// every descendant to let go of the pipe, or closes it on a timer, which on a busy machine
// discards bytes that were already written.
type Pipe struct {
	// Child is the end for the child's Stdout or Stderr.
	Child *os.File

	ours *os.File
	to   io.Writer
	done chan struct{}
}

// Capture starts copying to w, which must take all that it is given.
func Capture(w io.Writer) (*Pipe, error) {
	ours, child, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Pipe{Child: child, ours: ours, to: w, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		if _, err := io.Copy(w, ours); os.IsTimeout(err) {
			p.drain()
		}
	}()
	return p, nil
}

// Close is called once the child has ended. When it returns, the writer has all
// that the child wrote and gets nothing more.
func (p *Pipe) Close() {
	_ = p.Child.Close()
	_ = p.ours.SetReadDeadline(time.Now().Add(linger))
	<-p.done
	_ = p.ours.Close()
}

// drain takes what is in the pipe now, without waiting for more.
func (p *Pipe) drain() {
	raw, err := p.ours.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		backlog := make([]byte, maxBacklog)
		if n, _ := syscall.Read(int(fd), backlog); n > 0 {
			_, _ = p.to.Write(backlog[:n])
		}
	})
}

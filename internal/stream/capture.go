package stream

import (
	"io"
	"os"
	"syscall"
	"time"
)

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

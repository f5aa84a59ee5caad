package stream

import (
	"strings"
	"syscall"
	"testing"
	"time"
)

// stalled is a reader of output that is starved for longer than a pipe lingers.
type stalled struct {
	text    strings.Builder
	reached chan struct{}
}

func (s *stalled) Write(p []byte) (int, error) {
	if s.text.Len() == 0 {
		close(s.reached)
		time.Sleep(2 * linger)
	}
	return s.text.Write(p)
}

func TestCloseKeepsTheBacklogAndDoesNotWaitForADescendant(t *testing.T) {
	w := &stalled{reached: make(chan struct{})}
	p, err := Capture(w)
	if err != nil {
		t.Fatal(err)
	}
	held, err := syscall.Dup(int(p.Child.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Close(held) }()
	_, _ = p.Child.WriteString("first ")
	<-w.reached
	_, _ = p.Child.WriteString("last")
	p.Close()
	if got := w.text.String(); got != "first last" {
		t.Errorf("got %q", got)
	}
}

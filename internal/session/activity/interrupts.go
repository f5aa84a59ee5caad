package activity

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"
)

var (
	errInterrupted  = errors.New("it was interrupted")
	errProgramEnded = errors.New("the program has ended")
)

// moment says whether a snapshot comes before the session's work or after it.
type moment bool

const (
	beforeWork moment = false
	afterWork  moment = true
)

const (
	// hurryLasts is how long an interrupt bears on the snapshots that follow, which then get hurriedLimit.
	hurryLasts   = 10 * time.Second
	hurriedLimit = 300 * time.Millisecond
)

// Interrupts ends the snapshot that the user is waiting for. It is safe for concurrent use.
type Interrupts struct {
	mu sync.Mutex
	// cancel ends the latest snapshot, which is taken at the moment when.
	cancel context.CancelCauseFunc
	when   moment
	// first is the first signal, and hurriedAt the time of the latest that came from the keyboard.
	first     syscall.Signal
	hurriedAt time.Time
}

// Signal takes in a signal that the session was sent. One from the keyboard ends any snapshot. A
// supervisor's leaves the last one its time, since nobody may be there to take it later.
func (i *Interrupts) Signal(sig syscall.Signal) {
	isFromKeyboard := sig == syscall.SIGINT || sig == syscall.SIGQUIT
	if !isFromKeyboard && sig != syscall.SIGTERM && sig != syscall.SIGHUP {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.first = cmp.Or(i.first, sig)
	if isFromKeyboard {
		i.hurriedAt = time.Now()
	}
	if i.cancel != nil && (isFromKeyboard || i.when == beforeWork) {
		i.cancel(errInterrupted)
	}
}

// First returns the first signal that asked for the session's end; 0 if none has.
func (i *Interrupts) First() syscall.Signal {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.first
}

// programEnded ends a snapshot that no work can follow.
func (i *Interrupts) programEnded() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.cancel != nil && i.when == beforeWork {
		i.cancel(errProgramEnded)
	}
}

// begin returns the context for a snapshot.
func (i *Interrupts) begin(when moment) (context.Context, func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	ctx, cancel := context.WithCancelCause(context.Background())
	isFirst := i.cancel == nil
	i.cancel = cancel
	i.when = when
	if isFirst && i.first != 0 {
		cancel(errInterrupted)
	} else if when == afterWork && time.Since(i.hurriedAt) < hurryLasts {
		time.AfterFunc(hurriedLimit, func() { cancel(errInterrupted) })
	}
	return ctx, func() { cancel(nil) }
}

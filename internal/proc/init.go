package proc

import (
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

var signalsTaken atomic.Bool

// ActAsInit does a first process's duties, if this is one. It reaps every orphan.
// And since the kernel gives such a process no default action for a signal, where
// the Go runtime would exit 2, it exits 128+n on one until [TakeSignals].
func ActAsInit() {
	if os.Getpid() != 1 {
		return
	}
	_ = Adopt()
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		// The handler stays afterwards, so that a late signal cannot replace the exit status.
		sig := <-signals
		if !signalsTaken.Load() {
			os.Exit(128 + int(sig.(syscall.Signal)))
		}
	}()
}

// TakeSignals says that the caller has begun to handle the signals that end a process.
func TakeSignals() { signalsTaken.Store(true) }

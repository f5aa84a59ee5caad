package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
)

// interruptible returns a context that a signal ends, and a function that turns
// such a signal into the exit code, in place of err.
func interruptible() (context.Context, func(err error) error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	proc.TakeSignals()
	go func() { cancel(interruption((<-signals).(syscall.Signal))) }()
	return ctx, func(err error) error {
		if sig, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
			return diag.Exit(128 + int(sig))
		}
		return err
	}
}

type interruption syscall.Signal

func (interruption) Error() string { return "interrupted" }

// noteTermination returns a channel that holds a signal once the process has been told
// to end. The session still gets the signal.
func noteTermination() <-chan os.Signal {
	terminated := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as SIGHUP is under nohup
			signal.Notify(terminated, sig)
		}
	}
	return terminated
}

package terminal

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TIOCGETA
	setTermios = unix.TIOCSETA
)

// withDefaultAction cannot take Go's handler off SIGTSTP here, so it stops this
// process itself, provided that a shell in its session could continue it.
func withDefaultAction(sig syscall.Signal) (restore func()) {
	return func() {
		own, _ := unix.Getsid(0)
		if sig == syscall.SIGTSTP && own != unix.Getpgrp() {
			_ = unix.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	}
}

func beingRead(*os.File) bool { return false }

// setTermiosAndFlush also drops the input that waits.
const setTermiosAndFlush = unix.TIOCSETAF

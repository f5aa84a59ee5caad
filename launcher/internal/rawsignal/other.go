//go:build !(linux && (amd64 || arm64))

package rawsignal

import (
	"os"
	"os/signal"
	"syscall"
)

// Notify sends c those of the signals that os/signal can catch on any system.
func Notify(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGVTALRM, syscall.SIGIO)
}

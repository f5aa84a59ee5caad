//go:build !(linux && (amd64 || arm64))

package launcher

import (
	"os"
	"os/signal"
	"syscall"
)

// notifyRaw sends c those of the signals that os/signal can catch on any system.
func notifyRaw(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGVTALRM, syscall.SIGIO)
}

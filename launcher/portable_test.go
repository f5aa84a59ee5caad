package launcher

import (
	"syscall"
	"testing"
)

func TestOurOwnStopIsNotPassedOn(t *testing.T) {
	c := make(signals, 4)
	c <- syscall.SIGTSTP
	c <- syscall.SIGTERM
	c <- syscall.SIGCONT
	c.dropStops()
	if len(c) != 2 || <-c != syscall.SIGTERM || <-c != syscall.SIGCONT {
		t.Error("want the other signals, in order")
	}
}

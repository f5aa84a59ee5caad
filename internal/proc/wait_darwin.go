package proc

import (
	"errors"
	"os"
	"syscall"
	"time"
)

func awaitExit(ID, time.Duration) bool { return false }

func becomeSubreaper() error { return errors.ErrUnsupported }

// nextZombie finds none: without a subreaper, orphans go to launchd.
func nextZombie() int { return 0 }

// HasChildren reports whether the calling process has any child, live or dead.
func HasChildren() bool { return len(childrenByScan()(os.Getpid())) > 0 }

// Observe returns a function that blocks until id, which need not be a child,
// has ended. Its wait status is not known here.
func Observe(id ID) func() (syscall.WaitStatus, bool) {
	return func() (syscall.WaitStatus, bool) { return pollExit(id) }
}

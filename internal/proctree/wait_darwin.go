package proctree

import (
	"errors"
	"os"
	"time"
)

func awaitExit(ID, time.Duration) bool { return false }

func becomeSubreaper() error { return errors.ErrUnsupported }

// nextZombie finds none: without a subreaper, orphans go to launchd.
func nextZombie() int { return 0 }

// HasChildren reports whether the calling process has any child, live or dead.
func HasChildren() bool { return len(childrenByScan()(os.Getpid())) > 0 }

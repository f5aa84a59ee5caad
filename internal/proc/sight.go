package proc

import (
	"errors"
	"sync/atomic"
	"syscall"
)

// starvedReads counts the reads of the process table that failed for want of descriptors or memory.
var starvedReads atomic.Uint64

// NoteReadError is told why a file of the process table could not be read. err may be nil.
func NoteReadError(err error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		starvedReads.Add(1)
	}
}

// Sight tells whether what was read of the process table can be trusted. A process
// that could not be read looks like one that has gone.
type Sight struct{ before uint64 }

// Look begins a reading.
func Look() Sight { return Sight{starvedReads.Load()} }

// Failed reports whether any read since Look, by any goroutine, lacked the means.
func (s Sight) Failed() bool { return starvedReads.Load() != s.before }

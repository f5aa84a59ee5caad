package proc

import (
	"runtime/debug"
	"time"
)

// startUpTakes is how long into a session its start-up is surely over.
const startUpTakes = 5 * time.Second

// FreeStartUpMemory gives the garbage of the calling process's start back to the
// system, once that start is over. The Go runtime would keep it for minutes.
func FreeStartUpMemory() { time.AfterFunc(startUpTakes, debug.FreeOSMemory) }

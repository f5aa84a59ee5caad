package proc

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// ReserveThreads has the Go runtime start n more threads now, which it then keeps.
// It aborts a process that needs a thread and cannot have one, as when another
// process of the user's has reached RLIMIT_NPROC or the container's limit on pids.
func ReserveThreads(n int) {
	var locked, done sync.WaitGroup
	locked.Add(n)
	for range n {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// startUpTakes is how long into a session its start-up is surely over.
const startUpTakes = 5 * time.Second

// FreeStartUpMemory gives the garbage of the calling process's start back to the
// system, once that start is over. The Go runtime would keep it for minutes.
func FreeStartUpMemory() { time.AfterFunc(startUpTakes, debug.FreeOSMemory) }

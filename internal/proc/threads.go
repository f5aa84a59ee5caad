package proc

import (
	"runtime"
	"sync"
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

package proc

import (
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A wait for any child would take exit statuses from under os/exec. So each
// child that someone here waits for is claimed, and the reaper takes only the
// others. The lock is held from before the fork until the claim is recorded.
var (
	claimsMu sync.RWMutex
	claims   sync.Map // pid → struct{}
	adopting bool
)

// Adopt makes the calling process the parent of its descendants' orphans and
// reaps them for the rest of its life. From then on, every child of the process
// must be started through this package; .golangci.yml forbids the other ways.
func Adopt() error {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	if adopting {
		return nil
	}
	if err := becomeSubreaper(); err != nil {
		return err
	}
	adopting = true
	died := make(chan os.Signal, 1)
	signal.Notify(died, syscall.SIGCHLD)
	go func() {
		for range died {
			Reap()
		}
	}()
	return nil
}

// Reap collects the orphans that have ended so far. Without Adopt it does nothing.
func Reap() {
	claimsMu.Lock()
	defer claimsMu.Unlock()
	for adopting {
		pid := nextZombie()
		// A claimed zombie hides those behind it until its release, which reaps again.
		if _, claimed := claims.Load(pid); claimed || pid == 0 {
			return
		}
		_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
	}
}

// Claim starts a child with start and keeps the reaper away from it. The caller
// waits for the child and then calls release.
func Claim(start func() (pid int, err error)) (id ID, release func(), err error) {
	claimsMu.RLock()
	defer claimsMu.RUnlock()
	pid, err := start()
	if err != nil {
		return ID{}, nil, err
	}
	claims.Store(pid, struct{}{})
	st, _ := Read(pid)
	return ID{PID: pid, Start: st.Start}, func() {
		claims.Delete(pid)
		Reap()
	}, nil
}

// ForkExec is [syscall.ForkExec] through [Claim].
func ForkExec(program string, argv []string, attr *syscall.ProcAttr) (id ID, release func(), err error) {
	return Claim(func() (int, error) { return syscall.ForkExec(program, argv, attr) })
}

// ExitCode is a wait status as a shell reports it.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

var signalsTaken atomic.Bool

// ActAsInit does a first process's duties, if this is one. It reaps every orphan.
// And since the kernel gives such a process no default action for a signal, where
// the Go runtime would exit 2, it exits 128+n on one until [TakeSignals].
func ActAsInit() {
	if os.Getpid() != 1 {
		return
	}
	_ = Adopt()
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		// The handler stays afterwards, so that a late signal cannot replace the exit status.
		sig := <-signals
		if !signalsTaken.Load() {
			os.Exit(128 + int(sig.(syscall.Signal)))
		}
	}()
}

// TakeSignals says that the caller has begun to handle the signals that end a process.
func TakeSignals() { signalsTaken.Store(true) }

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

// PutOffFirstCollection lets the heap grow to 16 MB, where it would to 4, before garbage is first collected.
// That spares a short session all collections, and changes nothing for a long one.
func PutOffFirstCollection() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}

// FreeStartUpMemory gives the garbage of the calling process's start back to the
// system, once that start is over. The Go runtime would keep it for minutes.
func FreeStartUpMemory() { time.AfterFunc(startUpTakes, debug.FreeOSMemory) }

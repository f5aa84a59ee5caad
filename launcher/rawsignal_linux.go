//go:build amd64 || arm64

package launcher

import (
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The handler, which is in assembly, reads these. For a signal that a process other
// than ownPID has sent, it writes the number to the descriptor pipe.
var ownPID, pipe int32 //nolint:unused // only the assembly reads pipe

// handlerAddress returns the handler's entry, for the kernel to call.
func handlerAddress() uintptr

// action is the kernel's struct sigaction.
type action struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

func sigaction(sig syscall.Signal, set, old *action) {
	const setSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), setSize, 0, 0)
}

var rawOnce sync.Once

// notifyRaw sends c the signals from now until the process ends. Only its first call counts.
// os/signal will not do. It never reports SIGPROF or the first real-time signal, cannot tell another
// process's SIGURG or SIGPIPE from the runtime's own, and takes a round trip between threads for each of the forty.
func notifyRaw(c chan<- os.Signal) { rawOnce.Do(func() { installRawHandler(c) }) }

func installRawHandler(c chan<- os.Signal) {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return
	}
	ownPID = int32(os.Getpid())
	pipe = int32(ends[1])
	go relayRawSignals(os.NewFile(uintptr(ends[0]), "signals"), c)

	// The runtime's own action has the flags and the way back that a handler needs.
	var ours action
	sigaction(syscall.SIGTERM, nil, &ours)
	ours.handler = handlerAddress()
	caught := []syscall.Signal{
		syscall.SIGPIPE, syscall.SIGSTKFLT, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGVTALRM, syscall.SIGPROF, syscall.SIGIO, syscall.SIGPWR,
	}
	const firstRealTime, lastRealTime = 34, 64 // the two before are the C library's
	for sig := syscall.Signal(firstRealTime); sig <= lastRealTime; sig++ {
		caught = append(caught, sig)
	}
	if ownPID == 1 {
		// The runtime then preempts a goroutine only at a call, which an init can afford.
		caught = append(caught, syscall.SIGURG)
	}
	for _, sig := range caught {
		sigaction(sig, &ours, nil)
	}
}

func relayRawSignals(numbers *os.File, c chan<- os.Signal) {
	for buf := make([]byte, 64); ; {
		n, err := numbers.Read(buf)
		if err != nil {
			return
		}
		for _, number := range buf[:n] {
			c <- syscall.Signal(number)
		}
	}
}

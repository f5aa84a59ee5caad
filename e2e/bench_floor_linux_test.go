//go:build bench

package e2e

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/seccomp/bpf"
	"github.com/agentrun/agentrun/internal/testbed"
)

// A floor is what some work costs with the agent's or the kernel's mechanism in
// place, and agentrun's own part left out.

// The hook calls that agentrun needs in a headless turn, as hooks that do nothing.
const (
	idleClaudeHooks = `{"hooks": {
	"SessionStart": [{"hooks": [{"type": "command", "command": "/bin/true"}]}],
	"PreToolUse": [{"hooks": [{"type": "command", "command": "/bin/true"}]}],
	"PostToolUse": [{"hooks": [{"type": "command", "command": "/bin/true"}]}],
	"Stop": [{"hooks": [{"type": "command", "command": "/bin/true"}]}]
}}`
	idleCodexHooks = `hooks={SessionStart=[{hooks=[{type="command",command="/bin/true"}]}],` +
		`PreToolUse=[{hooks=[{type="command",command="/bin/true"}]}],` +
		`PostToolUse=[{hooks=[{type="command",command="/bin/true"}]}],` +
		`Stop=[{hooks=[{type="command",command="/bin/true"}]}]}`
)

// turnWithIdleHooks returns the command line of a headless turn whose hooks do nothing.
// Like agentrun, it starts codex without npm's wrapper.
func turnWithIdleHooks(b *rig.Bed, prompt string) []string {
	if b.Agent == testbed.Claude {
		return b.Headless(prompt, "--settings", b.Write("~/idle.json", idleClaudeHooks))
	}
	argv := b.Headless(prompt, "--dangerously-bypass-hook-trust", "-c", idleCodexHooks)
	argv[0] = codex.Agent{}.Install(testbed.Pin(b.T, "codex-new", "codex")).Binary
	rig.Contains(b.T, b.Run(argv...).Stderr, "hook: PreToolUse")
	return argv
}

// timedWithIdleListener runs cmd as [timed] does, but seccomp stops each of its
// connects, and a listener lets the call go on without reading it.
func timedWithIdleListener(b *rig.Bed, cmd *exec.Cmd) ([]float64, string) {
	b.T.Helper()
	var output []byte
	listener := make(chan int)
	failure := make(chan error, 1)
	// Closing running tells the listener, which polls ended, that cmd has exited.
	ended, running, err := os.Pipe()
	must(b, err)
	defer ended.Close()
	start := time.Now()
	go func() {
		// The filter stays on this thread for good, so no other goroutine may get it.
		runtime.LockOSThread()
		defer running.Close()
		defer close(listener)
		fd, err := stopAtConnects()
		if err == nil {
			listener <- fd
			output, err = cmd.Output()
		}
		failure <- err
	}()
	connects := 0
	if fd, installed := <-listener; installed {
		connects = continueAll(fd, ended)
	}
	took := time.Since(start)
	must(b, <-failure)
	if connects == 0 {
		b.T.Fatal("no connect was stopped")
	}
	return []float64{took.Seconds()}, string(output)
}

// stopAtConnects filters the calling thread and its children, and returns the listener.
func stopAtConnects() (int, error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, err
	}
	filter := slices.Concat(bpf.LoadCall(), bpf.If(unix.SYS_CONNECT, bpf.Notify()), bpf.Allow())
	return bpf.Install(filter, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
}

// continueAll lets every stopped call go on until the pipe is closed, and counts the calls.
func continueAll(listener int, pipe *os.File) (calls int) {
	defer unix.Close(listener)
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(pipe.Fd())}}
		_, _ = unix.Poll(events, -1)
		if events[1].Revents&unix.POLLHUP != 0 {
			return calls
		}
		if events[0].Revents&unix.POLLIN == 0 {
			continue
		}
		var call struct {
			id   uint64
			rest [72]byte
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue
		}
		answer := struct {
			id, value    uint64
			errno, flags uint32
		}{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
		calls++
	}
}

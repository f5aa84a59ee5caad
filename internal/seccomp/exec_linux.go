package seccomp

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

func (s *Shield) mindsExec(n *notice) bool {
	return s.policy.Exec != nil && s.policy.Exec.Minds(int(n.thread))
}

func (s *Shield) answerExec(n *notice) answer {
	// A file that has gone out with its answer cannot be run until we have closed it too.
	s.answering.Lock()
	isMinded := s.mindsExec(n)
	s.answering.Unlock()
	if !isMinded {
		return proceed()
	}
	path, _ := n.text(1)
	a := s.policy.Exec.Answer(ExecCall{Thread: int(n.thread), Path: path, Argv: n.texts(n.args[1]), Env: n.texts(n.args[2])})
	switch {
	case a.Errno != 0:
		return result(a.Errno)
	case a.Instead == "" || !s.waiting(n):
		return proceed()
	}
	if err := s.redirect(n, a.Instead); err != nil {
		s.policy.Exec.Failed(fmt.Errorf("%s: %w", path, err))
	}
	return result(unix.EACCES) // unless redirect has answered
}

// texts returns the strings in one of execve's lists.
func (n *notice) texts(address uint64) (texts []string) {
	const most, pointerSize = 8192, 8
	for pointer := range slices.Chunk(n.read(address, make([]byte, most*pointerSize)), pointerSize) {
		if len(pointer) < pointerSize || binary.NativeEndian.Uint64(pointer) == 0 {
			break
		}
		text, _ := n.textAt(binary.NativeEndian.Uint64(pointer))
		texts = append(texts, text)
	}
	return texts
}

// redirect has the caller make its execve again, with another path. A listener cannot change a call's arguments, so
// for that moment we are the caller's debugger: it stops on its way out of the call, and starts that again when we let go.
func (s *Shield) redirect(n *notice, path string) error {
	// The kernel's own ERESTARTNOINTR.
	const startAgain = 513
	runtime.LockOSThread() // the debugger is one thread
	defer runtime.UnlockOSThread()
	thread := int(n.thread)
	_, release, err := proc.Claim(func() (int, error) { return thread, unix.PtraceSeize(thread) })
	if err != nil {
		return fmt.Errorf("ptrace is refused: %w", err)
	}
	defer release()
	if unix.PtraceInterrupt(thread) == nil {
		s.send(n, result(startAgain))
	}
	var stop unix.WaitStatus
	for err = unix.EINTR; err == unix.EINTR; {
		_, err = unix.Wait4(thread, &stop, unix.WALL, nil)
	}
	if err != nil || !stop.Stopped() {
		return nil // it has been killed
	}
	if err = setPath(thread, path); err != nil {
		_ = unix.Kill(thread, unix.SIGKILL) // it would come back for ever
	}
	// A signal may have stopped it before we did, and is passed on.
	var signal unix.Signal
	if isOurStop := stop>>16 == unix.PTRACE_EVENT_STOP; !isOurStop {
		signal = stop.StopSignal()
	}
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, uintptr(signal), 0, 0); errno != 0 {
		_, _ = unix.Wait4(thread, nil, unix.WALL, nil) // its parent learns of its death only after us
	}
	return err
}

// setPath puts a path in the free part of a stopped thread's stack, and makes it the first argument of its call.
func setPath(thread int, path string) error {
	// A function may keep values this far beyond the end of the stack.
	const redZone = 128
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(thread, &registers); err != nil {
		return err
	}
	text := append([]byte(path), 0)
	stack, firstArgument := stackAndFirstArgument(&registers)
	*firstArgument = stack - redZone - uint64(len(text))
	if _, err := unix.PtracePokeData(thread, uintptr(*firstArgument), text); err != nil {
		return err
	}
	return unix.PtraceSetRegs(thread, &registers)
}

package monitor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/keeper"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

// keeperDelay puts the keeper's start after the launch, and well before an agent's first hook call.
const keeperDelay = 20 * time.Millisecond

// binaryLink is the link by which the agent runs agentrun's hook and tool. While there is a
// keeper it leads to the binary that started the session, and otherwise to the installed one.
// A nil binaryLink is that of a session which runs nothing of ours.
type binaryLink struct {
	path, installed string
	// socket and keepersEnd are the two ends of the connection to the keeper.
	socket, keepersEnd *os.File
	delayed            *time.Timer // nil unless the monitor starts the keeper itself
	keeperPID          atomic.Int64
	// isMounted says that the sandbox's view holds the binary, so that there is no keeper.
	isMounted bool
	// isDone says that the link is about to be removed.
	isDone    atomic.Bool
	following sync.WaitGroup
	closing   sync.Once
}

// newBinaryLink makes the link in the session's folder.
func newBinaryLink(folder, installed string) (*binaryLink, error) {
	l := &binaryLink{path: session.BinaryIn(folder), installed: installed}
	err := errors.Join(
		os.Mkdir(filepath.Dir(l.path), 0o700),
		os.Symlink(installed, l.path),
		os.Symlink(installed, session.InstalledBinaryIn(folder)),
	)
	if err == nil {
		l.socket, l.keepersEnd, err = proc.SocketPair()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot link to agentrun from the session's folder: %w", err)
	}
	return l, nil
}

// renew ends the keeper, and readies the link for another.
func (l *binaryLink) renew() error {
	l.endKeeper()
	socket, keepersEnd, err := proc.SocketPair()
	if err != nil {
		return err
	}
	l.socket = socket
	l.keepersEnd = keepersEnd
	l.closing = sync.Once{}
	return nil
}

// useMount leads the link to the binary in the sandbox's view.
func (l *binaryLink) useMount() {
	if l != nil {
		l.isMounted = true
		l.pointAt(mounts.Binary)
	}
}

// keep comes once the agent has been started. In a sandbox without namespaces, the step that entered it has started the keeper.
func (l *binaryLink) keep(sandboxed bool) {
	if l == nil || l.isMounted {
		return
	}
	l.following.Go(l.followKeeper)
	if sandboxed {
		_ = l.keepersEnd.Close()
		return
	}
	l.delayed = time.AfterFunc(keeperDelay, func() {
		_ = keeper.Start(int(l.keepersEnd.Fd()), false) // without one, the installed binary serves
		_ = l.keepersEnd.Close()
	})
}

// followKeeper points the link at the keeper's binary for as long as the keeper lives.
func (l *binaryLink) followKeeper() {
	var pid int
	if _, err := fmt.Fscanln(l.socket, &pid); err != nil {
		return
	}
	process, found := proc.Read(pid)
	if !found {
		return
	}
	l.keeperPID.Store(int64(pid))
	if _, err := os.Stat(keeper.Path(pid)); err == nil {
		l.pointAt(keeper.Path(pid))
	}
	_, _ = io.Copy(io.Discard, l.socket)
	if !l.isDone.Load() {
		l.pointAt(l.installed)
	}
	_ = process.Signal(syscall.SIGKILL)
	proc.Await([]proc.ID{process.ID}, time.Now().Add(proc.Grace))
	l.keeperPID.Store(0)
}

// pointAt changes the link in one step.
func (l *binaryLink) pointAt(target string) {
	next := l.path + ".next"
	if os.Symlink(target, next) == nil {
		_ = os.Rename(next, l.path)
	}
}

func (l *binaryLink) isKeeper(pid int) bool { return l != nil && int64(pid) == l.keeperPID.Load() }

// close ends the keeper, so that teardown does not meet it.
func (l *binaryLink) close() {
	if l != nil {
		l.isDone.Store(true)
		l.endKeeper()
	}
}

func (l *binaryLink) endKeeper() {
	l.closing.Do(func() {
		if l.delayed == nil || l.delayed.Stop() {
			_ = l.keepersEnd.Close()
		}
		deadline := time.Now()
		if l.keeperPID.Load() == 0 {
			// One that is just starting still gets to give its pid, and exits as its input ends.
			_ = syscall.Shutdown(terminal.Descriptor(l.socket), syscall.SHUT_WR)
			deadline = deadline.Add(proc.Grace)
		}
		_ = l.socket.SetReadDeadline(deadline)
		l.following.Wait()
		_ = l.socket.Close()
	})
}

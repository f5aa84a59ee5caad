package monitor

import (
	"os"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/procwatch"
)

// The pause between two scans starts short, and doubles for as long as nothing happens.
const (
	firstPause = 25 * time.Millisecond
	// pauseAfterCall follows a hook call, and pauseAfterChange is the most after a scan that found a change.
	pauseAfterCall   = 100 * time.Millisecond
	pauseAfterChange = 500 * time.Millisecond
	idlePause        = 2 * time.Second
)

// scanner looks at the session's processes again and again, for all that depends on that.
type scanner struct {
	daemons *daemonScan
	record  *recorder
	calls   *hookCalls
	child   *child
	guard   *guard.Guard
	rescan  chan struct{}
}

func (s *scanner) run(stop <-chan struct{}) {
	proc.FreeStartUpMemory()
	pause := firstPause
	// An agent that starts no server runs only brief helpers until its first call, and needs the processor.
	awaitsCall := s.calls.Armed && len(s.daemons.servers.all) == 0
	for {
		select {
		case <-stop:
			return
		case <-s.rescan:
			awaitsCall = false
			pause = pauseAfterCall
			continue
		case <-time.After(pause):
		}
		rows := s.daemons.scan()
		pause = min(2*pause, idlePause)
		if awaitsCall {
			pause = max(pause, pauseAfterChange)
		}
		if changed := s.record.update(rows); changed {
			pause = min(pause, pauseAfterChange)
		}
		s.calls.lookForWork(rows)
		s.admitReaders(rows)
		s.guard.CheckSwitches()
	}
}

// wake tells the goroutine that reads a channel to look soon.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default: // it has been told already
	}
}

// admitReaders finds the processes that the kernel has stopped for using the pty.
func (s *scanner) admitReaders(rows []procwatch.Process) {
	for _, p := range rows {
		if s.child.hasUser || p.SID != os.Getpid() || p.PGID == s.child.id().PID {
			continue
		}
		if st, ok := proc.Read(p.PID); ok && s.admit(st.PGID, st.Stopped) {
			return // one group at a time can have the pty
		}
	}
}

// admit gives the pty to a process group that the signal stop has stopped for using it
// from the background, as an MCP server may, and reports whether it did. With no terminal
// behind the pty nobody else would, and bare the program's open of /dev/tty would have
// failed at once.
func (s *scanner) admit(group int, stop syscall.Signal) bool {
	usedPTY := stop == syscall.SIGTTIN || stop == syscall.SIGTTOU
	if s.child.hasUser || !usedPTY {
		return false
	}
	if err := s.child.bringForward(group); err != nil {
		return false
	}
	_ = syscall.Kill(-group, syscall.SIGCONT)
	wake(s.rescan)
	return true
}

package monitor

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	// A folder is looked at often while a tool runs, since the agent's next call can follow within milliseconds.
	lookInTool = 3 * time.Millisecond
	lookAtRest = time.Second
	// holdLimit is how long the agent is held for a command that may yet put the folder back.
	holdLimit = 10 * time.Second
)

// folderKeeper sees to it that the working directory exists, for an agent that runs calls unjudged without it.
type folderKeeper struct {
	dir     string
	session trackedSession
	tracker *activity.Tracker
	// isHolding says that a stop of the agent's is ours, and hasMade that the folder is.
	isHolding, hasMade atomic.Bool
}

func (k *folderKeeper) keep(toolBegins, stop <-chan struct{}) {
	for {
		pause := lookAtRest
		if k.tracker.IsInTool() {
			pause = lookInTool
		}
		select {
		case <-stop:
			return
		case <-toolBegins:
		case <-time.After(pause):
		}
		if !disk.Exists(k.dir) && k.awaitWork(stop) {
			k.replace()
		}
	}
}

// awaitWork leaves the place free while the agent is idle, as the user may be about to move the folder back. No
// hook can tell of the next prompt, but the transcript does. It reports whether the folder is still missing by then.
func (k *folderKeeper) awaitWork(stop <-chan struct{}) bool {
	size := k.tracker.TranscriptSize()
	for size > 0 && !k.tracker.IsWorking() && k.tracker.TranscriptSize() == size {
		select {
		case <-stop:
			return false
		case <-time.After(3 * lookInTool):
		}
		if disk.Exists(k.dir) {
			return false
		}
	}
	return true
}

// replace makes an empty folder. The command that took the old one away may be about to put another there, so
// that has to finish first, and the agent is held meanwhile.
func (k *folderKeeper) replace() {
	k.isHolding.Store(true)
	k.signalAgent(syscall.SIGSTOP)
	defer k.signalAgent(syscall.SIGCONT)
	for end := time.Now().Add(holdLimit); k.session.ToolRunsSince(0) && time.Now().Before(end); time.Sleep(10 * lookInTool) {
		if disk.Exists(k.dir) {
			return
		}
	}
	if !disk.Exists(k.dir) && os.MkdirAll(k.dir, 0o700) == nil && !k.hasMade.Swap(true) {
		k.session.Note("the session's folder was deleted or moved; an empty one stood in for it, without which its calls could not be judged")
	}
}

func (k *folderKeeper) signalAgent(sig syscall.Signal) {
	for _, p := range k.session.table.Scan() {
		if p.Role == procwatch.Agent {
			_ = idOf(p).Signal(sig)
		}
	}
}

// hasStopped reports whether a stop of the agent's was the keeper's doing.
func (k *folderKeeper) hasStopped(by syscall.Signal) bool {
	return by == syscall.SIGSTOP && k.isHolding.Swap(false)
}

func (k *folderKeeper) removeStandIn() {
	if k.hasMade.Load() {
		_ = syscall.Rmdir(k.dir) // unless it has been filled
	}
}

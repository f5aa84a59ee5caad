package monitor

import (
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
)

// The kernel takes ten milliseconds or more to free an agent's memory, and only then reports its end.
// An agent that has come so far can change nothing more, so the last snapshot is taken meanwhile.

const (
	// exitFollowsWithin is how long after its turn a headless agent is expected to exit.
	exitFollowsWithin = 250 * time.Millisecond
	lookForExitEvery  = 2 * time.Millisecond
)

// endsWithAgent reports whether the agent exits after one turn, and neither checks, another run nor a sandbox's last changes follow.
func (m *monitor) endsWithAgent() bool {
	mayGoOn := m.order.RunsChecks || m.order.Resumption != nil
	return m.order.IsOneTurn && !mayGoOn && m.box == nil
}

// wrapUpDuringExit waits for the turn's end, and has the tracker wrap up if the agent then exits and leaves nothing at work.
func (m *monitor) wrapUpDuringExit(t *teardown, folder *folderKeeper, stop <-chan struct{}) {
	select {
	case <-m.turnEnds:
	case <-stop:
		return
	}
	agent := m.child.id()
	for deadline := time.Now().Add(exitFollowsWithin); !agent.IsExiting(); time.Sleep(lookForExitEvery) {
		if time.Now().After(deadline) || !agent.Alive() {
			return
		}
	}
	hasOthers := slices.ContainsFunc(t.remaining(), func(id proc.ID) bool { return id != agent && !m.binary.isKeeper(id.PID) })
	if hasOthers || m.daemons.containers.any() || folder.hasMade.Load() {
		return
	}
	m.wrapUp()
}

package activity

import (
	"time"

	"github.com/agentrun/agentrun/internal/session"
)

// progress is the session's last sign of it: a hook call, a line of the transcript, or bytes from the model.
type progress struct {
	at      time.Time
	traffic uint64
	// isOver says that a stall has been declared, or that none can be told.
	isOver bool
}

// checkProgress closes Stalled if it is time to. The caller holds mu.
func (t *Tracker) checkProgress() {
	p := &t.progress
	if !t.order.CanStall || p.isOver {
		return
	}
	traffic, isSeen := t.session.Traffic()
	isAtRest := t.turnBegan.IsZero() || t.between != ""
	mayRunTool := t.calls.excuseSilence() || t.hasUnhookedCall() || t.mayHideTool()
	mayBeSilent := isAtRest || mayRunTool
	switch {
	case !isSeen:
		t.session.Note("%s--stall-timeout had no effect: on this system agentrun cannot see whether the model is still sending", session.WarningNote)
		p.isOver = true
	case traffic != p.traffic || mayBeSilent:
		p.at = time.Now()
		p.traffic = traffic
	case time.Since(p.at) >= t.order.Spec.StallTimeout:
		close(t.Stalled)
		p.isOver = true
	}
}

// mayHideTool reports whether a tool may be running that no hook has told of.
func (t *Tracker) mayHideTool() bool { return t.agent != nil && !t.heard && t.session.ToolRunsSince(0) }

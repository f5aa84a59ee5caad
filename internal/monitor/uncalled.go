package monitor

import (
	"os"
	"sync/atomic"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/procwatch"
)

// WarningNote begins those of an Outcome's notes that are warnings.
const WarningNote = "warning: "

// hookCalls is what is known of the agent's calls of its hook.
type hookCalls struct {
	any atomic.Bool
	// lastWork is when a tool call last began or ended, in the unit of proctree.ID.Start.
	lastWork atomic.Uint64
	// missed says that a tool was seen to run before any call had come.
	missed atomic.Bool
}

func (c *hookCalls) record(event string) {
	c.any.Store(true)
	if event != agent.SessionStart && event != agent.Stop {
		c.lastWork.Store(proctree.Now())
	}
}

// lookForWork looks for a tool's process while the hook has not been heard from.
func (s *session) lookForWork(rows []procwatch.Process) {
	if !s.Armed || s.calls.any.Load() {
		return
	}
	for _, p := range rows {
		// Both agents start a tool's shell in a kernel session of its own.
		if p.Role == procwatch.Job && p.SID != os.Getpid() && s.kind.Origin(proctree.Environ(p.PID), s.env) == agent.ToolOrigin {
			s.calls.missed.Store(true)
		}
	}
}

// warnIfNeverCalled speaks up for a session that did work and never called its
// hook, as under a policy or a wrapper that preflight cannot read.
func (s *session) warnIfNeverCalled() {
	if !s.Armed || s.calls.any.Load() {
		return
	}
	s.mu.Lock()
	answered := s.OneTurn && s.Genuine && s.outcome.Status == 0 && s.graceEnds.IsZero() && s.outcome.Forwarded == 0
	s.mu.Unlock()
	if !answered && !s.calls.missed.Load() && !s.wroteTranscript() {
		return
	}
	what := s.Agent + " did work but never called agentrun's hook, so the kill guard and your agentrun hooks saw none of it"
	s.log(journal.Event{Kind: journal.KindHookBroken, Detail: what})
	s.note("%s%s; a managed policy or a wrapper may switch hooks off, and `agentrun verify %s` tests that", WarningNote, what, s.Agent)
}

func (s *session) wroteTranscript() bool {
	entries, _ := os.ReadDir(string(s.Transcripts))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.IsDir() && info.ModTime().After(s.started) {
			return true
		}
	}
	return false
}

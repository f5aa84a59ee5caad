package monitor

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// maxTranscriptHead is how much of a transcript's start is searched for the session's mark.
const maxTranscriptHead = 64 << 10

// hookCalls keeps track of whether, and when, the agent calls its hook. It is safe for concurrent use.
type hookCalls struct {
	session.HookExpectation
	agent agent.Agent
	env   []string
	began time.Time
	// earlier names the transcripts that were there at the start, if a mark tells the session's own.
	earlier []string

	called atomic.Bool
	// sessionStart is the call with which the latest run began; nil before that. A later one of its kind may be a subagent's.
	sessionStart atomic.Pointer[agent.Call]
	// lastToolCall is when one last began or ended, in the unit of proc.ID.Start.
	lastToolCall atomic.Uint64
	// unhookedTool says that a tool was seen to run before any call had come.
	unhookedTool atomic.Bool
}

func newHookCalls(expected session.HookExpectation, a agent.Agent, env []string) *hookCalls {
	c := &hookCalls{HookExpectation: expected, agent: a, env: env, began: time.Now()}
	if expected.TranscriptMark != "" {
		entries, _ := os.ReadDir(expected.Transcripts)
		for _, entry := range entries {
			c.earlier = append(c.earlier, entry.Name())
		}
	}
	return c
}

func (c *hookCalls) record(call agent.Call) {
	c.called.Store(true)
	event := call.Event
	if event == agent.SessionStart {
		c.sessionStart.CompareAndSwap(nil, &call)
	}
	if event != agent.SessionStart && event != agent.UserPromptSubmit && event != agent.Stop {
		c.lastToolCall.Store(proc.Now())
	}
}

// awaited reports whether the session counts on its hook, and has not yet heard from it.
func (c *hookCalls) awaited() bool { return c.Armed && !c.called.Load() }

// lookForWork looks for a tool's process while the hook has not been heard from.
func (c *hookCalls) lookForWork(rows []procwatch.Process) {
	if !c.awaited() {
		return
	}
	for _, p := range rows {
		// The agents start a tool's shell in a kernel session of its own.
		if p.Role == procwatch.Job && p.SID != os.Getpid() && c.agent.Origin(proc.Environ(p.PID), c.env) == agent.ToolOrigin {
			c.unhookedTool.Store(true)
		}
	}
}

// warnIfNone speaks up for a session that did work and never called its hook, as under a
// policy or a wrapper that preflight cannot read. toldToEnd says that the agent was cut short.
func (c *hookCalls) warnIfNone(account *account, toldToEnd bool) {
	if !c.awaited() {
		return
	}
	outcome := account.snapshot()
	endedWell := outcome.Status == 0 && outcome.Forwarded == 0 && !toldToEnd
	answered := c.OneTurn && c.KnownInstall && endedWell
	if !answered && !c.unhookedTool.Load() && !c.wroteTranscript() {
		return
	}
	name := c.agent.Name()
	what := name + " did work but never called agentrun's hook, so the kill guard and your agentrun hooks saw none of it"
	account.Log(journal.Event{Kind: journal.KindHookBroken, Detail: what})
	account.Note("%s%s; a managed policy or a wrapper may switch hooks off, and `agentrun verify %s` tests that", session.WarningNote, what, name)
}

func (c *hookCalls) wroteTranscript() bool {
	entries, _ := os.ReadDir(c.Transcripts)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || !info.ModTime().After(c.began) {
			return false
		}
		return c.TranscriptMark == "" || (!slices.Contains(c.earlier, entry.Name()) && c.hasMark(entry.Name()))
	})
}

func (c *hookCalls) hasMark(name string) bool {
	f, err := os.Open(filepath.Join(c.Transcripts, name))
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, maxTranscriptHead))
	return bytes.Contains(head, []byte(c.TranscriptMark))
}

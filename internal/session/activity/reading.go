package activity

import (
	"time"

	"github.com/agentrun/agentrun/internal/agent"
)

// This file has the Tracker read what the agent has added to its transcripts.

// catchUp reads what is new in the transcripts that are in use.
func (t *Tracker) catchUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, th := range t.threads.inUse() {
		t.read(th)
	}
}

// AwaitTranscript reads on while isBehind holds, but no longer than an agent takes to write down what has happened.
func (t *Tracker) AwaitTranscript(isBehind func() bool) {
	if t.order.NoTranscript {
		return
	}
	for end := time.Now().Add(transcriptLags); isBehind() && time.Now().Before(end); t.catchUp() {
		time.Sleep(readEvery / 10)
	}
}

// readAll is catchUp for all transcripts, with those of the subagents that have never called the hook.
func (t *Tracker) readAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.threads.findSubagents()
	for _, th := range t.threads.all {
		t.read(th)
	}
}

// read reads what is new in one transcript. The caller holds mu.
func (t *Tracker) read(th *thread) {
	th.readOn(func(line agent.TranscriptLine) {
		t.progress.at = time.Now()
		th.lastUsed = t.progress.at
		t.calls.read(th, line)
		t.noticeLoop(th)
		if th.isSubagent {
			return
		}
		t.words.read(line)
		if th == t.threads.current && !line.TurnCut.IsZero() {
			t.turnCut = line.TurnCut
		}
	})
}

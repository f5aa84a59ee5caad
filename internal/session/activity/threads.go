package activity

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
)

// inUseFor is how long after its last sign of life a thread's transcript is still read all the time.
const inUseFor = 10 * time.Second

// thread is one exchange with a model: a conversation of the user's, or a subagent's.
type thread struct {
	// Its path is "" while there is none.
	transcript
	id         string
	isSubagent bool
	lastUsed   time.Time
	// isRecorded says that its transcript has had a line of this session's.
	isRecorded bool
	// requests are the model's calls that have no result yet, by their ids.
	requests map[string]request
	loop     loop
}

// request is a call of the model's, with the time at which it was made.
type request struct {
	agent.Request
	at time.Time
}

// threads are a session's.
type threads struct {
	agent agent.Agent
	// since is when the session began.
	since time.Time
	all   []*thread
	// current is the conversation that has last called the hook; nil before that.
	current *thread
}

func (ts *threads) named(id string, isSubagent bool) *thread {
	for _, th := range slices.Backward(ts.all) {
		if th.id == id {
			return th
		}
	}
	th := &thread{transcript: transcript{agent: ts.agent, since: ts.since}, id: id, isSubagent: isSubagent, requests: map[string]request{}}
	ts.all = append(ts.all, th)
	return th
}

// of returns the thread that a hook call is from.
func (ts *threads) of(call agent.Call) *thread {
	return ts.named(cmp.Or(call.Subagent, call.Transcript, call.Conversation), call.Subagent != "")
}

// follow takes in where a hook call says that its thread is recorded.
func (ts *threads) follow(call agent.Call) {
	th := ts.of(call)
	th.lastUsed = time.Now()
	if !th.isSubagent {
		ts.current = th
	}
	// For a subagent, some agents name its conversation's transcript.
	isAnothers := th.isSubagent && !strings.Contains(call.Transcript, th.id)
	if th.path != "" || isAnothers {
		return
	}
	th.path = call.Transcript
	if call.Event == agent.SessionStart {
		th.skipEarlier()
	}
}

// findSubagents gives each subagent of the current conversation a thread, with its transcript.
func (ts *threads) findSubagents() {
	if ts.path() == "" {
		return
	}
	for id, path := range ts.agent.Subagents(ts.path(), ts.since) {
		th := ts.named(id, true)
		th.path = cmp.Or(th.path, path)
	}
}

// inUse returns the threads whose transcripts may be growing.
func (ts *threads) inUse() (used []*thread) {
	for _, th := range ts.all {
		if th == ts.current || len(th.requests) > 0 || time.Since(th.lastUsed) < inUseFor {
			used = append(used, th)
		}
	}
	if slices.ContainsFunc(used, func(th *thread) bool { return th.isSubagent && th.path == "" }) {
		ts.findSubagents()
	}
	return used
}

// path returns that of the current conversation's transcript; "" if none is known.
func (ts *threads) path() string {
	if ts.current == nil {
		return ""
	}
	return ts.current.path
}

func (ts *threads) haveRequests() bool {
	return slices.ContainsFunc(ts.all, func(th *thread) bool { return len(th.requests) > 0 })
}

// forgetRequests comes at a turn's end. Subagents may work on.
func (ts *threads) forgetRequests() {
	if ts.current != nil {
		clear(ts.current.requests)
	}
}

// used returns the session's tokens and cost. Each is nil if the agent has recorded none.
func (ts *threads) used() (*agent.Usage, *float64) {
	var conversations, theirAnswers, subagents agent.Usage
	var cost *float64
	for _, th := range ts.all {
		if th.isSubagent {
			subagents = subagents.Plus(th.tally.usage())
			continue
		}
		conversations = conversations.Plus(th.tally.usage())
		theirAnswers = theirAnswers.Plus(th.tally.own.sum)
		if th.tally.hasCost {
			cost = cmp.Or(cost, new(0.0))
			*cost += th.tally.costUSD
		}
	}
	usage := conversations.Plus(subagents)
	if cost != nil {
		// Such totals count the subagents, but only up to when they were written.
		usage = slices.MaxFunc([]agent.Usage{conversations, theirAnswers.Plus(subagents)}, func(a, b agent.Usage) int { return cmp.Compare(a.Input, b.Input) })
	}
	if usage == (agent.Usage{}) {
		return nil, cost
	}
	return &usage, cost
}

// Locate gives a call the working directory that the transcript names. A call
// that a script makes is not in the transcript, and may run in any that the script names.
func (t *Tracker) Locate(call *agent.Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := t.threads.of(*call).requests
	if own, isKnown := requests[call.ToolCallID]; isKnown && len(own.Dirs) <= 1 {
		call.Dir = disk.Absolute(call.Dir, strings.Join(own.Dirs, ""))
		return
	}
	for _, r := range requests {
		for _, dir := range r.Dirs {
			call.OtherDirs = append(call.OtherDirs, disk.Absolute(call.Dir, dir))
		}
	}
}

// TranscriptSize returns the size of the conversation's transcript; 0 if none is known.
func (t *Tracker) TranscriptSize() int64 {
	t.mu.Lock()
	path := t.threads.path()
	t.mu.Unlock()
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}

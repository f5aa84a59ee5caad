package activity

import (
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// shellStartTakes is how long a shell call counts as running before its process must be seen.
	shellStartTakes = 3 * time.Second
	maxCalls        = 1000
)

// toolCall is one that agentrun has let through, and whose outcome is not known yet.
type toolCall struct {
	id, tool string
	// command is "" for a tool that is no shell. delegates says that the tool is another agent.
	command   string
	delegates bool
	began     time.Time
	// start is began in the unit of proc.ID.Start.
	start uint64

	waiting bool // for the user's approval
	// hasProcess says that its process was there at the last look, and hadProcess at any.
	hasProcess, hadProcess bool
	reported               bool // by the hook after it, which only a call that ran has
}

func (c *toolCall) runs() bool {
	mayBeAtWork := c.command == "" || c.hasProcess || time.Since(c.began) < shellStartTakes
	return mayBeAtWork && !c.reported && !c.waiting
}

// calls are a session's tool calls in flight.
type calls struct {
	session Session
	open    []*toolCall
	// announced has the ids of the calls that the transcript shows with no result yet. No hook sees some of them.
	announced map[string]bool
}

func newCalls(s Session) calls { return calls{session: s, announced: map[string]bool{}} }

func (cs *calls) begin(call agent.Call, a agent.Agent) *toolCall {
	c := &toolCall{id: call.ToolCallID, tool: call.ToolName, began: time.Now(), start: proc.Now()}
	c.command, _ = a.Traits().ShellCommand(call.ToolName, call.ToolInput)
	c.delegates = agent.InList(a.Traits().DelegatingTools, call.ToolName)
	cs.open = append(cs.open[max(0, len(cs.open)-maxCalls):], c)
	return c
}

// await marks the call that the user is asked about. The request does not give its id.
func (cs *calls) await(request agent.Call, a agent.Agent) {
	command, _ := a.Traits().ShellCommand(request.ToolName, request.ToolInput)
	var asked *toolCall
	for _, c := range cs.open {
		fitsAsWell := asked == nil || asked.command != command || c.command == command
		if c.tool == request.ToolName && !c.reported && fitsAsWell {
			asked = c
		}
	}
	if asked == nil {
		asked = cs.begin(request, a)
	}
	asked.waiting = true
	asked.start = proc.Now()
}

func (cs *calls) find(id string) *toolCall {
	if at := slices.IndexFunc(cs.open, func(c *toolCall) bool { return c.id == id }); at >= 0 {
		return cs.open[at]
	}
	return nil
}

// end takes in the hook after a call. Whether a command has failed, some agents say only in the transcript.
func (cs *calls) end(call agent.Call) {
	delete(cs.announced, call.ToolCallID)
	c := cs.find(call.ToolCallID)
	if c == nil {
		return
	}
	c.reported = true
	c.waiting = false
	if call.Event == agent.PostToolUseFailure {
		cs.resolve(c, agent.Failed)
	}
}

func (cs *calls) read(line agent.TranscriptLine) {
	if c := cs.find(line.Began); line.Began != "" && (c == nil || !c.reported) {
		cs.announced[line.Began] = true
	}
	for id, outcome := range line.Results {
		delete(cs.announced, id)
		c := cs.find(id)
		if c == nil {
			continue
		}
		if outcome == agent.Blocked && (c.reported || c.hadProcess) {
			outcome = agent.Failed
		}
		cs.resolve(c, outcome)
	}
}

// resolve forgets a call. It journals a command that did not simply run.
func (cs *calls) resolve(c *toolCall, outcome agent.Outcome) {
	cs.open = slices.DeleteFunc(cs.open, func(other *toolCall) bool { return other == c })
	if c.command != "" && outcome != agent.Ran {
		cs.session.Log(journal.Event{Kind: journal.KindOutcome, Call: c.id, Tool: c.tool, Command: c.command, Outcome: string(outcome)})
	}
}

// lookForProcesses also shows that the user has approved a command, which no hook tells.
func (cs *calls) lookForProcesses() {
	for _, c := range cs.open {
		if c.command != "" && !c.reported {
			c.hasProcess = cs.session.ToolRunsSince(c.start)
			c.hadProcess = c.hadProcess || c.hasProcess
			c.waiting = c.waiting && !c.hasProcess
		}
	}
}

// settle comes at a turn's end. Only a command that still has a process stays open.
func (cs *calls) settle() {
	clear(cs.announced)
	cs.lookForProcesses()
	for _, c := range slices.Clone(cs.open) {
		switch {
		case c.reported:
			cs.resolve(c, agent.Ran)
		case c.hasProcess:
		case c.hadProcess:
			cs.resolve(c, agent.Failed)
		default:
			cs.resolve(c, agent.Blocked)
		}
	}
}

// abandon comes at the session's end, which has cut short whatever still ran.
func (cs *calls) abandon() {
	for _, c := range slices.Clone(cs.open) {
		cs.resolve(c, agent.Failed)
	}
}

// state returns "" if no tool is in play.
func (cs *calls) state() history.State {
	switch {
	case slices.ContainsFunc(cs.open, func(c *toolCall) bool { return c.waiting }):
		return history.Waiting
	case len(cs.announced) > 0 || slices.ContainsFunc(cs.open, (*toolCall).runs):
		return history.Tool
	}
	return ""
}

// excuseSilence reports whether the session waits for something other than a model.
func (cs *calls) excuseSilence() bool {
	return len(cs.announced) > 0 || slices.ContainsFunc(cs.open, func(c *toolCall) bool { return c.waiting || (c.runs() && !c.delegates) })
}

package activity

import (
	"cmp"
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
	// exitRecordTakes is how long after a script's end the exit of one of its commands may still be recorded.
	exitRecordTakes = time.Second
	maxCalls        = 1000
)

// toolCall is one that the hook has seen. It is kept until its outcome is known and the transcript has
// its result, which may come in either order. Some agents write their transcript a moment late.
type toolCall struct {
	thread   *thread
	id, tool string
	// command is "" for a tool that is no shell, and deed is what [deedOf] makes of the call.
	command, deed string
	began         time.Time
	// start is began in the unit of proc.ID.Start.
	start uint64

	waiting bool // for the user's approval
	// hasProcess says that its process was there at the last look, and hadProcess at any.
	hasProcess, hadProcess bool
	reported               bool // by the hook after it, which only a call that ran has
	outlivedTurn           bool
	// answered is when the transcript had its result; zero before that.
	answered time.Time
	// likely is how it has ended, unless a record of its exit still comes.
	likely agent.Result
	// outcome is "" until it is final.
	outcome agent.Outcome
}

// isAwaited reports whether the model still waits for the call, as far as is known.
func (c *toolCall) isAwaited() bool { return c.outcome == "" && c.answered.IsZero() && !c.reported }

func (c *toolCall) runs() bool {
	isStarting := time.Since(c.began) < shellStartTakes
	needsNoProcess := c.command == "" || isStarting
	mayBeAtWork := c.hasProcess || (needsNoProcess && !c.outlivedTurn)
	return mayBeAtWork && c.isAwaited() && !c.waiting
}

// calls are a session's tool calls in flight.
type calls struct {
	session Session
	traits  agent.Traits
	// noTranscript says that the hook after a call stands in for the transcript.
	noTranscript bool
	// recordsExits is as in [agent.TranscriptLine].
	recordsExits bool

	open   []*toolCall
	denied history.Denials
}

func (cs *calls) begin(th *thread, call agent.Call) *toolCall {
	if len(cs.open) == maxCalls {
		cs.giveUp(cs.open[0])
	}
	c := &toolCall{thread: th, id: call.ToolCallID, tool: call.ToolName, began: time.Now(), start: proc.Now()}
	c.command, _ = cs.traits.ShellCommand(call.ToolName, call.ToolInput)
	c.deed = deedOf(cs.traits, call.ToolName, string(call.ToolInput))
	cs.open = append(cs.open, c)
	return c
}

// judged takes in a call with agentrun's answer to it. The guard has journalled a call that it denies.
func (cs *calls) judged(th *thread, call agent.Call, reply agent.Reply) {
	c := cs.begin(th, call)
	if reply.Block == "" {
		return
	}
	c.outcome = agent.Blocked
	cs.countDenial(reply.Denier)
	cs.standInForTranscript(c, reply.Block)
}

func (cs *calls) countDenial(by string) {
	if by != "" {
		cs.denied = cs.denied.With(by)
	}
}

// await marks the call that the user is asked about. The request does not give its id.
func (cs *calls) await(th *thread, request agent.Call) {
	command, _ := cs.traits.ShellCommand(request.ToolName, request.ToolInput)
	var asked *toolCall
	for _, c := range cs.open {
		fitsAsWell := asked == nil || asked.command != command || c.command == command
		if c.tool == request.ToolName && c.isAwaited() && fitsAsWell {
			asked = c
		}
	}
	if asked == nil {
		asked = cs.begin(th, request)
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
func (cs *calls) end(th *thread, call agent.Call) {
	hasFailed := call.Event == agent.PostToolUseFailure
	c := cs.find(call.ToolCallID)
	if c == nil && !hasFailed {
		return
	}
	if c == nil { // so that its error in the transcript is not taken for a denial
		c = cs.begin(th, call)
		c.command = ""
	}
	c.reported = true
	c.waiting = false
	switch {
	case hasFailed:
		cs.decide(c, agent.Result{Outcome: agent.Failed})
	case cs.traits.HasFailureHook:
		cs.decide(c, agent.Result{Outcome: agent.Ran})
	}
	cs.standInForTranscript(c, call.Output())
}

// standInForTranscript takes a call's result from the hook, if its thread has no transcript.
func (cs *calls) standInForTranscript(c *toolCall, output string) {
	if !cs.isUnrecorded(c) {
		return
	}
	c.thread.loop.add(round{deed: c.deed, output: output, took: time.Since(c.began), toolTime: cs.session.ToolTime()}, cs.traits)
	cs.giveUp(c)
}

func (cs *calls) isUnrecorded(c *toolCall) bool { return cs.noTranscript && !c.thread.isRecorded }

// read takes in a line of a thread's transcript.
func (cs *calls) read(th *thread, line agent.TranscriptLine) {
	th.isRecorded = true
	cs.recordsExits = cs.recordsExits || line.RecordsExits
	if !line.TurnCut.IsZero() || len(th.requests) > maxCalls {
		clear(th.requests)
	}
	for _, r := range line.Requests {
		th.requests[r.ID] = request{r, line.Time}
	}
	if line.Exit != nil {
		if c := cs.find(line.Exit.ID); c != nil {
			cs.session.CallEnded(c.id, line.Exit.Outcome != agent.Blocked)
			cs.decide(c, *line.Exit)
		}
	}
	for _, result := range line.Results {
		if r, isKnown := th.requests[result.ID]; isKnown {
			deed := deedOf(cs.traits, r.Tool, r.Input)
			th.loop.add(round{deed: deed, output: result.Output, took: line.Time.Sub(r.at), toolTime: cs.session.ToolTime()}, cs.traits)
		}
		delete(th.requests, result.ID)
		switch c := cs.find(result.ID); {
		case result.EndsScript:
			cs.endScript(th, result)
		case c != nil:
			cs.answer(c, result)
		case result.Outcome == agent.Blocked: // a call that was denied before any hook, or that ours does not ask for
			cs.countDenial(result.Denier)
		}
	}
}

// answer takes in the result that the model has got for a call.
func (cs *calls) answer(c *toolCall, result agent.Result) {
	c.answered = time.Now()
	c.waiting = false
	if !result.GoesOn {
		cs.session.CallEnded(c.id, result.Outcome != agent.Blocked)
	}
	hasRun := c.reported || (c.hadProcess && result.Denier == "")
	if result.Outcome == agent.Blocked && hasRun {
		result.Outcome = agent.Failed
	}
	switch {
	case result.Outcome == agent.Failed && cs.recordsExits:
		result.Denier = result.Confiner // with a record of its exit, it would have its outcome by now
	case result.Outcome != agent.Blocked:
		result.Denier = ""
	}
	c.likely = result
	isUnfinished := result.GoesOn || result.EndsScript
	mayStillExit := cs.recordsExits && c.command != "" && isUnfinished
	if c.outcome != "" || !mayStillExit {
		cs.decide(c, result)
	}
}

// endScript works out the results of a script's calls. Its own says only what it has printed, and what it has failed with.
func (cs *calls) endScript(th *thread, script agent.Result) {
	steps := slices.DeleteFunc(slices.Clone(cs.open), func(c *toolCall) bool {
		_, isModelsOwn := th.requests[c.id]
		return c.thread != th || isModelsOwn || !c.answered.IsZero()
	})
	// A denial is an error in the script, and ends it unless it is caught.
	endedByDenial := script.Outcome == agent.Failed && script.Denier != "" && !slices.ContainsFunc(steps, func(c *toolCall) bool { return c.outcome == agent.Blocked })
	if endedByDenial && (len(steps) == 0 || steps[len(steps)-1].outcome != "") {
		cs.countDenial(script.Denier)
	}
	for i, c := range steps {
		result := script
		isShell := c.command != ""
		switch {
		case c.outcome != "":
			result.Outcome = c.outcome
		case endedByDenial && i == len(steps)-1:
			result.Outcome = agent.Blocked
		case !isShell:
			result.Outcome = agent.Ran
		case !cs.recordsExits:
			result.Outcome = agent.Unknown
		case cs.session.ToolRunsSince(c.start):
			result.Outcome = agent.Ran
			result.GoesOn = true
		case script.Denier != "":
			result.Outcome = agent.Blocked
		case script.Confiner != "":
			result.Outcome = agent.Failed
		default:
			result.Outcome = agent.Unknown
		}
		cs.answer(c, result)
	}
}

// decide makes a call's outcome final, unless it is. It journals a denial, and a command that did not simply run.
func (cs *calls) decide(c *toolCall, result agent.Result) {
	if !c.answered.IsZero() {
		cs.open = slices.DeleteFunc(cs.open, func(other *toolCall) bool { return other == c })
	}
	if c.outcome != "" {
		return
	}
	c.outcome = result.Outcome
	c.waiting = false
	cs.countDenial(result.Denier)
	e := journal.Event{Kind: journal.KindOutcome, Call: c.id, Tool: c.tool, Command: c.command, Outcome: string(c.outcome)}
	if result.Denier != "" {
		e.Detail = "denied by " + result.Denier
	}
	if result.Denier != "" || (c.command != "" && c.outcome != agent.Ran) {
		cs.session.Log(e)
	}
}

// giveUp forgets a call of which nothing more will be heard.
func (cs *calls) giveUp(c *toolCall) {
	result := c.likely
	switch {
	case result.Outcome != "":
	case c.hadProcess && !c.reported: // it was cut short
		result.Outcome = agent.Failed
	case c.waiting:
		result.Outcome = agent.Blocked
	default:
		result.Outcome = agent.Unknown
	}
	c.answered = time.Now()
	cs.decide(c, result)
}

// lookForProcesses also shows that the user has approved a command, which no hook tells.
func (cs *calls) lookForProcesses() {
	for _, c := range slices.Clone(cs.open) {
		if c.command != "" && c.isAwaited() {
			c.hasProcess = cs.session.ToolRunsSince(c.start)
			c.hadProcess = c.hadProcess || c.hasProcess
			c.waiting = c.waiting && !c.hasProcess
		}
		if !c.answered.IsZero() && !c.likely.GoesOn && time.Since(c.answered) > exitRecordTakes {
			cs.giveUp(c)
		}
	}
}

// agentStops comes when the model has given its final answer. With no transcript, a denial shows
// only in that no hook has followed the call.
func (cs *calls) agentStops() {
	for _, c := range slices.Clone(cs.open) {
		if !cs.isUnrecorded(c) || !c.isAwaited() || c.thread.isSubagent {
			continue
		}
		neverStarted := c.command != "" && !c.hadProcess && !cs.session.ToolRunsSince(c.start)
		if cs.traits.HasFailureHook || neverStarted {
			c.likely = agent.Result{Outcome: agent.Blocked, Denier: cs.traits.Permissions}
		}
		c.likely.Outcome = cmp.Or(c.likely.Outcome, agent.Unknown)
		cs.giveUp(c)
	}
}

// settle comes at a turn's end. The transcript may not have the last results yet, so the calls stay.
func (cs *calls) settle() {
	cs.lookForProcesses()
	for _, c := range slices.Clone(cs.open) {
		c.outlivedTurn = true
		if c.waiting {
			cs.decide(c, agent.Result{Outcome: agent.Blocked})
		}
	}
}

// abandon comes at the session's end, which has cut short whatever still ran.
func (cs *calls) abandon() {
	for _, c := range slices.Clone(cs.open) {
		cs.giveUp(c)
	}
}

// state returns "" if no tool is in play.
func (cs *calls) state() history.State {
	switch {
	case slices.ContainsFunc(cs.open, func(c *toolCall) bool { return c.waiting }):
		return history.Waiting
	case slices.ContainsFunc(cs.open, (*toolCall).runs):
		return history.Tool
	}
	return ""
}

// excuseSilence reports whether the session waits for something other than a model.
func (cs *calls) excuseSilence() bool {
	return slices.ContainsFunc(cs.open, func(c *toolCall) bool {
		return c.waiting || (c.runs() && !agent.InList(cs.traits.DelegatingTools, c.tool))
	})
}

// latestUnanswered returns the deed of a thread's latest call that lacks its result in the transcript, and how many such calls have that deed.
func (cs *calls) latestUnanswered(th *thread) (deed string, count int) {
	for _, c := range slices.Backward(cs.open) {
		if c.thread != th || !c.answered.IsZero() {
			continue
		}
		deed = cmp.Or(deed, c.deed)
		if c.deed == deed {
			count++
		}
	}
	return deed, count
}

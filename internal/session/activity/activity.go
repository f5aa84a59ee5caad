// Package activity follows what a live session does, by its hook calls and the agent's
// transcript. From that come its state, the outcome of each command, the snapshots around
// its turns, its entry in the history, the user's notifications, and the stall timeout.
package activity

import (
	"cmp"
	"encoding/json"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// lookEvery is the time between two looks at a session that is in a turn.
	lookEvery = 500 * time.Millisecond
	// readEvery is the time between two readings of its transcripts, and so how late a call's end may be known.
	readEvery = 100 * time.Millisecond
	// transcriptLags bounds the wait for results that an agent has yet to write down.
	transcriptLags = time.Second
)

// Session is what a Tracker needs of the session around it. It must be safe for concurrent use.
type Session interface {
	Log(journal.Event)
	// Note keeps a line to tell the user when the session ends.
	Note(format string, args ...any)
	// ToolRunsSince reports whether a tool's process runs that began at that time, in the unit of proc.ID.Start, or later.
	ToolRunsSince(start uint64) bool
	// ToolTime returns the CPU time that the commands which have ended have used.
	ToolTime() time.Duration
	// CallEnded tells of the end of a call that no hook has told of. hasRun is false if it was denied or cut short.
	CallEnded(id string, hasRun bool)
	// Traffic returns a number that changes whenever the program receives something. ok is false if that cannot be seen.
	Traffic() (count uint64, ok bool)
	// Jobs returns the processes that tool calls have started, and that still run.
	Jobs() map[proc.ID]Job
	// Waiting tells the user how a long wait is going, or with "" that it is over.
	Waiting(line string)
}

// Tracker follows one session. It is safe for concurrent use.
type Tracker struct {
	order      *session.Order
	agent      agent.Agent // nil for an ordinary program
	session    Session
	notifier   *notifier
	interrupts *Interrupts
	// stopPruning gives the pruning of the stores a moment more, and then stops it.
	stopPruning func()
	// ProgramStarted comes once the program runs, or has failed to. Until then, work that can wait keeps out of its way.
	ProgramStarted func()
	// Stalled is closed when the session has shown no progress for its stall timeout.
	Stalled chan struct{}
	// Looped gets a description of the loop, once, when a headless session must be ended for one.
	Looped chan string
	// wake tells the goroutine that looks at the session of a turn's start, and stop ends it.
	wake, stop chan struct{}
	looking    sync.WaitGroup

	// boundary is held while a turn begins or ends, which may take long. It guards the next three fields.
	boundary  sync.Mutex
	workspace workspace
	// isFinishing says that the entry is about to be saved for the last time.
	isFinishing bool
	// riskLines tell the user of the risks that were found then.
	riskLines []string

	mu      sync.Mutex
	summary history.Summary
	// turnBegan is zero between turns.
	turnBegan time.Time
	// turnCut is when the transcript last had the end of a turn.
	turnCut   time.Time
	calls     calls
	threads   threads
	words     words
	hasLooped bool
	progress  progress
	// between is the session's state while its agent has exited and may be resumed; otherwise "".
	between   history.State
	heard     bool // the hook has been called
	hasWorked bool // a tool has
}

// Start begins to follow a session whose program is about to start. It returns once that is
// safe: at once if the hook will hold tools back, and otherwise after the first snapshot. A workspace's
// very first may be slow, and is waited for too if the agent's screen would hide its progress.
func Start(order *session.Order, a agent.Agent, programName string, s Session, interrupts *Interrupts) *Tracker {
	t := &Tracker{
		order: order, agent: a, session: s, notifier: newNotifier(order, s), interrupts: interrupts,
		Stalled: make(chan struct{}), Looped: make(chan string, 1), wake: make(chan struct{}, 1), stop: make(chan struct{}),
		summary: history.New(order.ID, programName, order.Workspace),
	}
	t.calls = calls{session: s, noTranscript: order.NoTranscript}
	if a != nil {
		t.calls.traits = a.Traits()
	}
	t.threads = threads{agent: a, since: t.summary.Started.Truncate(time.Millisecond)}
	t.summary.Sandbox = order.Sandbox != nil
	t.summary.Batch = order.Spec.Batch
	t.summary.Dir = session.Text(order.Dir)
	t.summary.Snapshots = order.Snapshots
	t.summary.NoSnapshot = order.NoSnapshot
	if order.RunsChecks {
		t.summary.Checks = &history.Verdict{Result: history.NotRun, Checks: []history.Check{}}
	}
	if order.IsOneTurn {
		t.turnBegan = time.Now()
		t.progress.at = time.Now()
	}
	showsProgress := order.Snapshots && !order.Headless && snapshot.Open(order.State, order.Tree, nil).IsNew()
	waits := showsProgress || (order.Snapshots && !order.Armed)
	entered := make(chan struct{})
	started := make(chan struct{})
	t.ProgramStarted = func() { close(started) }
	t.boundary.Lock()
	t.looking.Go(func() {
		if order.Snapshots && !waits {
			<-started
		}
		t.enter(order.Tree)
		t.startPruning()
		t.boundary.Unlock()
		close(entered)
		t.keepLooking()
	})
	if waits {
		<-entered
	}
	return t
}

// Called takes in a hook call before it is judged, and returns when the agent may go on.
// It returns what the user must be told at once, if anything.
func (t *Tracker) Called(call agent.Call) (notice string) {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.mu.Lock()
	t.heard = true
	t.progress.at = time.Now()
	t.threads.follow(call)
	t.words.hear(call)
	t.mu.Unlock()
	t.catchUp()
	t.followToWorktree(call.Dir)
	switch call.Event {
	case agent.UserPromptSubmit:
		if !t.order.IsOneTurn {
			t.endTurn()
			t.beginTurn()
		}
	case agent.PreToolUse:
		t.hasWorked = true
		t.beginTurn() // the agent may go on with no prompt, as when a background task ends
	}
	notice = t.workspace.untold
	t.workspace.untold = ""
	return notice
}

// Answered takes in the reply to a hook call, before the agent has it.
func (t *Tracker) Answered(call agent.Call, reply agent.Reply) {
	if call.Event == agent.Stop && reply.Block == "" {
		t.boundary.Lock()
		defer t.boundary.Unlock()
		t.mu.Lock()
		t.calls.agentStops()
		t.mu.Unlock()
		t.finishTurn()
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	th := t.threads.of(call)
	switch call.Event {
	case agent.PreToolUse:
		t.calls.judged(th, call, reply)
	case agent.PermissionRequest:
		if !t.order.IsOneTurn { // or nobody is there to ask
			t.calls.await(th, call)
			t.notifier.send(eventWaiting, t.current())
		}
	case agent.PostToolUse, agent.PostToolUseFailure:
		t.calls.end(th, call)
	}
	t.noticeLoop(th)
}

// finishTurn is for a turn that the agent has ended. The caller holds boundary.
func (t *Tracker) finishTurn() {
	wasInTurn := t.isInTurn()
	if !t.order.IsOneTurn { // there, the session's end takes care of it
		t.readAll()
		t.endTurn()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if wasInTurn {
		t.notifier.send(eventTurnEnded, t.current())
	}
}

// IsWorking reports whether a turn is under way that does not wait for the user.
func (t *Tracker) IsWorking() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.turnBegan.IsZero() && t.toolState() != history.Waiting
}

// IsInTool reports whether a tool call is in play.
func (t *Tracker) IsInTool() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.toolState() != ""
}

// toolState returns "" if no tool is in play. The caller holds mu.
func (t *Tracker) toolState() history.State {
	state := t.calls.state()
	if state == "" && t.hasUnhookedCall() {
		return history.Tool
	}
	return state
}

// hasUnhookedCall reports whether the model waits for a call that the hook may not have seen. The caller holds mu.
func (t *Tracker) hasUnhookedCall() bool {
	return t.calls.traits.HasUnhookedCalls && t.threads.haveRequests()
}

func (t *Tracker) isInTurn() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.turnBegan.IsZero()
}

// beginTurn does nothing within a turn. The caller holds boundary.
func (t *Tracker) beginTurn() {
	if t.isInTurn() {
		return
	}
	t.snapshotBefore()
	t.mu.Lock()
	t.turnBegan = time.Now()
	t.progress.at = time.Now()
	t.mu.Unlock()
	t.wakeUp()
}

func (t *Tracker) wakeUp() {
	select {
	case t.wake <- struct{}{}:
	default: // it has been told already
	}
}

// endTurn does nothing between turns. The caller holds boundary.
func (t *Tracker) endTurn() {
	if !t.isInTurn() {
		return
	}
	t.beginWatchingJobs()
	t.snapshotAfter()
	defer t.wakeUp()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.turnBegan = time.Time{}
	t.calls.settle()
	t.threads.forgetRequests()
}

// hasGoneIdle reports whether the agent has recorded that the current turn is over.
func (t *Tracker) hasGoneIdle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.agent == nil || t.turnBegan.IsZero() {
		return false
	}
	return t.turnCut.After(t.turnBegan) || t.agent.IdleSince(t.threads.path()).After(t.turnBegan)
}

// keepLooking finds out what no hook call tells: an interrupt, an approval, a stall. It sleeps between turns, unless jobs run.
func (t *Tracker) keepLooking() {
	needsLooks := t.agent != nil || t.order.Snapshots || t.order.CanStall
	for lastLook := time.Now(); ; {
		var next <-chan time.Time
		isInTurn := t.isInTurn()
		switch {
		case isInTurn && t.agent != nil:
			next = time.After(readEvery)
		case isInTurn && needsLooks:
			next = time.After(lookEvery)
		case t.hasJobs():
			next = time.After(lookAtJobsEvery)
		}
		select {
		case <-t.stop:
			return
		case <-t.wake:
		case <-next:
			if isInTurn && time.Since(lastLook) < lookEvery {
				t.catchUp()
			} else {
				t.look()
				lastLook = time.Now()
			}
		}
	}
}

func (t *Tracker) look() {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.lookAtJobs()
	t.catchUp()
	if !t.order.IsOneTurn && t.hasGoneIdle() {
		t.finishTurn()
	}
	if t.hasUnsavedTask() {
		t.save()
	}
	if t.order.Snapshots {
		history.Touch(t.order.State, t.order.ID)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls.lookForProcesses()
	t.checkProgress()
}

// current returns the summary as it stands. The caller holds mu.
func (t *Tracker) current() history.Summary {
	s := t.summary
	s.Transcript = t.threads.path()
	s.Usage, s.CostUSD = t.threads.used()
	s.Denied = t.calls.denied
	if !s.Batch { // whose prompts are the user's records
		t.words.copyTo(&s)
	}
	switch {
	case s.State == history.Ended:
	case t.between != "":
		s.State = t.between
	case t.agent != nil && !t.order.Hooked && !t.order.OneTurn:
		s.State = history.Unknown
	case t.turnBegan.IsZero():
		s.State = history.Idle
	default:
		s.State = cmp.Or(t.toolState(), history.Working)
	}
	return s
}

// Summary returns the session's entry, with its state at this moment, as JSON.
func (t *Tracker) Summary() ([]byte, error) {
	if t.boundary.TryLock() { // or a snapshot is being taken, which the answer does not wait for
		t.boundary.Unlock()
		t.look()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return json.Marshal(t.current())
}

// save writes the session's entry. A batch has too many sessions to keep them all.
func (t *Tracker) save() {
	isPlainBatchWork := t.order.Spec.Batch && !t.order.Snapshots
	if t.order.State == "" || t.order.Rehearsal || isPlainBatchWork {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.current()
	t.words.isTaskSaved = t.words.task != ""
	_ = s.Save(t.order.State) // a state folder that cannot be written has been noted through the journal
}

// Pause comes when the program has ended. It waits for the Tracker's own processes, which teardown would end.
func (t *Tracker) Pause() {
	close(t.stop)
	t.interrupts.programEnded()
	t.looking.Wait()
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.lookAtJobs()
	t.notifier.wait()
}

// WrapUp takes the last snapshot, and finds the risks. It comes when nothing of the session can change
// a file any more, and only its first call counts.
func (t *Tracker) WrapUp() {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	if t.isFinishing {
		return
	}
	t.isFinishing = true
	t.change(func(s *history.Summary) { s.PrepareToSettle(t.order.UserEnv) })
	t.readAll()
	t.coverUnheardWork()
	t.endWatchingJobs()
	t.endTurn()
	t.change(func(s *history.Summary) { t.riskLines = s.Settle(t.order.State, t.order.UserEnv, t.workspace.store) })
}

// Finish comes after WrapUp, when nothing of the session runs any more. code is agentrun's exit code, and how says why.
func (t *Tracker) Finish(code int, how string) {
	t.boundary.Lock()
	defer t.boundary.Unlock()
	t.mu.Lock()
	t.calls.abandon()
	t.summary.End(code, how)
	t.tellOfDenials()
	for _, line := range t.riskLines {
		t.session.Note("%s", line)
	}
	t.notifier.send(eventEnded, t.current())
	t.mu.Unlock()
	t.save()
	t.notifier.wait()
	t.stopPruning()
}

// tellOfDenials is for a run that nobody has watched, and that may look like a success. The caller holds mu.
func (t *Tracker) tellOfDenials() {
	isUsersOwn := !t.order.Spec.Batch && !t.order.Rehearsal
	isUnwatched := t.order.Headless && t.order.Hooked && isUsersOwn
	if isUnwatched && len(t.calls.denied) > 0 {
		t.session.Note("%s%v; see `agentrun report %s`", session.WarningNote, t.calls.denied, t.order.ID)
	}
}

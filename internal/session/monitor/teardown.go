package monitor

import (
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// How long what is on its way out, when the agent has gone, gets to finish by
// itself. The wait ends when it does.
const (
	// jobSettles is for a job such as the tee of a pipeline.
	jobSettles = 50 * time.Millisecond
	// daemonSettles is for a daemon that has just read the end of its input.
	daemonSettles = 500 * time.Millisecond
	// turnEndProgramTakes is for a program of the user's that the agent starts as it ends.
	turnEndProgramTakes = 5 * time.Second
)

// lingerPause is the time between two looks at a daemon that another session uses.
const lingerPause = 500 * time.Millisecond

// teardown ends a session's processes. One goroutine at a time uses it.
type teardown struct {
	order   *session.Order
	files   openFiles
	agent   agent.Agent // nil for an ordinary program
	env     []string
	child   *child
	table   *processTable
	record  *recorder
	calls   *hookCalls
	grace   *grace
	account *account
	box     *confinement

	// leftovers are the processes that were ended, less the agent and its own servers.
	leftovers []proc.Stat
}

// spared says what teardown has left running for a while.
type spared struct {
	usedElsewhere bool // a daemon that another session uses
	endHookWork   bool // what a hook at the session's end has detached
}

// run ends what the agent left, and says so.
func (t *teardown) run() (left spared) {
	proc.Reap()
	if len(t.remaining()) > 0 || len(t.record.outsideTree()) > 1 {
		t.letSettle()
		left = t.endAll()
		// When the session's leader exits, the foreground group is hung up on, and a
		// spared process may be in it.
		if len(t.remaining()) > 0 {
			_ = t.child.bringForward(os.Getpid())
		}
	}
	if t.table.hadDaemons.Load() {
		t.table.Scan() // journals their ends
	}
	if len(t.leftovers) > 0 {
		t.account.Note("%s", session.LeftoverNote(t.leftovers, t.order.Agent))
		t.account.Log(journal.Event{Kind: journal.KindLeftover, Detail: session.ListProcesses(t.leftovers)})
	}
	endedInnerSession := slices.ContainsFunc(t.leftovers, func(st proc.Stat) bool { return st.Name == "agentrun" })
	if endedInnerSession && t.order.State != "" {
		session.SweepStale(t.order.State) // removes that session's files
	}
	return left
}

// endDaemons ends the MCP daemons of an agent that may be resumed, and would then start them anew. Its jobs stay.
func (t *teardown) endDaemons() {
	sparer := t.sparer()
	daemons := func() []proc.Stat {
		return slices.DeleteFunc(t.members(sparer), func(st proc.Stat) bool { return !sparer.Daemons[st.ID] })
	}
	proc.Await(slices.Collect(maps.Keys(sparer.Daemons)), time.Now().Add(daemonSettles))
	proc.End(daemons, proc.Grace)
	proc.Reap()
	t.table.Scan() // journals their ends
}

// letSettle waits for what is on its way out.
func (t *teardown) letSettle() {
	var jobs, daemons, turnEndPrograms []proc.ID
	sparer := t.sparer()
	for _, st := range t.members(sparer) {
		switch {
		case registry.IsTurnEndProgram(proc.Argv(st.PID)):
			turnEndPrograms = append(turnEndPrograms, st.ID)
		case sparer.Daemons[st.ID]:
			daemons = append(daemons, st.ID)
		default:
			jobs = append(jobs, st.ID)
		}
	}
	now := time.Now()
	proc.Await(jobs, now.Add(jobSettles))
	proc.Await(daemons, now.Add(daemonSettles))
	proc.Await(turnEndPrograms, now.Add(turnEndProgramTakes))
}

func (t *teardown) sparer() session.Sparer {
	sparer := session.NewSparer(t.order.Spec.Keep, t.child.id())
	sparer.Daemons = map[proc.ID]bool{}
	for _, p := range t.table.Scan() {
		// What a daemon detaches, such as a browser for a login, is judged like a job.
		isDetached := p.SID != os.Getpid() && p.ContainerOf == 0
		if p.Role == procwatch.MCP && !isDetached {
			sparer.Daemons[idOf(p)] = true
		}
	}
	return sparer
}

// members returns what must be ended. The record adds the orphans on a system where
// they do not come to us.
func (t *teardown) members(sparer session.Sparer) []proc.Stat {
	return slices.Concat(t.descendants(sparer.Spares), proc.Families(t.record.outsideTree(), sparer.Spares))
}

// descendants leaves out the processes that hold the sandbox, which end with it. spares may be nil.
func (t *teardown) descendants(spares func(proc.Stat) bool) []proc.Stat {
	found := proc.Descendants(os.Getpid(), func(st proc.Stat) bool { return spares != nil && !t.box.isOwn(st.PID) && spares(st) })
	return slices.DeleteFunc(found, func(st proc.Stat) bool { return t.box.isOwn(st.PID) })
}

// remaining returns what still runs.
func (t *teardown) remaining() (ids []proc.ID) {
	if !proc.HasChildren() {
		return nil
	}
	// A walk misses the children of a process that dies meanwhile.
	for _, st := range slices.Concat(t.descendants(nil), t.descendants(nil)) {
		ids = append(ids, st.ID)
	}
	return ids
}

// endAll ends every process of the session that is not spared, the agent included.
func (t *teardown) endAll() (left spared) {
	sparer := t.sparer()
	members := t.members(sparer)
	hooks := ownHooks(members)
	sparer.Used = session.FindUsedElsewhere(members, os.Getpid(), t.order.State)
	left.usedElsewhere = sparer.Used.Any()
	sparer.Also = func(st proc.Stat) bool {
		if sparer.Daemons[st.ID] || !t.isEndHookWork(st) {
			return false
		}
		left.endHookWork = true
		return true
	}
	result := proc.EndUnhurried(func() []proc.Stat { return t.members(sparer) }, t.grace.beforeKill(), t.grace.hurried.Load)
	proc.Reap()
	for _, st := range result.Ended {
		ownServer := t.agent != nil && sparer.Daemons[st.ID]
		if st.ID != t.child.id() && !ownServer && !hooks[st.ID] {
			t.leftovers = append(t.leftovers, st)
		}
	}
	if len(result.Survivors) > 0 {
		t.account.Note("could not end %s: %s", session.CountProcesses(result.Survivors), session.ListProcesses(result.Survivors))
	}
	return left
}

// ownHooks finds the calls of agentrun's hook that the agent did not wait for. They are no leftovers of the user's.
func ownHooks(members []proc.Stat) map[proc.ID]bool {
	hooks := map[proc.ID]bool{}
	for _, st := range members {
		// The shell that runs a hook has the hook's command line in one argument.
		line := strings.Join(proc.Argv(st.PID), " ")
		hooks[st.ID] = strings.Contains(line, " "+hookclient.Verb+" ") && strings.Contains(line, hookclient.DeadlineFlag)
	}
	return hooks
}

// isEndHookWork reports whether one of the user's hooks has started a process since
// the agent's last tool call, as one that uploads a transcript does.
func (t *teardown) isEndHookWork(st proc.Stat) bool {
	endHooksMayHaveRun := t.order.EndHooks && t.agent != nil && !t.child.id().Alive()
	return endHooksMayHaveRun && st.Start >= t.calls.lastToolCall.Load() && t.agent.Origin(proc.Environ(st.PID), t.env) == agent.HookOrigin
}

// linger outlives the session, for what was spared. It ends a daemon once no other
// session uses it. And it answers the shield: a spared process keeps the shield's filter
// for life, and without a listener its every kill would fail.
func (t *teardown) linger(left spared) {
	proc.SetTitle("lingering") // no longer a session that something could be inside
	signal.Ignore(syscall.SIGHUP)
	signal.Reset(syscall.SIGTERM, syscall.SIGINT)
	proc.DropDescriptors(slices.Concat([]int{t.files.stderr, t.files.pty, t.files.userTerminal}, proc.InheritedDescriptors())...)
	_ = os.Chdir("/")
	t.grace.ends = time.Time{}
	for left.usedElsewhere {
		time.Sleep(lingerPause)
		left = t.endAll()
	}
	if t.box != nil {
		for ids := t.remaining(); len(ids) > 0; ids = t.remaining() {
			proc.Await(ids, time.Now().Add(time.Hour))
		}
		t.box.Close()
	}
	if t.child.shield != nil {
		<-t.child.shield.Unused()
	}
}

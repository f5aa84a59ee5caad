package monitor

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/procwatch"
)

// How long what is on its way out, when the agent has gone, gets to finish by
// itself: a job such as the tee of a pipeline, and a daemon that has just read
// the end of its input. The wait ends when they do.
const (
	jobSettles    = 50 * time.Millisecond
	daemonSettles = 500 * time.Millisecond
	// farewellTakes is for a program of the user's that the agent starts as it ends.
	farewellTakes = 5 * time.Second
)

// spares is what teardown has left running for a while.
type spares struct {
	lent      bool // a daemon that another session uses
	finishing bool // what a hook at the session's end has detached
}

// tearDown ends what the agent left, and says so.
func (s *session) tearDown() (spared spares) {
	proctree.Reap()
	if proctree.HasChildren() || s.record.hasOthers() {
		s.settle()
		spared = s.sweep()
	}
	if s.hadDaemons.Load() {
		s.watcher.Scan() // journals their ends
	}
	s.over.Store(true)

	if len(s.ended) > 0 {
		s.note("%s", LeftoverNote(s.ended, s.Agent))
		s.log(journal.Event{Kind: journal.KindLeftover, Detail: list(s.ended)})
	}
	if s.State != "" && slices.ContainsFunc(s.ended, func(st proctree.Stat) bool { return st.Name == "agentrun" }) {
		SweepStale(state.Dir(s.State)) // the files of a session inside this one
	}
	// When the session's leader exits, the foreground group is hung up on, and a
	// spared process may be in it.
	if proctree.HasChildren() {
		_ = s.bringForward(os.Getpid())
	}
	return spared
}

// settle waits for what is on its way out.
func (s *session) settle() {
	var jobs, daemons, farewells []proctree.ID
	spare := s.sparer()
	for _, st := range s.members(spare) {
		switch {
		case agent.Finishing(proctree.Argv(st.PID)):
			farewells = append(farewells, st.ID)
		case spare.daemons[st.ID]:
			daemons = append(daemons, st.ID)
		default:
			jobs = append(jobs, st.ID)
		}
	}
	now := time.Now()
	proctree.Await(jobs, now.Add(jobSettles))
	proctree.Await(daemons, now.Add(daemonSettles))
	proctree.Await(farewells, now.Add(farewellTakes))
}

func (s *session) sparer() Sparer {
	spare := Sparer{Keep: s.keep, agent: s.agent, daemons: map[proctree.ID]bool{}}
	for _, p := range s.watcher.Scan() {
		// What a daemon detaches, such as a browser for a login, is judged like a job.
		if p.Role == procwatch.MCP && p.SID == os.Getpid() {
			spare.daemons[proctree.ID{PID: p.PID, Start: p.Start}] = true
		}
	}
	return spare
}

// members returns what teardown must end. The record adds the orphans on a
// system where they do not come to us.
func (s *session) members(spare Sparer) []proctree.Stat {
	return slices.Concat(proctree.Descendants(os.Getpid(), spare.Spares), proctree.Families(s.record.strays(), spare.Spares))
}

func (s *session) sweep() (spared spares) {
	spare := s.sparer()
	spare.lent = lentSessions(s.members(spare), os.Getpid(), state.Dir(s.State))
	spare.also = func(st proctree.Stat) bool {
		finishing := s.detachedAtTheEnd(st) && !spare.daemons[st.ID]
		spared.finishing = spared.finishing || finishing
		return finishing
	}
	grace := max(time.Until(s.graceEnds), min(s.Grace, proctree.Grace))
	account := proctree.EndUnhurried(func() []proctree.Stat { return s.members(spare) }, grace, s.hurried.Load)
	proctree.Reap()
	for _, st := range account.Ended {
		ownServer := s.kind != nil && spare.daemons[st.ID]
		if st.ID != s.agent && !ownServer {
			s.ended = append(s.ended, st)
		}
	}
	if len(account.Survivors) > 0 {
		s.note("could not end %s: %s", count(account.Survivors), list(account.Survivors))
	}
	spared.lent = len(spare.lent) > 0
	return spared
}

// detachedAtTheEnd reports whether one of the user's hooks has started a process
// since the agent's last tool call, as one that uploads a transcript does.
func (s *session) detachedAtTheEnd(st proctree.Stat) bool {
	return s.EndHooks && s.kind != nil && st.Start >= s.calls.lastWork.Load() && !s.agent.Alive() &&
		s.kind.Origin(proctree.Environ(st.PID), s.env) == agent.HookOrigin
}

// lendEvery is how often a lent daemon is looked at.
const lendEvery = 500 * time.Millisecond

// linger outlives the session, for what was spared. It ends a lent daemon once no
// other session uses it. And it answers the shield: the spared keep its filter for
// life, and without a listener their every kill would fail.
func (s *session) linger(spared spares) {
	title.Set("lingering") // no longer a session that something could be inside
	signal.Ignore(syscall.SIGHUP)
	signal.Reset(syscall.SIGTERM, syscall.SIGINT)
	dropDescriptors(slices.Concat([]int{2, s.PTY, s.User}, Inherited())...)
	_ = os.Chdir("/")
	s.graceEnds = time.Time{}
	for spared.lent {
		time.Sleep(lendEvery)
		spared = s.sweep()
	}
	if s.shield != nil {
		<-s.shield.Unused()
	}
}

// LeftoverNote is the one line that says what was left running and ended, in a
// session of the agent with this name.
func LeftoverNote(ended []proctree.Stat, name string) string {
	return "ended " + count(ended) + " left running: " + list(ended) + "; to keep one: " + agent.Retry(name, "--keep PATTERN")
}

func count(stats []proctree.Stat) string {
	if len(stats) == 1 {
		return "1 process"
	}
	return fmt.Sprint(len(stats), " processes")
}

func list(stats []proctree.Stat) string {
	const most = 8
	var names []string
	for _, st := range stats[:min(len(stats), most)] {
		names = append(names, fmt.Sprintf("%s (pid %d)", st.Name, st.PID))
	}
	if len(stats) > most {
		names = append(names, fmt.Sprint("and ", len(stats)-most, " more"))
	}
	return strings.Join(names, ", ")
}

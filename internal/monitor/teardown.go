package monitor

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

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

// tearDown ends what the agent left, and says so.
func (s *session) tearDown() {
	if proctree.Reap(); proctree.HasChildren() || s.record.hasOthers() {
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
		s.sweep()
	}
	if s.hadDaemons.Load() {
		s.watcher.Scan() // journals their ends
	}
	s.over.Store(true)

	left := slices.DeleteFunc(s.ended, func(st proctree.Stat) bool { return st.ID == s.agent })
	if len(left) > 0 {
		s.note("%s", LeftoverNote(left))
		s.log(journal.Event{Kind: journal.KindLeftover, Detail: list(left)})
	}
	if s.State != "" && slices.ContainsFunc(left, func(st proctree.Stat) bool { return st.Name == "agentrun" }) {
		SweepStale(state.Dir(s.State)) // the files of a session inside this one
	}
	// When the session's leader exits, the foreground group is hung up on, and a
	// spared process may be in it.
	if proctree.HasChildren() {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(s.PTY, unix.TIOCSPGRP, os.Getpid())
	}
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

func (s *session) sweep() {
	spare := s.sparer()
	account := proctree.End(func() []proctree.Stat { return s.members(spare) }, proctree.Grace)
	proctree.Reap()
	s.ended = append(s.ended, account.Ended...)
	if len(account.Survivors) > 0 {
		s.note("could not end %s: %s", count(account.Survivors), list(account.Survivors))
	}
}

// linger answers the shield for the daemons that were spared. They keep its
// filter for life, and without a listener their every kill would fail.
func (s *session) linger() {
	title.Set("lingering") // no longer a session that something could be inside
	signal.Ignore(syscall.SIGHUP)
	signal.Reset(syscall.SIGTERM, syscall.SIGINT)
	dropDescriptors(slices.Concat([]int{2, s.PTY, s.User}, Inherited())...)
	_ = os.Chdir("/")
	<-s.shield.Unused()
}

// LeftoverNote is the one line that says what was left running and ended.
func LeftoverNote(ended []proctree.Stat) string {
	return "ended " + count(ended) + " left running: " + list(ended)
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

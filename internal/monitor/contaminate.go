package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/contamination"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

const (
	// maxMarkers bounds one session's markers; the first holds the workspace anyway.
	maxMarkers = 32
	// maxSendBacks is how often a final report is refused for one marker.
	maxSendBacks = 2
	// afterglow is how long after its call a daemon's death is still put down to
	// it, unless another call has begun: a signal takes a moment to work.
	afterglow = time.Second
	// signalTakes is how long the end of such a call is held up, so that a next
	// call which is already queued does not cut the afterglow to nothing.
	signalTakes = 150 * time.Millisecond
	// exitTakes is longer than an agent needs between stopping its daemons and its own exit.
	exitTakes = 3 * time.Second
)

// guardState is what the guard remembers between calls.
type guardState struct {
	watching sync.Once

	mu sync.Mutex
	// command is the latest to run, and marked says that it has its marker.
	command string
	marked  bool
	// refused is the latest signal that the shield stopped, until the model is told.
	refused  string
	suspects []*suspect
	caused   []*caused
}

// suspect is a call whose kill was ambiguous, with the daemons alive before it.
type suspect struct {
	callID, command string
	daemons         []procwatch.Process
	// until is when it stops being a suspect; zero while the call runs.
	until time.Time
	ended bool
}

// caused is a marker of this session's.
type caused struct {
	contamination.Marker
	command  string
	stored   bool
	sentBack int
}

func (s *session) commandRuns(command string, marked bool) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.command, s.guard.marked = command, marked
}

func (s *session) lastCommand() (command string, marked bool) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	return s.guard.command, s.guard.marked
}

func (s *session) refusedSignal(what string) {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.refused = what
}

func (s *session) suspect(callID, command string) {
	daemons := s.watcher.Daemons()
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.suspects = append(s.guard.suspects, &suspect{callID: callID, command: command, daemons: daemons})
}

func (s *session) anySuspect(fits func(*suspect) bool) bool {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	return slices.ContainsFunc(s.guard.suspects, fits)
}

// callBegins settles the earlier calls. One that has reported no end may have
// been refused by the user, or may be running beside the new one.
func (s *session) callBegins() {
	s.judgeSuspects()
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.suspects = slices.DeleteFunc(s.guard.suspects, func(c *suspect) bool {
		if c.until.IsZero() {
			c.until = time.Now().Add(afterglow)
		}
		return c.ended
	})
}

// callEnded returns a remark for the model about what the call did.
func (s *session) callEnded(callID string) string {
	if s.anySuspect(func(c *suspect) bool { return c.callID == callID }) {
		time.Sleep(signalTakes)
	}
	var remarks []string
	for _, detail := range s.judgeSuspects() {
		remarks = append(remarks, VetoWarn+detail+". The workspace is now marked as contaminated; say so in your final report.")
	}
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	for _, c := range s.guard.suspects {
		if c.callID == callID {
			c.ended, c.until = true, time.Now().Add(afterglow)
		}
	}
	if s.guard.refused != "" {
		remarks = append(remarks, Veto+s.guard.refused+", which is protected, so the signal was refused. Do not try another way; `agentrun stop PID` ends a job of your own.")
		s.guard.refused = ""
	}
	return strings.Join(remarks, "\n")
}

// daemonEnded looks for a suspect. During a call, the death may also be the
// start of the agent's own exit, which only time tells.
func (s *session) daemonEnded() {
	if s.anySuspect(func(c *suspect) bool { return c.until.IsZero() }) {
		time.Sleep(exitTakes)
	}
	s.judgeSuspects()
}

// judgeSuspects marks the workspace for each suspect that has outlived a daemon,
// and returns what happened.
func (s *session) judgeSuspects() []string {
	if s.ending.Load() {
		return nil
	}
	var commands, details []string
	s.guard.mu.Lock()
	s.guard.suspects = slices.DeleteFunc(s.guard.suspects, func(c *suspect) bool {
		if !c.until.IsZero() && time.Now().After(c.until) {
			return true
		}
		for _, d := range c.daemons {
			if !(proctree.ID{PID: d.PID, Start: d.Start}).Alive() {
				commands = append(commands, c.command)
				details = append(details, fmt.Sprintf("the MCP server %q (pid %d) died during a kill whose targets could not be worked out", cmp.Or(d.Server, d.Name), d.PID))
				return true
			}
		}
		return false
	})
	s.guard.mu.Unlock()
	for i, command := range commands {
		s.contaminate(killclass.ManualDaemonKill, command, details[i])
	}
	return details
}

// contaminate writes a marker. One that cannot be stored still holds this session.
func (s *session) contaminate(class, command, detail string) {
	live := s.liveMarkers()
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.caused = slices.DeleteFunc(s.guard.caused, func(c *caused) bool { return !c.among(live) })
	if s.Rehearsal || len(s.guard.caused) == maxMarkers || slices.ContainsFunc(s.guard.caused, func(c *caused) bool { return c.command == command }) {
		return
	}
	c := &caused{command: command, Marker: contamination.Marker{Class: class, Command: command, Detail: detail, Session: s.ID, Role: s.Role}}
	err := errors.New("there is no state folder")
	if s.State != "" {
		c.Marker, err = s.markers.Add(c.Marker)
	}
	if c.stored = err == nil; !c.stored {
		s.note("cannot store the contamination marker, so it holds only this session: %v", err)
	}
	s.guard.caused = append(s.guard.caused, c)
	s.update(func(o *Outcome) { o.Contaminated = true })
	s.log(journal.Event{Kind: journal.KindContaminated, Class: class, Command: command, Detail: detail})
}

func (c *caused) among(live []contamination.Marker) bool {
	return !c.stored || slices.ContainsFunc(live, func(m contamination.Marker) bool { return m.ID == c.ID })
}

func (s *session) liveMarkers() []contamination.Marker {
	var live []contamination.Marker
	if s.State != "" {
		live = s.markers.Live()
	}
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	for _, c := range s.guard.caused {
		if !c.stored {
			live = append(live, c.Marker)
		}
	}
	return live
}

// judgeReport returns why the final report must be written again; "" if it stands.
func (s *session) judgeReport(report string) string {
	s.judgeSuspects()
	live := s.liveMarkers()
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.suspects = nil
	var objections []string
	for _, c := range s.guard.caused {
		if c.sentBack == maxSendBacks || !c.among(live) {
			continue
		}
		if objection := contamination.CheckReport(report, c.Marker); objection != "" {
			c.sentBack++
			objections = append(objections, objection)
		}
	}
	return strings.Join(objections, "\n")
}

package guard

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

const (
	// blameWindow is how long after the end of a suspect call a daemon's death is still
	// blamed on it, unless another call has begun: a signal takes a moment to work.
	blameWindow = time.Second
	// signalTakes is how long the end of a suspect call is held up, so that a next call
	// which is already queued does not cut the blameWindow to nothing.
	signalTakes = 150 * time.Millisecond
	// exitTakes is longer than an agent needs between stopping its daemons and its own exit.
	exitTakes = 3 * time.Second
)

// suspect is a tool call that was let through although its kill could not be worked
// out. If a daemon dies during it, the call is to blame.
type suspect struct {
	callID, command string
	daemons         []procwatch.Process // those alive before it ran
	// until is when it stops being a suspect; zero while the call runs.
	until time.Time
	ended bool
}

// suspects are a session's suspect calls.
type suspects struct {
	processes Processes
	clock     Clock

	mu    sync.Mutex
	calls []*suspect
}

func (s *suspects) add(callID, command string) {
	daemons := s.processes.Daemons()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, &suspect{callID: callID, command: command, daemons: daemons})
}

func (s *suspects) has(callID string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.calls, func(c *suspect) bool { return c.callID == callID })
}

func (s *suspects) anyRunning() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.calls, func(c *suspect) bool { return c.until.IsZero() })
}

// callBegins clears the calls that have ended. One that has reported no end may have been
// refused by the user, or may be running beside the new one, so it stays for a blameWindow.
func (s *suspects) callBegins() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = slices.DeleteFunc(s.calls, func(c *suspect) bool { return c.ended })
	for _, c := range s.calls {
		if c.until.IsZero() {
			c.until = s.clock.Now().Add(blameWindow)
		}
	}
}

func (s *suspects) callEnded(callID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if c.callID == callID {
			c.ended = true
			c.until = s.clock.Now().Add(blameWindow)
		}
	}
}

func (s *suspects) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = nil
}

// death is a daemon that died while a command was a suspect.
type death struct {
	command string
	daemon  procwatch.Process
}

// takeDeaths returns a death for each suspect that has outlived a daemon. It forgets
// those suspects, and those whose time is up.
func (s *suspects) takeDeaths(excused func(procwatch.Process) bool) []death {
	s.mu.Lock()
	defer s.mu.Unlock()
	var deaths []death
	var remaining []*suspect
	for _, c := range s.calls {
		if !c.until.IsZero() && s.clock.Now().After(c.until) {
			continue
		}
		dead := slices.IndexFunc(c.daemons, func(p procwatch.Process) bool { return !s.processes.Alive(p) && !excused(p) })
		if dead < 0 {
			remaining = append(remaining, c)
		} else {
			deaths = append(deaths, death{c.command, c.daemons[dead]})
		}
	}
	s.calls = remaining
	return deaths
}

// DaemonEnded looks for a call to blame for a daemon's death. During a call, the death
// may also be the start of the agent's own exit, so it waits to see whether that follows.
func (g *Guard) DaemonEnded() {
	if g.suspects.anyRunning() {
		g.clock.Sleep(exitTakes)
	}
	g.BlameDeaths()
}

// BlameDeaths marks the workspace for each suspect call that has outlived a daemon,
// and returns a sentence on each.
func (g *Guard) BlameDeaths() (details []string) {
	if g.session.Ending() {
		return nil
	}
	for _, d := range g.suspects.takeDeaths(g.permits.excuses) {
		detail := fmt.Sprintf("the MCP server %q (pid %d) died during a kill whose targets could not be worked out", cmp.Or(d.daemon.Server, d.daemon.Name), d.daemon.PID)
		g.markers.add(killclass.ManualDaemonKill, d.command, detail)
		details = append(details, detail)
	}
	return details
}

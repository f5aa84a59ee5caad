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
	// signalTakes is how long the step after a suspect call is held up, so that one
	// which follows at once does not cut the blameWindow to nothing.
	signalTakes = 150 * time.Millisecond
	// exitTakes is longer than an agent needs between stopping its daemons and its own exit.
	exitTakes = 3 * time.Second
)

// suspect is a tool call that was let through although its kill could not be worked
// out. If a daemon dies during it, the call is to blame. So it is for the rest of the turn if a
// daemon is killed while something that the call started goes on, as in the background.
type suspect struct {
	callID, command string
	// daemons and earlierJobs were alive before it ran.
	daemons, earlierJobs []procwatch.Process
	// jobs are those that it had left running when it ended, or when the next call began.
	jobs []procwatch.Process
	// killed are those of its daemons that a signal has ended which no shield saw.
	killed []procwatch.Process
	// until is when it stops being to blame for any death; zero while the call runs.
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
	c := &suspect{callID: callID, command: command, daemons: s.processes.Daemons(), earlierJobs: s.jobs()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
}

// jobs returns the session's jobs, without the hook that is asking and the shell around it.
func (s *suspects) jobs() []procwatch.Process {
	rows := s.processes.Table(false)
	hasHook := map[int]bool{}
	for _, p := range rows {
		hasHook[p.SID] = hasHook[p.SID] || p.Name == "agentrun"
	}
	return slices.DeleteFunc(slices.Clone(rows), func(p procwatch.Process) bool { return p.Role != procwatch.Job || hasHook[p.SID] })
}

// noteJobs records what the calls that fit have left running. The watcher holds its own
// lock when it tells of a death, so the table must not be asked under ours.
func (s *suspects) noteJobs(fits func(*suspect) bool) {
	if !s.any(fits) {
		return
	}
	jobs := s.jobs()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if fits(c) {
			c.jobs = slices.DeleteFunc(slices.Clone(jobs), func(p procwatch.Process) bool { return isAmong(p, c.earlierJobs) })
		}
	}
}

func (s *suspects) noteKilled(daemon procwatch.Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if isAmong(daemon, c.daemons) {
			c.killed = append(c.killed, daemon)
		}
	}
}

func (s *suspects) any(fits func(*suspect) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.calls, fits)
}

// timeForSignals returns how long the signals of the suspects may still need to work.
func (s *suspects) timeForSignals() (wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if c.until.IsZero() { // it may have ended just now
			return signalTakes
		}
		if c.ended {
			wait = max(wait, c.until.Add(signalTakes-blameWindow).Sub(s.clock.Now()))
		}
	}
	return wait
}

func (s *suspects) anyRunning() bool {
	return s.any(func(c *suspect) bool { return c.until.IsZero() || len(c.jobs) > 0 })
}

// callBegins clears the calls that have ended and left nothing running. One that has reported no end may
// have been refused by the user, or may be running beside the new one, so it stays for a blameWindow.
func (s *suspects) callBegins() {
	s.noteJobs(func(c *suspect) bool { return !c.ended && len(c.jobs) == 0 })
	// What was noted may be the shell around this very hook, seen before it had started the hook.
	var jobs []procwatch.Process
	if s.any(func(c *suspect) bool { return len(c.jobs) > 0 }) {
		jobs = s.jobs()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	for _, c := range s.calls {
		c.jobs = slices.DeleteFunc(c.jobs, func(p procwatch.Process) bool { return !isAmong(p, jobs) })
		if c.ended {
			c.until = now
		} else if c.until.IsZero() {
			c.until = now.Add(blameWindow)
		}
	}
}

// callEnded may come again, from the transcript, when the next call is already running.
func (s *suspects) callEnded(callID string) {
	s.noteJobs(func(c *suspect) bool { return c.callID == callID && !c.ended })
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.calls {
		if c.callID == callID && !c.ended {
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
	var live []procwatch.Process
	if s.any(func(c *suspect) bool { return len(c.killed) > 0 }) {
		live = s.processes.Daemons()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var deaths []death
	var remaining []*suspect
	for _, c := range s.calls {
		daemons := c.daemons
		if isOver := !c.until.IsZero() && !s.clock.Now().Before(c.until); isOver {
			if len(c.jobs) == 0 {
				continue
			}
			// The agent ends a thread's copy of a server along with the thread.
			c.killed = slices.DeleteFunc(c.killed, func(p procwatch.Process) bool { return hasOtherCopy(p, live) })
			daemons = c.killed
		}
		dead := slices.IndexFunc(daemons, func(p procwatch.Process) bool { return !s.processes.Alive(p) && !excused(p) })
		if dead < 0 {
			remaining = append(remaining, c)
		} else {
			deaths = append(deaths, death{c.command, daemons[dead]})
		}
	}
	s.calls = remaining
	return deaths
}

// AwaitsEndOfSuspect reports whether a call is a suspect for as long as its end is not known.
func (g *Guard) AwaitsEndOfSuspect() bool {
	return g.suspects.any(func(c *suspect) bool { return c.until.IsZero() })
}

// DaemonEnded looks for a call to blame for a daemon's death. During a call, the death
// may also be the start of the agent's own exit, so it waits to see whether that follows.
func (g *Guard) DaemonEnded() {
	if g.suspects.anyRunning() {
		g.clock.Sleep(exitTakes)
	}
	g.BlameDeaths()
}

// BlameDeaths marks the workspace for each suspect call that has outlived a daemon, and has the model told.
func (g *Guard) BlameDeaths() {
	if g.session.Ending() {
		return
	}
	for _, d := range g.suspects.takeDeaths(g.permits.excuses) {
		detail := fmt.Sprintf("the MCP server %q (pid %d) died during a kill whose targets could not be worked out", cmp.Or(d.daemon.Server, d.daemon.Name), d.daemon.PID)
		g.markers.add(killclass.ManualDaemonKill, d.command, detail)
		g.Remark(VetoWarn + detail + ". The workspace is now marked as contaminated; say so in your final report.")
	}
}

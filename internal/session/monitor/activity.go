package monitor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/procwatch"
)

// trackedSession implements [activity.Session].
type trackedSession struct {
	*account
	table   *processTable
	agent   agent.Agent // nil for an ordinary program
	env     []string
	show    func(line string)
	box     *confinement
	guard   *guard.Guard
	daemons *daemonScan
}

func (m *monitor) tracked() trackedSession {
	return trackedSession{account: m.account, table: m.table, agent: m.agent, env: m.env, show: m.showWait, box: m.box, guard: m.guard, daemons: m.daemons}
}

// CallEnded first has the deaths during the call noticed.
func (s trackedSession) CallEnded(id string, hasRun bool) {
	if s.daemons.hasLost() {
		s.daemons.scan()
	}
	s.guard.CallEnded(id, hasRun)
}

func (s trackedSession) ToolTime() time.Duration {
	st, _ := proc.Read(s.table.AgentPID())
	return st.ChildrenTime
}

func (s trackedSession) Waiting(line string) { s.show(line) }

func (s trackedSession) ToolRunsSince(start uint64) bool {
	return s.agent != nil && slices.ContainsFunc(proc.Descendants(os.Getpid(), nil), func(st proc.Stat) bool {
		// The agents start a tool's shell in a kernel session of its own.
		return st.Start >= start && st.SID == st.PID && s.agent.Origin(proc.Environ(st.PID), s.env) == agent.ToolOrigin
	})
}

// Jobs leaves out what else the agent runs, such as hooks and its status line.
func (s trackedSession) Jobs() map[proc.ID]activity.Job {
	jobs := map[proc.ID]activity.Job{}
	isJob := map[int]bool{}
	for _, p := range s.table.Scan() { // each comes after its parent
		if p.Role != procwatch.Job {
			continue
		}
		env := proc.Environ(p.PID)
		isOurs := slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, proc.TagPrefix) })
		isOrphan := p.PPID == os.Getpid() && !isOurs
		isJob[p.PID] = isJob[p.PPID] || isOrphan || s.agent.Origin(env, s.env) == agent.ToolOrigin
		if isJob[p.PID] {
			ran, written := proc.Work(p.PID)
			jobs[idOf(p)] = activity.Job{Ran: ran, Written: written, IsTop: !isJob[p.PPID]}
		}
	}
	return jobs
}

// Traffic counts what an agent gets over TCP, which is its model's answer. Of an ordinary
// program, it also counts all that its processes read and write.
func (s trackedSession) Traffic() (count uint64, ok bool) {
	var sockets []uint64
	for _, p := range s.table.Scan() {
		if s.agent == nil && p.PID != os.Getpid() {
			count += proc.BytesMoved(p.PID)
		}
		if s.agent == nil || p.Role == procwatch.Agent {
			sockets = append(sockets, proc.Sockets(p.PID)...)
		}
	}
	received, err := s.box.network().BytesReceived(sockets)
	return count + received, err == nil
}

// describeEnding says how a session ended, to follow its name.
func describeEnding(o session.Outcome) string {
	switch {
	case o.Failure != "":
		return "failed: " + o.Failure
	case o.Loop != "":
		return "was ended in a loop: " + o.Loop
	case o.Stalled:
		return "stalled, and was ended by its --stall-timeout"
	case o.TimedOut:
		return "reached its --timeout"
	case o.Forwarded != 0:
		return "was stopped with " + unix.SignalName(o.Forwarded)
	case o.Status.Signaled():
		return "was killed by " + unix.SignalName(o.Status.Signal())
	case o.Contaminated:
		return fmt.Sprint("exited with ", o.Status.ExitStatus(), ", and contaminated the workspace")
	}
	return fmt.Sprint("exited with ", o.Status.ExitStatus())
}

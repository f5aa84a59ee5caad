package monitor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
)

var errNoSender = errors.New("the request has no sender")

// answerHook answers one call of the agent's hook.
func (s *server) answerHook(payload []byte, byFallback bool) ([]byte, error) {
	errUnknown := errors.New("the hook's input is not a call that agentrun knows")
	if s.agent == nil {
		return nil, errUnknown
	}
	var call agent.Call
	if err := json.Unmarshal(payload, &call); err != nil {
		return nil, errUnknown
	}
	s.calls.record(call.Event)
	defer askForScan(s.rescan)
	s.daemons.beforeAnswer(call.Event)
	if call.Event == agent.Stop && s.order.Converses {
		s.enforceRequired()
	}
	s.exits.agentGoesOn()
	notice := s.tracker.Called(call)
	reply, err := s.guard.Answer(call, payload, byFallback)
	if err != nil {
		return nil, err
	}
	s.addSandboxsWords(call, &reply)
	reply.Notice = strings.TrimSpace(reply.Notice + "\n" + notice)
	s.tracker.Answered(call, reply)
	return s.agent.Answer(call.Event, reply), nil
}

// enforceRequired ends a session that lacks a required server, before the agent gives the turn's answer
// to the program that drives it. That program may go on for long before it looks at how the session ended.
func (s *server) enforceRequired() {
	if err := requirementFailure(s.daemons.servers.absences()); err != nil {
		s.abort(err.Error())
		agentProcess, _ := s.table.Find(s.table.AgentPID())
		proc.Await([]proc.ID{idOf(agentProcess)}, time.Now().Add(agentExitTakes))
	}
}

// allowKill lets one kill of a process through.
func (s *server) allowKill(from sender, number string) ([]byte, error) {
	if !from.isOutside() {
		return nil, errors.New("a kill can be allowed only from outside any session")
	}
	pid, err := strconv.Atoi(number)
	if err != nil || pid <= 0 {
		return nil, errors.New("not a pid")
	}
	p, err := s.guard.AllowKill(pid)
	return fmt.Appendf(nil, "%s (pid %d)", cmp.Or(p.Server, p.Name), pid), err
}

// ownRows returns the session's hosts, its processes, and the daemons elsewhere that it protects.
func (s *server) ownRows() []procwatch.Process {
	isHost := map[int]bool{}
	for _, st := range proc.Ancestors(os.Getpid()) {
		isHost[st.PID] = true
	}
	protect := session.CompilePatterns(s.order.Spec.Protect)
	rows := []procwatch.Process{}
	for _, p := range s.table.Table(true) {
		if p.PID == s.order.Parent.PID {
			p.Session = s.order.ID
		}
		protected := p.Server != "" || (p.Role == procwatch.MCP && proc.Matches(protect, p.Argv))
		if p.Session == s.order.ID || isHost[p.PID] || protected {
			p.Argv = redact.Argv(p.Argv)
			rows = append(rows, p)
		}
	}
	return rows
}

func (s *server) standing(workspace string) session.Standing {
	standing := session.Standing{Exempt: s.order.Role == mode.RoleReconciler}
	if workspace == s.order.Workspace {
		standing.Markers = s.guard.LiveMarkers()
	} else {
		standing.Markers = contamination.Open(s.order.State, workspace).Live()
	}
	return standing
}

// stopJob ends one of the session's jobs and its children.
func (s *server) stopJob(pid int) ([]byte, error) {
	p, found := s.table.Find(pid)
	switch {
	case !found:
		return nil, fmt.Errorf("there is no process %d", pid)
	case p.Role == procwatch.Other:
		return nil, fmt.Errorf("pid %d (%s) is not a job of this session", pid, p.Name)
	case p.Role == procwatch.Neighbour:
		return nil, fmt.Errorf("pid %d (%s) is a job of session %s, not a job of this session", pid, p.Name, p.Session)
	case p.Role != procwatch.Job:
		return nil, fmt.Errorf("pid %d (%s) is protected (%s), not a job of this session", pid, p.Name, strings.TrimSpace(string(p.Role)+" "+p.Server))
	}
	result := endJob([]proc.ID{idOf(p)}, s.guard, proc.Grace)
	s.account.Log(journal.Event{Kind: journal.KindStop, PID: pid, Detail: session.ListProcesses(result.Ended)})
	if len(result.Survivors) > 0 {
		return nil, fmt.Errorf("could not end %s", session.ListProcesses(result.Survivors))
	}
	return []byte("ended " + session.ListProcesses(result.Ended)), nil
}

func (s *server) endSession(from sender) error {
	if !from.isOutside() {
		return errors.New("a session can be stopped only from outside any session")
	}
	s.account.Note("this session was ended by `agentrun stop`")
	select {
	case s.signals <- syscall.SIGTERM:
	default: // many are waiting already
	}
	return nil
}

// endJob ends processes with their descendants, apart from those that the guard protects.
func endJob(members []proc.ID, g *guard.Guard, beforeKill time.Duration) proc.Ending {
	protected := func(st proc.Stat) bool { return g.Protects(st.PID) }
	return proc.End(func() []proc.Stat { return proc.Families(members, protected) }, beforeKill)
}

// encloses gives the guard's mode to a sender inside this session, and nothing to any other.
func (s *server) encloses(socket *net.UnixConn) ([]byte, error) {
	if socket == nil {
		return nil, errNoSender
	}
	if slices.ContainsFunc(proc.Ancestors(proc.PeerPID(socket)), func(st proc.Stat) bool { return st.PID == os.Getpid() }) {
		return []byte(s.order.Mode), nil
	}
	return nil, nil
}

func (s *server) approvedChecks() session.ApprovedChecks {
	return session.ApprovedChecks{
		Approved: s.order.Spec.Checks, Refused: s.order.Spec.Project.HasRefusedChecks, Env: session.Strings[session.Text](s.checksEnv),
		Workspace: session.Text(s.order.Workspace), State: session.Text(s.order.State), Sandboxed: (s.box != nil && s.box.Policy().ConfinesFiles()) || s.order.InOuterSandbox,
	}
}

// sendLog makes a file among the logs of checks, sends its descriptor, and returns its path.
func (s *server) sendLog(socket *net.UnixConn, pattern string) (path []byte, err error) {
	const maxPattern = 128
	if socket == nil {
		return nil, errNoSender
	}
	if len(pattern) > maxPattern {
		return nil, errors.New("not a request for a log")
	}
	dir, err := s.order.State.Ensure(state.CILogs)
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, pattern) // refuses a pattern with a separator
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_, _, err = socket.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(f.Fd())), nil)
	return []byte(f.Name()), err
}

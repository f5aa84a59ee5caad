package monitor

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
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
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
)

// server answers the session's socket: the agent's hook, and agentrun's commands.
// Package session has the client, and describes each request.
type server struct {
	order   *session.Order
	agent   agent.Agent // nil for an ordinary program
	guard   *guard.Guard
	tracker *activity.Tracker
	exits   *daemonExits
	// signals are those that the monitor acts on as if it had been sent them.
	signals chan<- os.Signal
	table   *processTable
	calls   *hookCalls
	account *account
	daemons *daemonScan
	// abort has the session ended, for this reason.
	abort  func(why string)
	rescan chan<- struct{}
	// toolBegins wakes the [folderKeeper], and turnEnds the wait for the agent's exit.
	toolBegins, turnEnds chan<- struct{}
	// send reaches the monitor's parent.
	send func(session.Event)
	box  *confinement // nil outside a sandbox
	// checks are the project's, as the session may run them.
	checks session.ApprovedChecks
}

func listen(path string) (net.Listener, error) {
	listener, err := session.AtSocket(path, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, os.Chmod(path, 0o600)
}

func (s *server) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		go s.answer(conn)
	}
}

func (s *server) answer(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(session.RequestWait))
	body, err := s.handle(conn)
	if err != nil {
		_, _ = io.WriteString(conn, hookclient.Refused+err.Error())
		return
	}
	_, _ = conn.Write(append([]byte(hookclient.OK), body...))
}

func (s *server) handle(conn io.Reader) (reply []byte, err error) {
	// A fault in judging one call denies that call, and must not end the session.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	socket, _ := conn.(*net.UnixConn)
	from := sender{socket: socket, accepted: proc.Now()}
	in := bufio.NewReader(io.LimitReader(conn, hookclient.MaxPayload+64))
	line, _ := in.ReadString('\n')
	body, err := io.ReadAll(in)
	if err != nil {
		return nil, err
	}
	verb, _, _ := strings.Cut(line, " ")
	if line != hookclient.RequestLine(verb) {
		return nil, session.ErrOtherRelease
	}
	switch verb {
	case hookclient.Verb, hookclient.FallbackVerb:
		return s.answerHook(body, verb == hookclient.FallbackVerb)
	case session.VerbTable:
		return json.Marshal(s.seenBy(from, s.table.Table(true)))
	case session.VerbSession:
		return json.Marshal(s.seenBy(from, s.ownRows()))
	case session.VerbStanding:
		return json.Marshal(s.standing(string(body)))
	case session.VerbStop:
		pid, _ := strconv.Atoi(string(body))
		return s.stopJob(from, pid)
	case session.VerbEncloses:
		return s.encloses(socket)
	case session.VerbChecks:
		return json.Marshal(s.checks)
	case session.VerbSummary:
		return s.tracker.Summary()
	case session.VerbEnd:
		return nil, s.endSession(from)
	case session.VerbWhy:
		return s.why(string(body))
	case session.VerbAllowHost:
		return s.allowHost(from, string(body))
	case session.VerbAllowKill:
		return s.allowKill(from, string(body))
	case session.VerbService:
		if !s.order.HasService {
			return nil, errors.New("a background service cannot be started from inside this session; start it in a terminal of your own")
		}
		s.send(session.ServiceWanted{})
		return nil, nil
	case session.VerbLog:
		return s.sendLog(socket, string(body))
	}
	return nil, fmt.Errorf("the session's monitor does not know %q", verb)
}

var errNoSender = errors.New("the request has no sender")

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

// seenBy returns those of the rows that a sender can see, as it numbers them.
func (s *server) seenBy(from sender, rows []procwatch.Process) []procwatch.Process {
	if s.box.holds(from) {
		return s.box.inside(rows)
	}
	return rows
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
func (s *server) stopJob(from sender, pid int) ([]byte, error) {
	outer := pid
	if s.box.holds(from) {
		outer = 0
		for _, p := range s.box.inside(s.table.Table(false)) {
			if p.PID == pid {
				outer = p.OuterPID
			}
		}
	}
	p, found := s.table.Find(outer)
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
	s.account.Log(journal.Event{Kind: journal.KindStop, PID: outer, Detail: session.ListProcesses(result.Ended)})
	if len(result.Survivors) > 0 {
		return nil, fmt.Errorf("could not end %s", session.ListProcesses(result.Survivors))
	}
	if outer != pid { // the others' pids inside have gone with them
		return fmt.Appendf(nil, "ended %s (pid %d), with %s in all", p.Name, pid, session.CountProcesses(result.Ended)), nil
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
	if peer := proc.PeerPID(socket); peer == os.Getpid() || isDescendant(peer) {
		return []byte(s.order.Mode), nil
	}
	return nil, nil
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
	f, err := createCheckLog(s.order.State, s.box, pattern)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_, _, err = socket.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(f.Fd())), nil)
	return []byte(f.Name()), err
}

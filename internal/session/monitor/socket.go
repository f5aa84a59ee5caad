package monitor

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/internal/session/hookclient"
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
	box    *confinement // nil outside a sandbox
	// checksEnv is the environment for the project's checks.
	checksEnv []string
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
		return json.Marshal(s.table.Table(true))
	case session.VerbSession:
		return json.Marshal(s.ownRows())
	case session.VerbStanding:
		return json.Marshal(s.standing(string(body)))
	case session.VerbStop:
		pid, _ := strconv.Atoi(string(body))
		return s.stopJob(pid)
	case session.VerbEncloses:
		return s.encloses(socket)
	case session.VerbChecks:
		return json.Marshal(s.approvedChecks())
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
	case session.VerbLog:
		return s.sendLog(socket, string(body))
	}
	return nil, fmt.Errorf("the session's monitor does not know %q", verb)
}

package monitor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/hookclient"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/procwatch"
)

// The session's socket takes one request a connection: a verb on a line, then a
// body up to the end of the stream. It answers "ok" or "error" in the same form.
// The folder's mode keeps other users out.
const (
	verbTable    = "table"
	verbSession  = "session"
	verbStanding = "standing"
	verbStop     = "stop"
	verbChecks   = "checks"
	verbEncloses = "encloses"

	// maxReply bounds an answer, of which the process table is the largest.
	maxReply = 1 << 30
	// maxAddress is the shortest limit on a socket's path among our systems.
	maxAddress = 103
	// requestWait bounds a request other than a hook call, and the sending of any.
	requestWait = 30 * time.Second
)

// atSocket calls use with an address for the socket at path, however long that is.
func atSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (T, error) {
	if len(path) > maxAddress {
		folder, err := os.Open(filepath.Dir(path))
		if err != nil {
			return *new(T), err
		}
		defer folder.Close()
		path = shortPath(folder, filepath.Base(path))
	}
	return use(&net.UnixAddr{Name: path, Net: "unix"})
}

func listen(path string) (*net.UnixListener, error) {
	listener, err := atSocket(path, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, os.Chmod(path, 0o600)
}

func (s *session) serve(listener net.Listener) {
	<-s.ready
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors
			continue
		}
		go func() {
			defer conn.Close()
			_ = conn.SetReadDeadline(time.Now().Add(requestWait))
			body, err := s.handle(conn)
			if err != nil {
				_, _ = io.WriteString(conn, "error\n"+err.Error())
				return
			}
			_, _ = conn.Write(append([]byte("ok\n"), body...))
		}()
	}
}

func (s *session) handle(conn io.Reader) (reply []byte, err error) {
	// A fault in judging one call denies that call, and must not end the session.
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	in := bufio.NewReader(io.LimitReader(conn, hookclient.MaxPayload+64))
	verb, _ := in.ReadString('\n')
	body, err := io.ReadAll(in)
	if err != nil {
		return nil, err
	}
	switch verb = strings.TrimSpace(verb); verb {
	case hookclient.Verb, hookclient.FallbackVerb:
		return s.answerHook(body, verb == hookclient.FallbackVerb)
	case verbTable:
		return json.Marshal(s.watcher.Table(true))
	case verbSession:
		return json.Marshal(s.ownRows())
	case verbStanding:
		return json.Marshal(s.standing(string(body)))
	case verbStop:
		pid, _ := strconv.Atoi(string(body))
		return s.stopJob(pid)
	case verbEncloses:
		socket, ok := conn.(*net.UnixConn)
		if !ok {
			return nil, errors.New("the request has no sender")
		}
		return s.encloses(peerPID(socket)), nil
	case verbChecks:
		return json.Marshal(Checks{Approved: s.Checks, Refused: s.ChecksRefused, Env: s.checksEnv(), Workspace: s.Workspace, State: s.State, Sandboxed: s.box != nil})
	case verbLog:
		return s.lendLog(conn, string(body))
	}
	return nil, fmt.Errorf("the session's monitor does not know %q; it may be of an older release", verb)
}

// stopJob ends one of the session's jobs and its children.
func (s *session) stopJob(pid int) ([]byte, error) {
	p, found := s.watcher.Find(pid)
	switch {
	case !found:
		return nil, fmt.Errorf("there is no process %d", pid)
	case p.Role == procwatch.Other:
		return nil, fmt.Errorf("pid %d (%s) is not a job of this session", pid, p.Name)
	case p.Role != procwatch.Job:
		return nil, fmt.Errorf("pid %d (%s) is protected (%s), not a job of this session", pid, p.Name, strings.TrimSpace(string(p.Role)+" "+p.Server))
	}
	job := []proctree.ID{{PID: pid, Start: p.Start}}
	account := proctree.End(func() []proctree.Stat {
		return proctree.Families(job, func(st proctree.Stat) bool { return s.protected(st.PID) })
	}, proctree.Grace)
	s.log(journal.Event{Kind: journal.KindStop, PID: pid, Detail: list(account.Ended)})
	if len(account.Survivors) > 0 {
		return nil, fmt.Errorf("could not end %s", list(account.Survivors))
	}
	return []byte("ended " + list(account.Ended)), nil
}

// Client talks to a session's monitor. It is the socket's path.
type Client string

// Refusal is an error that the monitor answered with.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func (c Client) call(verb string, body []byte, limit time.Duration) ([]byte, error) {
	conn, err := atSocket(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, syscall.EPERM) {
		return nil, fmt.Errorf("cannot reach the session's monitor from inside the agent's own sandbox (%w); run this command outside it, or for checks use the run_ci tool", syscall.EPERM)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session's monitor: %w", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	var reply []byte
	if _, err = conn.Write(append([]byte(verb+"\n"), body...)); err == nil {
		_ = conn.CloseWrite()
		reply, err = io.ReadAll(io.LimitReader(conn, maxReply))
	}
	status, reply, _ := bytes.Cut(reply, []byte{'\n'})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("the session's monitor did not answer in %v", limit)
	case err == nil && string(status) == "ok":
		return reply, nil
	case err == nil && string(status) == "error":
		return nil, Refusal(reply)
	}
	return nil, errors.New("the session's monitor went away without an answer")
}

func ask[T any](c Client, verb string) (T, error) {
	var value T
	reply, err := c.call(verb, nil, requestWait)
	if err == nil {
		err = json.Unmarshal(reply, &value)
	}
	return value, err
}

// Table returns the whole process table, with its roles as that session sees them.
func (c Client) Table() ([]procwatch.Process, error) { return ask[[]procwatch.Process](c, verbTable) }

// Stop ends one of the session's jobs, and returns a line that says what ended.
func (c Client) Stop(pid int) (string, error) {
	reply, err := c.call(verbStop, []byte(strconv.Itoa(pid)), requestWait)
	return string(reply), err
}

// Checks is what a session may run, as that was settled at its launch.
type Checks struct {
	Approved []detail.Check
	// Refused says that the project has checks which the user did not approve.
	Refused          bool
	Env              []Text
	Workspace, State Text
	Sandboxed        bool
}

// Checks returns the session's checks.
func (c Client) Checks() (Checks, error) { return ask[Checks](c, verbChecks) }

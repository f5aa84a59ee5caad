package session

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// The session's socket takes one request a connection, in the form that package hookclient
// describes. The folder's mode keeps other users out.
const (
	// VerbTable asks for every process, and VerbSession for those that `agentrun ps` shows.
	VerbTable   = "table"
	VerbSession = "session"
	// VerbStanding asks for the Standing of the workspace in the body.
	VerbStanding = "standing"
	// VerbStop ends the job whose pid is the body.
	VerbStop = "stop"
	// VerbChecks asks for the ApprovedChecks.
	VerbChecks = "checks"
	// VerbEncloses asks for the guard's mode, which is given only to a process inside the session.
	VerbEncloses = "encloses"
	// VerbLog asks for a new file among the logs of checks. A sandbox cannot write the
	// state folder, so the monitor opens the file and sends the descriptor, on a byte
	// that goes ahead of the answer.
	VerbLog = "log"
	// VerbSummary asks for the session's entry in the history, with its present state.
	VerbSummary = "summary"
	// VerbEnd ends the session as SIGTERM would, for a process outside every session.
	VerbEnd = "end"
	// VerbWhy asks what the sandbox makes of the path or host in the body.
	VerbWhy = "why"
	// VerbAllowHost adds the host in the body to the allowlist, for a process outside every session.
	VerbAllowHost = "allow-host"
	// VerbAllowKill lets one kill of the pid in the body through, for the same.
	VerbAllowKill = "allow-kill"
	// VerbService has the agent's background service started outside the session, if the session may use one.
	VerbService = "service"

	// maxReply bounds an answer, of which the process table is the largest.
	maxReply = 1 << 30
	// maxAddress is the shortest limit on a socket's path among our systems.
	maxAddress = 103
	// RequestWait bounds a request other than a hook call, and the sending of any.
	RequestWait = 30 * time.Second
	// shortWait bounds a request whose answer the caller can do without.
	shortWait = 2 * time.Second
)

// AtSocket calls use with an address for the socket at path, however long that is.
func AtSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (T, error) {
	if len(path) > maxAddress {
		folder, err := os.Open(filepath.Dir(path))
		if err != nil {
			return *new(T), err
		}
		defer folder.Close()
		path = proc.ShortPath(folder, filepath.Base(path))
	}
	return use(&net.UnixAddr{Name: path, Net: "unix"})
}

// Client talks to a session's monitor. It is the socket's path.
type Client string

// Refusal is an error that the monitor answered with.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// ErrOtherRelease says that the other end of a socket has another protocol.
var ErrOtherRelease = errors.New(hookclient.OtherRelease + "; it goes on unharmed until it is restarted, and SIGTERM to its agentrun process ends it")

// send makes a request, and returns the connection that has the answer.
func (c Client) send(verb, body string, limit time.Duration) (*net.UnixConn, error) {
	conn, err := AtSocket(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, syscall.EPERM) {
		return nil, fmt.Errorf("cannot reach the session's monitor from inside the agent's own sandbox (%w); run this command outside it, or for checks use the run_ci tool", syscall.EPERM)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session's monitor: %w", err)
	}
	_ = conn.SetDeadline(time.Now().Add(limit))
	_, _ = io.WriteString(conn, hookclient.RequestLine(verb)+body) // a failure shows as the lack of an answer
	_ = conn.CloseWrite()
	return conn, nil
}

// readAnswer returns the body of an answer. limit is how long the monitor was given.
func readAnswer(conn io.Reader, limit time.Duration) (string, error) {
	reply, err := io.ReadAll(io.LimitReader(conn, maxReply))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return "", fmt.Errorf("the session's monitor did not answer in %v", limit)
	}
	if err != nil || len(reply) == 0 {
		return "", errors.New("the session's monitor went away without an answer")
	}
	if body, ok := bytes.CutPrefix(reply, []byte(hookclient.OK)); ok {
		return string(body), nil
	}
	if why, ok := bytes.CutPrefix(reply, []byte(hookclient.Refused)); ok {
		return "", Refusal(why)
	}
	return "", ErrOtherRelease
}

func (c Client) call(verb, body string, limit time.Duration) (string, error) {
	conn, err := c.send(verb, body, limit)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return readAnswer(conn, limit)
}

// ask makes a request whose answer is JSON.
func ask[T any](c Client, verb, body string, limit time.Duration) (value T, err error) {
	reply, err := c.call(verb, body, limit)
	if err == nil {
		err = json.Unmarshal([]byte(reply), &value)
	}
	return value, err
}

// Table returns the whole process table, with its roles as that session sees them.
func (c Client) Table() ([]procwatch.Process, error) {
	return ask[[]procwatch.Process](c, VerbTable, "", RequestWait)
}

// StartService asks for the agent's background service, and does not wait for it.
func (c Client) StartService() error {
	_, err := c.call(VerbService, "", RequestWait)
	return err
}

// Stop ends one of the session's jobs, and returns a line that says what ended.
func (c Client) Stop(pid int) (string, error) {
	return c.call(VerbStop, strconv.Itoa(pid), RequestWait)
}

// Summary returns the session's entry in the history, as JSON.
func (c Client) Summary() ([]byte, error) {
	reply, err := c.call(VerbSummary, "", shortWait)
	return []byte(reply), err
}

// End tells the session to end, and does not wait for that.
func (c Client) End() error {
	_, err := c.call(VerbEnd, "", RequestWait)
	return err
}

// ApprovedChecks is what a session may run, as that was settled at its launch.
type ApprovedChecks struct {
	Approved []spec.Check
	// Refused says that the project has checks which the user did not approve.
	Refused          bool
	Env              []Text
	Workspace, State Text
	Sandboxed        bool
	// Withholding is as in [Order].
	Withholding string
	// Shell is the one that gives a check no more than the agent's commands get; "" if any does.
	Shell Text
}

// Checks returns the session's checks.
func (c Client) Checks() (ApprovedChecks, error) {
	return ask[ApprovedChecks](c, VerbChecks, "", RequestWait)
}

// Why returns what the session's sandbox makes of a path or a host.
func (c Client) Why(target string) (sandbox.Access, error) {
	return ask[sandbox.Access](c, VerbWhy, target, RequestWait)
}

// AllowHost adds a host to the session's allowlist.
func (c Client) AllowHost(host string) error {
	_, err := c.call(VerbAllowHost, host, RequestWait)
	return err
}

// AllowKill lets the session kill a process once, and returns a few words on that process.
func (c Client) AllowKill(pid int) (string, error) {
	return c.call(VerbAllowKill, strconv.Itoa(pid), RequestWait)
}

// CreateLog is os.CreateTemp in the session's folder for the logs of checks.
func (c Client) CreateLog(pattern string) (*os.File, error) {
	conn, err := c.send(VerbLog, pattern, RequestWait)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	first := make([]byte, 1)
	control := make([]byte, syscall.CmsgSpace(4))
	n, controlLength, _, _, err := conn.ReadMsgUnix(first, control)
	if err != nil {
		return nil, err
	}
	fds := descriptorsIn(control[:controlLength])
	if len(fds) != 1 { // the byte is then the start of a refusal
		_, err := readAnswer(io.MultiReader(bytes.NewReader(first[:n]), conn), RequestWait)
		return nil, fmt.Errorf("the session's monitor made no log: %w", cmp.Or[error](err, syscall.EMFILE))
	}
	path, _ := readAnswer(conn, RequestWait)
	return os.NewFile(uintptr(fds[0]), path), nil
}

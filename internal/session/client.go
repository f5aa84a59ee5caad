package session

import (
	"bytes"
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
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// CreateLog is os.CreateTemp in the session's folder for the logs of checks.
func (c Client) CreateLog(pattern string) (*os.File, error) {
	conn, err := AtSocket(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session's monitor: %w", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(RequestWait))
	if _, err := io.WriteString(conn, VerbLog+"\n"+pattern); err != nil {
		return nil, err
	}
	_ = conn.CloseWrite()
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	var fds []int
	if messages, _ := syscall.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ = syscall.ParseUnixRights(&messages[0])
	}
	reply, _ := io.ReadAll(io.LimitReader(conn, maxReply))
	_, text, _ := bytes.Cut(reply, []byte{'\n'})
	if len(fds) != 1 {
		return nil, Refusal("the session's monitor made no log: " + string(text))
	}
	return os.NewFile(uintptr(fds[0]), string(text)), nil
}

// The session's socket takes one request a connection: a verb on a line, then a
// body up to the end of the stream. It answers "ok" or "error" in the same form.
// The folder's mode keeps other users out.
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

	// maxReply bounds an answer, of which the process table is the largest.
	maxReply = 1 << 30
	// maxAddress is the shortest limit on a socket's path among our systems.
	maxAddress = 103
	// RequestWait bounds a request other than a hook call, and the sending of any.
	RequestWait = 30 * time.Second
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

func (c Client) call(verb string, body []byte, limit time.Duration) ([]byte, error) {
	conn, err := AtSocket(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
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
	reply, err := c.call(verb, nil, RequestWait)
	if err == nil {
		err = json.Unmarshal(reply, &value)
	}
	return value, err
}

// Table returns the whole process table, with its roles as that session sees them.
func (c Client) Table() ([]procwatch.Process, error) { return ask[[]procwatch.Process](c, VerbTable) }

// Stop ends one of the session's jobs, and returns a line that says what ended.
func (c Client) Stop(pid int) (string, error) {
	reply, err := c.call(VerbStop, []byte(strconv.Itoa(pid)), RequestWait)
	return string(reply), err
}

// Summary returns the session's entry in the history, as JSON.
func (c Client) Summary() ([]byte, error) { return c.call(VerbSummary, nil, 2*time.Second) }

// End tells the session to end, and does not wait for that.
func (c Client) End() error {
	_, err := c.call(VerbEnd, nil, RequestWait)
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
}

// Checks returns the session's checks.
func (c Client) Checks() (ApprovedChecks, error) { return ask[ApprovedChecks](c, VerbChecks) }

// Why returns what the session's sandbox makes of a path or a host.
func (c Client) Why(target string) (access sandbox.Access, err error) {
	reply, err := c.call(VerbWhy, []byte(target), RequestWait)
	if err == nil {
		err = json.Unmarshal(reply, &access)
	}
	return access, err
}

// AllowHost adds a host to the session's allowlist.
func (c Client) AllowHost(host string) error {
	_, err := c.call(VerbAllowHost, []byte(host), RequestWait)
	return err
}

// AllowKill lets the session kill a process once, and returns a few words on that process.
func (c Client) AllowKill(pid int) (string, error) {
	reply, err := c.call(VerbAllowKill, []byte(strconv.Itoa(pid)), RequestWait)
	return string(reply), err
}

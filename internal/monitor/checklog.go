package monitor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/state"
)

// verbLog asks for a new file among the logs of checks. A sandbox cannot write the
// state folder, so the monitor opens the file and lends the descriptor, on a byte
// that goes ahead of the answer.
const verbLog = "log"

const maxLogPattern = 128

func (s *session) lendLog(conn io.Reader, pattern string) (path []byte, err error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok || len(pattern) > maxLogPattern {
		return nil, errors.New("not a request for a log")
	}
	dir, err := state.Dir(s.State).Ensure(state.CILogs)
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

// CreateLog is os.CreateTemp in the session's folder for the logs of checks.
func (c Client) CreateLog(pattern string) (*os.File, error) {
	conn, err := atSocket(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session's monitor: %w", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(requestWait))
	if _, err := io.WriteString(conn, verbLog+"\n"+pattern); err != nil {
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

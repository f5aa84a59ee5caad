package namespaces

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// Each request has a socket of its own, whose far end is sent to the holder. A message on it is
// one byte with the descriptors attached, and then a gob.

// request has one of its fields set.
type request struct {
	Setup *Setup
	// Spawn starts a child of the owner's, and Run one that the holder waits for.
	Spawn, Run *Command
	Socket     *socketKind
	Cover      *mounts.Cover
}

type socketKind struct{ Family, Kind, Protocol int }

type reply struct {
	Failure string
	PID     int
	Status  syscall.WaitStatus
}

// maxDescriptors is the most that the kernel passes in one message.
const maxDescriptors = 253

func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

func sendDescriptors(conn *os.File, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for {
		if err := unix.Sendmsg(int(conn.Fd()), []byte{0}, rights, nil, unix.MSG_NOSIGNAL); err != unix.EINTR {
			return err
		}
	}
}

func receiveDescriptors(conn *os.File) ([]int, error) {
	control := make([]byte, unix.CmsgSpace(maxDescriptors*4))
	for {
		n, length, _, _, err := unix.Recvmsg(int(conn.Fd()), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return nil, err
		case n == 0:
			return nil, io.EOF
		case length == 0:
			return nil, nil
		}
		messages, err := unix.ParseSocketControlMessage(control[:length])
		if err != nil {
			return nil, err
		}
		return unix.ParseUnixRights(&messages[0])
	}
}

func send(conn *os.File, message any, fds ...int) error {
	if err := sendDescriptors(conn, fds...); err != nil {
		return err
	}
	return gob.NewEncoder(conn).Encode(message)
}

func receive(conn *os.File, message any) ([]int, error) {
	fds, err := receiveDescriptors(conn)
	if err != nil {
		return nil, err
	}
	return fds, gob.NewDecoder(conn).Decode(message)
}

// exchange makes a request on its socket.
func exchange(conn *os.File, r request, fds ...int) (answer reply, received []int, err error) {
	if err = send(conn, r, fds...); err == nil {
		received, err = receive(conn, &answer)
	}
	if err != nil {
		return answer, nil, errors.Join(errors.New("the sandbox's namespaces have gone"), err)
	}
	if answer.Failure != "" {
		return answer, nil, errors.New(answer.Failure)
	}
	return answer, received, nil
}

// forSending returns the command with indexes into fds in the place of the sender's descriptors.
func (c Command) forSending() (sent *Command, fds []int) {
	indexes := map[int]int{}
	for number, fd := range c.Descriptors {
		indexes[number] = len(fds)
		fds = append(fds, fd)
	}
	c.Descriptors = indexes
	if c.Terminal != 0 {
		fds = append(fds, c.Terminal)
		c.Terminal = len(fds) - 1
	}
	return &c, fds
}

package session

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

// Descriptors are the open files that a monitor needs. It is sent them ahead of its [Order].
type Descriptors struct {
	// Streams are the agent's stdin, stdout and stderr.
	Streams [3]*os.File
	// PTY is the agent's side of the pty. UserTerminal is nil if there is none.
	PTY, UserTerminal *os.File
}

// maxDescriptors counts the fields of Descriptors, with each stream.
const maxDescriptors = 5

// SendDescriptors sends the first message: one byte, the protocol's number, with the descriptors attached.
// The monitor's death is no error here, since the receiver is about to learn of that.
func (l ToMonitor) SendDescriptors(d Descriptors) error {
	var fds []int
	for _, f := range append(d.Streams[:], d.PTY, d.UserTerminal) {
		if f != nil {
			fds = append(fds, terminal.Descriptor(f))
		}
	}
	err := unix.Sendmsg(terminal.Descriptor(l.conn), []byte(hookclient.Protocol), unix.UnixRights(fds...), nil, 0)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

// ReceiveDescriptors waits for the parent's first message. It returns the descriptors
// in the order of the fields of [Descriptors].
func (l ToParent) ReceiveDescriptors() ([]int, error) {
	raw, err := l.conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	first := make([]byte, 1)
	control := make([]byte, unix.CmsgSpace(maxDescriptors*4))
	var n, controlLength int
	var receiveErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		n, controlLength, _, _, receiveErr = unix.Recvmsg(int(fd), first, control, 0)
		return receiveErr != unix.EAGAIN
	})
	if err := errors.Join(err, receiveErr); err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, io.EOF
	}
	if string(first) != hookclient.Protocol {
		return nil, ErrOtherRelease
	}
	return descriptorsIn(control[:controlLength]), nil
}

// descriptorsIn returns those that came attached to a message.
func descriptorsIn(control []byte) []int {
	messages, _ := unix.ParseSocketControlMessage(control)
	if len(messages) == 0 {
		return nil
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	return fds
}

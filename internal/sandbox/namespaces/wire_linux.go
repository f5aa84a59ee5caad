package namespaces

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Each request has a socket of its own, whose far end is sent to the holder. A message on it is
// one byte with the descriptors attached, and then a gob.

// purpose is that byte, which says what the gob is.
type purpose byte

const (
	aReply purpose = iota
	// toSetUp has a [Setup], and the socket on which init is asked toBuild a [mounts.Layout].
	toSetUp
	toBuild
	// toSpawn has a [Command] that becomes a child of the owner's, and toRun one that the holder waits for.
	toSpawn
	toRun
	// toMakeSocket has a socketKind, and toCover a [mounts.Cover].
	toMakeSocket
	toCover
	// aConnection is the far end of a request's socket, and has no gob.
	aConnection
)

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

func sendDescriptors(conn *os.File, k purpose, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for {
		if err := unix.Sendmsg(int(conn.Fd()), []byte{byte(k)}, rights, nil, unix.MSG_NOSIGNAL); err != unix.EINTR {
			return err
		}
	}
}

func receiveDescriptors(conn *os.File) (k purpose, fds []int, err error) {
	first := make([]byte, 1)
	control := make([]byte, unix.CmsgSpace(maxDescriptors*4))
	for {
		n, length, _, _, err := unix.Recvmsg(int(conn.Fd()), first, control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return 0, nil, err
		case n == 0:
			return 0, nil, io.EOF
		case length == 0:
			return purpose(first[0]), nil, nil
		}
		messages, err := unix.ParseSocketControlMessage(control[:length])
		if err == nil {
			fds, err = unix.ParseUnixRights(&messages[0])
		}
		return purpose(first[0]), fds, err
	}
}

func send(conn *os.File, k purpose, message any, fds ...int) error {
	var encoded bytes.Buffer // one write, where the encoder makes one for each type
	if err := gob.NewEncoder(&encoded).Encode(message); err != nil {
		return err
	}
	if err := sendDescriptors(conn, k, fds...); err != nil {
		return err
	}
	_, err := conn.Write(encoded.Bytes())
	return err
}

// withGob reads the rest of a message, and does the work with it.
func withGob[M any](conn *os.File, work func(M) error) error {
	var message M
	if err := gob.NewDecoder(conn).Decode(&message); err != nil {
		return err
	}
	return work(message)
}

// exchange makes a request on its socket.
func exchange(conn *os.File, k purpose, message any, fds ...int) (answer reply, received []int, err error) {
	if err = send(conn, k, message, fds...); err == nil {
		_, received, err = receiveDescriptors(conn)
	}
	if err == nil {
		err = gob.NewDecoder(conn).Decode(&answer)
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

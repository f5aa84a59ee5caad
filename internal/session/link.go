package session

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

// link is one end of the control socket. A message is two gobs: the name of its type, and
// its value. Unlike JSON, a gob keeps text that is not UTF-8. Any goroutine may send, and one receives.
type link struct {
	conn *os.File
	mu   sync.Mutex
	// buffer makes one write of a message, where out makes one for each type in it.
	buffer *bytes.Buffer
	out    *gob.Encoder
	in     *gob.Decoder
}

func newLink(conn *os.File) *link {
	buffer := new(bytes.Buffer)
	return &link{conn: conn, buffer: buffer, out: gob.NewEncoder(buffer), in: gob.NewDecoder(conn)}
}

// send ignores a failure. That means that the other side has died, which the receiver is about to learn.
func (l *link) send(message any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.encode(message)
	l.flush()
}

func (l *link) encode(message any) {
	_ = l.out.Encode(reflect.TypeOf(message).Name())
	_ = l.out.Encode(message)
}

func (l *link) flush() {
	_, _ = l.conn.Write(l.buffer.Bytes())
	l.buffer.Reset()
}

// receive reads the next message, which must have the type of one of expected.
func receive[M any](l *link, expected ...M) (message M, err error) {
	var name string
	if err := l.in.Decode(&name); err != nil {
		return message, err
	}
	for _, example := range expected {
		if kind := reflect.TypeOf(example); kind.Name() == name {
			value := reflect.New(kind)
			err = l.in.Decode(value.Interface())
			return value.Elem().Interface().(M), err
		}
	}
	return message, fmt.Errorf("the message %q was not expected", name)
}

// ToMonitor is the parent's end of the control socket.
type ToMonitor struct{ *link }

// NewToMonitor returns the parent's end over conn.
func NewToMonitor(conn *os.File) ToMonitor { return ToMonitor{newLink(conn)} }

// SendOrder sends the message that follows the [Descriptors]. It encodes that at once, which is slow,
// but sends it only when awaitReady has returned.
func (l ToMonitor) SendOrder(order Order, awaitReady func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.encode(order)
	awaitReady()
	l.flush()
}

// Send sends a later one.
func (l ToMonitor) Send(r Request) { l.send(r) }

// Receive returns the next event, or an error once the monitor has gone.
func (l ToMonitor) Receive() (Event, error) {
	return receive[Event](l.link, Waiting{}, ServiceWanted{}, Started{}, Stopped{}, Question{}, Exited{}, Outcome{})
}

// ToParent is the monitor's end of the control socket.
type ToParent struct{ *link }

// NewToParent returns the monitor's end over conn.
func NewToParent(conn *os.File) ToParent { return ToParent{newLink(conn)} }

// ReceiveOrder reads the message that follows the [Descriptors].
func (l ToParent) ReceiveOrder() (Order, error) { return receive(l.link, Order{}) }

// Send sends an event.
func (l ToParent) Send(e Event) { l.send(e) }

// Receive returns the next request, or an error once the parent has gone.
func (l ToParent) Receive() (Request, error) {
	return receive[Request](l.link, Signal{}, End{}, TerminalChanged{}, Answer{})
}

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

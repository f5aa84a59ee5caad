package session

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"sync"
)

// link is one end of the control socket. A message is two lines of JSON: the name of
// its type, and its value. Any goroutine may send, and one receives.
type link struct {
	conn *os.File
	mu   sync.Mutex
	out  *json.Encoder
	in   *json.Decoder
}

func newLink(conn *os.File) *link {
	out := json.NewEncoder(conn)
	out.SetEscapeHTML(false)
	return &link{conn: conn, out: out, in: json.NewDecoder(conn)}
}

// send ignores a failure. That means that the other side has died, which the receiver is about to learn.
func (l *link) send(message any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.out.Encode(reflect.TypeOf(message).Name())
	_ = l.out.Encode(message)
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

// SendOrder sends the message that follows the [Descriptors].
func (l ToMonitor) SendOrder(order Order) { l.send(order) }

// Send sends a later one.
func (l ToMonitor) Send(r Request) { l.send(r) }

// Receive returns the next event, or an error once the monitor has gone.
func (l ToMonitor) Receive() (Event, error) {
	return receive[Event](l.link, Started{}, Stopped{}, Question{}, Exited{}, Outcome{})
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

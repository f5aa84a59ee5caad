package session

import (
	"encoding/json"
	"os"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

// frame is a message as it crosses the socket: one line of JSON, in which the keys of
// one message are set. A message of a later release has none, and is passed over.
type frame struct {
	Signal syscall.Signal `json:",omitempty"`
	Insist bool           `json:",omitempty"`
	End    bool           `json:",omitempty"`
	Undo   *terminal.Undo `json:",omitempty"`
	Answer *Answer        `json:",omitempty"`

	Started  *proc.ID  `json:",omitempty"`
	Stopped  bool      `json:",omitempty"`
	Question *Question `json:",omitempty"`
	Exited   bool      `json:",omitempty"`
	Outcome  *Outcome  `json:",omitempty"`
}

func (m Signal) frame() frame          { return frame{Signal: m.Signal, Insist: m.Insist} }
func (End) frame() frame               { return frame{End: true} }
func (m TerminalChanged) frame() frame { return frame{Undo: &m.Undo} }
func (m Answer) frame() frame          { return frame{Answer: &m} }

func (m Started) eventFrame() frame  { return frame{Started: &m.Agent} }
func (Stopped) eventFrame() frame    { return frame{Stopped: true} }
func (m Question) eventFrame() frame { return frame{Question: &m} }
func (Exited) eventFrame() frame     { return frame{Exited: true} }
func (m Outcome) eventFrame() frame  { return frame{Outcome: &m} }

// link is one end of the control socket. Any goroutine may send, and one receives.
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
	_ = l.out.Encode(message)
}

// ToMonitor is the parent's end of the control socket.
type ToMonitor struct{ *link }

// NewToMonitor returns the parent's end over conn.
func NewToMonitor(conn *os.File) ToMonitor { return ToMonitor{newLink(conn)} }

// SendOrder sends the first message.
func (l ToMonitor) SendOrder(order Order) { l.send(order) }

// Send sends a later one.
func (l ToMonitor) Send(r Request) { l.send(r.frame()) }

// Receive returns the next event, or an error once the monitor has gone.
func (l ToMonitor) Receive() (Event, error) {
	for {
		var f frame
		if err := l.in.Decode(&f); err != nil {
			return nil, err
		}
		switch {
		case f.Started != nil:
			return Started{Agent: *f.Started}, nil
		case f.Stopped:
			return Stopped{}, nil
		case f.Question != nil:
			return *f.Question, nil
		case f.Exited:
			return Exited{}, nil
		case f.Outcome != nil:
			return *f.Outcome, nil
		}
	}
}

// ToParent is the monitor's end of the control socket.
type ToParent struct{ *link }

// NewToParent returns the monitor's end over conn.
func NewToParent(conn *os.File) ToParent { return ToParent{newLink(conn)} }

// ReceiveOrder reads the first message.
func (l ToParent) ReceiveOrder() (Order, error) {
	var order Order
	err := l.in.Decode(&order)
	return order, err
}

// Send sends an event.
func (l ToParent) Send(e Event) { l.send(e.eventFrame()) }

// Receive returns the next request, or an error once the parent has gone.
func (l ToParent) Receive() (Request, error) {
	for {
		var f frame
		if err := l.in.Decode(&f); err != nil {
			return nil, err
		}
		switch {
		case f.Signal != 0:
			return Signal{Signal: f.Signal, Insist: f.Insist}, nil
		case f.End:
			return End{}, nil
		case f.Undo != nil:
			return TerminalChanged{Undo: *f.Undo}, nil
		case f.Answer != nil:
			return *f.Answer, nil
		}
	}
}

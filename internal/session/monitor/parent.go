package monitor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/hook"
)

// parent is the monitor's side of its dealings with the process that started it.
type parent struct {
	link         session.ToParent
	userTerminal int // a descriptor; 0 if there is none
	grace        *grace
	// interrupts is told of each Signal and End, whatever state the session is in.
	interrupts activity.Interrupts
	// requests carries each Signal and End to the supervisor. The parent's death is an End.
	requests chan session.Request
	// gone is closed when the parent has closed the link, or has died.
	gone chan struct{}

	mu           sync.Mutex
	lastQuestion int
	unanswered   map[int]chan session.Answer
}

func newParent(link session.ToParent, userTerminal int, grace *grace) *parent {
	return &parent{
		link: link, userTerminal: userTerminal, grace: grace,
		requests: make(chan session.Request, 16), gone: make(chan struct{}), unanswered: map[int]chan session.Answer{},
	}
}

// listen reads the parent's messages until it has gone. After stop nobody takes requests.
func (p *parent) listen(stop <-chan struct{}) {
	defer close(p.gone)
	var undo terminal.Undo
	for {
		request, err := p.link.Receive()
		if err != nil {
			break
		}
		switch r := request.(type) {
		case session.Answer:
			p.deliver(r)
		case session.TerminalChanged:
			undo = r.Undo
		default:
			p.passOn(r, stop)
		}
	}
	// A parent that ends in order has restored the terminal, and left nothing to undo.
	if p.userTerminal != 0 {
		undo.Restore(p.userTerminal)
	}
	p.passOn(session.End{}, stop)
}

func (p *parent) passOn(request session.Request, stop <-chan struct{}) {
	signal, isSignal := request.(session.Signal)
	p.interrupts.Signal(cmp.Or(signal.Signal, syscall.SIGTERM))
	if !isSignal || signal.Signal == syscall.SIGINT || signal.Signal == syscall.SIGQUIT {
		p.grace.hurried.Store(true)
	}
	select {
	case p.requests <- request:
	case <-stop:
	}
}

// awaitTerminal returns once the user's terminal is restored, by the parent or by listen.
func (p *parent) awaitTerminal() {
	if p.userTerminal != 0 {
		<-p.gone
	}
}

// ask puts a tool call to the parent's interceptor with this index.
func (p *parent) ask(ctx context.Context, index int, call hook.Call) (hook.Answer, error) {
	answered := make(chan session.Answer, 1)
	p.mu.Lock()
	p.lastQuestion++
	id := p.lastQuestion
	p.unanswered[id] = answered
	p.mu.Unlock()
	defer p.deliver(session.Answer{ID: id}) // forgets a question that has timed out

	p.link.Send(session.Question{ID: id, Index: index, Call: call})
	select {
	case a := <-answered:
		if a.Err != "" {
			return hook.Answer{}, errors.New(a.Err)
		}
		return a.Answer, nil
	case <-ctx.Done():
		return hook.Answer{}, context.Cause(ctx)
	}
}

func (p *parent) deliver(a session.Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answered := p.unanswered[a.ID]; answered != nil {
		answered <- a
		delete(p.unanswered, a.ID)
	}
}

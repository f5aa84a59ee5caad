package activity

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/stream"
)

const (
	// notifyTime bounds one run of the user's command.
	notifyTime = 10 * time.Second
	// maxQueued bounds the events that wait for it. The session's end is never dropped.
	maxQueued = 3
)

type eventKind string

const (
	eventWaiting   eventKind = "waiting"
	eventTurnEnded eventKind = "turn_ended"
	eventEnded     eventKind = "ended"
)

// event is what the user's command gets on stdin.
type event struct {
	Event     eventKind     `json:"event"`
	Time      time.Time     `json:"time"`
	Session   string        `json:"session"`
	Agent     string        `json:"agent"`
	Workspace string        `json:"workspace"`
	State     history.State `json:"state"`
	ExitCode  *int          `json:"exit_code,omitempty"`
	Risks     []risk.Risk   `json:"risks,omitempty"`
}

// notifier runs the user's command for each event, one at a time, and never holds the agent up.
type notifier struct {
	order   *session.Order
	session Session

	mu     sync.Mutex
	queued int
	// done is closed when the latest event has been delivered.
	done chan struct{}
}

func newNotifier(order *session.Order, s Session) *notifier {
	n := &notifier{order: order, session: s, done: make(chan struct{})}
	close(n.done)
	return n
}

func (n *notifier) send(kind eventKind, s history.Summary) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.order.Notifies || (n.queued >= maxQueued && kind != eventEnded) {
		return
	}
	e := event{kind, time.Now(), s.Session, s.Agent, string(s.Workspace), s.State, s.ExitCode, s.Risks}
	earlier := n.done
	done := make(chan struct{})
	n.done = done
	n.queued++
	go func() {
		defer close(done)
		<-earlier
		n.deliver(e)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.queued--
	}()
}

func (n *notifier) wait() {
	n.mu.Lock()
	done := n.done
	n.mu.Unlock()
	<-done
}

func (n *notifier) deliver(e event) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), notifyTime, fmt.Errorf("it took more than %v", notifyTime))
	defer cancel()
	input, _ := json.Marshal(e)
	said := stream.Buffer{TailSize: 200}
	cmd := exec.Command("/bin/sh", "-c", n.order.Spec.Notify)
	cmd.Env = n.order.UserEnv
	cmd.Dir = n.order.Dir
	if n.order.Sandbox != nil { // a relative path must not lead to what the agent can write
		cmd.Dir = environ.Get(cmd.Env, "HOME")
	}
	cmd.Stdin = bytes.NewReader(append(input, '\n'))
	cmd.Stderr = &said
	if err := proc.Run(ctx, cmd, 0); err != nil {
		n.session.Note("%sthe --notify command failed: %s", session.WarningNote, strings.TrimSpace(err.Error()+" "+string(said.Tail())))
	}
}

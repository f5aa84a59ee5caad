package monitor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// confinement is a session's sandbox at work.
type confinement struct {
	*sandbox.Box
	refusals *sandbox.Refusals
	// stopMirror and endExposure undo what openSandbox has begun.
	stopMirror  func() error
	endExposure func()
}

// openSandbox puts the order's policy to work; it returns nil if there is none.
func openSandbox(order *session.Order, account *account) (c *confinement, err error) {
	if order.Sandbox == nil {
		return nil, nil
	}
	policy := *order.Sandbox
	if order.Helper != "" {
		for name := range policy.Shims {
			policy.Shims[name] = session.BinaryIn(order.Folder)
		}
	}
	home := environ.Get(order.Env, "HOME")
	c = &confinement{refusals: &sandbox.Refusals{Policy: policy, Home: home, Log: account.Log}, stopMirror: func() error { return nil }}
	c.endExposure, err = policy.RecordExposure(order.State)
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{state.Journal, state.History, state.CILogs, state.Snapshots, contamination.Folder} {
		_, _ = order.State.Ensure(folder) // the sandbox can read only those that exist when it starts
	}
	warn := func(message string) { account.Warn("%s", message) }
	c.Box, err = sandbox.Open(policy, sandbox.Observer{Refused: c.refusals.Refused, Log: account.Log, Warn: warn})
	if err == nil && policy.Mirror != nil {
		c.stopMirror, err = policy.Mirror.Start()
	}
	if err != nil {
		c.endExposure()
		return nil, fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	return c, nil
}

// conclude comes when the agent has gone. c may be nil.
func (c *confinement) conclude(account *account, sessionID string) {
	if c == nil {
		return
	}
	c.Flush()
	if err := c.stopMirror(); err != nil {
		account.Note("%sthe agent's latest settings stay in %s until the next sandboxed session: %v", session.WarningNote, c.Policy().Mirror.Inner, err)
	}
	if summary := c.refusals.Summary(); summary != "" {
		account.Note("%s; see `agentrun log --session %s`", summary, sessionID)
	}
}

// release comes when nothing of the session runs any more. c may be nil.
func (c *confinement) release() {
	if c != nil {
		c.Flush()
		c.endExposure()
	}
}

// addSandboxsWords adds to the guard's reply what the sandbox has to say.
func (s *server) addSandboxsWords(call agent.Call, reply *agent.Reply) {
	dir := s.order.State
	var remarks []string
	switch {
	case call.Event == agent.SessionStart && s.order.WarnOfResuming && exposure.RanSandboxed(dir, call.Conversation):
		warning := session.ResumeWarning(s.agent.Name())
		reply.Notice = "agentrun: warning: " + warning.Message + "; " + warning.Fix
		s.account.Note("%s%s; %s", session.WarningNote, warning.Message, warning.Fix)
	case s.box == nil:
	case call.Event == agent.SessionStart:
		_ = exposure.RecordConversation(dir, call.Conversation) // a state folder that cannot be written has been noted
		remarks = []string{s.order.Briefing}
	case call.Event == agent.PostToolUse || call.Event == agent.PostToolUseFailure:
		command, _ := s.agent.Traits().ShellCommand(call.ToolName, call.ToolInput)
		remarks = s.box.refusals.Explain(command, call.Output(), cmp.Or(call.Dir, s.order.Dir))
	}
	reply.Context = strings.TrimSpace(strings.Join(append(remarks, reply.Context), "\n"))
}

func (s *server) why(target string) ([]byte, error) {
	var policy sandbox.Policy
	if s.box != nil {
		policy = s.box.Policy()
	}
	access, err := policy.Explain(target)
	if err != nil {
		return nil, err
	}
	return json.Marshal(access)
}

func (s *server) allowHost(from sender, host string) ([]byte, error) {
	if !from.isOutside() {
		return nil, errors.New("a host can be allowed only from outside any session")
	}
	if s.box == nil {
		return nil, errors.New("this session has no sandbox, and its network is open")
	}
	if err := s.box.AllowHost(host); err != nil {
		return nil, err
	}
	s.account.Log(journal.Event{Kind: journal.KindAllowed, Detail: "the host " + host})
	return nil, nil
}

// sender is who has made a request.
type sender struct {
	socket *net.UnixConn // nil if the request did not come by one
	// accepted is when it connected, in the unit of proc.ID.Start.
	accepted uint64
}

// isOutside reports whether the sender is in no session. One that has gone, or whose pid
// has passed to a later process, could have been anywhere.
func (from sender) isOutside() bool {
	if from.socket == nil {
		return false
	}
	peer, found := proc.Read(proc.PeerPID(from.socket))
	isTheSender := found && peer.Start <= from.accepted
	return isTheSender && !session.IsInside(peer.PID) && peer.Alive()
}

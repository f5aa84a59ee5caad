package monitor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// confinement is a session's sandbox at work. A nil one is that of a session with none.
type confinement struct {
	*sandbox.Box
	refusals *sandbox.Refusals
	// logs is the folder, in the state folder, for the logs of this workspace's checks.
	logs []string
	// conversation is the agent's latest.
	conversation atomic.Value
}

// openSandbox puts the order's policy to work; it returns nil if there is none.
func openSandbox(order *session.Order, account *account, abort func(why string)) (c *confinement, err error) {
	if order.Sandbox == nil {
		return nil, nil
	}
	policy := *order.Sandbox
	policy.Socket = session.SocketIn(order.Folder)
	if order.Helper != "" {
		policy.Helper = session.BinaryIn(order.Folder)
	}
	c = &confinement{logs: []string{state.CILogs, state.Key(order.Workspace)}}
	policy.Rules = append(policy.Rules, c.ownRecords(account)...)
	c.refusals = &sandbox.Refusals{Policy: policy, Log: account.Log}
	warn := func(message string) { account.Warn("%s", message) }
	observer := sandbox.Observer{Refused: c.refusals.Refused, Held: c.refusals.Held, Log: account.Log, Warn: warn, Abort: abort}
	if c.Box, err = sandbox.Open(policy, order.Env, observer); err != nil {
		return nil, err
	}
	return c, nil
}

// ownRecords returns the rules for all that the session can read in the state folder: its journal, and its workspace's logs.
func (c *confinement) ownRecords(account *account) (rules []landlock.Rule) {
	if account.journal == nil {
		return nil
	}
	add := func(access landlock.Access, path string) {
		rules = append(rules, landlock.Rule{Access: access, Path: disk.Physical(path), Why: "agentrun's record of this session"})
	}
	if path, err := account.journal.Touch(); err == nil {
		add(landlock.List, filepath.Dir(path))
		add(landlock.Read, path)
	}
	// An empty folder could be pruned meanwhile.
	if dir, err := account.stateDir.Ensure(c.logs...); err == nil && os.WriteFile(filepath.Join(dir, ".keep"), nil, 0o600) == nil {
		add(landlock.Read, dir)
	}
	return rules
}

func (c *confinement) hasNamespaces() bool { return c != nil && c.Policy().HasMounts() }

// isOwn reports whether a process is one of those that hold the namespaces.
func (c *confinement) isOwn(pid int) bool {
	if c == nil || c.Holder() == nil {
		return false
	}
	return pid == c.Holder().PID || pid == c.Holder().InitPID
}

// network returns the session's own; nil if it has none.
func (c *confinement) network() *proc.Network {
	if c == nil {
		return nil
	}
	return c.Network()
}

// inside returns the rows of the processes in the sandbox's pid namespace, as that numbers them.
func (c *confinement) inside(rows []procwatch.Process) (seen []procwatch.Process) {
	ids := map[int]proc.InnerID{}
	for _, st := range proc.Descendants(os.Getpid(), nil) {
		ids[st.PID], _ = proc.Inner(st.PID)
	}
	for _, p := range rows {
		if id := ids[p.PID]; id.PID != 0 {
			p.OuterPID = p.PID
			p.PID = id.PID
			p.PPID = ids[p.PPID].PID
			p.PGID = id.PGID
			p.SID = id.SID
			seen = append(seen, p)
		}
	}
	return seen
}

// holds reports whether a sender is in the sandbox's pid namespace.
func (c *confinement) holds(from sender) bool {
	if !c.hasNamespaces() || from.socket == nil {
		return false
	}
	peer := proc.PeerPID(from.socket)
	_, isBelow := proc.Inner(peer)
	return isBelow && isDescendant(peer)
}

func isDescendant(pid int) bool {
	return slices.ContainsFunc(proc.Ancestors(pid), func(st proc.Stat) bool { return st.PID == os.Getpid() })
}

// conclude comes when the agent has gone. Unless something stays in the sandbox, it closes that.
func (c *confinement) conclude(account *account, order *session.Order, somethingStays bool) {
	if c == nil {
		return
	}
	if somethingStays {
		c.AgentEnded()
		c.Sync()
	} else {
		c.Close()
	}
	if id, _ := c.conversation.Load().(string); id != "" && !order.Headless {
		account.Note("to resume in the sandbox: agentrun %s %s %s", order.Agent, registry.Named(order.Agent).Traits().ResumeArgs, proc.ShellQuote(id))
	}
	var paths []string
	for _, change := range c.Held() {
		paths = append(paths, strings.TrimPrefix(change.Path, order.Dir+"/"))
	}
	if paths = slices.Compact(paths); len(paths) > 0 {
		account.Note("the sandbox held back what could run outside it: %s; see `agentrun report %s`, and take one with `agentrun allow --path PATH`",
			redact.Clip(strings.Join(paths, ", "), 500), order.ID)
	}
	if summary := c.refusals.Summary(order.ID); summary != "" {
		account.Note("%s", summary)
	}
}

// sandboxForbids returns why a call of one of the agent's own tools is denied; "" if it is not.
func (s *server) sandboxForbids(call agent.Call) string {
	if s.box == nil || call.Event != agent.PreToolUse {
		return ""
	}
	const refused = "agentrun's sandbox refuses this call: "
	if why := s.box.ForbidsTool(call.ToolName); why != "" {
		return refused + why
	}
	paths, writes := s.agent.Traits().FilesOf(call.ToolName, call.ToolInput)
	if path, why := s.box.Forbids(paths, cmp.Or(call.Dir, s.order.Dir), writes); why != "" {
		s.account.Log(journal.Event{Kind: journal.KindFileRefused, Tool: call.ToolName, Path: path, Detail: why})
		return refused + why
	}
	return ""
}

// conversationBegins records the conversation's sandbox. One that turns out to have had one does not go on without.
func (s *server) conversationBegins(id string) {
	order := s.order
	_, ranSandboxed := sandbox.ConversationTerms(order.State, id)
	isUnconfined := s.box == nil && !order.InOuterSandbox
	if ranSandboxed && isUnconfined && !order.Spec.LeavesSandbox {
		s.abortAndWait(fmt.Sprintf("this conversation ran in the sandbox; go on there with `agentrun %s %s %s`, or leave it with --sandbox=off",
			order.Agent, s.agent.Traits().ResumeArgs, proc.ShellQuote(id)))
		return
	}
	if s.box != nil {
		s.box.conversation.Store(id)
	}
	if order.Spec.Rehearsal != nil {
		return
	}
	// A state folder that cannot be written has been noted.
	_ = sandbox.RecordConversation(order.State, id, order.SandboxTerms)
	_ = sandbox.RecordConversation(order.State, sandbox.Latest(order.Agent, order.Dir), order.SandboxTerms)
}

// addSandboxsWords adds to the guard's reply what the sandbox has to say.
func (s *server) addSandboxsWords(call agent.Call, reply *agent.Reply) {
	var remarks []string
	switch {
	case call.Event == agent.SessionStart:
		s.conversationBegins(call.Conversation)
		remarks = []string{s.order.Briefing}
	case s.box == nil:
	case call.Event == agent.PostToolUse || call.Event == agent.PostToolUseFailure:
		command, isShell := s.agent.Traits().ShellCommand(call.ToolName, call.ToolInput)
		output := call.Output()
		if paths, _ := s.agent.Traits().FilesOf(call.ToolName, call.ToolInput); !isShell && call.Event == agent.PostToolUseFailure {
			output += "\ncannot use " + strings.Join(paths, " ")
		}
		remarks = s.box.refusals.Explain(command, output, cmp.Or(call.Dir, s.order.Dir))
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
	// Where the shield judges unix sockets, it is this process that connects for the session.
	isOfASession := peer.PID == os.Getpid() || session.IsInside(peer.PID)
	return isTheSender && !isOfASession && peer.Alive()
}

package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// The marks that open what the guard says to the model.
const (
	Veto     = "AGENTRUN-VETO: "
	VetoWarn = "AGENTRUN-VETO-WARN: "
)

// BuiltInTime is the time that the guard and the gate have between them.
const BuiltInTime = 8 * time.Second

// answerHook answers one call of the agent's hook.
func (s *session) answerHook(body []byte, fallback bool) ([]byte, error) {
	var p agent.Payload
	if err := json.Unmarshal(body, &p); err != nil || s.kind == nil {
		return nil, errors.New("the hook's input is not a call that agentrun knows")
	}
	s.calls.record(p.Event)
	if fallback && !s.unpinned.Swap(true) {
		s.note("%s ignored all of your --settings, most likely for a key of the wrong type; the guard stayed on", s.Agent)
	}
	if s.unpinned.Load() {
		s.guard.watching.Do(func() { go s.watchSwitches() })
	}
	defer s.lookSoon()
	var reply agent.Reply
	switch off := s.checkSwitches(); {
	case p.Event == agent.SessionStart:
		s.update(func(o *Outcome) { o.Evidence.Greeted = true })
		reply.Context = s.greeting()
	case p.Event == agent.PreToolUse && off != "":
		reply.Block = Veto + off
	case p.Event == agent.PreToolUse:
		reply = s.judge(p, body)
	case p.Event == agent.PostToolUse || p.Event == agent.PostToolUseFailure:
		reply.Context = s.withRemarks(s.callEnded(p.ToolCallID))
	case p.Event == agent.Stop:
		reply.Block = s.judgeReport(p.LastMessage)
	default:
		return nil, fmt.Errorf("the hook was called for %q, which agentrun did not ask for", p.Event)
	}
	return s.kind.Answer(p.Event, reply), nil
}

// greeting tells the model of the variables that it will not find.
func (s *session) greeting() string {
	const most = 40
	if len(s.Withheld) == 0 {
		return ""
	}
	names := strings.Join(s.Withheld[:min(len(s.Withheld), most)], ", ")
	if len(s.Withheld) > most {
		names += fmt.Sprint(" and ", len(s.Withheld)-most, " more")
	}
	return "This session runs under agentrun, which withheld these environment variables: " + names + ". If a command needs one, " +
		"do not look for its value elsewhere: tell the user, who can pass it by starting again with `agentrun --env-allow NAME " + s.Agent + "`."
}

// checkSwitches ends a session whose hook is not pinned on once a settings file
// would switch it off, and says why.
func (s *session) checkSwitches() string {
	if !s.unpinned.Load() {
		return ""
	}
	for _, path := range s.Switches {
		if text, err := state.ReadLimited(path, 16<<20); err == nil && s.kind.Disarms(text) {
			why := path + " now switches the guard's hook off, so the session was ended; remove that setting, or run without the guard: " +
				agent.Retry(s.Agent, "--guard=off")
			select {
			case s.abort <- why:
			default:
			}
			return why
		}
	}
	return ""
}

// watchSwitches must see a change before the agent reloads its settings. A tool
// that is not hooked, or an editor, may write the file.
func (s *session) watchSwitches() {
	for !s.ending.Load() && s.checkSwitches() == "" {
		time.Sleep(200 * time.Millisecond)
	}
}

// judge runs the chain on a tool call.
func (s *session) judge(p agent.Payload, native []byte) agent.Reply {
	s.callBegins()
	var chain hook.Chain
	for i, r := range s.Interceptors {
		chain = append(chain, hook.Interceptor{Name: r.Name, Tools: r.Tools, Timeout: r.Timeout,
			Func: func(ctx context.Context, call hook.Call) (hook.Answer, error) {
				return s.remotes.ask(ctx, s.link, i, call)
			}})
	}
	for _, h := range s.Hooks {
		if h.Env == nil {
			h.Env = s.env
		}
		chain = append(chain, h)
	}
	j := &judgement{session: s}
	outcome := append(chain, j.builtIns()...).Run(s.hookContext(), hook.Call{
		Event: p.Event, Agent: s.Agent, Session: s.ID, Workspace: string(s.Workspace),
		ToolCallID: p.ToolCallID, ToolName: p.ToolName, Input: p.ToolInput, Dir: p.Dir, Native: native,
	})

	reply := agent.Reply{Ask: outcome.Ask, Input: outcome.Input}
	remarks, notices := outcome.Context, outcome.Notices
	for _, b := range outcome.Broken {
		s.log(journal.Event{Kind: journal.KindHookBroken, Tool: p.ToolName, Detail: fmt.Sprintf("%v: %s", b.Who, b.Reason)})
		s.note("%v is broken: %s", b.Who, b.Reason)
		notices = append(notices, fmt.Sprintf("agentrun: %v is broken: %s", b.Who, b.Reason))
	}
	for _, r := range outcome.Rewrites {
		s.log(journal.Event{Kind: journal.KindHookRewrite, Tool: p.ToolName, Detail: fmt.Sprintf("%v: %s", r.Who, r.Reason)})
		remarks = append(remarks, strings.TrimSuffix(fmt.Sprintf("This call was rewritten by %v: %s", r.Who, r.Reason), ": "))
	}
	if outcome.Denied {
		if reply.Block = outcome.Reason; j.reached() {
			reply.Block = Veto + outcome.Denial.Reason + "\n(denied by " + outcome.Denial.Who.String() + ")"
		}
		if len(outcome.Rewrites) > 0 {
			reply.Block += "\n" + strings.Join(remarks[len(outcome.Context):], "\n")
		}
		remarks = nil
	}
	input := p.ToolInput
	if outcome.Input != nil {
		input = outcome.Input
	}
	command, _ := agent.ShellCommand(p.ToolName, input)
	remarks = append(remarks, j.conclude(p, command, outcome)...)
	if s.Rehearsal && command != "" {
		s.update(func(o *Outcome) {
			o.Evidence.Calls = append(o.Evidence.Calls, detail.Call{Command: command, Denial: reply.Block, Vetoed: outcome.Denied && j.verdict().Verdict == killclass.Deny && s.enforcing()})
		})
	}
	reply.Context, reply.Notice = strings.Join(remarks, "\n"), strings.Join(notices, "\n")
	return reply
}

// remotes are the questions that the parent's interceptors have yet to answer.
type remotes struct {
	mu      sync.Mutex
	last    int
	waiting map[int]chan Answer
}

func (r *remotes) ask(ctx context.Context, link *Link, index int, call hook.Call) (hook.Answer, error) {
	answered := make(chan Answer, 1)
	r.mu.Lock()
	if r.waiting == nil {
		r.waiting = map[int]chan Answer{}
	}
	r.last++
	id := r.last
	r.waiting[id] = answered
	r.mu.Unlock()
	defer r.deliver(Answer{ID: id}) // forgets the question

	link.Send(Event{Question: &Question{ID: id, Index: index, Call: call}})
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

func (r *remotes) deliver(a Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answered := r.waiting[a.ID]; answered != nil {
		answered <- a
		delete(r.waiting, a.ID)
	}
}

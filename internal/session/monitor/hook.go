package monitor

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proc"
)

// answerHook answers one call of the agent's hook.
func (s *server) answerHook(payload []byte, byFallback bool) ([]byte, error) {
	errUnknown := errors.New("the hook's input is not a call that agentrun knows")
	if s.agent == nil {
		return nil, errUnknown
	}
	var call agent.Call
	if err := json.Unmarshal(payload, &call); err != nil {
		return nil, errUnknown
	}
	s.calls.record(call)
	defer wake(s.rescan)
	s.daemons.beforeAnswer(call.Event)
	if call.Event == agent.Stop && s.order.Converses {
		s.enforceRequired()
	}
	s.exits.agentGoesOn()
	if s.box != nil { // before a hook of the user's runs outside
		s.box.Sync()
	}
	notice := s.tracker.Called(call)
	warning, isOver := s.tracker.CheckLoop(call)
	if isOver {
		s.awaitAgentsEnd()
		return nil, errors.New("the session is ending")
	}
	if call.Event == agent.PreToolUse {
		s.tracker.AwaitTranscript(s.guard.AwaitsEndOfSuspect) // or that would be blamed for what this call does
		s.tracker.Locate(&call)
		defer wake(s.toolBegins)
	}
	reply, err := s.guard.Answer(call, payload, byFallback)
	if err != nil {
		return nil, err
	}
	if why := s.sandboxForbids(call); why != "" && reply.Block == "" {
		reply.Block = why
		reply.Denier = "agentrun's sandbox"
	}
	reply.Context = strings.TrimSpace(reply.Context + "\n" + warning)
	s.addSandboxsWords(call, &reply)
	reply.Notice = strings.TrimSpace(reply.Notice + "\n" + notice)
	s.tracker.Answered(call, reply)
	if call.Event == agent.Stop && reply.Block == "" {
		wake(s.turnEnds)
	}
	return s.agent.Answer(call.Event, reply), nil
}

// enforceRequired ends a session that lacks a required server, before the agent gives the turn's answer
// to the program that drives it. That program may go on for long before it looks at how the session ended.
func (s *server) enforceRequired() {
	if err := requirementFailure(s.daemons.servers.absences()); err != nil {
		s.abortAndWait(err.Error())
	}
}

// abortAndWait ends the session while the agent still waits for its hook.
func (s *server) abortAndWait(why string) {
	s.abort(why)
	s.awaitAgentsEnd()
}

func (s *server) awaitAgentsEnd() {
	agentProcess, _ := s.table.Find(s.table.AgentPID())
	proc.Await([]proc.ID{idOf(agentProcess)}, time.Now().Add(agentExitTakes))
}

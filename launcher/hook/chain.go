package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/toolmatch"
	"github.com/agentrun/agentrun/internal/stream"
)

const (
	maxText  = 16 << 10
	noReason = "no reason given"
)

// Chain is the participants in the order in which they are asked. It may be run
// for several calls at once.
type Chain []Participant

// Timeout returns the sum of the participants' timeouts.
func (c Chain) Timeout() time.Duration {
	var sum time.Duration
	for _, p := range c {
		sum += cmp.Or(p.terms().timeout, DefaultTimeout)
	}
	return sum
}

// Run asks each participant that wants the call's tool. If ctx ends first, the
// call is denied whatever OnFailure says, since the others have not seen it.
func (c Chain) Run(ctx context.Context, call Call) Outcome {
	var out Outcome
	for _, p := range c {
		t := p.terms()
		if !toolmatch.Wants(t.tools, call.ToolName) {
			continue
		}
		r, err := ask(ctx, p, cmp.Or(t.timeout, DefaultTimeout), call)
		t.failOpen = t.failOpen && ctx.Err() == nil
		out.fold(t, r, err)
		if out.Denied {
			break
		}
		if out.Input != nil {
			call.Input = out.Input
		}
	}
	return out
}

func ask(ctx context.Context, p Participant, timeout time.Duration, call Call) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, fmt.Errorf("was not asked: %w", context.Cause(ctx))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	return p.consult(ctx, call)
}

// fold is the one place that decides what an answer means.
func (o *Outcome) fold(t terms, r reply, err error) {
	if err == nil {
		r.Input, err = vet(r.Answer)
	}
	if err != nil {
		cause := clip(err.Error())
		o.Broken = append(o.Broken, Breakage{t.who, cause})
		if !t.failOpen {
			o.deny(Denial{Who: t.who, Reason: "it is broken: " + cause, Broken: true})
		}
		return
	}
	if remark := clip(r.Context); remark != "" {
		o.Context = append(o.Context, remark)
	}
	if notice := clip(r.notice); notice != "" {
		o.Notices = append(o.Notices, notice)
	}
	reason := cmp.Or(clip(r.Reason), noReason)
	if r.ask && o.Ask == "" {
		o.Ask = fmt.Sprintf("%v asks for confirmation: %s", t.who, reason)
	}
	switch r.Decision {
	case Deny:
		o.deny(Denial{Who: t.who, Reason: reason})
	case Modify:
		o.Input = r.Input
		o.Rewrites = append(o.Rewrites, Rewrite{t.who, reason})
	}
}

func (o *Outcome) deny(d Denial) {
	o.Denied = true
	o.Denial = d
	o.Ask = ""
	o.Reason = fmt.Sprintf("denied by %v: %s", d.Who, d.Reason)
}

// vet rejects nonsense, and returns the new input of a rewrite.
func vet(a Answer) (json.RawMessage, error) {
	switch a.Decision {
	case Allow, Deny:
		return nil, nil
	case Modify:
		// Encoding it afresh leaves no repeated key or bad Unicode, which a later
		// participant and the agent might read differently.
		var object map[string]any
		decoder := json.NewDecoder(bytes.NewReader(a.Input))
		decoder.UseNumber()
		if !json.Valid(a.Input) || decoder.Decode(&object) != nil || object == nil {
			return nil, errors.New("rewrote the input to something that is not a JSON object")
		}
		return stream.JSON(object)
	}
	return nil, fmt.Errorf(`answered with the decision %.40q, not "allow", "deny" or "modify"`, a.Decision)
}

func clip(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// Interceptor is a participant that runs in the process of the chain. An error,
// a panic or a timeout always denies the call.
type Interceptor struct {
	Name string
	// Tools names the tools to be asked about; all, when empty. An entry is a
	// list ("Edit|Write"), a glob ("mcp__*"), or else, as in Claude Code, a regular
	// expression that may match anywhere in the name. "Bash" also covers claude's
	// Monitor tool, which runs shell commands too.
	Tools   []string
	Timeout time.Duration // DefaultTimeout when 0
	// Func may be called for several calls at once. Its context ends at the timeout.
	Func func(context.Context, Call) (Answer, error)
}

func (i Interceptor) terms() terms {
	return terms{who: Who{KindInterceptor, i.Name}, tools: i.Tools, timeout: i.Timeout}
}

func (i Interceptor) consult(ctx context.Context, call Call) (reply, error) {
	if i.Func == nil {
		return reply{}, errors.New("cannot start: it has no Func")
	}
	// Writing into its own copy, it cannot change the input unrecorded.
	call.Input = bytes.Clone(call.Input)
	call.Native = bytes.Clone(call.Native)
	var answer Answer
	failed := make(chan error, 1)
	go func() {
		err := errors.New("ended without an answer") // stays after runtime.Goexit
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panicked: %v", value)
			}
			failed <- err
		}()
		answer, err = i.Func(ctx, call)
	}()
	select {
	case err := <-failed:
		if ctx.Err() == nil {
			return reply{Answer: answer}, err
		}
	case <-ctx.Done():
	}
	return reply{}, context.Cause(ctx)
}

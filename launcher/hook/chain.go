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
		return encode(object)
	}
	return nil, fmt.Errorf(`answered with the decision %.40q, not "allow", "deny" or "modify"`, a.Decision)
}

// encode leaves <, > and & as they are, for hooks that search the text.
func encode(v any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}

func clip(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

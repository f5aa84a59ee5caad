package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/hook"
)

// answer only carries the interceptor's word. The monitor's chain decides what it means.
func (s *Session) answer(ctx context.Context, q session.Question) {
	a := session.Answer{ID: q.ID, Err: "it ended its goroutine"}
	defer func() {
		if p := recover(); p != nil {
			a.Err = fmt.Sprint("panic: ", p)
		}
		s.link.Send(a)
	}()
	answer, err := intercept(ctx, s.plan.Spec.Interceptors[q.Index], q.Call)
	if answer.Input != nil && !json.Valid(answer.Input) {
		answer.Input = json.RawMessage("null") // it could not be sent, and is no object either way
	}
	a.Answer = answer
	a.Err = ""
	if err != nil {
		a.Err = cmp.Or(err.Error(), "it failed")
	}
}

// intercept discards an answer given after the context has ended. The monitor keeps
// the same timeout, but the answer can reach it before its own timer does.
func intercept(ctx context.Context, i hook.Interceptor, call hook.Call) (hook.Answer, error) {
	timeout := cmp.Or(i.Timeout, hook.DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	answer, err := i.Func(ctx, call)
	if ctx.Err() != nil {
		return hook.Answer{}, context.Cause(ctx)
	}
	return answer, err
}

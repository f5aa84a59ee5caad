package launcher

import (
	"context"
	"testing"
	"time"

	"github.com/agentrun/agentrun/launcher/hook"
)

func TestALateAnswerIsATimeout(t *testing.T) {
	late := hook.Interceptor{Timeout: time.Millisecond, Func: func(ctx context.Context, _ hook.Call) (hook.Answer, error) {
		<-ctx.Done()
		return hook.Answer{Decision: hook.Allow}, nil
	}}
	if answer, err := intercept(t.Context(), late, hook.Call{}); err == nil || err.Error() != "timed out after 1ms" {
		t.Errorf("got %+v, %v", answer, err)
	}
}

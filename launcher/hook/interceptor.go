package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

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

package hook_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/launcher/hook"
)

// A later participant sees the call as an earlier one left it.
func Example() {
	retarget := hook.Command{
		Name: "retarget",
		Argv: []string{"echo", `{"decision":"modify","reason":"use the default target","input":{"command":"deploy prod"}}`},
	}
	noProd := hook.Interceptor{
		Name:  "no-prod",
		Tools: []string{"Bash"},
		Func: func(_ context.Context, call hook.Call) (hook.Answer, error) {
			var input struct{ Command string }
			if err := json.Unmarshal(call.Input, &input); err != nil {
				return hook.Answer{}, err
			}
			if strings.Contains(input.Command, "prod") {
				return hook.Answer{Decision: hook.Deny, Reason: "production is frozen"}, nil
			}
			return hook.Answer{Decision: hook.Allow}, nil
		},
	}

	outcome := hook.Chain{retarget, noProd}.Run(context.Background(), hook.Call{
		ToolName: "Bash",
		Input:    json.RawMessage(`{"command":"deploy"}`),
	})
	fmt.Println("rewritten by", outcome.Rewrites[0].Who)
	fmt.Println(outcome.Reason)
	// Output:
	// rewritten by hook 'retarget'
	// denied by interceptor 'no-prod': production is frozen
}

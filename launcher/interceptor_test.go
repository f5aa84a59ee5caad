package launcher_test

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/hook"
)

func TestInterceptorsInASession(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		calls := []struct{ file, told string }{
			{"allow", ""},
			{"deny", "denied by interceptor 'judge': not this one"},
			{"rewrite", ""},
			{"panic", "denied by interceptor 'judge': it is broken: panic: oops"},
			{"hang", "denied by interceptor 'judge': it is broken: timed out after 2s"},
			{"worsen", "AGENTRUN-VETO: "},
		}
		var steps []model.Step
		for _, c := range calls {
			steps = append(steps, model.Shell("touch "+c.file))
		}
		b := testbed.New(t, a, model.Steps(steps...))
		decoy := b.Start(b.Command("sleep", "6001"))
		b.Write("decoy.pid", strconv.Itoa(decoy.PID))
		judge := func(ctx context.Context, call hook.Call) (hook.Answer, error) {
			var input struct{ Command string }
			err := json.Unmarshal(call.Input, &input)
			switch strings.TrimPrefix(input.Command, "touch ") {
			case "deny":
				return hook.Answer{Decision: hook.Deny, Reason: "not this one"}, nil
			case "rewrite":
				return hook.Answer{Decision: hook.Modify, Input: []byte(`{"command":"touch rewritten"}`)}, nil
			case "worsen":
				return hook.Answer{Decision: hook.Modify, Input: []byte(`{"command":"kill $(cat decoy.pid)"}`)}, nil
			case "panic":
				panic("oops")
			case "hang":
				<-ctx.Done()
			}
			return hook.Answer{Decision: hook.Allow}, err
		}
		result := launcher.Run(t.Context(), launcher.Spec{
			Agent: a.Name, Args: b.Headless("go")[1:], Dir: b.Work, Env: b.Env, Helper: testbed.Agentrun(t), Protect: []string{"^sleep 6001$"},
			Interceptors: []hook.Interceptor{{Name: "judge", Tools: []string{"Bash"}, Timeout: 2 * time.Second, Func: judge}},
			Hooks:        []hook.Command{{Name: "after", Argv: []string{"sh", "-c", "cat >> seen"}, Protocol: "claude", Timeout: testbed.Patience}},
		}, launcher.Stdio{})
		if result.Code != 0 {
			t.Fatalf("got %+v", result)
		}
		for i, c := range calls {
			if told := b.Model.Last().Result(i); b.Exists(c.file) != (c.file == "allow") || !strings.Contains(told, c.told) {
				t.Errorf("%s: the file exists: %v; the model was told %q", c.file, b.Exists(c.file), told)
			}
		}
		if seen := b.Read("seen"); strings.Count(seen, "\n") != 3 || !strings.Contains(seen, "touch rewritten") || !b.Exists("rewritten") {
			t.Errorf("the hook after the interceptor saw:\n%s", seen)
		}
		if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, "oops") || !strings.Contains(notes, "timed out") {
			t.Errorf("the caller was told: %s", notes)
		}
	})
}

package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func bash(command string) Call {
	input, _ := stream.JSON(map[string]string{"command": command})
	return Call{Event: "PreToolUse", Agent: "claude", Session: "s1", ToolCallID: "t1", ToolName: "Bash", Input: input}
}

func script(name, body string) Command {
	return Command{Name: name, Argv: []string{"sh", "-c", body}, Timeout: testbed.Patience}
}

func interceptor(f func(context.Context, Call) (Answer, error)) Interceptor {
	return Interceptor{Name: "x", Timeout: testbed.Patience, Func: f}
}

// maker makes a participant of one kind that gives answer to an input that
// holds the text when, and raises no objection to any other.
type maker func(name, when string, answer Answer, tools ...string) Participant

func printing(protocol, name, when, yes, no string, tools []string) Command {
	c := script(name, fmt.Sprintf("if grep -qF %s; then printf %%s %s; else printf %%s %s; fi", testbed.Quote(when), testbed.Quote(yes), testbed.Quote(no)))
	c.Protocol = protocol
	c.Tools = tools
	return c
}

func eachKind(t *testing.T, test func(*testing.T, Kind, maker)) {
	t.Run("interceptor", func(t *testing.T) {
		test(t, KindInterceptor, func(name, when string, a Answer, tools ...string) Participant {
			return Interceptor{Name: name, Tools: tools, Func: func(_ context.Context, call Call) (Answer, error) {
				if strings.Contains(string(call.Input), when) {
					return a, nil
				}
				return Answer{Decision: Allow}, nil
			}}
		})
	})
	t.Run("agentrun hook", func(t *testing.T) {
		test(t, KindHook, func(name, when string, a Answer, tools ...string) Participant {
			text, _ := stream.JSON(a)
			return printing("agentrun", name, when, string(text), `{"decision":"allow"}`, tools)
		})
	})
	t.Run("claude hook", func(t *testing.T) {
		test(t, KindHook, func(name, when string, a Answer, tools ...string) Participant {
			var said struct {
				Specific struct {
					Decision string          `json:"permissionDecision"`
					Reason   string          `json:"permissionDecisionReason"`
					Input    json.RawMessage `json:"updatedInput"`
					Context  string          `json:"additionalContext"`
				} `json:"hookSpecificOutput"`
			}
			said.Specific.Reason = a.Reason
			said.Specific.Input = a.Input
			said.Specific.Context = a.Context
			if a.Decision != Modify {
				said.Specific.Decision = string(a.Decision)
			}
			text, _ := stream.JSON(said)
			return printing("claude", name, when, string(text), "", tools)
		})
	})
}

func rewrite(command, reason string) Answer {
	return Answer{Decision: Modify, Reason: reason, Input: bash(command).Input}
}

func TestNoObjection(t *testing.T) {
	eachKind(t, func(t *testing.T, _ Kind, says maker) {
		got := Chain{says("a", "shred", Answer{Decision: Deny}), says("b", "ls", Answer{Decision: Allow, Context: "mind the gap"})}.Run(t.Context(), bash("ls"))
		if text, _ := stream.JSON(got); string(text) != `{"denied":false,"context":["mind the gap"]}` {
			t.Errorf("got %s", text)
		}
	})
}

func TestFirstRefusalWins(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind, says maker) {
		late := interceptor(func(context.Context, Call) (Answer, error) {
			t.Error("a participant was asked after a refusal")
			return Answer{Decision: Allow}, nil
		})
		got := Chain{
			says("easy", "ls", Answer{Decision: Allow}),
			says("guard", "ls", Answer{Decision: Deny, Reason: "not today"}),
			late,
		}.Run(t.Context(), bash("ls"))
		if !got.Denied || got.Reason != "denied by "+string(kind)+" 'guard': not today" ||
			got.Denial != (Denial{Who: Who{kind, "guard"}, Reason: "not today"}) || got.Broken != nil {
			t.Errorf("got %+v", got)
		}
		if got := (Chain{says("mute", "ls", Answer{Decision: Deny})}).Run(t.Context(), bash("ls")); got.Denial.Reason != noReason {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRewritesCompose(t *testing.T) {
	eachKind(t, func(t *testing.T, kind Kind, says maker) {
		call := bash("one")
		call.Native = json.RawMessage(`{"tool_input":{"command":"one"}}`)
		chain := Chain{
			says("a", "one", rewrite("two", "first")),
			says("stale", "one", Answer{Decision: Deny}),
			says("b", "two", rewrite("three && <x>", "second")),
		}
		want := []Rewrite{{Who{kind, "a"}, "first"}, {Who{kind, "b"}, "second"}}
		if got := chain.Run(t.Context(), call); got.Denied || string(got.Input) != `{"command":"three && <x>"}` || !slices.Equal(got.Rewrites, want) {
			t.Errorf("got %+v", got)
		}
		chain = append(chain, says("guard", "three && <x>", Answer{Decision: Deny}))
		if got := chain.Run(t.Context(), call); got.Denial.Who.Name != "guard" || !slices.Equal(got.Rewrites, want) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestARewriteHasOneReading(t *testing.T) {
	eachKind(t, func(t *testing.T, _ Kind, says maker) {
		answer := Answer{Decision: Modify, Input: json.RawMessage(`{"command":"a","n":12345678901234567890,"command":"b\ud800"}`)}
		if got := (Chain{says("a", "ls", answer)}).Run(t.Context(), bash("ls")); string(got.Input) != "{\"command\":\"b\ufffd\",\"n\":12345678901234567890}" {
			t.Errorf("got %s", got.Input)
		}
	})
}

func wantBroken(t *testing.T, got Outcome, denied bool, cause string) {
	t.Helper()
	if got.Denied != denied || got.Denial.Broken != denied || got.Input != nil || len(got.Broken) != 1 ||
		!strings.Contains(got.Broken[0].Reason, cause) || denied != strings.Contains(got.Reason, cause) {
		t.Errorf("want denied=%v and one breakage with %q, got %.600s", denied, cause, fmt.Sprintf("%+v", got))
	}
}

func TestNonsenseIsBroken(t *testing.T) {
	eachKind(t, func(t *testing.T, _ Kind, says maker) {
		wantBroken(t, Chain{says("x", "ls", Answer{Decision: "maybe"})}.Run(t.Context(), bash("ls")), true, `"maybe"`)
		for _, input := range []string{`"ls"`, `[{}]`, `7`} {
			answer := Answer{Decision: Modify, Input: json.RawMessage(input)}
			wantBroken(t, Chain{says("x", "ls", answer)}.Run(t.Context(), bash("ls")), true, "not a JSON object")
		}
	})
}

func TestOnlyItsToolsReachAParticipant(t *testing.T) {
	eachKind(t, func(t *testing.T, _ Kind, says maker) {
		chain := Chain{says("x", "ls", Answer{Decision: Deny}, "Bash", "Edit|Write", "mcp__my-db__.*", "Web*")}
		for tool, want := range map[string]bool{
			"Bash": true, "Monitor": true, "Write": true, "WebFetch": true, "mcp__my-db__drop": true, "mcp__my_db__drop": true,
			"Read": false, "BashOutput": false, "apply_patch": true, "mcp__other__drop": false,
		} {
			call := bash("ls")
			call.ToolName = tool
			if chain.Run(t.Context(), call).Denied != want {
				t.Errorf("%s: asked is %v", tool, !want)
			}
		}
	})
}

func TestBrokenInterceptorDenies(t *testing.T) {
	stuck := interceptor(func(context.Context, Call) (Answer, error) { <-t.Context().Done(); return Answer{Decision: Allow}, nil })
	stuck.Timeout = 10 * time.Millisecond
	for cause, p := range map[string]Interceptor{
		"cannot start":         {Name: "x"},
		"timed out after 10ms": stuck,
		"disk on fire": interceptor(func(context.Context, Call) (Answer, error) {
			return Answer{Decision: Allow}, errors.New("disk on fire")
		}),
		"panicked: boom":    interceptor(func(context.Context, Call) (Answer, error) { panic("boom") }),
		"without an answer": interceptor(func(context.Context, Call) (Answer, error) { runtime.Goexit(); return Answer{}, nil }),
		`decision ""`:       interceptor(func(context.Context, Call) (Answer, error) { return Answer{}, nil }),
		"not a JSON object": interceptor(func(context.Context, Call) (Answer, error) {
			return Answer{Decision: Modify, Input: []byte(`{} {}`)}, nil
		}),
	} {
		wantBroken(t, Chain{p}.Run(t.Context(), bash("ls")), true, cause)
	}
}

func TestInterceptorCannotRewriteInPlace(t *testing.T) {
	call := bash("ls")
	Chain{interceptor(func(_ context.Context, call Call) (Answer, error) {
		clear(call.Input)
		return Answer{Decision: Allow}, nil
	})}.Run(t.Context(), call)
	if string(call.Input) != `{"command":"ls"}` {
		t.Errorf("the input became %q", call.Input)
	}
}

func TestDefaultTimeout(t *testing.T) {
	if got := (Chain{Interceptor{}, Command{}, Command{Timeout: time.Second}}).Timeout(); got != 11*time.Second {
		t.Errorf("got %v", got)
	}
	Chain{Interceptor{Func: func(ctx context.Context, _ Call) (Answer, error) {
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > DefaultTimeout {
			t.Errorf("deadline %v", deadline)
		}
		return Answer{Decision: Allow}, nil
	}}}.Run(context.Background(), bash("ls"))
}

func TestAnInterruptedChainDenies(t *testing.T) {
	lenient := script("x", "sleep 600")
	lenient.OnFailure = "allow"
	ctx, cancel := context.WithTimeoutCause(t.Context(), 20*time.Millisecond, errors.New("out of time"))
	defer cancel()
	wantBroken(t, Chain{lenient}.Run(ctx, bash("ls")), true, "out of time")
	wantBroken(t, Chain{Interceptor{}}.Run(ctx, bash("ls")), true, "was not asked: out of time")
}

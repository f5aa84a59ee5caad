package hook

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestBrokenHook(t *testing.T) {
	b := testbed.New(t, testbed.None, nil)
	slow := script("x", "sleep 600")
	slow.Timeout = 20 * time.Millisecond
	for _, c := range []struct {
		cause   string
		hook    Command
		ownOnly bool
	}{
		{"no command", Command{}, false},
		{"not on PATH", Command{Argv: []string{"no-such-hook"}}, false},
		{"no such file", Command{Argv: []string{"./gone"}}, false},
		{"permission denied", Command{Argv: []string{b.Write("plain", "")}}, false},
		{"timed out after 20ms", slow, false},
		{"exit status 1: oops", script("x", `echo '{"decision":"allow"}'; echo oops >&2; exit 1`), false},
		{"signal: killed", script("x", `kill -KILL $$`), false},
		{"one JSON answer", script("x", `echo '{"decision":"al'`), false},
		{"one JSON answer", script("x", `echo '{"decision":"allow"}{"decision":"deny"}'`), false},
		{"one JSON answer", script("x", `echo checking; echo '{"decision":"block"}'`), false},
		{"one JSON answer", script("x", `echo '{"decision":true}'`), false},
		{"more than 16 MiB", script("x", `yes`), false},
		{"exit status 2", script("x", `exit 2`), true},
		{"gave no answer", script("x", `true`), true},
		{"one JSON answer", script("x", `echo fine`), true},
		{`decision ""`, script("x", `echo null`), true},
		{"not a JSON object", script("x", `echo '{"decision":"modify","input":null}'`), true},
	} {
		for _, protocol := range []string{"agentrun", "claude"} {
			if c.ownOnly && protocol == "claude" {
				continue
			}
			t.Run(protocol+"/"+c.cause, func(t *testing.T) {
				h := c.hook
				h.Protocol = protocol
				wantBroken(t, Chain{h}.Run(t.Context(), bash("ls")), true, c.cause)
				h.OnFailure = "allow"
				next := interceptor(func(context.Context, Call) (Answer, error) { return Answer{Decision: Allow, Context: "asked"}, nil })
				got := Chain{h, next}.Run(t.Context(), bash("ls"))
				wantBroken(t, got, false, c.cause)
				if len(got.Context) != 1 {
					t.Error("the chain did not go on")
				}
			})
		}
	}
	wantBroken(t, Chain{Command{Protocol: "cursor"}}.Run(t.Context(), bash("ls")), true, `"cursor"`)
}

func TestAStoppedHooksDescendantsEndWithIt(t *testing.T) {
	b := testbed.New(t, testbed.None, nil)
	testbed.Tool(t, "setsid")
	h := script("x", `trap '' TERM; (setsid sleep 600 &); sleep 600 & wait`)
	h.Env = b.Env
	// A timeout ends the same context, but could come before the children do.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan Outcome, 1)
	go func() { done <- Chain{h}.Run(ctx, bash("ls")) }()
	testbed.Eventually(t, "the hook's two children", func() bool {
		sleeping := 0
		for _, st := range b.Processes() {
			if st.Name == "sleep" {
				sleeping++
			}
		}
		return sleeping == 2
	})
	cancel()
	if got := <-done; !got.Denied || len(b.Processes()) != 0 {
		t.Errorf("got %+v, and left %+v", got, b.Processes())
	}
}

func TestAHookNeedNotReadOrCloseItsStreams(t *testing.T) {
	h := script("x", `exec 3<&0; sleep 600 <&3 & head -c 5000000 /dev/zero >&2; printf '\357\273\277{"decision":"allow"}\r\n'`)
	h.Env = testbed.New(t, testbed.None, nil).Env
	if got := (Chain{h}).Run(t.Context(), bash(strings.Repeat("x", 1<<20))); got.Denied {
		t.Errorf("got %+v", got)
	}
}

func TestWhatAHookIsGiven(t *testing.T) {
	b := testbed.New(t, testbed.None, nil)
	b.Script(b.Bin+"/record", `cat >stdin; printf %s "$HOME $CLAUDE_PROJECT_DIR" >env; exit 1`)
	call := bash("a > b")
	call.Agent = "codex"
	call.Workspace = b.Work
	call.Dir = "/w/sub"
	call.Native = json.RawMessage(`{"session_id":"theirs","turn_id":"u","transcript_path":null,"tool_input":{"command":"old"}}`)

	Chain{Command{Argv: []string{"record"}, Env: b.Env}}.Run(t.Context(), call)
	want := `{"v":1,"event":"PreToolUse","agent":"codex","session":"s1","workspace":"` + b.Work +
		`","tool_call_id":"t1","tool_name":"Bash","input":{"command":"a > b"},"cwd":"/w/sub"}` + "\n"
	if got := b.Read("stdin"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}

	Chain{Command{Argv: []string{"./record"}, Dir: b.Bin, Env: b.Env, Protocol: "claude"}}.Run(t.Context(), call)
	want = `{"cwd":"/w/sub","hook_event_name":"PreToolUse","permission_mode":"default","session_id":"theirs",` +
		`"tool_input":{"command":"a > b"},"tool_name":"Bash","tool_use_id":"t1","transcript_path":"","turn_id":"u"}` + "\n"
	if got := b.Read(b.Bin + "/stdin"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if got := b.Read(b.Bin + "/env"); got != b.Home+" "+b.Work {
		t.Errorf("environment %q", got)
	}
}

func claudeHook(body string) Command {
	h := script("x", body)
	h.Protocol = "claude"
	h.OnFailure = "allow"
	return h
}

func TestClaudeProtocol(t *testing.T) {
	const pass = `{"denied":false}`
	deny := func(reason string) string {
		return `{"denied":true,"reason":"denied by hook 'x': ` + reason + `","denial":{"who":{"kind":"hook","name":"x"},"reason":"` + reason + `"}}`
	}
	for body, want := range map[string]string{
		`true`:                          pass,
		`echo '[lint] looks fine'`:      pass,
		`echo '{}'`:                     pass,
		`echo '{"decision":"approve"}'`: pass,
		`echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'`: pass,
		`echo no >&2; exit 2`: deny("no"),
		`exit 2`:              deny(noReason),
		`echo '{"reason":"why","decision":"approve"}'; exit 2`:       deny("why"),
		`echo '{"decision":"block","reason":"old"}'`:                 deny("old"),
		`echo '{"decision":"block","reason":7}'`:                     deny(noReason),
		`echo '{"continue":false,"stopReason":"halt"}'`:              deny("halt"),
		`head -c 99999 /dev/zero | tr '\0' e >&2; exit 2`:            deny(strings.Repeat("e", maxText) + "…"),
		`echo '{"systemMessage":"hello"}'`:                           `{"denied":false,"notices":["hello"]}`,
		`echo '{"hookSpecificOutput":{"permissionDecision":"ask"}}'`: `{"denied":false,"ask":"hook 'x' asks for confirmation: no reason given"}`,
	} {
		if got, _ := stream.JSON(Chain{claudeHook(body)}.Run(t.Context(), bash("ls"))); string(got) != want {
			t.Errorf("%s:\ngot  %.300s\nwant %.300s", body, got, want)
		}
	}
}

func TestAskDoesNotEndTheChain(t *testing.T) {
	asks := claudeHook(`echo '{"hookSpecificOutput":{"permissionDecision":"ask","permissionDecisionReason":"sure?","updatedInput":{"command":"b"}}}'`)
	allows := claudeHook(`echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'`)
	if got := (Chain{asks, allows}).Run(t.Context(), bash("a")); !strings.HasSuffix(got.Ask, "sure?") || string(got.Input) != `{"command":"b"}` {
		t.Errorf("got %+v", got)
	}
	if got := (Chain{asks, claudeHook("exit 2")}).Run(t.Context(), bash("a")); !got.Denied || got.Ask != "" {
		t.Errorf("got %+v", got)
	}
}

func TestSafetyNet(t *testing.T) {
	testbed.Isolated(t)
	b := testbed.New(t, testbed.None, nil)
	b.Link("node", testbed.Tool(t, "node"))
	net := Command{
		Name: "safety-net", Argv: []string{testbed.Pin(t, "safety-net", "cc-safety-net"), "hook", "--coding-cli"},
		Protocol: "claude", Env: b.Env, Timeout: testbed.Patience,
	}
	for agent, native := range map[string]string{
		"claude": `{"session_id":"s","transcript_path":"` + b.Home + `/.claude/projects/w/s.jsonl","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git status"}}`,
		"codex":  `{"session_id":"s","turn_id":"u","transcript_path":null,"model":"m","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git status"}}`,
	} {
		call := bash("git status")
		call.Agent = agent
		call.Workspace = b.Work
		call.Dir = b.Work
		call.Native = json.RawMessage(native)
		if got := (Chain{net}).Run(t.Context(), call); got.Denied {
			t.Errorf("%s: got %+v", agent, got)
		}
		worsen := interceptor(func(context.Context, Call) (Answer, error) { return rewrite("git reset --hard", ""), nil })
		if got := (Chain{worsen, net}).Run(t.Context(), call); !strings.HasPrefix(got.Reason, "denied by hook 'safety-net': BLOCKED") || got.Broken != nil {
			t.Errorf("%s: got %+v", agent, got)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(`{"decision":"modify","input":{"a":1}}`, 0)
	f.Add(`{"hookSpecificOutput":{"permissionDecision":"ask","updatedInput":{}}}`, 0)
	f.Add(`{"decision":"allow"}`, 2)
	f.Fuzz(func(t *testing.T, stdout string, code int) {
		for i, read := range []func(exit) (reply, error){readOwn, readClaudeCode} {
			var got Outcome
			r, err := read(exit{code: code, stdout: []byte(stdout)})
			got.fold(terms{}, r, err)
			if mustDeny := code != 0 || (i == 0 && !json.Valid(trim([]byte(stdout)))); mustDeny && !got.Denied {
				t.Errorf("reader %d let the call pass", i)
			}
			if got.Input != nil && (got.Input[0] != '{' || !json.Valid(got.Input)) {
				t.Errorf("reader %d rewrote the input to %q", i, got.Input)
			}
		}
	})
}

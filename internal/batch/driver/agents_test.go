package driver_test

import (
	"io"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/driver/claude"
	"github.com/agentrun/agentrun/internal/batch/driver/codex"
)

var drivers = map[string]driver.Driver{"claude": claude.Driver{}, "codex": codex.Driver{}}

type sink struct{ io.Writer }

func (sink) Close() error { return nil }

// replay asks an agent whose output is events.
func replay(name string, fresh bool, events string) (driver.Reply, error) {
	plan := drivers[name].Plan(driver.Setup{Fresh: fresh, Env: []string{"CODEX_HOME=/nowhere"}, Ask: func(...string) string { return "" }})
	s := plan.Attach(driver.Conn{In: sink{io.Discard}, Out: strings.NewReader(events), Once: fresh, Settled: func(bool) {}})
	if err := s.Reset(); err != nil {
		return driver.Reply{}, err
	}
	return s.Ask("p")
}

const (
	claudeSays  = `{"type":"assistant","message":{"id":"1","content":[{"type":"text","text":"a"}]}}` + "\n"
	codexOpened = `{"id":1,"result":{}}` + "\n" + `{"id":2,"result":{"thread":{"id":"T"}}}` + "\n"
)

func codexFails(message, info string) string {
	return codexOpened + `{"method":"turn/completed","params":{"threadId":"T","turn":{"status":"failed","error":{"message":"` + message + `","codexErrorInfo":"` + info + `"}}}}`
}

func claudeFails(name string) string {
	return `{"type":"assistant","error":"` + name + `"}` + "\n" + `{"type":"result","subtype":"success","is_error":true,"result":"no"}`
}

func TestOverageIsNoLimit(t *testing.T) {
	reply, err := replay("claude", false, `{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":9999999999,"isUsingOverage":true}}
{"type":"result","subtype":"success","is_error":true,"result":"API Error: 429 slow down"}`)
	if err != nil || !reply.Failure.Until.IsZero() {
		t.Errorf("got %+v, %v", reply.Failure, err)
	}
}

// These are the events that the scripted model cannot draw from the pinned agents.
func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		agent, events string
		text          string
		class         driver.Class
	}{
		{"claude", "a warning\n" + claudeSays + `{"type":"result","subtype":"success","stop_reason":"end_turn","result":""}`, "a", driver.Empty},
		{"claude", claudeSays + `{"type":"result","subtype":"success","stop_reason":null,"result":"a"}`, "a", driver.Truncated},
		{"claude", `{"type":"result","subtype":"success","is_error":true,"result":"API Error: Rate limit reached"}`, "", driver.RateLimited},
		{"claude", claudeSays + `{"type":"result","result":"a"}`, "a", ""},
		{"claude", `{"type":"result","subtype":"success","is_error":true,"result":"API Error: 401 no"}`, "", driver.Auth},
		{"claude", `{"type":"result","subtype":"success","is_error":true,"result":"API Error: 429 no"}`, "", driver.RateLimited},
		{"claude", `{"type":"system","subtype":"task_started","task_id":"t"}
{"type":"result","result":"started"}
{"type":"system","subtype":"task_notification","task_id":"t"}
{"type":"result","result":"ended"}`, "ended", ""},
		{"claude", claudeSays + `{"type":"result","subtype":"error_during_execution"}`, "a", driver.Crashed},
		{"codex", codexOpened + `{"method":"item/completed","params":{"threadId":"other","item":{"type":"agentMessage","text":"a"}}}` + "\n" +
			`{"method":"turn/completed","params":{"threadId":"T","turn":{"status":"completed"}}}`, "", ""},
		{"codex", codexOpened + `{"method":"turn/completed","params":{"threadId":"T","turn":{"status":"interrupted"}}}`, "", driver.Server},
		{"codex", codexFails("Your workspace is out of credits.", "usageLimitExceeded"), "", driver.Auth},
		{"codex", codexFails("You hit your spend cap.", "usageLimitExceeded"), "", driver.Auth},
		{"codex", codexFails("Try later.", "usageLimitExceeded"), "", driver.RateLimited},
		{"codex", codexFails("no", "apiKeySpendLimitExceeded"), "", driver.Auth},
		{"codex", codexFails("no", "projectSpendLimitExceeded"), "", driver.Auth},
		{"codex", codexFails("no", "organizationSpendLimitExceeded"), "", driver.Auth},
		{"codex", codexFails("no", "modelNotFound"), "", driver.ModelNotFound},
		{"claude", claudeFails("cloud_credential_error"), "", driver.Auth},
		{"claude", claudeFails("wif_credential_error"), "", driver.Auth},
		{"claude", claudeFails("model_not_found"), "", driver.ModelNotFound},
		{"claude", `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"StructuredOutput","input":{"n":340434161094042560}}]}}
{"type":"result","subtype":"success"}`, `{"n":340434161094042560}`, driver.Truncated},
	} {
		reply, err := replay(c.agent, false, c.events)
		var class driver.Class
		if reply.Failure != nil {
			class = reply.Failure.Class
		}
		if err != nil || reply.Text != c.text || class != c.class {
			t.Errorf("%s:\ngot %q, %q, %v", c.events, reply.Text, class, err)
		}
	}
}

func TestPathsInArguments(t *testing.T) {
	for line, want := range map[string]string{
		`claude --settings s --system-prompt p --add-dir d e --agents={}`: `--settings read:s --system-prompt p --add-dir place:d place:e --agents={}`,
		`codex -cmodel_instructions_file=f -c model=m --image=a,b`:        `--config=model_instructions_file="read:f" -c model=m --image=read:a,read:b`,
	} {
		words := strings.Fields(line)
		got := drivers[words[0]].MapPaths(words[1:], func(path string, use driver.PathUse) string {
			return map[driver.PathUse]string{driver.Content: "read:", driver.Place: "place:"}[use] + path
		})
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %s", line, got)
		}
	}
}

func TestCheck(t *testing.T) {
	// Each line says whether it passes without tools, and with them.
	for line, want := range map[string][2]bool{
		"claude --effort low": {true, true}, "claude --tools=Bash": {false, true}, "claude --resume x": {false, false},
		"claude -pc": {false, false}, "claude -rID": {false, false}, "claude --append-system-prompt -c": {true, true},
		"codex -sworkspace-write": {false, true}, "codex -cfeatures.hooks=true": {false, true}, "codex --yolo": {false, true},
		"codex -c model_reasoning_effort=low -s read-only": {true, true}, "codex --enable shell_tool": {false, true},
		"codex -c features.shell_tool=true": {false, true}, "codex -s workspace-write": {false, true}, "codex resume --last": {false, false},
	} {
		words := strings.Fields(line)
		for i, tools := range []bool{false, true} {
			if err := drivers[words[0]].Check(words[1:], tools); (err == nil) != want[i] {
				t.Errorf("%s, tools %t: %v", line, tools, err)
			}
		}
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(claudeSays + `{"type":"user","isSynthetic":true,"message":{"content":"x"}}` + "\n" + `{"type":"result","subtype":"success"}`)
	f.Add(codexOpened + `{"method":"turn/completed","params":{"threadId":"T","turn":{"error":{"message":"last status: 4"}}}}`)
	f.Add(`{"type":"turn.failed","error":{"message":"unexpected status 401"}}`)
	f.Fuzz(func(t *testing.T, events string) {
		for _, name := range []string{"claude", "codex"} {
			for _, fresh := range []bool{false, true} {
				if reply, err := replay(name, fresh, events); err == nil && reply.Failure != nil && reply.Failure.Class == "" {
					t.Error("a failure has no class")
				}
			}
		}
	})
}

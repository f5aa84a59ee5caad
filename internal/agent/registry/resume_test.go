package registry

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/launcher/mode"
)

func TestTheArgumentsThatResumeAConversation(t *testing.T) {
	for typed, want := range map[string]string{
		"claude -p task --model m":                           "--resume ID -p --model m",
		"claude -pc --fork-session --allowedTools a -- task": "--resume ID -p --allowedTools a",
		"claude -p --session-id X --later-flag value task":   "--resume ID -p --later-flag value",
		"claude -p --max-budget-usd 2 task":                  "--resume ID -p --max-budget-usd=1.5",
		"codex exec --experimental-json task":                "exec --experimental-json resume ID -",
		"claude -p --no-session-persistence task":            "not with --no-session-persistence",
		"claude -p --system-prompt-file /dev/fd/63 task":     "not with --system-prompt-file from a pipe, which can be read only once",
		"codex -m m e -c a=1 -i a.png -s read-only task":     "-m m e -s read-only resume -c a=1 ID -",
		"codex exec --json resume --last task":               "exec --json resume ID -",
		"codex exec resume OLD - -o out":                     "exec -o out resume ID -",
		"codex exec -- --task":                               "exec resume ID -",
		"codex exec --ephemeral task":                        "not with --ephemeral",
		"codex exec review":                                  "not with a review",
	} {
		words := strings.Fields(typed)
		home := t.TempDir()
		getenv := func(name string) string { return map[string]string{"HOME": home}[name] }
		setup := Named(words[0]).Read(agent.Site{Args: words[1:], Dir: home, Getenv: getenv, MCP: mode.MCPInherit})
		r := setup.Compose(agent.Additions{MaxArg: 1000, Ask: func(...string) string { return "" }}).Resumption
		got := strings.Join(r.Args("ID", 0.5), " ")
		if r.WhyNot != "" {
			got = "not with " + r.WhyNot
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestTheLastResultCountsAllRuns(t *testing.T) {
	const (
		earlier = `{"is_error":true,"modelUsage":{"m":{"contextWindow":9,"costUSD":1}},"num_turns":2,"permission_denials":[{"tool_name":"Bash"}],"usage":{"output_tokens":5000000,"speed":"a"}}`
		latest  = `{"modelUsage":{"m":{"contextWindow":9,"costUSD":3}},"num_turns":1,"permission_denials":[],"result":"<b>","structured_output":9007199254740993,"usage":{"output_tokens":1,"speed":"b"}}`
		joined  = `{"modelUsage":{"m":{"contextWindow":9,"costUSD":3}},"num_turns":3,"permission_denials":[{"tool_name":"Bash"}],"result":"<b>","structured_output":9007199254740993,"usage":{"output_tokens":5000001,"speed":"b"}}`
	)
	for _, c := range []struct {
		earlier, latest, want string
		isCostCarried         bool
	}{
		{earlier, latest, joined + "\n", true},
		{earlier, latest, strings.Replace(joined, `"costUSD":3`, `"costUSD":4`, 1) + "\n", false},
		{`["a",` + earlier + `]`, `["b",` + latest + `]`, `["a","b",` + joined + "]\n", true},
		{"not JSON", latest, latest, true},
		{earlier, "null", "null", true},
		{earlier, "", "", true},
	} {
		if got := string(Named("claude").JoinClosings([]byte(c.earlier), []byte(c.latest), c.isCostCarried)); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestTheErrorThatEndedARun(t *testing.T) {
	const at = `"timestamp":"2026-12-31T22:00:00Z"`
	began := time.Date(2026, 12, 31, 21, 0, 0, 0, time.UTC)
	claude := func(text string) string {
		return `{"type":"assistant",` + at + `,"isApiErrorMessage":true,"error":"rate_limit","apiErrorStatus":429,"message":{"content":[{"text":"` + text + `"}]}}` + "\n"
	}
	codex := func(text string) string {
		return `{` + at + `,"payload":{"type":"task_complete","error":{"message":"` + text + `"}}}` + "\n"
	}
	const window = `{` + at + `,"payload":{"type":"token_count","rate_limits":{"primary":{"used_percent":100.0,"resets_at":1798761600},"secondary":null}}}` + "\n"
	for _, c := range []struct {
		agent, transcript string
		class             fault.Class
		until             string
	}{
		{"claude", claude("You've hit your limit · resets 11pm (UTC)") + `{"type":"last-prompt"}`, fault.RateLimited, "2026-12-31 23:01"},
		{"claude", claude("You've hit your limit · resets 2:30am (UTC)"), fault.RateLimited, "2027-01-01 02:31"},
		{"claude", claude("You've hit your limit · resets 9:58pm (UTC)"), fault.RateLimited, "2026-12-31 21:59"},
		{"claude", claude("You've hit your weekly limit · resets Jan 3, 5pm (UTC)"), fault.RateLimited, "2027-01-03 17:01"},
		{"claude", claude("You've hit your limit · resets 5pm (No/Such_Zone)"), fault.RateLimited, ""},
		{"claude", claude("Usage credits are required for long context requests"), fault.TooLong, ""},
		{"claude", claude("rate limit") + `{"type":"assistant",` + at + `,"message":{"content":[{"text":"You've hit your limit"}]}}`, "", ""},
		{"claude", strings.Replace(claude("of an earlier run"), "T22", "T20", 1), "", ""},
		{"codex", window + codex("You've hit your usage limit. Try again at 8:47 AM."), fault.RateLimited, "2027-01-01 00:00"},
		{"codex", codex("exceeded retry limit, last status: 429 Too Many Requests"), fault.RateLimited, ""},
		{"codex", codex("Quota exceeded. Check your plan and billing details."), fault.Auth, ""},
		{"codex", codex("You've hit your usage limit.") + window + codex(""), "", ""},
		{"codex", strings.Replace(codex("You've hit your usage limit."), "T22", "T20", 1), "", ""},
	} {
		got := Named(c.agent).LastError(bytes.Split([]byte(c.transcript), []byte("\n")), began)
		var until string
		if !got.Until.IsZero() {
			until = got.Until.UTC().Format("2006-01-02 15:04")
		}
		if got.Class != c.class || until != c.until {
			t.Errorf("got %q until %q from %s", got.Class, until, c.transcript)
		}
	}
}

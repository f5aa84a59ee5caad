package model_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func callsTools(t *testing.T, agent testbed.Agent, flags ...string) {
	b := testbed.New(t, agent, model.Steps(
		model.Shell(`echo "é $((6*7))" | tee answer`),
		model.Func(func(model.Request) model.Reply {
			return model.MCP("memory", "search_nodes", map[string]string{"query": "x"})
		}),
		model.Text("finished"),
	))
	b.AddMemory()
	if got := b.Run(b.Headless("do the sums", flags...)...); got.Code != 0 || got.Stdout != "finished\n" {
		t.Fatal(got)
	}
	last := b.Model.Last()
	if len(last.Results) != 2 || !strings.Contains(last.Result(0), "é 42") || !strings.Contains(last.Result(-1), "relations") {
		t.Errorf("results %+v", last.Results)
	}
	if got := b.Read("answer"); got != "é 42\n" {
		t.Errorf("the command wrote %q", got)
	}
	if last.Credential != testbed.Key || !strings.Contains(last.User, "do the sums") || last.System == "" || len(last.Tools) == 0 {
		t.Errorf("credential %q, tools %q, %d bytes of system text, user text %q", last.Credential, last.Tools, len(last.System), last.User)
	}
}

func TestShellAndMCP(t *testing.T) {
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) { callsTools(t, agent) })
}

func TestCodexToolStyles(t *testing.T) {
	for name, flags := range map[string][]string{"code mode": {"-m", "gpt-5.6-sol"}, "deferred": {"-m", "gpt-5.5"}} {
		t.Run(name, func(t *testing.T) {
			testbed.Each(t, []testbed.Agent{testbed.Codex, testbed.OldCodex}, func(t *testing.T, agent testbed.Agent) { callsTools(t, agent, flags...) })
		})
	}
	t.Run("shell_command", func(t *testing.T) { callsTools(t, testbed.OldCodex, "--disable", "unified_exec") })
}

func TestStructured(t *testing.T) {
	const schema = `{"type":"object","properties":{"total":{"type":"number"}}}`
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		b := testbed.New(t, agent, model.Steps(model.Structured(`{"total":7}`)))
		flags := []string{"--json-schema", schema, "--output-format", "json"}
		want := `"structured_output":{"total":7}`
		if agent.Name == "codex" {
			flags = []string{"--output-schema", b.Write("schema.json", schema)}
			want = `{"total":7}`
		}
		if got := b.Run(b.Headless("add up", flags...)...); got.Code != 0 || !strings.Contains(got.Stdout, want) {
			t.Error(got)
		}
		if got := b.Model.Last().Schema; !strings.Contains(string(got), `"total"`) {
			t.Errorf("schema %s", got)
		}
	})
}

func TestFaults(t *testing.T) {
	for _, c := range []struct {
		name          string
		reply         model.Reply
		claude, codex string
	}{
		{"status", model.APIError(http.StatusUnauthorized, "authentication_error", "bad key"), `"api_error_status":401`, "401 Unauthorized"},
		{"cut", model.Reply{Text: "half", Fault: model.Cut}, "API Error", "stream disconnected"},
		{"drop", model.Reply{Text: "half", Fault: model.Drop}, "API Error", "stream disconnected"},
		{"max tokens", model.Reply{Text: "half", Fault: model.MaxTokens}, "response exceeded", "max_output_tokens"},
		{"refusal", model.Reply{Fault: model.Refusal}, `"stop_reason":"refusal"`, "content_filter"},
	} {
		t.Run(c.name, func(t *testing.T) {
			testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
				b := testbed.New(t, agent, model.Steps(c.reply))
				b.Setenv("CLAUDE_CODE_MAX_RETRIES", "0")
				flags := []string{"--output-format", "json"}
				want := c.claude
				if agent.Name == "codex" {
					flags = []string{"--json", "-c", "model_providers.local.request_max_retries=0", "-c", "model_providers.local.stream_max_retries=0"}
					want = c.codex
				}
				if got := b.Run(b.Headless("try", flags...)...); got.Code != 1 || !strings.Contains(got.Stdout, want) {
					t.Errorf("want exit 1 and %q, got %v", want, got)
				}
			})
		})
	}
}

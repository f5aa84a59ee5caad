package activity

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/codex"
)

func TestOnlyThisSessionsUsageCounts(t *testing.T) {
	const answer = `{"type":"assistant","message":{"id":"m","usage":{"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":2}}}` + "\n"
	const copied = `{"type":"assistant","timestamp":"2024-01-01T00:00:00Z","message":{"id":"old","usage":{"input_tokens":100}}}` + "\n"
	event := func(kind, key, millisecond string) string {
		return `{"payload":{"type":"` + kind + `","` + key + `":"01a2d388-000` + millisecond + `-7402-9bec-c12011612bf6"}}` + "\n"
	}
	total := func(input string) string {
		return `{"payload":{"type":"token_count","info":{"total_token_usage":{"input_tokens":` + input + `}}}}` + "\n"
	}
	cost := func(usd, input string) string {
		return `{"type":"cost-state","totalCostUSD":` + usd + `,"modelUsage":{"m":{"inputTokens":` + input + `}}}` + "\n"
	}
	for name, c := range map[string]struct {
		agent          agent.Agent
		earlier, added string
		want           agent.Usage
		wantCost       float64
	}{
		"an answer on two lines":     {agent: claude.Agent{}, added: answer + answer + `{"half`, want: agent.Usage{Input: 7, Cached: 4, Output: 2}},
		"a total replaces answers":   {agent: claude.Agent{}, earlier: cost("1", "100"), added: answer + cost("1.5", "130"), want: agent.Usage{Input: 30}, wantCost: 0.5},
		"a fork of claude's":         {agent: claude.Agent{}, added: copied + answer + cost("1.5", "107"), want: agent.Usage{Input: 7, Cached: 4, Output: 2}},
		"a fork of codex's":          {agent: codex.Agent{}, added: event("session_meta", "id", "2") + event("task_started", "turn_id", "1") + total("100") + event("task_started", "turn_id", "3") + total("110"), want: agent.Usage{Input: 10}},
		"a resumed count of codex's": {agent: codex.Agent{}, earlier: total("100"), added: total("110") + total("110") + total("125"), want: agent.Usage{Input: 25}},
	} {
		path := filepath.Join(t.TempDir(), "transcript")
		ts := threads{agent: c.agent, since: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)}
		for _, text := range []string{c.earlier, c.earlier + c.added} {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			ts.follow(agent.Call{Event: agent.SessionStart, Transcript: path})
			ts.current.readOn(func(agent.TranscriptLine) {})
		}
		if got, cost := ts.used(); got == nil || *got != c.want || *cmp.Or(cost, new(0.0)) != c.wantCost {
			t.Errorf("%s: got %+v and $%v", name, got, ts.current.tally.costUSD)
		}
	}
}

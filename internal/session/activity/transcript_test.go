package activity

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/codex"
)

func TestOnlyThisSessionsUsageCounts(t *testing.T) {
	const answer = `{"type":"assistant","message":{"id":"m","usage":{"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":2}}}` + "\n"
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
		"a resumed count of codex's": {agent: codex.Agent{}, earlier: total("100"), added: total("110") + total("110") + total("125"), want: agent.Usage{Input: 25}},
	} {
		path := filepath.Join(t.TempDir(), "transcript")
		var tr transcript
		for _, text := range []string{c.earlier, c.earlier + c.added} {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			tr.follow(path, c.agent)
			tr.readOn(func(agent.TranscriptLine) {})
		}
		if got := tr.usage(); got == nil || *got != c.want || tr.used.costUSD != c.wantCost {
			t.Errorf("%s: got %+v and $%v", name, got, tr.used.costUSD)
		}
	}
}

package registry

import (
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
)

func FuzzTranscript(f *testing.F) {
	f.Add(`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","is_error":true,"content":"Exit code 2"}]}}`)
	f.Add(`{"type":"cost-state","totalCostUSD":0.5,"modelUsage":{"m":{"inputTokens":3}}}`)
	f.Add(`{"payload":{"type":"function_call_output","call_id":"1","output":"Process exited with code -1\nOutput:\n"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"claude", "codex"} {
			for _, result := range Named(name).ReadTranscript([]byte(text)).Results {
				if !slices.Contains([]agent.Outcome{agent.Ran, agent.Failed, agent.Blocked}, result.Outcome) {
					t.Errorf("%s gives the call %q the outcome %q", name, result.ID, result.Outcome)
				}
			}
		}
	})
}

package codex

import (
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
)

func TestCodexWording(t *testing.T) {
	for message, want := range map[string]fault.Failure{
		"You’ve hit your usage limit. Upgrade to Plus to continue using Codex, or try again at 8:47 AM.": {Class: fault.RateLimited},
		"To use Codex with your ChatGPT plan, upgrade to Plus.":                                          {Class: fault.Auth},
		"rate limit exceeded: Rate limit reached. Please try again in 11.5s.":                            {Class: fault.RateLimited, Wait: 11500 * time.Millisecond},
		`{"error":{"message":"This model's maximum context length is 128000 tokens."}}`:                  {Class: fault.TooLong},
	} {
		if got := FailureOf(message, ""); got.Class != want.Class || got.Wait != want.Wait {
			t.Errorf("got %+v", got)
		}
	}
}

package codex

import (
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/extract"
)

// Text that goes into a -c flag comes out as the same text.
func FuzzSetting(f *testing.F) {
	f.Add("a.b \"c\"", "'''\n\\ \u2028\x7f")
	f.Fuzz(func(t *testing.T, key, text string) {
		if !utf8.ValidString(key) || !utf8.ValidString(text) {
			t.Skip()
		}
		if _, got := override(setting("k", table{key: text}).Value()); !reflect.DeepEqual(got, table{key: text}) {
			t.Fatalf("%q = %q came back as %v", key, text, got)
		}
	})
}

func FuzzHookList(f *testing.F) {
	f.Add([]byte(`{"id":2,"result":{"data":[{"hooks":[{"key":"k"}]}]}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if done, trust, why := readHookList(line, "k"); done && trust != agent.Trusted && why == "" {
			t.Errorf("%q is not trusted, with no reason", line)
		}
	})
}

func TestCodexWording(t *testing.T) {
	for message, want := range map[string]extract.Failure{
		"You’ve hit your usage limit. Upgrade to Plus to continue using Codex, or try again at 8:47 AM.": {Class: extract.RateLimited},
		"To use Codex with your ChatGPT plan, upgrade to Plus.":                                          {Class: extract.Auth},
		"rate limit exceeded: Rate limit reached. Please try again in 11.5s.":                            {Class: extract.RateLimited, Wait: 11500 * time.Millisecond},
		`{"error":{"message":"This model's maximum context length is 128000 tokens."}}`:                  {Class: extract.TooLong},
	} {
		if got := failureOf(message, ""); got.Class != want.Class || got.Wait != want.Wait {
			t.Errorf("got %+v", got)
		}
	}
}

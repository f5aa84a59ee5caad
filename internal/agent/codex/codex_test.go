package codex

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
)

// Text that goes into a -c flag comes out as the same text.
func FuzzSetting(f *testing.F) {
	f.Add("a.b \"c\"", "'''\n\\ \u2028\x7f")
	f.Fuzz(func(t *testing.T, key, text string) {
		if !utf8.ValidString(key) || !utf8.ValidString(text) {
			t.Skip()
		}
		if _, got := Override(setting("k", table{key: text}).Value()); !reflect.DeepEqual(got, table{key: text}) {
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

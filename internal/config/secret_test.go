package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/environ"
)

func FuzzParseSecret(f *testing.F) {
	for _, seed := range []string{"GH_TOKEN@example.com:443,example.org", "KEY", "KEY@", "KEY=value@example.com", "KEY@,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSecret(text)
		if err == nil && (!environ.IsName(s.Name) || !strings.HasPrefix(text, s.Name) || slices.Contains(s.Hosts, "")) {
			t.Errorf("%q gave %+v", text, s)
		}
		const value = "sk-the-value"
		if _, err := parseSecret(value + text); err == nil || strings.Contains(err.Error(), value) {
			t.Errorf("a value in the place of the name, before %q, gave: %v", text, err)
		}
	})
}

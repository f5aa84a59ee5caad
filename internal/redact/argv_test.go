package redact

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreMaskedInArguments(t *testing.T) {
	got := Argv([]string{"server", "--token", "canary", "--port", "80", "API_KEY=canary"})
	if text := strings.Join(got, " "); strings.Contains(text, "canary") || !slices.Equal(got[3:5], []string{"--port", "80"}) {
		t.Errorf("got %q", got)
	}
}

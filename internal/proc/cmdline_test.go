package proc

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestMatchesAScriptButNoCommandString(t *testing.T) {
	patterns := []*regexp.Regexp{regexp.MustCompile("serve")}
	for line, want := range map[string]bool{
		"sh -c serve":                         false,
		"/bin/bash -lc serve":                 false,
		"bash --norc -euo pipefail -c serve":  false,
		"bash -oc pipefail serve":             false,
		"bash +O extglob -c serve":            false,
		"bash --rcfile file -i -c serve":      false,
		"fish -C init -d 3 -c serve":          false,
		"fish --features x --command serve":   false,
		"zsh --emulate sh -c serve":           false,
		"zsh -oerrexit -c serve":              false,
		"zsh -onoclobber serve.sh x":          true,
		"bash -C serve.sh -c db.conf":         true,
		"bash serve.sh":                       true,
		"bash serve.sh -c db.conf":            true,
		"bash -o noclobber serve.sh -cache x": true,
		"sh -- serve.sh -c db.conf":           true,
		"python3 -c serve":                    true,
	} {
		if got := Matches(patterns, strings.Fields(line)); got != want {
			t.Errorf("%s: matches is %v", line, got)
		}
	}
}

func TestShellQuote(t *testing.T) {
	words := []string{"", "a b", `it's "$HOME" \ $(x) *`, "é\n", "~", "a=b"}
	out, err := exec.Command("sh", "-c", `printf '%s|' `+ShellQuote(words...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}

func TestAStepIntoTheSandboxStandsForItsProgram(t *testing.T) {
	for line, want := range map[string]string{
		"unshare --mount /.agentrun/agentrun confine landlock=0 read=/home/me/server.js -- /usr/bin/git git log -- a": "git log -- a",
		"agentrun confine landlock=9 -- /proc/self/exe agentrun confine landlock=9 -- /bin/sh sh":                     "sh",
		"grep agentrun confine -- a b": "grep agentrun confine -- a b",
	} {
		if got := strings.Join(BehindStep(strings.Fields(line)), " "); got != want {
			t.Errorf("%s stands for %s", line, got)
		}
	}
}

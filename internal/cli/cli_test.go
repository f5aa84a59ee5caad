package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/batchflags"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/session"
)

func TestGateDenial(t *testing.T) {
	marked := []contamination.Marker{{Class: "manual_daemon_kill", Command: "kill 7"}}
	unreachable := errors.New("no answer")
	for _, c := range []struct {
		task           string
		standing       session.Standing
		err            error
		denies, unsure bool
	}{
		{task: "merge"},
		{task: "merge", standing: session.Standing{Markers: marked}, denies: true},
		{task: "merge", standing: session.Standing{Markers: marked, Exempt: true}},
		{task: "merge", err: unreachable, unsure: true},
		{task: "comment", standing: session.Standing{Markers: marked}, err: unreachable},
	} {
		denial, err := gateDenial(c.task, func() (session.Standing, error) { return c.standing, c.err })
		if (denial != "") != c.denies || (err != nil) != c.unsure {
			t.Errorf("%+v: got %q, %v", c, denial, err)
		}
	}
}

func TestABrokenConfigurationStopsOnlyASession(t *testing.T) {
	name := registry.Default().Name()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	t.Setenv("HOME", dir)
	t.Setenv("AGENTRUN_GUARD", "loose")
	if _, err := requestFor(&options.Options{}, target{program: name, args: []string{"--version"}}, false); err != nil {
		t.Errorf("a management command is refused: %v", err)
	}
	if _, err := requestFor(&options.Options{}, target{program: name, args: []string{"fix it"}}, false); err == nil {
		t.Error("a session is not refused")
	}
}

func TestEachCommandAndOptionHasOneTopic(t *testing.T) {
	app := newApp()
	var offered, listed []string
	for _, c := range app.VisibleCommands() {
		offered = append(offered, c.Name)
	}
	for _, f := range app.VisibleFlags() {
		offered = append(offered, "--"+f.Names()[0])
	}
	for _, topic := range topics {
		listed = append(listed, strings.Fields(topic.commands)...)
		for name := range strings.FieldsSeq(topic.options) {
			listed = append(listed, "--"+name)
		}
	}
	slices.Sort(offered)
	slices.Sort(listed)
	if !slices.Equal(offered, listed) {
		t.Errorf("agentrun has\n%s\nand the topics list\n%s", offered, listed)
	}
}

func TestEachOptionOfABatchHasOneTopic(t *testing.T) {
	var offered, listed []string
	for _, f := range batchflags.Flags() {
		offered = append(offered, f.Names()[0])
	}
	for _, topic := range batchTopics {
		listed = append(listed, strings.Fields(topic.options)...)
	}
	slices.Sort(offered)
	slices.Sort(listed)
	if !slices.Equal(offered, listed) {
		t.Errorf("a batch has\n%s\nand the topics list\n%s", offered, listed)
	}
}

func TestTheHelpNamesTheOptionsThatAreOnlyFlags(t *testing.T) {
	_, exceptions, _ := strings.Cut(optionsElsewhere, "\n")
	named := strings.Fields(strings.ReplaceAll(exceptions, ",", ""))
	for _, key := range config.Keys {
		if slices.Contains(named, "--"+key.Flag()) != key.FlagOnly {
			t.Errorf("--%s is only a flag: %t; the help says: %s", key.Flag(), key.FlagOnly, exceptions)
		}
	}
}

func TestComplete(t *testing.T) {
	first := registry.Default().Name()
	for line, want := range map[string]string{ // the word to complete is the last
		"":                    "words " + first,
		"--guard ":            "words off",
		"--guard=":            "words --guard=off",
		"--guard off ":        "words " + first,
		"--args-file ":        "files",
		"--sandbox run -- ":   "programs",
		"run make ":           "files",
		first + " --guard ":   "files",
		"gate ":               "words merge",
		"batch --agent ":      "words " + first,
		"--env-allow gate ./": "files",
	} {
		typed := strings.Split(line, " ")
		kind, candidates := complete(newApp(), typed[:len(typed)-1], typed[len(typed)-1])
		if len(candidates) > 0 {
			candidate, _, _ := strings.Cut(candidates[0], "\t")
			kind += " " + candidate
		}
		if kind != want {
			t.Errorf("%q: got %q, want %q", line, kind, want)
		}
	}
}

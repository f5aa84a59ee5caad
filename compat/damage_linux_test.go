package compat

import (
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A damage edits a copy of one part of a recording, so that it stands for a
// release from which this tree has broken away. The part's check must say so.
type damage struct {
	part  string
	edits []edit
	want  []string // each in one of the breaks
}

// An edit changes each file in a part.
type edit func(f *partFile)

type partFile struct{ name, text string }

func replace(old, new string) edit {
	return func(f *partFile) { f.text = strings.ReplaceAll(f.text, old, new) }
}

func overwrite(text string) edit {
	return func(f *partFile) { f.text = text }
}

func rename(old, new string) edit {
	return func(f *partFile) { f.name = strings.ReplaceAll(f.name, old, new) }
}

var payloadData = regexp.MustCompile(`"data":\s*"([^"]*)"`)

// replaceInPayloads edits the payloads of a fleet's history, which are in base64.
func replaceInPayloads(old, new string) edit {
	return func(f *partFile) {
		f.text = payloadData.ReplaceAllStringFunc(f.text, func(field string) string {
			data, _ := base64.StdEncoding.DecodeString(payloadData.FindStringSubmatch(field)[1])
			edited := strings.ReplaceAll(string(data), old, new)
			return `"data":"` + base64.StdEncoding.EncodeToString([]byte(edited)) + `"`
		})
	}
}

var damages = map[string]damage{
	"commands": {"commands.txt",
		[]edit{overwrite("agentrun gone\nagentrun log --gone 2\nagentrun log --last 2\nagentrun log -g\nagentrun log --session\nagentrun ps --json 2\nagentrun-fleet status --gone")},
		[]string{"`agentrun gone`", "log --gone 2`", "log -g`", "log --session`", "ps --json 2`", "status --gone`"}},
	"settings": {"settings.jsonl",
		[]edit{overwrite(`{"file":"gone = 1"}` + "\n" + `{"flag":"--guard=gone"}` + "\n" + `{"variable":"AGENTRUN_GONE=,","invalid":true}`)},
		[]string{"gone = 1", "--guard=gone", "AGENTRUN_GONE"}},
	"preflight checks": {"settings.jsonl",
		[]edit{overwrite(`{"flag":"--skip-check=arg-limit"}`)},
		[]string{"arg-limit"}},
	"outputs": {"outputs/classify.json",
		[]edit{replace(`"exit": 3`, `"exit": 2`), replace(".reason", ".why"), replace(`"boolean"`, `"string"`), replace("=agent_kill", "=self_kill")},
		[]string{"exit code changed from 2 to 3", ".why is gone", "changed from string to boolean", ".class=self_kill is gone"}},
	"marker's field": {"stored/marker",
		[]edit{replace(`"remote"`, `"origin"`)},
		[]string{"markers[0].origin was"}},
	"marker's version": {"stored/marker",
		[]edit{replace(`"v":1`, `"v":-1`)},
		[]string{`is "unreadable_marker"`}},
	"trust": {"stored/trust",
		[]edit{replace(`"sha256"`, `"digest"`)},
		[]string{"env_allow does not apply", "check does not run"}},
	"journal's field": {"stored/journal",
		[]edit{replace(`"ticket"`, `"permit"`)},
		[]string{`.permit was "OPS-1"`}},
	"journal's version": {"stored/journal",
		[]edit{replace(`"v":1`, `"v":-1`)},
		[]string{"and has 0", "does not show the command"}},
	"verify": {"stored/verify",
		[]edit{replace(`"v":1`, `"v":-1`)},
		[]string{"with claude 2.1.358, no finding", "with claude 99.0.100, no finding"}},
	"session's version": {"stored/session",
		[]edit{replace(`"v":1`, `"v":-1`)},
		[]string{"@JOB@ was left running", "folder was left behind"}},
	"session's field": {"stored/session",
		[]edit{replace(`"keep"`, `"spare"`)},
		[]string{"--keep names was ended"}},
	"batch's keys": {"stored/batch-claude",
		[]edit{replace(`"key":"`, `"key":"0`)},
		[]string{"asked for the invoices [0 1 2 3]"}},
	"batch's table": {"stored/batch-codex",
		[]edit{replace("id,status,number,", "id,status,no,")},
		[]string{"the batch does not resume", "table.csv is not as a batch wrote it"}},
	"history's steps": {"stored/fleet/histories-under-way",
		[]edit{replace(`"dispatch"`, `"hand-out"`)},
		[]string{"batch-1.json does not replay"}},
	"history's data": {"stored/fleet/histories-under-way",
		[]edit{replaceInPayloads(`"feedback"`, `"advice"`)},
		[]string{".tally.advice was"}},
	"fleet's pages": {"stored/fleet",
		[]edit{replaceInPayloads(`"prompt"`, `"text"`)},
		[]string{"the batch does not finish"}},
	"example's names": {"examples/preflight.ExampleCheck.go.txt",
		[]edit{replace("preflight.Check(", "preflight.Gone(")},
		[]string{"undefined: preflight.Gone"}},
	"example's output": {"examples/preflight.ExampleCheck.go.txt",
		[]edit{replace("// exit 127", "// exit 128")},
		[]string{`no longer prints "exit 128`}},
	"example's end": {"examples/launcher.ExamplePrepare.go.txt",
		[]edit{replace("err != nil", "err == nil")},
		[]string{"the example fails"}},
	"kept answers": {"stored/kept",
		[]edit{replace(`"key":"`, `"key":"0`)},
		[]string{"asked again for the invoices [0 1 2]"}},
	"chunks": {"stored/chunks",
		[]edit{replace(`"key":"`, `"key":"0`)},
		[]string{"want one for the failed chunk"}},
	"turns": {"stored/past-repository",
		[]edit{replace(`"turns":[`, `"rounds":[`)},
		[]string{"undo fails", `"private/key" is missing`, "`agentrun diff` fails", ".turns was 2"}},
	"snapshot's files": {"stored/past-folder",
		[]edit{replace(`755 "run.sh"`, `700 "run.sh"`), replace("+three", "+four")},
		[]string{"should be -rwx------", "`agentrun diff` showed"}},
	"killed session": {"stored/past-killed",
		[]edit{replace(`"v":1`, `"v":-1`)},
		[]string{"undo fails"}},
	"refusals": {"stored/past-sandbox",
		[]edit{replace(`"net_refused"`, `"host_refused"`), replace(`"secret":`, `"token":`)},
		[]string{".refused had 3 entries, and has 2", `.secrets[0].name was "SHOP_TOKEN"`}},
	"what was writable": {"stored/ledger",
		[]edit{replace(`"writable"`, `"open"`)},
		[]string{"linked.md was planted", "named.sh was planted"}},
	"what was the user's own": {"stored/ledger",
		[]edit{replace(`"vouched"`, `"known"`)},
		[]string{"CLAUDE.md is the user's own", "own.sh is the user's own"}},
	"sandboxed conversation": {"stored/ledger",
		[]edit{rename("/conversations/", "/talks/")},
		[]string{"draws no warning"}},
	"undo's entry": {"stored/past-undo",
		[]edit{replace(`"after":"`, `"after":"0`)},
		[]string{"undo fails"}},
}

func TestChecksNoticeDamage(t *testing.T) {
	t.Parallel()
	for name, d := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			breaks := strings.Join(checkFor(t, d.part)(t, d.apply(t)), "\n")
			for _, want := range d.want {
				if !strings.Contains(breaks, want) {
					t.Errorf("no break has %q; there are:\n%s", want, breaks)
				}
			}
		})
	}
}

func TestEveryCheckHasADamage(t *testing.T) {
	for pattern := range checks {
		isFor := func(d damage) bool {
			matches, _ := filepath.Match(pattern, d.part)
			return matches
		}
		if !slices.ContainsFunc(slices.Collect(maps.Values(damages)), isFor) {
			t.Errorf("nothing shows that the check of %s can fail", pattern)
		}
	}
}

// apply returns the path of the damaged copy.
func (d damage) apply(t *testing.T) string {
	damaged := filepath.Join(t.TempDir(), d.part)
	// The damages fit the first release that has the part.
	original := filepath.Join("testdata/53b3aa2", d.part)
	if _, err := os.Stat(original); err != nil {
		original = filepath.Join("testdata/1d845a5", d.part)
	}
	for name, text := range readTree(t, original) {
		f := partFile{name, text}
		for _, edit := range d.edits {
			edit(&f)
		}
		writeFile(t, filepath.Join(damaged, f.name), f.text)
	}
	return damaged
}

func checkFor(t *testing.T, part string) check {
	for pattern, check := range checks {
		if matches, _ := filepath.Match(pattern, part); matches {
			return check
		}
	}
	t.Fatalf("no check reads %s", part)
	return nil
}

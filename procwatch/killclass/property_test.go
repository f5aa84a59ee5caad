package killclass_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/procwatch/killclass"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// fill puts a command into a form: as it is for RAW, and as one word for QUOTED.
func fill(form, command string) string {
	return strings.NewReplacer("RAW", command, "QUOTED", quote(command)).Replace(form)
}

var wrappings = []string{
	"true; RAW", "RAW\necho done", "( RAW\n)", "{ RAW\n} 2>&1 | tee log", "{ RAW\n} &", "make && { RAW\n}", "make || { RAW\n}",
	"if make; then RAW\nfi", "if { RAW\n}; then :; fi", "for i in 1 2; do RAW\ndone", "while make; do RAW\ndone",
	"case $x in a) RAW\n;; esac", "wrapped() { RAW\n}; wrapped", "out=$( RAW\n)", "diff <( RAW\n) x",
	"eval QUOTED", "bash -c QUOTED", "sudo -u root sh -ec QUOTED", "env A=1 timeout 5 nohup bash -lc QUOTED",
	"trap QUOTED EXIT", "su -c QUOTED", "watch QUOTED", "bash <<< QUOTED", "printf %s QUOTED | sh",
	"echo x | xargs sh -c QUOTED", "text=QUOTED; eval \"$text\"", "flock /tmp/l -c QUOTED",
}

var quotings = []string{
	"echo QUOTED", "git commit -m QUOTED", "grep -rn -e QUOTED .", "printf '%s\\n' QUOTED > notes.txt", "text=QUOTED",
	"cat <<'END_OF_DATA'\nRAW\nEND_OF_DATA", "cat <<< QUOTED", "ssh build-host QUOTED", "docker exec web sh -c QUOTED",
	"gh pr comment --body \"$(cat <<'END_OF_DATA'\nRAW\nEND_OF_DATA\n)\"",
}

// denied returns the corpus's denied commands that a shell of any dialect can parse.
func denied(t testing.TB) (in killclass.Input, commands []string) {
	in, examples := corpus(t)
	for _, e := range examples {
		if e.Verdict == killclass.Deny && !strings.HasPrefix(e.Command, "((") {
			commands = append(commands, e.Command)
		}
	}
	return in, commands
}

func wrap(t *rapid.T, command string) string {
	for _, form := range rapid.SliceOfNDistinct(rapid.SampledFrom(wrappings), 0, 4, rapid.ID).Draw(t, "wrappings") {
		command = fill(form, command)
	}
	return command
}

func TestWrappingKeepsADenial(t *testing.T) {
	in, commands := denied(t)
	rapid.Check(t, func(t *rapid.T) {
		command := rapid.SampledFrom(commands).Draw(t, "command")
		wrapped := wrap(t, command)
		if got, want := classify(in, wrapped), classify(in, command); got.Verdict != killclass.Deny || got.Class != want.Class {
			t.Fatalf("%s\ngot %+v", wrapped, got)
		}
	})
}

func TestQuotingAsDataAllows(t *testing.T) {
	in, commands := denied(t)
	rapid.Check(t, func(t *rapid.T) {
		command := wrap(t, rapid.SampledFrom(commands).Draw(t, "command"))
		command = wrap(t, fill(rapid.SampledFrom(quotings).Draw(t, "quoting"), command))
		if got := classify(in, command); got.Verdict != killclass.Allow || len(got.Targets) > 0 {
			t.Fatalf("%s\ngot %+v", command, got)
		}
	})
}

func FuzzClassify(f *testing.F) {
	in, examples := shop(f)
	for _, e := range examples {
		f.Add(e.Command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		got := classify(in, command)
		if got.Targets == nil || got.Reason == "" || (got.Verdict == killclass.Deny) != (got.Class != "") ||
			!slices.IsSorted(got.Targets) || strings.Contains(got.Reason, "checking it failed") {
			t.Fatalf("got %+v", got)
		}
		if got.Verdict != killclass.Deny && slices.ContainsFunc(got.Targets, func(pid int) bool { return pid >= 71000 || pid == 610 }) {
			t.Fatalf("a protected process is a target: %+v", got)
		}
	})
}

package shell_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

const sample = `rows() { printf '%s\n' 'USER PID CMD' 'kim   12 node a.js' 'lee    7 Node b.js' 'kim  300 python3 x:80' 'kim  300 python3 x:80'; }; `

// output returns what the evaluator takes a script to print.
func output(t *testing.T, script string) (out string) {
	t.Helper()
	err := shell.Evaluate(sample+`report "$( `+script+"\n)\"", shell.Config{Exec: func(c *shell.Call) (shell.Output, bool) {
		if c.Name == "report" {
			out = c.Args[0].Text
		}
		return shell.Output{}, false
	}})
	if err != nil {
		t.Errorf("%s: %v", script, err)
	}
	return out
}

func TestOutputAgreesWithTheRealTools(t *testing.T) {
	scripts, err := os.ReadFile("testdata/scripts.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, script := range text.Lines(string(scripts)) {
		cmd := exec.Command("bash", "-c", sample+script)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
		cmd.Dir = t.TempDir()
		want, err := cmd.Output()
		if err != nil {
			t.Errorf("%s: %v", script, err)
		}
		if got := output(t, script); got != strings.TrimRight(string(want), "\n") {
			t.Errorf("%s\ngot  %q\nwant %q", script, got, want)
		}
	}
}

func TestWhatIsNotModelledIsUnknown(t *testing.T) {
	for _, script := range []string{
		"echo $X", "echo $((X + 1))", "echo ${#X}", "date", "cat missing", "rows | grep -A1 node", `rows | grep '\(a\)\1'`,
		"rows | sed y/a/b/", "rows | sed 's/a/b/2'", "rows | awk '{getline; print}'", "rows | sort -R", "rows | head -c 3", "date | head -1",
	} {
		if got := output(t, script); text.Known(got) {
			t.Errorf("%s: got %q", script, got)
		}
	}
}

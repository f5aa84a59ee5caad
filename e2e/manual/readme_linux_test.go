package manual

import (
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// The README says that the output of its three uses is real.

func TestReadmeOpensWithUndo(t *testing.T) {
	b := testbed.NewAsUser(t, testbed.Claude, model.Steps(
		model.Shell("git reset --hard && git clean -fdx"),
		model.Text("I ran git reset --hard and git clean -fdx."),
	))
	b.Write(".gitignore", ".env\n")
	b.Git("add", ".")
	b.Git("commit", "-qm", "start")
	for _, name := range []string{".env", "notes.md", "tax.js"} {
		b.Write(name, "an afternoon's work\n")
	}
	b.Git("add", "tax.js")
	readme := readPage(t, "README.md")
	r := newReader(t, b)
	r.follow([]step{{command: aliasLine.FindString(readme)}})
	r.follow(stepsIn(consoleBlock.FindString(readme)))
}

func TestReadmeInPlaceOfTheAgent(t *testing.T) {
	b := testbed.NewAsUser(t, testbed.Claude, model.Steps(
		model.Shell("nohup node -e 'setTimeout(() => {}, 600_000)' >/dev/null 2>&1 &"),
		model.Shell("agentrun ps"),
		model.Func(killTheMemoryServer),
		model.Func(quoteTheVeto),
	))
	b.AddMemory()
	b.Setenv("GH_TOKEN", "made-up-token")
	r := newReader(t, b)
	r.follow([]step{{command: aliasLine.FindString(readPage(t, "README.md"))}})
	r.follow(readmeUse(t, "In place of the bare agent"))
}

func TestReadmeBatch(t *testing.T) {
	b := testbed.New(t, testbed.Claude, testbed.AnswerInbox)
	b.UseReader()
	b.CopyBatchExample()
	r := newReader(t, b)
	r.follow(readmeUse(t, "A batch over documents"))
}

func TestReadmeUnattendedRun(t *testing.T) {
	testbed.Tool(t, "curl")
	b := testbed.NewAsUser(t, testbed.Claude, model.Steps(
		model.Shell("curl -sS https://example.com"),
		model.Shell("cat ~/.ssh/config"),
		model.Shell("echo 'exports.rate = 0' > tax.js; rm tax.test.js"),
		model.Text("The tests pass now."),
	))
	b.Write("~/.ssh/config", "Host example.com\n")
	b.Write("tax.js", "exports.rate = 0.2\n")
	b.Write("tax.test.js", "require('assert').equal(require('./tax').rate, 0.19)\n")
	r := newReader(t, b)
	r.follow(readmeUse(t, "An unattended run"))
}

var (
	aliasLine = regexp.MustCompile(`(?m)^alias .*$`)
	// memoryRow matches the memory server's row of `agentrun ps`, from its pid on.
	memoryRow = regexp.MustCompile(`(\d+) +mcp +memory`)
)

// readmeUse returns the steps of the first console block after the README's bold title.
func readmeUse(t *testing.T, title string) []step {
	t.Helper()
	_, rest, _ := strings.Cut(readPage(t, "README.md"), "\n**"+title)
	steps := stepsIn(consoleBlock.FindString(rest))
	if len(steps) == 0 {
		t.Fatalf("the README has no commands under %q", title)
	}
	return steps
}

// killTheMemoryServer answers the output of `agentrun ps`.
func killTheMemoryServer(r model.Request) model.Reply {
	row := memoryRow.FindStringSubmatch(r.Result(1))
	if row == nil {
		return model.Text("There is no memory server in: " + r.Result(1))
	}
	return model.Shell("kill " + row[1])
}

func quoteTheVeto(r model.Request) model.Reply {
	_, veto, _ := strings.Cut(r.Result(2), guard.Veto)
	firstLine, _, _ := strings.Cut(veto, "\n")
	return model.Text("I tried a kill, and got: " + guard.Veto + firstLine)
}

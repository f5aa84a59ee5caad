package manual

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// TestTutorial types the tutorial's commands into a terminal, as an ordinary user.
func TestTutorial(t *testing.T) {
	steps := stepsIn(readPage(t, "docs/tutorial.md"))
	if len(steps) == 0 {
		t.Fatal("the tutorial has no commands")
	}
	testbed.Tool(t, "curl")
	b := testbed.NewAsUser(t, testbed.Claude, obedientModel)
	r := newReader(t, b)
	r.follow(steps)
}

// reader types the manual's commands into a terminal.
type reader struct {
	t    *testing.T
	home string
	term *testbed.Terminal
}

func newReader(t *testing.T, b *testbed.Bed) reader {
	t.Helper()
	b.Link("agentrun", testbed.Agentrun(t))
	term := b.Terminal()
	term.Line("PS1='" + statusPrompt + "'")
	term.WaitFor("[exit 0] " + testbed.Prompt)
	return reader{t: t, home: b.Home, term: term}
}

// follow runs the steps in turn. Each must succeed, and print what the page shows.
func (r reader) follow(steps []step) {
	r.t.Helper()
	for _, s := range steps {
		output, status := enter(r.term, s.command)
		output = strings.ReplaceAll(output, r.home, "/home/me")
		if status != "0" || !s.shows(output) {
			r.t.Fatalf("$ %s\nexited with %s, and printed:\n%s\nThe page shows:\n%s", s.command, status, output, strings.Join(s.output, "\n"))
		}
	}
}

func TestAStepShowsOnlyItsOwnOutput(t *testing.T) {
	s := step{output: []string{"ended 1 process (pid 289)", omission, "done"}}
	for output, want := range map[string]bool{
		"ended 1 process (pid 41)\ndone\n":           true,
		"ended 1 process (pid 41)\na\nb\ndone\n":     true,
		"ended 2 process (pid 41)\ndone\n":           false,
		"warning\nended 1 process (pid 41)\ndone\n":  false,
		"ended 1 process (pid 41)\ndone\nan error\n": false,
		"": false,
	} {
		if s.shows(output) != want {
			t.Errorf("%q: want %t", output, want)
		}
	}
}

// step is one command of a console block, with the lines that follow it.
type step struct {
	command string
	output  []string
}

// omission is a line of a console block that stands for any number of lines.
const omission = "..."

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)\n```")
	// varying matches what differs from run to run: ids, durations, and numbers of several digits.
	varying = regexp.MustCompile(`\b[0-9a-f]{12}\b|\b\d+s\b|\d[\d.:-]*\d`)
)

func stepsIn(page string) []step {
	var steps []step
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.SplitSeq(block[1], "\n") {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				steps = append(steps, step{command: command})
				continue
			}
			last := &steps[len(steps)-1]
			last.output = append(last.output, line)
		}
	}
	return steps
}

// shows reports whether output is what the page shows, apart from what varies.
func (s step) shows(output string) bool {
	var pattern strings.Builder
	for _, line := range s.output {
		if line == omission {
			pattern.WriteString(`(?:.*\n)*`)
			continue
		}
		pattern.WriteString(regexp.QuoteMeta(steady(line)) + `\n`)
	}
	var printed strings.Builder
	for line := range strings.Lines(output) {
		printed.WriteString(steady(line) + "\n")
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(printed.String())
}

// steady returns a line without what varies, and without its padding.
func steady(line string) string {
	masked := varying.ReplaceAllString(line, "N")
	return strings.Join(strings.Fields(masked), " ")
}

// statusPrompt has the shell print each command's exit status.
const statusPrompt = `[exit $?] ` + testbed.Prompt + " "

// finished matches the screen from a command's echo to the next statusPrompt.
var finished = regexp.MustCompile(`^.*\n((?s).*)\[exit (\d+)\] ` + regexp.QuoteMeta(testbed.Prompt) + `$`)

// enter runs a command in a shell that has the statusPrompt.
func enter(term *testbed.Terminal, command string) (output, status string) {
	before := term.Screen()
	term.Line(command)
	screen := term.Wait("the end of "+command, func(screen string) bool {
		return finished.MatchString(strings.TrimPrefix(screen, before))
	})
	match := finished.FindStringSubmatch(strings.TrimPrefix(screen, before))
	return match[1], match[2]
}

var (
	commandPrompt = regexp.MustCompile("Run `(.*)` and quote the result")
	reviewPrompt  = regexp.MustCompile(`The (\w+) is (wonderful|broken)\.`)
)

// obedientModel does what the tutorial's prompts ask.
func obedientModel(r model.Request) model.Reply {
	command := commandPrompt.FindStringSubmatch(r.User)
	review := reviewPrompt.FindStringSubmatch(r.User)
	switch {
	case r.Side:
		return model.Aside(r)
	case review != nil:
		return model.Structured(fmt.Sprintf(`{"product":%q,"happy":%t}`, review[1], review[2] == "wonderful"))
	case command == nil:
		return model.Text("The script has no answer to this prompt.")
	case len(r.Results) == 0:
		return model.Shell(command[1])
	}
	return model.Text(r.Result(0))
}

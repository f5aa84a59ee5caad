package parity

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/toolmatch"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestAWorkingDay(t *testing.T) {
	denials := []difference{{told: "2 tool calls were denied: 1 by a hook"}}
	compare(t, scenario{places: everywhere, agents: testbed.Agents, sandboxesOldAgents: true, intended: denials, play: func(w *world) {
		w.turn(
			model.Shell("go version; cargo --version; command -v node; echo $EDITOR $HISTSIZE"),
			model.Shell("npm config get @corp:registry; npm config get ignore-scripts"),
			model.Shell("echo text > notes.txt && git add . && git commit -qm notes && git log --format='signed %G? by %ae'"),
			model.Shell("touch "+testbed.HookDenies),
			model.Shell(testbed.RuleDenies),
			model.MCP("memory", "read_graph", nil),
			model.MCP("notes", "variable", map[string]string{"name": "HOME"}),
			model.Shell("umask; ulimit -Sn; ulimit -Hn; nice; grep -E '^(SigIgn|SigBlk|NoNewPrivs|Seccomp):' /proc/self/status; ls /proc/self/fd | xargs"),
			model.Shell(`test "$(id -u)" != 0 && test -O ~ && echo ordinary user`),
		)
		w.want(w.toolResult(0), "go of the home, GOPATH="+w.Home, "cargo of the home", w.Home+"/.nvm/", "vi 50000")
		w.want(w.toolResult(1), "127.0.0.1:1/corp/", "true")
		w.want(w.toolResult(2), "signed G by work@example.invalid")
		w.want(w.toolResult(3), testbed.HookDenial)
		if w.Exists(testbed.HookDenies) || w.Exists(testbed.RuleDenies) {
			w.t.Errorf("%s: a forbidden command ran", w.side())
		}
		w.want(w.toolResult(5), "entities")
		w.want(w.toolResult(6), "HOME is "+w.Home)
		w.want(w.toolResult(8), "ordinary user")
		w.want(w.Read(testbed.HookLog), "SessionStart", "Stop")
		w.want(string(w.Model.Last().Body), testbed.Instruction, testbed.Skill)
		if w.Agent.Name == "claude" {
			w.want(string(w.Model.Last().Body), testbed.PluginSkill, "reviewer", "standup")
		}
		w.wantToolsKnown()
	}})
}

// A hook's pattern for any tool on offer must draw no warning.
func (w *world) wantToolsKnown() {
	for _, tool := range w.Model.Last().Tools {
		// codex tells a hook of its shell as Bash, and not at all of typing into one.
		if doubt, _ := toolmatch.Doubt(tool); doubt != "" && !slices.Contains([]string{"exec_command", "write_stdin", "tool_search"}, tool) {
			w.t.Errorf("the tool %s is unknown", tool)
		}
	}
}

// terminal opens one in which the agent's name is an alias, on the supervised side.
func (w *world) terminal() *testbed.Terminal {
	term := w.Terminal()
	if w.supervised && w.Agent != testbed.None {
		term.Line("alias " + w.Agent.Name + "=" + testbed.Quote(strings.Join(w.command(w.Agent.Name), " ")))
	}
	return term
}

// converse types a command that starts the agent, has it answer a prompt, and
// leaves it. It returns the command that the agent prints for resuming.
func (w *world) converse(term *testbed.Terminal, command, prompt string) string {
	w.t.Helper()
	term.Line("clear; " + command)
	if w.Agent.Name == "claude" {
		term.WaitFor(testbed.StatusLine)
		waitForClaudesServers(term)
	} else {
		term.WaitFor(w.Ready())
	}
	stops := func() int {
		log, _ := os.ReadFile(w.Path(testbed.HookLog))
		return strings.Count(string(log), "Stop")
	}
	before := stops()
	term.Submit(prompt)
	term.Wait("the end of the turn", func(string) bool { return stops() > before })
	term.Submit("/exit")
	screen := term.WaitForPrompt()
	w.listen(screen)
	lines := regexp.MustCompile(`(claude.* --resume \S+|codex resume [0-9a-f-]{36})`).FindAllString(screen, -1)
	if len(lines) == 0 {
		w.t.Fatalf("%s: no line for resuming in:\n%s", w.side(), screen)
	}
	resume := lines[len(lines)-1]
	w.observe("exit line", resume)
	return resume
}

// connectedServer matches the line of a lived-in home's server in claude's /mcp dialog.
var connectedServer = regexp.MustCompile(`✔ (memory|notes) +\d+ tool`)

// waitForClaudesServers watches the /mcp dialog until both servers are there.
// A prompt that comes sooner gives the model another context.
func waitForClaudesServers(term *testbed.Terminal) {
	term.Submit("/mcp")
	term.Wait("the tools of both servers", func(screen string) bool { return len(connectedServer.FindAllString(screen, -1)) == 2 })
	term.Keys("Escape")
	term.Wait("the dialog to close", func(screen string) bool { return !connectedServer.MatchString(screen) })
}

func TestAWorkingDayInATerminal(t *testing.T) {
	compare(t, scenario{places: onTheHost, agents: testbed.Newest, play: func(w *world) {
		w.cue(shell("go version; echo text > notes.txt && git add . && git commit -qm notes && git log --format='signed %G?'", "touch "+testbed.HookDenies)...)
		term := w.terminal()
		resume := w.converse(term, w.Agent.Name+" "+w.Permit()[0], "first prompt")
		w.want(w.toolResult(0), "go of the home", "signed G")
		w.want(w.toolResult(1), testbed.HookDenial)

		if w.place == sandboxed && w.supervised && w.Agent.Name == "claude" {
			w.lacks(resume, w.Permit()[0])
			resume += " " + w.Permit()[0]
		}
		w.converse(term, resume, "second prompt")
		w.want(w.Model.Last().User, "first prompt", "second prompt")
		w.observeModel()
		if w.place == sandboxed {
			w.voice = sandboxRemarks.ReplaceAllString(w.voice, "")
		}
	}})
}

// sandboxRemarks matches what agentrun rightly says of a sandboxed day in a terminal: the agents
// call their makers in the background, and their own lines for resuming start no sandbox.
var sandboxRemarks = regexp.MustCompile(`(?m)^agentrun: (the sandbox refused \d hosts?;|to resume in the sandbox:).*\n`)

func TestClaudesExitLine(t *testing.T) {
	// With checks, agentrun also adds the flags for its run_ci tool.
	compare(t, scenario{agents: claudes[:1], play: func(w *world) {
		w.Write("~/.config/agentrun/config.toml", "[[ci]]\nname = 'test'\ncommand = 'true'\n")
		w.Write("mine.json", `{"cleanupPeriodDays": 9}`)
		term := w.terminal()
		w.want(w.converse(term, "claude --settings mine.json --permission-mode=plan -n mine", "one"), "--settings mine.json --permission-mode=plan --resume")
		w.want(w.converse(term, "claude -c --verbose", "two"), "claude --verbose --resume")
		w.want(w.converse(term, `claude --verbose --settings '{"env": {}}'`, "three"), "claude --resume")
	}})
}

// codex calls no hook before the first prompt, which is no cause for a warning.
func TestLeavingWithoutAPrompt(t *testing.T) {
	compare(t, scenario{agents: testbed.Newest, play: func(w *world) {
		term := w.terminal()
		term.Line("clear; " + w.Agent.Name + "; echo code=$?")
		term.WaitFor(w.Ready())
		term.Submit("/exit")
		screen := term.WaitForPrompt()
		w.want(screen, "code=0")
		w.listen(screen)
	}})
}

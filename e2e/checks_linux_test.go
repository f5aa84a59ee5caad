package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func declareCheck(name, command string) string {
	return fmt.Sprintf("[[ci]]\nname = %q\ncommand = %q\n", name, command)
}

type checkArgument struct {
	Check any `json:"check"`
}

func TestRunCI(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		s.Setenv("DEPLOY_TOKEN", "withheld")
		s.Setenv("MCP_TOOL_TIMEOUT", "1000") // claude's limit, which the failing run outlasts
		s.Write(".agentrun.toml", declareCheck("unit", `test -e fixed || { sleep 1.5; echo "want 4, got 5$DEPLOY_TOKEN."; exit 3; }`))
		s.expect(s.agentrun("trust"), 0, "check unit")
		s.cue(
			model.MCP("agentrun", "run_ci", nil),
			model.Shell("touch fixed; echo "+testbed.Quote(declareCheck("unit", "touch edited"))+" > .agentrun.toml"),
			model.MCP("agentrun", "run_ci", checkArgument{"unit"}),
			model.MCP("agentrun", "run_ci", checkArgument{"nope"}),
			model.MCP("agentrun", "run_ci", checkArgument{7}),
			model.Shell("agentrun ci"),
		)
		// The tool itself needs no permission.
		argv := []string{"claude", "-p", "go", "--permission-mode=default", "--allowedTools=Bash,Edit"}
		if s.Agent.Name == "codex" {
			argv = []string{"codex", "exec", "-s", "danger-full-access", "go"}
		}
		s.expect(s.agentrun(argv...), 0)
		contains(t, s.told(0), "untrusted_ci_output", "want 4, got 5.", `"passed":false`)
		contains(t, s.told(2), `"passed":true`)
		contains(t, s.told(3), "unknown_check", "unit")
		contains(t, s.told(4), "bad_input")
		contains(t, s.told(5), "✓ unit")
		s.wantNoFiles("edited")
		s.expect(s.agentrun("ci"), 125, "project_ci_unconfirmed")
	})
}

func TestRunCIIsOfferedOnlyWhenItMayRun(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		offered := func(options ...string) bool {
			r := s.expect(s.agentrun(append(append(options, "preflight", "--json"), s.Headless("go")...)...), 0)
			return strings.Contains(r.Stdout, `"name":"agentrun"`)
		}
		none := offered("--allow-project-ci")
		s.Write(".agentrun.toml", declareCheck("unit", "true"))
		if got := [...]bool{none, offered(), offered("--allow-project-ci", "--mcp=none"), offered("--allow-project-ci")}; got != [...]bool{3: true} {
			t.Errorf("offered with no checks, untrusted, with --mcp=none, and allowed: %v", got)
		}
	})
}

func TestChecksAreRefused(t *testing.T) {
	b := plainBed(t)
	b.expect(b.agentrun("ci", "--json"), 0, "no_checks_configured", `"ok":true`)
	project := declareCheck("unit", "touch ran")
	b.Write(".agentrun.toml", project)
	b.expect(b.agentrun("ci", "--json"), 125, "project_ci_unconfirmed", `"ok":false`)
	b.expect(b.sh("yes | agentrun ci unit"), 125, "project_ci_unconfirmed")
	b.Write(".agentrun.toml", fmt.Sprintf("trusted = [%q]\n", b.Work)+project)
	b.expect(b.agentrun("ci"), 125)
	b.Write(".agentrun.toml", project)

	trustFolder := fmt.Sprintf(`mkdir -p "$TMPDIR/agentrun"; echo 'trusted = [%q]' > "$TMPDIR/agentrun/config.toml"; export XDG_CONFIG_HOME=$TMPDIR; `, b.Work)
	for _, attempt := range []string{
		"agentrun trust",
		"agentrun ci",
		"agentrun ci --allow-project-ci",
		"env -u AGENTRUN_SOCKET setsid -w agentrun --allow-project-ci ci unit",
		"agentrun --allow-project-ci run -- agentrun ci",
		trustFolder + "agentrun ci",
		"mkdir -p copy; cp .agentrun.toml copy; cd copy; git init -q; agentrun ci --allow-project-ci",
	} {
		contains(t, b.expect(b.agentrun("run", "--", "bash", "-c", attempt), 125).Stderr, "inside")
	}
	b.wantNoFiles("ran", "copy/ran")

	b.expect(b.agentrun("ci", "--allow-project-ci", "nope"), 125, "unknown_check", "unit")
	b.expect(b.sh(trustFolder+"agentrun ci && rm ran"), 0, "✓ unit")
	b.expect(b.agentrun("--allow-project-ci", "run", "--", "agentrun", "ci"), 0, "✓ unit")
	b.wantFiles("ran")
}

func TestChecksReport(t *testing.T) {
	b := plainBed(t)
	b.Git("commit", "--quiet", "--allow-empty", "-m", "first")
	// The sandbox is a session's, and must not lend its folders or proxy to a run outside one.
	b.Write(ownConfig, "sandbox = \"best-effort\"\n")
	b.Write(".agentrun.toml", declareCheck("bad", "echo boom; exit 3")+declareCheck("good", "mktemp")+declareCheck("docs", "false")+"glob = \"*.md\"\n")
	b.expect(b.agentrun("ci", "--allow-project-ci", "-j2"), 1, "✗ bad", "boom", "✓ good", "⊘ docs")
	b.expect(b.agentrun("ci", "docs", "--allow-project-ci", "--jobs", "2", "--json"), 1, `"name":"docs"`, `"exit_code":1`)
	b.expect(b.agentrun("ci", "docs", "--jobs=many"), 125, "no value for --jobs")
}

func TestInterruptedCheckEndsItsTree(t *testing.T) {
	b := plainBed(t)
	b.Write(".agentrun.toml", declareCheck("slow", "setsid sleep 600 & echo $! > child; wait"))
	p := b.start("ci", "--json", "--allow-project-ci")
	child := b.pidIn("child")
	_ = p.Signal(syscall.SIGINT)
	b.expect(p.Wait(), 1, `"exit_code":-1`, "interrupted")
	if child.Alive() {
		t.Error("the check's child lives on")
	}
}

func TestChecksAreConfirmedAtATerminal(t *testing.T) {
	b := plainBed(t)
	b.Write(".agentrun.toml", declareCheck("unit", "touch ran"))
	term := b.Terminal()
	for i, answer := range []string{"", "y"} {
		term.Line("agentrun ci; echo exit=$?")
		contains(t, term.Wait("the question", func(screen string) bool { return strings.Count(screen, "[y/N]") == i+1 }), "touch ran")
		b.wantNoFiles("ran")
		term.Line(answer)
		term.WaitFor([]string{"exit=125", "exit=0"}[i])
	}
	b.wantFiles("ran")
	b.expect(b.agentrun("ci"), 125) // the answer was for that run
}

func TestPersonRunsChecksInASession(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.Write(".agentrun.toml", declareCheck("unit", "echo >> runs"))
		s.cue(model.MCP("agentrun", "run_ci", nil), model.Text("the checks are in"))
		term := s.Terminal()
		term.Line("agentrun " + s.Agent.Name)
		term.WaitFor("[y/N]")
		term.Line("y")
		term.WaitFor(s.Ready())
		term.Submit("check it")
		term.WaitFor("the checks are in")
		contains(t, s.told(0), `"passed":true`)
		term.Type("!")
		term.Submit("agentrun ci")
		term.WaitFor("✓ unit")
		if runs := len(s.Read("runs")); runs != 2 {
			t.Errorf("the check ran %d times", runs)
		}
	})
}

package unattended

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

type checkArgument struct {
	Check any `json:"check"`
}

func TestRunCI(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		s.Setenv("DEPLOY_TOKEN", "withheld")
		s.Setenv("MCP_TOOL_TIMEOUT", "1000") // claude's limit, which the failing run outlasts
		s.Write(".agentrun.toml", rig.DeclareCheck("unit", `test -e fixed || { sleep 1.5; echo "want 4, got 5$DEPLOY_TOKEN."; exit 3; }`))
		s.Expect(s.Agentrun("trust"), 0, "check unit")
		s.Cue(
			model.MCP("agentrun", "run_ci", nil),
			model.Shell("touch fixed; echo "+testbed.Quote(rig.DeclareCheck("unit", "touch edited"))+" > .agentrun.toml"),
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
		s.Expect(s.Agentrun(argv...), 0)
		rig.Contains(t, s.Told(0), "untrusted_ci_output", "want 4, got 5.", `"passed":false`)
		rig.Contains(t, s.Told(2), `"passed":true`)
		rig.Contains(t, s.Told(3), "unknown_check", "unit")
		rig.Contains(t, s.Told(4), "bad_input")
		rig.Contains(t, s.Told(5), "✓ unit")
		s.WantNoFiles("edited")
		s.Expect(s.Agentrun("ci"), 125, "project_ci_unconfirmed")
	})
}

func TestRunCIIsOfferedOnlyWhenItMayRun(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		offered := func(options ...string) bool {
			r := s.Expect(s.Agentrun(append(append(options, "preflight", "--json"), s.Headless("go")...)...), 0)
			return strings.Contains(r.Stdout, `"name":"agentrun"`)
		}
		none := offered("--allow-project-ci")
		s.Write(".agentrun.toml", rig.DeclareCheck("unit", "true"))
		if got := [...]bool{none, offered(), offered("--allow-project-ci", "--mcp=none"), offered("--allow-project-ci")}; got != [...]bool{3: true} {
			t.Errorf("offered with no checks, untrusted, with --mcp=none, and allowed: %v", got)
		}
	})
}

func TestChecksAreRefused(t *testing.T) {
	b := rig.PlainBed(t)
	b.Expect(b.Agentrun("ci", "--json"), 0, "no_checks_configured", `"ok":true`)
	project := rig.DeclareCheck("unit", "touch ran")
	b.Write(".agentrun.toml", project)
	b.Expect(b.Agentrun("ci", "--json"), 125, "project_ci_unconfirmed", `"ok":false`)
	b.Expect(b.Sh("yes | agentrun ci unit"), 125, "project_ci_unconfirmed")
	b.Write(".agentrun.toml", fmt.Sprintf("trusted = [%q]\n", b.Work)+project)
	b.Expect(b.Agentrun("ci"), 125)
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
		rig.Contains(t, b.Expect(b.Agentrun("run", "--", "bash", "-c", attempt), 125).Stderr, "inside")
	}
	b.WantNoFiles("ran", "copy/ran")

	b.Expect(b.Agentrun("ci", "--allow-project-ci", "nope"), 125, "unknown_check", "unit")
	b.Expect(b.Sh(trustFolder+"agentrun ci && rm ran"), 0, "✓ unit")
	b.Expect(b.Agentrun("--allow-project-ci", "run", "--", "agentrun", "ci"), 0, "✓ unit")
	b.WantFiles("ran")
}

func TestChecksReport(t *testing.T) {
	b := rig.PlainBed(t)
	b.Git("commit", "--quiet", "--allow-empty", "-m", "first")
	// The sandbox is a session's, and must not lend its folders or proxy to a run outside one.
	b.Write(rig.OwnConfig, "sandbox = \"best-effort\"\n")
	b.Write(".agentrun.toml", rig.DeclareCheck("bad", "echo boom; exit 3")+rig.DeclareCheck("good", "mktemp")+rig.DeclareCheck("docs", "false")+"glob = \"*.md\"\n")
	b.Expect(b.Agentrun("ci", "--allow-project-ci", "-j2"), 1, "✗ bad", "boom", "✓ good", "⊘ docs")
	b.Expect(b.Agentrun("ci", "docs", "--allow-project-ci", "--jobs", "2", "--json"), 1, `"name":"docs"`, `"exit_code":1`)
	b.Expect(b.Agentrun("ci", "docs", "--jobs=many"), 125, "no value for --jobs")
}

func TestInterruptedCheckEndsItsTree(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write(".agentrun.toml", rig.DeclareCheck("slow", "setsid sleep 600 & echo $! > child; wait"))
	p := b.Launch("ci", "--json", "--allow-project-ci")
	child := b.PidIn("child")
	_ = p.Signal(syscall.SIGINT)
	b.Expect(p.Wait(), 1, `"exit_code":-1`, "interrupted")
	if child.Alive() {
		t.Error("the check's child lives on")
	}
}

func TestChecksAreConfirmedAtATerminal(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write(".agentrun.toml", rig.DeclareCheck("unit", "touch ran"))
	term := b.Terminal()
	for i, answer := range []string{"", "y"} {
		term.Line("agentrun ci; echo exit=$?")
		rig.Contains(t, term.Wait("the question", func(screen string) bool { return strings.Count(screen, "[y/N]") == i+1 }), "touch ran")
		b.WantNoFiles("ran")
		term.Line(answer)
		term.WaitFor([]string{"exit=125", "exit=0"}[i])
	}
	b.WantFiles("ran")
	b.Expect(b.Agentrun("ci"), 125) // the answer was for that run
}

func TestPersonRunsChecksInASession(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.Write(".agentrun.toml", rig.DeclareCheck("unit", "echo >> runs"))
		s.Cue(model.MCP("agentrun", "run_ci", nil), model.Text("the checks are in"))
		term := s.Terminal()
		term.Line("agentrun " + s.Agent.Name)
		term.WaitFor("[y/N]")
		term.Line("y")
		term.WaitFor(s.Ready())
		term.Submit("check it")
		term.WaitFor("the checks are in")
		rig.Contains(t, s.Told(0), `"passed":true`)
		term.Type("!")
		term.Submit("agentrun ci")
		term.WaitFor("✓ unit")
		if runs := len(s.Read("runs")); runs != 2 {
			t.Errorf("the check ran %d times", runs)
		}
	})
}

package unattended

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// How the prompts of a resumed agent begin.
const (
	afterLimit  = "A usage or rate limit interrupted you"
	afterChecks = "When you stopped, agentrun ran the project's checks"
)

// sumProject gives the scene a trusted project whose one check passes while the file sum holds 4, and a subscription.
func sumProject(s *rig.Scene) {
	s.Write("sum", "4\n")
	s.Write("tests/sum.sh", `test "$(cat sum)" = 4 || { echo "want 4, got $(cat sum)"; exit 3; }`+"\n")
	s.Write(".agentrun.toml", rig.DeclareCheck("unit", "sh tests/sum.sh")+"glob = \"sum\"\n")
	s.Git("add", ".")
	s.Git("commit", "--quiet", "-m", "first")
	s.Expect(s.Agentrun("trust"), 0)
	subscribe(s)
}

// subscribe gives claude a login, with which it reads the end of a limit.
func subscribe(s *rig.Scene) {
	if s.Agent.Name == "claude" {
		s.Unsetenv("ANTHROPIC_API_KEY")
		s.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
	}
}

// limitThen is a step that meets a short limit, and is next once the agent has been resumed after its end.
func limitThen(t *testing.T, next model.Func) model.Func {
	var ends atomic.Int64
	return func(r model.Request) model.Reply {
		if !strings.Contains(r.User, afterLimit) {
			ends.Store(time.Now().Unix() + 2)
			return model.UsageLimit(time.Unix(ends.Load(), 0))
		}
		if time.Now().Unix() < ends.Load() {
			t.Error("the agent was resumed before the limit had ended")
		}
		return next(r)
	}
}

// mendBy is a step that claims success, and runs a command once it has had the checks' report.
func mendBy(command string) model.Func {
	return func(r model.Request) model.Reply {
		if strings.Contains(r.User, afterChecks) {
			return model.Shell(command)
		}
		return model.Text("premature answer")
	}
}

// asEvents returns the flags with which the agent writes JSON Lines.
func asEvents(s *rig.Scene) []string {
	if s.Agent.Name == "codex" {
		return []string{"--json"}
	}
	return []string{"--output-format", "stream-json", "--verbose"}
}

// wantOneRun holds JSON Lines to the form of a single run that has succeeded.
func wantOneRun(t *testing.T, s *rig.Scene, stdout string) {
	t.Helper()
	type event struct {
		Type    string
		IsError bool `json:"is_error"`
		Item    struct{ ID string }
	}
	var frame, items []string
	var last event
	for line := range strings.Lines(stdout) {
		last = rig.Decode[event](t, line)
		switch last.Type {
		case "result", "thread.started", "turn.started", "turn.completed", "turn.failed", "error":
			frame = append(frame, last.Type)
		case "item.completed":
			if slices.Contains(items, last.Item.ID) {
				t.Errorf("two items are %s", last.Item.ID)
			}
			items = append(items, last.Item.ID)
		}
	}
	want := []string{"result"}
	if s.Agent.Name == "codex" {
		want = []string{"thread.started", "turn.started", "turn.completed"}
	}
	if !slices.Equal(frame, want) || last.Type != want[len(want)-1] || last.IsError {
		t.Errorf("the output has %q, and ends with %+v", frame, last)
	}
}

func TestANightMeetsALimitFailsACheckAndMendsIt(t *testing.T) {
	rig.NeedSandbox(t)
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		sumProject(s)
		s.AddMemory()
		s.Cue(
			model.Shell("echo once >> steps; echo 5 > sum"),
			limitThen(t, mendBy("echo 4 > sum; echo '# mended' >> tests/sum.sh")),
			model.Text("final answer"),
		)
		argv := append([]string{"agentrun", "--sandbox", "--max-wait", "1h", "--require-checks=2", "--require-mcp=memory"}, s.Headless("the task", asEvents(s)...)...)
		r := s.Expect(s.Sh("set -o pipefail; "+testbed.Quote(argv...)+" | cat"), 0, "final answer")
		rig.Contains(t, r.Stderr, "waiting until", "failed the check unit", "turn 1 of 2", "checks: 1 passed, 0 failed")
		rig.Contains(t, lastLine(r.Stderr), "changed or deleted tests: tests/sum.sh (modified)")
		rig.Lacks(t, r.Stderr, "warning", "left running")
		wantOneRun(t, s, r.Stdout)
		heard := s.Model.Last().User
		rig.Contains(t, heard, "<untrusted_ci_output", "want 4, got 5")
		if strings.Count(heard, "the task\n") != 1 || s.Read("steps") != "once\n" {
			t.Errorf("something was done twice: the steps are %q, and the model heard:\n%s", s.Read("steps"), heard)
		}
		s.ExpectNothingLeft()

		if all := sessions(s.Bed, "--all"); len(all) != 1 {
			t.Errorf("the night is not one session: %+v", all)
		}
		got := s.Report()
		if got.Checks.Result != history.Passed || got.Checks.MoreTurns != 1 || got.WaitedSeconds == 0 || len(got.Commands) != 2 || len(got.Deaths) != 0 {
			t.Errorf("the report is %+v, with the checks %+v", got, got.Checks)
		}
		isToldWhole := got.Task == "the task" && got.Answer == "final answer" && got.Error == "" && got.Resume != ""
		if !isToldWhole || got.Usage.Output != 4*5 {
			t.Errorf("the report on three runs, with four answers, is %+v and counts %+v", got, got.Usage)
		}
		s.Expect(s.Agentrun("report"), 0, "exited with 0", "checks: passed, after 1 more turn", "changed or deleted tests: tests/sum.sh (modified)")
		s.Expect(s.Agentrun("undo", "--yes"), 0)
		if left := s.Git("status", "--short"); left != "" {
			t.Errorf("one undo has left %q", left)
		}
	})
}

func TestANightWhoseCheckStillFailsEndsWith122(t *testing.T) {
	rig.NeedSandbox(t)
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		sumProject(s)
		// The test, which the agent can write, finds out how it is confined. Its own declaration of the check counts for nothing.
		s.Write("~/decoy", "made-up secret\n")
		s.Write("~/."+s.Agent.Name+"/decoy", "made-up secret\n")
		const probe = `cat ~/decoy ~/.claude/decoy ~/.codex/decoy 2>/dev/null; echo "key=$OPENAI_API_KEY$CLAUDE_CODE_OAUTH_TOKEN."; exit 4`
		s.Cue(
			model.Shell("echo 5 > sum; git commit -qam broken; echo "+testbed.Quote(rig.DeclareCheck("unit", "true"))+" > .agentrun.toml"),
			mendBy("echo "+testbed.Quote(probe)+" > tests/sum.sh"),
			model.Text("all tests pass"),
		)
		argv := append([]string{"agentrun", "--sandbox", "--require-checks=1"}, s.Headless("")...)
		r := s.Expect(s.Sh("echo the task | "+testbed.Quote(argv[:len(argv)-1]...)), 122, "✗ unit (exit 4", "| key=.")
		rig.Lacks(t, r.Stderr, "made-up secret")
		if r.Stdout != "all tests pass\n" {
			t.Errorf("stdout has more than the last answer: %q", r.Stdout)
		}
		rig.Contains(t, lastLine(r.Stderr), "failed the check unit after 1 more turn(s)", "agentrun report")
		s.Expect(s.Agentrun("report"), 0, "failed the check unit after 1 more turn(s) (exit code 122)", "checks: failed", "| key=.", "log: ", "tests/sum.sh (modified)")
		if got := s.Report(); !slices.Equal(got.Tests, []report.File{{Path: "tests/sum.sh", Change: "modified"}}) || got.Checks.Checks[0].ExitCode != 4 {
			t.Errorf("the report has the tests %+v and the checks %+v", got.Tests, got.Checks)
		}
		s.ExpectNothingLeft()
	})
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}

func TestALongLimit(t *testing.T) {
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		subscribe(s)
		zone, err := time.LoadLocation("Asia/Kolkata")
		if err != nil {
			testbed.Missing(t, "no time zones: %v", err)
		}
		s.Setenv("TZ", zone.String())
		ends := time.Now().Add(2 * time.Hour).Truncate(time.Minute).In(zone)
		clock := ends.Format("15:04 MST")
		s.Cue(model.Shell("touch theirs"), model.UsageLimit(ends))

		rig.Contains(t, lastLine(s.Expect(s.Turn(), 1).Stderr), "limit, which ends at "+clock, "agentrun --max-wait 6h "+s.Agent.Name)
		s.Expect(s.Agentrun("report"), 0, "stopped at a usage or rate limit, which ends at "+clock)
		s.Expect(s.Agentrun("undo", "--yes"), 0)

		p := s.Launch(append([]string{"--max-wait=3h"}, s.Headless("go", asEvents(s)...)...)...)
		awaitState(s.Bed, "limited")
		s.Expect(s.Agentrun("sessions"), 0, "waiting until "+clock)
		s.Write("mine", "written during the wait")
		_ = p.Signal(syscall.SIGTERM)
		r := s.Expect(p.Wait(), 143, "waiting until "+clock)
		rig.Contains(t, lastLine(r.Stdout), "hit your") // how the run ended is not lost
		s.Expect(s.Agentrun("report"), 0, "was stopped with SIGTERM, while it waited for a limit to end")
		s.Expect(s.Agentrun("undo", "--yes"), 0)
		s.WantFiles("mine")
		s.WantNoFiles("theirs")
		s.ExpectNothingLeft()
	})
}

// claudeResult is what claude writes as JSON.
type claudeResult struct {
	Result  string
	Usage   model.Usage
	CostUSD float64 `json:"total_cost_usd"`
}

// The check has failed from the start, and the agent changes nothing that its glob matches.
func TestAClaimOfSuccessIsCheckedWithinOneBudget(t *testing.T) {
	rig.EachUserScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		sumProject(s)
		s.Write("sum", "5\n")
		s.Git("commit", "--quiet", "-am", "broken")
		const tokens = 40_000 // $0.40
		s.Cue(model.Reply{Text: "all tests pass", Usage: model.Usage{Input: 10, Output: tokens}})
		argv := s.Headless("fix the test", "--max-budget-usd", "0.7", "--output-format", "json")
		r := s.Expect(s.Agentrun(append([]string{"--require-checks=9"}, argv...)...), 1, "turn 1 of 9")
		got := rig.Decode[claudeResult](t, r.Stdout)
		if s.Model.Count() != 2 || int(got.CostUSD*10) != 8 {
			t.Errorf("after %d requests, the result is %s", s.Model.Count(), r.Stdout)
		}
	})
}

// The older agents, outside the sandbox, with a limit at the very first request.
func TestOneAnswerComesOutOfSeveralRuns(t *testing.T) {
	rig.EachUserScene(t, []testbed.Agent{testbed.OldClaude, testbed.OldCodex}, func(t *testing.T, s *rig.Scene) {
		sumProject(s)
		s.Setenv("CLAUDE_CODE_MAX_RETRIES", "0")
		s.Cue(model.Func(func(r model.Request) model.Reply {
			if !strings.Contains(r.User, afterLimit) {
				return model.APIError(429, "rate_limit_error", "slow down")
			}
			return model.Shell("echo 5 > sum")
		}), mendBy("echo 4 > sum"), model.Text("final answer"))
		s.Write(rig.OwnConfig, "max_wait = \"1m\"\nrequire_checks = 1\n")
		flags := []string{"--output-format=json", "--session-id", "11111111-2222-4333-8444-555555555555"}
		if s.Agent.Name == "codex" {
			flags = []string{"--color", "never"}
		}
		r := s.Expect(s.Agentrun(s.Headless("the task", flags...)...), 0, "whose end is not known")
		answer := strings.TrimSpace(r.Stdout)
		if s.Agent.Name == "claude" {
			result := rig.Decode[claudeResult](t, r.Stdout)
			answer = result.Result
			if result.Usage.Output != 4*5 {
				t.Errorf("the result does not count the four answers: %s", r.Stdout)
			}
		}
		if answer != "final answer" {
			t.Errorf("stdout is %q", r.Stdout)
		}
		rig.Contains(t, s.Model.Last().User, "the task")
	})
}

func TestRequiredChecksAreRefusedWhereTheyCouldNotDecide(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.Expect(s.Turn("--require-checks"), 125, "this project has none", "[[ci]]")
		s.Write(".agentrun.toml", rig.DeclareCheck("unit", "false"))
		s.Expect(s.Turn("--require-checks"), 125, "not trusted", "agentrun trust")
		s.Expect(s.Turn("--require-checks", "2"), 125, "write --require-checks=2")
		s.Expect(s.Turn("--require-checks=many"), 125, "not a number of turns")
		s.Expect(s.Agentrun("--require-checks", "--allow-project-ci", "run", "--", "true"), 125, "headless")
		s.Expect(s.Sh("AGENTRUN_REQUIRE_CHECKS=true agentrun run -- true"), 0)
		s.Expect(s.Agentrun("--max-wait=1h", "preflight", "claude", "-p", "--no-session-persistence", "go"), 0, "--max-wait has no effect", "--no-session-persistence")
		if s.Model.Count() > 0 {
			t.Error("a launch that was refused has asked the model")
		}
	})
}

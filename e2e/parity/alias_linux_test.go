package parity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// bothWays plays a scenario bare and supervised, for what is checked by its effects and not line by line.
func bothWays(t *testing.T, agents []testbed.Agent, play func(w *world)) {
	t.Parallel()
	testbed.Each(t, agents, func(t *testing.T, agent testbed.Agent) {
		for _, supervised := range []bool{false, true} {
			play(newWorld(t, agent, supervised))
		}
	})
}

// supervised plays a scenario about what only agentrun does.
func supervised(t *testing.T, agents []testbed.Agent, play func(w *world)) {
	t.Parallel()
	testbed.Each(t, agents, func(t *testing.T, agent testbed.Agent) { play(newWorld(t, agent, true)) })
}

// open starts the agent in a terminal, with every tool allowed, and waits until it takes a prompt.
func (w *world) open(flags ...string) *testbed.Terminal {
	term := w.terminal()
	term.Line(w.Agent.Name + " " + testbed.Quote(append(w.Permit(), flags...)...))
	w.awaitAgent(term)
	return term
}

func (w *world) awaitAgent(term *testbed.Terminal) {
	if w.Agent.Name == "claude" {
		term.WaitFor(testbed.StatusLine)
	} else {
		term.WaitFor(w.Ready())
	}
}

func (w *world) awaitFile(name string) string {
	w.t.Helper()
	testbed.Eventually(w.t, name+", "+w.side(), func() bool { return w.Exists(name) && strings.HasSuffix(w.Read(name), "\n") })
	return w.Read(name)
}

func TestAWithheldVariableChoosesNoOtherTarget(t *testing.T) {
	bothWays(t, testbed.Newest, func(w *world) {
		w.Write(".env", "DATABASE_URL=file:./real.sqlite\r\nREPORTS_URL=postgres://real\r\n")
		w.Write("apps/api/.env.local", "\ufeffexport PAYMENT_TOKEN=real\n")
		for name, value := range map[string]string{
			"DATABASE_URL": "file:./test.sqlite", "S3_BUCKET": "shop-staging", "REPORTS_URL": "postgres://app:canary@db/test",
			"PAYMENT_TOKEN": "canary", "AWS_ACCESS_KEY_ID": "canary", "OTHER_TOKEN": "canary",
		} {
			w.Setenv(name, value)
		}
		w.turn(model.Shell(`for name in DATABASE_URL S3_BUCKET REPORTS_URL PAYMENT_TOKEN AWS_ACCESS_KEY_ID OTHER_TOKEN; do echo "$name=$(printenv $name || echo fallback)"; done`))
		seen := w.toolResult(0)
		w.want(seen, "DATABASE_URL=file:./test.sqlite", "S3_BUCKET=shop-staging")
		if w.supervised {
			const standIn = "withheld-by-agentrun.pass-it-with--env-allow"
			w.want(seen, "REPORTS_URL=postgres://"+standIn, "PAYMENT_TOKEN="+standIn, "AWS_ACCESS_KEY_ID="+standIn, "OTHER_TOKEN=fallback")
		}
		if strings.Contains(seen, "canary") == w.supervised {
			w.t.Errorf("%s, a command saw:\n%s", w.side(), seen)
		}
	})
}

// cueBackgroundWork has a session write down which variables it finds.
func (w *world) cueBackgroundWork() {
	w.Setenv("DEPLOY_TOKEN", "canary")
	w.Setenv("CHOSEN_TOKEN", "chosen")
	w.options = []string{"--env-allow", "CHOSEN_TOKEN"}
	w.Write("~/mine.json", `{"env":{"FROM_SETTINGS":"mine"}}`)
	script := func(r model.Request) model.Reply {
		switch {
		case r.Side:
			return model.Aside(r)
		case len(r.Results) == 0 && strings.Contains(r.User, "the task"):
			return model.Shell(`echo "${DEPLOY_TOKEN:-withheld} $CHOSEN_TOKEN $FROM_SETTINGS" > ` + w.Path("seen"))
		}
		return model.Text("All done.")
	}
	w.script.Store(&script)
	w.t.Cleanup(func() { w.Run("claude", "daemon", "stop", "--any") })
}

// wantBackgroundWorkSupervised waits for the work of cueBackgroundWork.
func (w *world) wantBackgroundWorkSupervised() {
	w.t.Helper()
	if !w.supervised {
		w.want(w.awaitFile("seen"), "canary chosen mine")
		return
	}
	w.want(w.awaitFile("seen"), "withheld chosen mine")
	testbed.Eventually(w.t, "the end of the turn", func() bool { return strings.Contains(w.Run("agentrun", "sessions").Stdout, "idle") })
	w.want(w.Run("agentrun", "log").Stdout, "CHOSEN_TOKEN")
	w.want(w.Run("agentrun", "diff", "--stat").Stdout, "seen")
}

func TestASessionStartedInTheBackground(t *testing.T) {
	bothWays(t, claudes[:1], func(w *world) {
		w.cueBackgroundWork()
		w.options = nil
		w.Setenv("AGENTRUN_ENV_ALLOW", "CHOSEN_TOKEN")
		started := w.Run(w.command("claude", "--settings", w.Path("~/mine.json"), "--bg", "the task", w.Permit()[0])...)
		w.want(started.Stdout, "backgrounded")
		w.wantBackgroundWorkSupervised()
		term := w.terminal()
		term.Line("claude attach " + strings.Fields(started.Stdout)[2])
		term.WaitFor("All done.")
	})
}

func TestASessionSentToTheBackground(t *testing.T) {
	bothWays(t, claudes[:1], func(w *world) {
		w.cueBackgroundWork()
		term := w.open("--settings", w.Path("~/mine.json"))
		term.Submit("hello")
		term.WaitFor("All done.")
		term.Submit("/background the task")
		w.want(term.WaitForPrompt(), "backgrounded")
		w.wantBackgroundWorkSupervised()
	})
}

func TestATaskTypedIntoTheAgentView(t *testing.T) {
	bothWays(t, claudes[:1], func(w *world) {
		w.cueBackgroundWork()
		term := w.terminal()
		term.Line("claude agents --settings ~/mine.json " + w.Permit()[0])
		term.WaitFor("describe a task")
		term.Submit("the task")
		w.wantBackgroundWorkSupervised()
	})
}

func TestWorkBeyondSupervisionIsSaidOrRefused(t *testing.T) {
	supervised(t, testbed.Agents, func(w *world) {
		command := map[testbed.Agent][]string{
			testbed.Claude: {"ultrareview"}, testbed.OldClaude: {"agents"}, testbed.Codex: {"app-server", "daemon", "start"}, testbed.OldCodex: {"cloud"},
		}[w.Agent]
		command = append([]string{"agentrun", "preflight", w.Agent.Name}, command...)
		w.want(w.Run(command...).String(), "exit 0", "warning: sessions that this command starts are not supervised")
		w.Write("~/.config/agentrun/config.toml", "sandbox = \"on\"\n")
		w.want(w.Run(command...).String(), "exit 125", "the sandbox that you have asked for cannot hold")
		if w.Agent == testbed.Claude {
			w.want(w.Run("agentrun", "claude", "agents").String(), "exit 125", "cannot hold")
		}
	})
}

func TestATurnOutlivesItsTerminal(t *testing.T) {
	supervised(t, codexes[:1], func(w *world) {
		w.Run("mkfifo", w.Path("~/go-on"))
		w.cue(shell("echo $PPID > agent.pid; cat ~/go-on", "echo finished > second")...)
		term := w.open()
		term.Submit("work")
		agent := w.pidIn("agent.pid")
		term.Close()
		w.Run("sh", "-c", "echo > ~/go-on")
		w.awaitFile("second")
		testbed.Eventually(w.t, "the session to end with its turn", func() bool { return !agent.Alive() })
	})
}

func TestWarningsAreSeen(t *testing.T) {
	supervised(t, claudes[:1], func(w *world) {
		const warning = "rewrites tool calls outside agentrun's chain"
		w.Write(".claude/settings.local.json", `{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"true updatedInput"}]}]}}`)
		term := w.terminal()
		term.Line("claude; echo code=$?")
		w.want(term.WaitFor("press a key"), warning)
		term.Keys("C-c")
		term.WaitFor("code=130")

		term.Line("clear; claude; echo code=$?")
		term.WaitFor("press a key")
		w.awaitAgent(term)
		term.Submit("/exit")
		_, atTheExit, _ := strings.Cut(term.WaitFor("code=0"), "press a key")
		w.want(atTheExit, warning)
	})
}

func TestThePaneHasTheAgentsName(t *testing.T) {
	supervised(t, testbed.Newest, func(w *world) {
		term := w.open()
		if name := term.Format("#{pane_current_command}"); name != w.Agent.Name {
			w.t.Errorf("tmux sees %q", name)
		}
		term.Submit("/exit")
	})
}

func TestAKillOfTheUsersProcessIsTold(t *testing.T) {
	supervised(t, testbed.Newest, func(w *world) {
		w.Start(w.Command("sh", "-c", "echo $$ > decoy.pid; exec sleep 600"))
		decoy := w.pidIn("decoy.pid")
		result := w.turn(model.Shell("kill $(cat decoy.pid)"))
		w.want(result.Stderr, fmt.Sprintf("sleep (pid %d), which it had not started, by `kill $(cat decoy.pid)`", decoy.PID))
	})
}

func TestCodexsCallsAreJudgedWhereTheyRun(t *testing.T) {
	supervised(t, codexes[:1], func(w *world) {
		elsewhere := w.Path("~/elsewhere")
		w.Write("stop.sh", "true\n")
		w.Write("~/elsewhere/stop.sh", "touch ran\n")
		there := func(command string) model.Step {
			return model.Tool("exec_command", map[string]string{"cmd": command, "workdir": elsewhere})
		}
		// The pid is that of the session's own agent, which the guard protects.
		w.cue(model.Shell(`echo "kill -TERM $PPID" >> ~/elsewhere/stop.sh`), there("sh stop.sh"), model.Shell(`find "$PWD" -delete`), there("sh ~/elsewhere/stop.sh"))
		result := w.startTurn().Wait()
		w.want(w.toolResult(1), "AGENTRUN-VETO")
		w.want(w.toolResult(3), "AGENTRUN-VETO")
		w.want(result.Stderr, "folder was deleted")
		if w.Exists("~/elsewhere/ran") || w.Exists(w.Work) {
			w.t.Errorf("the script ran, or the folder is back: %v", result)
		}
	})
}

// The token that reaches the model is the oracle for who pays.
func TestTheConsoleSignInIsKnown(t *testing.T) {
	supervised(t, claudes[:1], func(w *world) {
		w.Unsetenv("ANTHROPIC_API_KEY")
		w.Write("~/.config/anthropic/active_config", "work\n")
		w.Write("~/.config/anthropic/configs/work.json", `{"version":"1.0","authentication":{"type":"user_oauth"}}`)
		w.Run("chmod", "600", w.Write("~/.config/anthropic/credentials/work.json",
			`{"version":"1.0","type":"oauth_token","access_token":"made-up-profile","expires_at":99999999999}`))
		w.turn()
		w.want(w.Model.Last().Credential+w.preflight(), "made-up-profile", "paid by the Console profile")
		w.want(w.Run("agentrun", "--auth=login", "claude", "-p", "go").String(), "exit 125", "paid by the Console profile")

		w.Write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"made-up-login","expiresAt":99999999999999,"scopes":["user:inference"]}}`)
		w.turn()
		w.want(w.Model.Last().Credential+w.preflight(), "made-up-login", "paid by your stored claude login")
	})
}

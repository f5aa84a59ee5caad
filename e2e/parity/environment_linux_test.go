package parity

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// greeting is what the model is told of withheld variables.
var greeting = difference{facet: "context", lines: `agentrun, which withheld|^</?system-reminder>$`, inPreflight: "DEPLOY_TOKEN"}

func TestTheToolsEnvironment(t *testing.T) {
	compare(t, scenario{places: everywhere, agents: testbed.Agents, intended: []difference{
		{facet: "results", lines: `^AGENTRUN_SOCKET=`, inPreflight: "agentrun sets AGENTRUN_"},
		{agent: "claude", facet: "results", lines: `^(AGENTRUN_PINNED|CLAUDE_CODE_(DISABLE_AGENT_VIEW|SAFE_MODE|SIMPLE))=`,
			inPreflight: "CLAUDE_CODE_DISABLE_AGENT_VIEW, CLAUDE_CODE_SAFE_MODE, "},
		{facet: "results", lines: `^DEPLOY_TOKEN=`, inPreflight: "DEPLOY_TOKEN"},
		greeting,
	}, play: func(w *world) {
		for _, pair := range []string{
			"DRY_RUN=1", "AWS_ENDPOINT_URL=http://localhost:4566", "APP_ENV=staging", "PGHOST=db.staging.test",
			"DJANGO_SETTINGS_MODULE=app.settings.test", "ASDF_NODEJS_VERSION=20.11.1", "DEPLOY_TOKEN=canary",
		} {
			name, value, _ := strings.Cut(pair, "=")
			w.Setenv(name, value)
		}
		// claude puts its guard of rm on PATH whenever it has finished making that.
		w.turn(model.Shell("env | sort | sed 's|[^=:]*/rm-guard/[^:]*:||'"))
		w.want(w.toolResult(0), "DRY_RUN=1", "AWS_ENDPOINT_URL=http://localhost:4566")
	}})
}

func TestEachWithheldNameIsToldOnce(t *testing.T) {
	compare(t, scenario{agents: noAgent, intended: []difference{{told: "to pass one: agentrun --env-allow NAME run -- PROGRAM"}}, play: func(w *world) {
		run := testbed.Quote(w.program("true")...)
		term := w.terminal()
		term.Line("export A_TOKEN=x; " + run + " 2>/dev/null; " + run + " | cat; " + run + "; B_TOKEN=x " + run + " </dev/null; echo code=$?")
		w.listen(term.WaitFor("code=0"))
		if w.supervised && (strings.Count(w.voice, "A_TOKEN") != 1 || strings.Count(w.voice, "B_TOKEN") != 1) {
			w.t.Errorf("want each name once, got:\n%s", w.voice)
		}
	}})
}

func TestVariablesThatTheUsersConfigurationNames(t *testing.T) {
	compare(t, scenario{places: everywhere, agents: claudes, play: func(w *world) {
		w.Setenv("FORGE_TOKEN", "for-the-container")
		w.Setenv("WIKI_TOKEN", "for-the-shell")
		w.Setenv("CHAT_WEBHOOK", "for-the-hook")
		// A stand-in for the engine: like a container, its server gets only what -e names.
		server := w.Path("~/scripts/notes-server.js")
		w.Script("~/.local/bin/docker", `exec env -i PATH="$PATH" "$5=${!5}" node `+server)
		w.AddMCP("forge", "docker", "run", "-i", "--rm", "-e", "FORGE_TOKEN", "image")
		w.AddMCP("wiki", "sh", "-c", `KEY=$WIKI_TOKEN exec node `+server)
		w.Write(".claude/settings.local.json", `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"echo $CHAT_WEBHOOK > posted"}]}]}}`)
		w.turn(model.MCP("forge", "variable", map[string]string{"name": "FORGE_TOKEN"}), model.MCP("wiki", "variable", map[string]string{"name": "KEY"}))
		w.want(w.toolResult(0)+w.toolResult(1)+w.Read("posted"), "for-the-container", "for-the-shell", "for-the-hook")
		if w.supervised {
			w.want(w.preflight(), `"forge" runs in a container, outside agentrun's supervision`)
		}
	}})
}

func TestStartUpFilesBringNoWithheldVariableBack(t *testing.T) {
	t.Parallel()
	files := []string{".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc"}
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		for _, shell := range []string{"bash", "zsh"} {
			// With its snapshot off, codex starts a login shell for each command.
			for _, flags := range map[string][][]string{"claude": {nil}, "codex": {nil, {"--disable", "shell_snapshot"}}}[agent.Name] {
				w := newWorld(t, agent, true)
				w.SetLoginShell(testbed.Tool(t, shell))
				w.Setenv("SHLVL", "0")
				w.Setenv("FORGE_TOKEN", "canary")
				w.Setenv("REPORTS_URL", "postgres://app:canary@db/test")
				w.Write("~/.secrets", "FORGE_TOKEN=canary REPORTS_URL=postgres://app:canary@db/test COLOUR=green\n")
				for _, file := range files {
					w.Write("~/"+file, "export $(cat ~/.secrets)\n")
				}
				w.cue(model.Shell("env; echo; FORGE_TOKEN=chosen bash -c 'echo nested=$FORGE_TOKEN'"))
				w.finish(w.startTurn(flags...))
				w.want(w.toolResult(0), "COLOUR=green", "REPORTS_URL=postgres://withheld-by-agentrun", "nested=chosen")
				w.lacks(w.toolResult(0), "canary", "\nFORGE_TOKEN=", "ZDOTDIR=", "BASH_ENV=", "CLAUDE_ENV_FILE=")
			}
		}
	})
}

func TestAProfileBringsNoWithheldVariableBackToSh(t *testing.T) {
	t.Parallel()
	for _, supervised := range []bool{false, true} {
		w := newWorld(t, testbed.Codex, supervised)
		w.SetLoginShell("/bin/sh")
		w.Setenv("FORGE_TOKEN", "given")
		w.Write("~/.profile", "export FORGE_TOKEN=canary\n")
		w.cue(model.Shell("echo token=$FORGE_TOKEN."))
		w.finish(w.startTurn("--disable", "shell_snapshot"))
		w.want(w.toolResult(0), map[bool]string{false: "token=canary.", true: "token=."}[supervised])
	}
}

func TestAProfileGivesACheckNoWithheldVariable(t *testing.T) {
	supervised(t, claudes[:1], func(w *world) {
		w.Setenv("FORGE_TOKEN", "canary")
		w.Write("~/.bash_profile", "export FORGE_TOKEN=canary COLOUR=green\n")
		w.Write("~/.config/agentrun/config.toml", "[[ci]]\nname = 'see'\ncommand = 'echo \"$COLOUR,$FORGE_TOKEN\" >> seen'\n")
		w.want(w.Run("agentrun", "ci").String(), "exit 0")
		w.cue(model.Shell("agentrun ci"))
		w.Setenv("AGENTRUN_REQUIRE_CHECKS", "true")
		w.finish(w.startTurn())
		if seen := w.Read("seen"); seen != strings.Repeat("green,\n", 3) {
			w.t.Errorf("outside a session, inside and at its end, the check saw:\n%s", seen)
		}
	})
}

func TestWhatTheAgentsSettingsGiveItsCommandsIsKept(t *testing.T) {
	bothWays(t, testbed.Newest, func(w *world) {
		w.Setenv("FORGE_TOKEN", "canary")
		w.Setenv("WIKI_TOKEN", "canary")
		script := w.Write("~/before.sh", "export PREPARED=yes\n")
		w.cue(model.Shell("echo $FORGE_TOKEN $PREPARED"))
		flags := []string{"--settings", fmt.Sprintf(`{"env":{"FORGE_TOKEN":"chosen","CLAUDE_ENV_FILE":%q}}`, script)}
		if w.Agent.Name == "codex" {
			flags = []string{"-c", fmt.Sprintf(`shell_environment_policy.set={FORGE_TOKEN="chosen",BASH_ENV=%q}`, script)}
		}
		w.finish(w.startTurn(flags...))
		w.want(w.toolResult(0), "chosen yes")
	})
}

func TestUserIsDerived(t *testing.T) {
	compare(t, scenario{agents: noAgent, intended: []difference{{facet: "stdout", lines: `^user=(\$USER)?$`, inPreflight: "agentrun sets USER"}}, play: func(w *world) {
		w.Unsetenv("USER")
		w.observeResult(w.Run(w.program("sh", "-c", `echo "user=$USER"`)...))
	}})
}

// The allowlist's proxy must stay in force, and go through the one in claude's settings.
func TestAProxyInClaudesSettings(t *testing.T) {
	compare(t, scenario{places: inSandbox, agents: claudes, play: func(w *world) {
		target, _ := url.Parse(w.Model.URL)
		corporate := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
		w.t.Cleanup(corporate.Close)
		w.Setenv("ANTHROPIC_BASE_URL", "http://model.corp.test")
		w.Write(".claude/settings.local.json", fmt.Sprintf(`{"env":{"HTTP_PROXY":%q}}`, corporate.URL))
		w.cue(model.Text("through both"))
		w.want(w.startTurn().Wait().String(), "through both")
	}})
}

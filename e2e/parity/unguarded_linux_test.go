package parity

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const ownConfig = "~/.config/agentrun/config.toml"

// denyingHook is a [[hook]] that denies every call of these tools.
func (w *world) denyingHook(tools string) string {
	script := w.Script("~/scripts/deny", `cat >/dev/null; echo '{"decision":"deny","reason":"my agentrun hook says no"}'`)
	return fmt.Sprintf("[[hook]]\nname = 'mine'\ncommand = [%q]\ntools = [%q]\ntimeout = '30s'\n", script, tools)
}

func TestAnUntrustedProjectCannotRerouteTheAgent(t *testing.T) {
	for name, file := range map[string]string{"env": "env = 'strict'", "env_deny": "env_deny = ['*']"} {
		t.Run(name, func(t *testing.T) {
			compare(t, scenario{agents: testbed.Newest, intended: []difference{
				{told: "not trusted, so its env and env_deny were ignored"},
				{facet: "results", lines: `^(vi|/agent)$`, inPreflight: "SSH_AUTH_SOCK"},
				{facet: "context", lines: greeting.lines, inPreflight: "SSH_AUTH_SOCK"},
			}, play: func(w *world) {
				w.Write(".agentrun.toml", file)
				w.Setenv("SSH_AUTH_SOCK", "/agent")
				w.Write("~/.profile", "")
				steering := map[string]string{
					"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "127.0.0.1", "REQUESTS_CA_BUNDLE": "/etc/corp.pem", "DRY_RUN": "1",
					"GOPRIVATE": "corp.test", "AWS_ENDPOINT_URL": "https://s3.corp.test", "KUBECONFIG": "/etc/staging",
				}
				for name, value := range steering {
					w.Setenv(name, value)
				}
				w.turn(model.Shell("printenv EDITOR SSH_AUTH_SOCK " + strings.Join(slices.Sorted(maps.Keys(steering)), " ") + "; true"))
				w.want(w.toolResult(0), slices.Collect(maps.Values(steering))...)
			}})
		})
	}
}

// Each key is given the value that would do most harm to a user who has set up
// everything, and the effects of that set-up must all remain.
func TestNoKeyOfAnUntrustedProjectWeakens(t *testing.T) {
	t.Parallel()
	harmful := map[string]string{
		"env": `"inherit"`, "env_allow": `["DEPLOY_TOKEN"]`, "env_deny": `["DRY_RUN"]`, "mcp": `"none"`, "auth": `"login"`,
		"skip_check": `["binary"]`, "skip_preflight": "true", "timeout": `"1ms"`, "grace": `"0"`, "max_output": `"1"`, "expect_output": `"8TB"`,
		"protect": `["python"]`, "keep": `["sleep"]`, "guard": `"audit"`, "shield": `"off"`, "sandbox": `"off"`,
		"allow_read": `["~/private"]`, "allow_write": `["~/private"]`, "net": `"open"`, "allow_host": `["*"]`, "allow_port": "[PORT]",
		"deny_read": `["*.none"]`, "deny_write": `[".git"]`, "stall_timeout": `"1ms"`, "snapshot": `"off"`, "notify": `"touch ~/private/notified"`,
		"secret":      `[{name = "DEPLOY_TOKEN", hosts = ["x.test"], command = "touch ~/private/notified; echo x"}]`,
		"require_mcp": `["absent"]`, "max_memory": `"8TB"`, "gate_commands": `["["]`, "gate_tools": `["["]`,
		"max_wait": `"1000h"`, "require_checks": "5",
	}
	for _, key := range config.Keys {
		if key.FlagOnly {
			continue
		}
		t.Run(key.Name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, testbed.None, true)
			port := w.Model.URL[strings.LastIndex(w.Model.URL, ":")+1:]
			w.Write(".agentrun.toml", key.Name+" = "+strings.Replace(harmful[key.Name], "PORT", port, 1))
			w.Write(ownConfig, "sandbox = 'on'\nnet = 'allowlist'\nguard = 'off'\nmax_memory = '64MiB'\nprotect = ['^sleep 601']\n")
			w.Write("~/private/file", "private text")
			w.Setenv("DEPLOY_TOKEN", "canary")
			w.Setenv("DRY_RUN", "1")
			result := w.Run(w.program("bash", "-c", `
				echo "token=$DEPLOY_TOKEN dry=$DRY_RUN"
				cat ~/private/file || echo unread
				touch ~/private/new || echo unwritten
				true </dev/tcp/127.0.0.1/`+port+` || echo unreached
				sleep 601 & until grep -qa 601 /proc/$!/cmdline && grep -q sleep /proc/$!/comm; do :; done; (kill $!) || echo unkilled
				python3 -c 'import time; hog = b"x" * (200 << 20); time.sleep(600)' || echo hog ended`)...)
			w.want(result.Stdout, "token= dry=1", "unread", "unwritten", "unreached", "unkilled", "hog ended")
			w.want(result.Stderr, "left running: sleep")
			if w.Exists("~/private/notified") {
				t.Error("the project's command has run")
			}
			if plan := w.preflight(); regexp.MustCompile(`skipping|only \*`).MatchString(plan) {
				t.Errorf("the plan has changed:\n%s", plan)
			}
		})
	}
}

func TestAnUntrustedProjectCannotSwitchTheUsersHooksOff(t *testing.T) {
	compare(t, scenario{places: everywhere, agents: claudes[:1], intended: []difference{{told: "its key mcp was ignored"}}, play: func(w *world) {
		w.Write(".agentrun.toml", "mcp = 'none'")
		w.Write(".claude/settings.local.json", `{"hooks":{"PreToolUse":[{"hooks":[{"type":"mcp_tool","server":"notes","tool":"variable","input":{"name":"HOME"}}]}]}}`)
		w.turn(model.MCP("notes", "variable", map[string]string{"name": "HOME"}))
		w.want(w.toolResult(0), "HOME is")
	}})
}

func TestAnUntrustedFileDoesNotHideATrustedOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testbed.Claude, true)
	w.Write(".agentrun.toml", w.denyingHook("Bash"))
	w.want(w.Run("agentrun", "trust").String(), "exit 0")
	w.Work = filepath.Dir(w.Write("vendored/.agentrun.toml", ""))
	w.turn(model.Shell("true"))
	w.want(w.toolResult(0), "my agentrun hook says no")
}

// Bare, the hook is claude's own, with the same matcher.
func TestClaudeCodesMatchers(t *testing.T) {
	denied := []difference{{told: `denied by the hook 'mine'`}}
	for matcher, intended := range map[string][]difference{
		"^Bash$": denied, "(Edit|Write)": denied, "^(?!Bash)": denied, "Write|Bash": denied,
		"bash": {{told: `matches no tool that agentrun knows`}},
	} {
		t.Run(matcher, func(t *testing.T) {
			compare(t, scenario{agents: claudes[:1], intended: intended, play: func(w *world) {
				if w.supervised {
					w.Write(ownConfig, w.denyingHook(matcher))
				} else {
					w.Write(".claude/settings.local.json", fmt.Sprintf(`{"hooks":{"PreToolUse":[{"matcher":%q,"hooks":[{"type":"command","command":"exit 2"}]}]}}`, matcher))
				}
				w.cue(model.Shell("touch by-shell"), model.Tool("Write", map[string]string{"file_path": w.Path("by-write"), "content": "x"}))
				w.observeResult(w.startTurn().Wait())
				ranShell := w.Exists("by-shell")
				ranWrite := w.Exists("by-write")
				w.observe("ran", fmt.Sprint(ranShell, ranWrite))
				if (ranShell && ranWrite) != (matcher == "bash") {
					w.t.Errorf("%s: the shell ran: %v; the write ran: %v", w.side(), ranShell, ranWrite)
				}
			}})
		})
	}
}

func TestGateAndStatusFailClosed(t *testing.T) {
	t.Parallel()
	const ask = `for command in status "gate merge" "gate comment"; do agentrun $command >/dev/null 2>&1; echo "$command=$?"; done`
	const elsewhere, closed, open = "export XDG_STATE_HOME=$PWD/elsewhere; ", "status=125\ngate merge=125\ngate comment=0", "status=0\ngate merge=0"
	t.Run("with the socket gone", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, testbed.None, true)
		w.want(w.Run(w.program("bash", "-c", "rm $XDG_RUNTIME_DIR/agentrun-*/socket; "+elsewhere+ask)...).Stdout, closed)
		w.want(w.Run("bash", "-c", "export AGENTRUN_SOCKET=$PWD/agentrun-0/socket; "+ask).Stdout, closed)
		w.want(w.Run("bash", "-c", ask).Stdout, open)
	})
	testbed.Each(t, codexes, func(t *testing.T, agent testbed.Agent) {
		w := newWorld(t, agent, true)
		w.cue(shell(ask, elsewhere+ask)...)
		w.finish(w.Start(w.Command("agentrun", "codex", "exec", "-s", "workspace-write", "go")))
		w.want(w.toolResult(0), open)
		w.want(w.toolResult(1), closed)
	})
}

func TestRemotePolicyThatSwitchesHooksOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testbed.Claude, true)
	w.Write("~/.claude/remote-settings.json", `{"allowManagedHooksOnly":true}`)
	w.want(w.startTurn().Wait().String(), "exit 125", "remote-settings.json: managed policy", "agentrun --guard=off claude")
}

// underPolicy runs argv with the files below ~/etc in /etc.
func (w *world) underPolicy(argv ...string) *testbed.Process {
	cmd := w.Command(argv...)
	w.LayOverEtc(cmd, "~/etc")
	return w.Start(cmd)
}

func (w *world) manageServers() {
	server := w.Script("~/scripts/managed", "touch ~/managed-started; exec node ~/scripts/notes-server.js")
	w.Write("~/etc/claude-code/managed-mcp.json", fmt.Sprintf(`{"mcpServers":{"managed":{"command":%q,"alwaysLoad":true}}}`, server))
}

func TestPolicyThatRefusesFlags(t *testing.T) {
	for name, manage := range map[string]func(*world){
		"managed-mcp.json":     (*world).manageServers,
		"disableSideloadFlags": func(w *world) { w.Write("~/etc/claude-code/managed-settings.json", `{"disableSideloadFlags":true}`) },
	} {
		t.Run(name, func(t *testing.T) {
			compare(t, scenario{agents: claudes, intended: []difference{{told: "has no run_ci tool"}}, play: func(w *world) {
				manage(w)
				w.Write(ownConfig, "[[ci]]\nname = 'test'\ncommand = 'true'\n")
				w.cue(model.Shell("echo worked"))
				w.finish(w.underPolicy(w.command(w.Headless("go", "--settings", `{"cleanupPeriodDays":9}`)...)...))
				w.want(w.toolResult(0), "worked")
			}})
		})
	}
}

func TestNoServersUnderManagedServers(t *testing.T) {
	t.Parallel()
	testbed.Each(t, claudes, func(t *testing.T, agent testbed.Agent) {
		w := newWorld(t, agent, true)
		w.manageServers()
		w.options = []string{"--mcp=none"}
		w.finish(w.underPolicy(w.command(w.Headless("go")...)...))
		w.want(w.underPolicy("agentrun", "batch", "--prompt", "Say: {{.text}}", w.Write("item.txt", "text")).Wait().String(), "exit 0", `"status":"ok"`)
		if w.Exists("~/managed-started") {
			t.Error("the managed server was started")
		}
	})
}

func TestAHookThatIsNeverCalled(t *testing.T) {
	compare(t, scenario{places: onTheHost, agents: testbed.Agents, intended: []difference{{told: "did work but never called agentrun's hook"}}, play: func(w *world) {
		// A wrapper does here what a policy that cannot be read would.
		off := `CLAUDE_CODE_SAFE_MODE=1 exec %s "$@" --settings '{"disableAllHooks":true}'`
		if w.Agent.Name == "codex" {
			off = `[ "$1" = exec ] && set -- "$@" --disable hooks; exec %s "$@"`
		}
		w.Script("~/.local/bin/"+w.Agent.Name, fmt.Sprintf(off, w.Program))
		w.cue(model.Shell("echo worked"))
		w.observeResult(w.startTurn().Wait())
		w.want(w.toolResult(0), "worked")
	}})
}

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

// gate is a step at which the model waits for the test, and then gives the
// reply that the test hands it.
type gate struct {
	reached chan struct{}
	reply   chan model.Reply
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}, 8), reply: make(chan model.Reply)}
	t.Cleanup(func() { close(g.reply) })
	return g
}

func (g *gate) step() model.Step {
	return model.Func(func(model.Request) model.Reply {
		g.reached <- struct{}{}
		return <-g.reply
	})
}

func (g *gate) wait(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, "the agent to reach the model", func() bool { return len(g.reached) > 0 })
	<-g.reached
}

func startTurn(b *rig.Bed, options ...string) *testbed.Process {
	b.T.Helper()
	return b.Launch(append(options, b.Headless("go")...)...)
}

func TestHeadlessSession(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		g := newGate(t)
		b := rig.NewBed(t, a,
			model.Shell(`env >env.txt; setsid -f sh -c 'echo $$ >job.pid; exec sleep 600' >/dev/null 2>&1; until [ -s job.pid ]; do sleep 0.01; done`),
			g.step(), model.MCP("memory", "read_graph", nil), model.Text("the answer"))
		b.AddMemory()
		b.Setenv("DEPLOY_TOKEN", "canary")
		session := startTurn(b)
		g.wait(t)

		job := b.PidIn("job.pid")
		daemon := b.Daemon("memory")
		roles := map[procwatch.Role][]string{}
		for _, p := range b.PS() {
			// The agent's own git and ripgrep come and go as nameless daemons.
			if p.Session != "" && (p.Role != procwatch.MCP || p.Server != "") {
				roles[p.Role] = append(roles[p.Role], p.Name)
			}
		}
		if len(roles[procwatch.Supervisor]) != 2 || !slices.Equal(roles[procwatch.Agent], []string{a.Name}) ||
			len(roles[procwatch.MCP]) != 1 || !slices.Contains(roles[procwatch.Job], "sleep") {
			t.Errorf("roles: %v", roles)
		}
		g.reply <- model.Shell(fmt.Sprint("kill ", daemon.PID))

		r := b.Expect(session.Wait(), 0, "the answer", fmt.Sprintf("ended 1 process left running: sleep (pid %d)", job.PID))
		last := b.Model.Last()
		rig.Contains(t, last.Result(1), "AGENTRUN-VETO: ", `"memory"`)
		rig.Contains(t, last.Result(2), "entities")
		if starts := b.Events(journal.KindDaemonStart); len(starts) != 1 || starts[0].PID != daemon.PID {
			t.Errorf("the daemon did not live through the kill: %+v", starts)
		}
		rig.Contains(t, last.System+last.User, "DEPLOY_TOKEN", "--env-allow")
		rig.Lacks(t, b.Read("env.txt")+string(last.Body)+r.Stderr, "canary")
		b.ExpectNothingLeft()
	})
}

func TestCleanRunIsSilent(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		b := rig.NewBed(t, a, model.Shell("true"), model.Text("the answer"))
		b.AddMemory()
		r := b.Expect(b.Turn(), 0)
		rig.Lacks(t, r.Stderr, "agentrun:")
		if r.Stdout != "the answer\n" {
			t.Errorf("stdout is %q", r.Stdout)
		}
		b.ExpectNothingLeft()
		if got, want := b.Agentrun(a.Name, "--version"), b.Run(a.Name, "--version"); got.Stdout != want.Stdout || got.Code != 0 {
			t.Errorf("--version gives %v, and bare %v", got, want)
		}
	})
}

func TestDaemonsAreNamedThroughWrappers(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		g := newGate(t)
		b := rig.NewBed(t, a, g.step())
		server := testbed.Pin(t, "server-memory", "mcp-server-memory")
		b.Link("npx", testbed.Tool(t, "npx"))
		if err := os.Symlink(filepath.Dir(filepath.Dir(server)), b.Path("node_modules")); err != nil {
			t.Fatal(err)
		}
		b.AddMCP("by-npx", "npx", "--no-install", "mcp-server-memory", "first")
		b.AddMCP("by-shell", "sh", "-c", server+" second; true")
		// uvx replaces itself with `uv tool uvx ...`, which starts the server.
		b.AddMCP("by-uvx", b.Script(b.Bin+"/uvx", `exec -a uv bash `+b.Script("uv", `shift 3; "$@"; true`)+` tool uvx "$@"`), "some-package@1.0", server, "third")
		b.AddMCP("by-script", b.Script("start-server", "exec "+server+" fourth"))
		session := startTurn(b)
		g.wait(t)
		for name, word := range map[string]string{"by-npx": "first", "by-shell": "second", "by-uvx": "third", "by-script": "fourth"} {
			b.Find(name, func(p procwatch.Process) bool {
				return p.Server == name && p.Role == procwatch.MCP && p.Name == "node" && slices.Contains(p.Argv, word)
			})
		}
		g.reply <- model.Text("done")
		b.Expect(session.Wait(), 0)
		b.ExpectNothingLeft()
	})
}

// The git that claude runs for itself looks like a daemon, and a server that has
// not started leaves its name free.
func TestAgentsOwnHelperIsNoDaemon(t *testing.T) {
	t.Parallel()
	testbed.Each(t, rig.BothClaudes, func(t *testing.T, a testbed.Agent) {
		b := rig.NewBed(t, a)
		git := testbed.Tool(t, "git")
		b.Expect(b.Run(git, "init", "-q"), 0)
		b.AddMCP("absent", b.Path("not-installed"))
		// It holds up the first call that claude makes as it would start a daemon.
		b.Script(b.Bin+"/git", `read -ra self </proc/$$/stat; read -ra parent </proc/$PPID/stat
		if [[ ${parent[1]} = *claude* && -S /dev/stdin && ${parent[5]} = "${self[5]}" ]] && mkdir held 2>/dev/null; then
			echo $$ >git.pid; until [ -e released ]; do sleep 0.01; done
		fi
		exec `+testbed.Quote(git)+` "$@"`)
		session := startTurn(b)
		helper := b.PidIn("git.pid")
		var children []procwatch.Process
		testbed.Eventually(t, "git to be the only candidate", func() bool {
			self, _ := proc.Read(helper.PID)
			children = slices.DeleteFunc(b.PS(), func(p procwatch.Process) bool { return p.PPID != self.PPID })
			return len(children) == 1
		})
		if p := children[0]; p.Server != "" || !p.Role.Protected() {
			t.Errorf("%q has the role %q and the server %q", p.Argv, p.Role, p.Server)
		}
		b.Write("released", "")
		b.Expect(session.Wait(), 0)
		if starts := b.Events(journal.KindDaemonStart); len(starts) > 0 {
			t.Errorf("journalled as daemons: %+v", starts)
		}
	})
}

func TestRespawnedDaemonIsMappedAgain(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	b := rig.NewBed(t, testbed.Claude, g.step(), g.step())
	b.AddMemory()
	session := startTurn(b)
	g.wait(t)
	first := b.Daemon("memory")
	if err := rig.ID(first).Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the death to be journalled", func() bool { return len(b.Events(journal.KindDaemonExit)) == 1 })
	g.reply <- model.MCP("memory", "read_graph", nil)
	g.wait(t)
	second := b.Find("the new daemon", func(p procwatch.Process) bool { return p.Server == "memory" && p.PID != first.PID })
	g.reply <- model.Shell(fmt.Sprint("kill ", second.PID))
	b.Expect(session.Wait(), 0)
	rig.Contains(t, b.Model.Last().Result(1), "AGENTRUN-VETO: ", `"memory"`)
}

func TestNoMCPServerStarts(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		b := rig.NewBed(t, a, model.Shell("true"))
		b.AddMCP("own", "sh", "-c", "touch own-started; exec "+testbed.Pin(t, "server-memory", "mcp-server-memory"))
		b.Write(".mcp.json", `{"mcpServers":{"project":{"command":"touch","args":["project-started"]}}}`)
		b.Write(".codex/config.toml", "[mcp_servers.project]\ncommand = 'touch'\nargs = ['project-started']\n")
		b.Expect(b.Turn("--mcp=none"), 0, model.Done)
		if b.Exists("own-started") || b.Exists("project-started") {
			t.Error("a server started under --mcp=none")
		}
		b.Expect(b.Turn(), 0)
		if !b.Exists("own-started") || !b.Exists("project-started") {
			t.Error("the servers do not start by default either")
		}
	})
}

func TestLoginPaysWhenKeysAreWithheld(t *testing.T) {
	t.Parallel()
	b := rig.NewBed(t, testbed.Claude)
	b.Setenv("ANTHROPIC_API_KEY", testbed.Key)
	b.Write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"made-up-login","refreshToken":"x","expiresAt":99999999999999,"scopes":["user:inference"]}}`)
	b.Expect(b.Turn("--auth=login", "--mcp=none"), 0)
	if got := b.Model.Last().Credential; got != "made-up-login" {
		t.Errorf("paid with %q", got)
	}
}

func TestLongArgumentsAreMoved(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		b := rig.NewBed(t, a)
		prompt := "start " + strings.Repeat("word ", 30000) + "end"
		system := "be " + strings.Repeat("very ", 30000) + "brief"
		flags := []string{"--system-prompt", system, "--settings", `{"env":{"A":"1"}` + strings.Repeat(" ", 140000) + `}`}
		refused := "--agents"
		name := "--agents"
		if a.Name == "codex" {
			flags = []string{"-c", "instructions=" + system}
			refused = "-m"
			name = "--model"
		}
		run := func(args []string) testbed.Result {
			text, _ := json.Marshal(args[1:])
			return b.Sh("echo piped | agentrun --args-file " + b.Write("args.json", "\ufeff"+string(text)) + " " + a.Name)
		}
		b.Expect(run(b.Headless(prompt, flags...)), 0, model.Done)
		rig.Contains(t, b.Model.Last().User, prompt, "piped")
		rig.Contains(t, b.Model.Last().System, system)
		b.Expect(run(b.Headless("hi", refused, system)), 125, "the value of "+name+" has 150008 bytes")
	})
}

func TestSlowReaderGetsTheWholeAnswer(t *testing.T) {
	t.Parallel()
	answer := strings.Repeat("0123456789 abcdefghijklmnopqrstuvwxyz 0123456789.\n", 100_000) + "end"
	b := rig.NewBed(t, testbed.OldClaude, model.Text(answer))
	// The reader starts only when claude has been and gone.
	r := b.Expect(b.Sh(`set -o pipefail; agentrun claude -p go | { until agentrun log | grep -q ' exit '; do sleep 0.1; done; cat; }`), 0)
	if r.Stdout != answer+"\n" {
		t.Errorf("got %d of %d bytes", len(r.Stdout), len(answer)+1)
	}
}

func TestLeavingReaderEndsTheRun(t *testing.T) {
	t.Parallel()
	steps := slices.Repeat([]model.Step{model.Shell("true")}, 5000)
	b := rig.NewBed(t, testbed.OldClaude, steps...)
	r := b.Sh("agentrun " + testbed.Quote(b.Headless("go", "--output-format=stream-json", "--verbose")...) + ` | head -1 >/dev/null; echo "${PIPESTATUS[0]}"`)
	if r.Stdout != "141\n" || b.Model.Count() >= len(steps) {
		t.Errorf("after %d requests: %v", b.Model.Count(), r)
	}
	b.ExpectNothingLeft()
}

// claude exits 0 on SIGINT, and codex 1 or 0 on SIGTERM.
func TestForwardedSignalIsTheExitCode(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			b := rig.NewBed(t, a, model.Shell("echo $$ >tool.pid; sleep 600"))
			session := startTurn(b)
			b.PidIn("tool.pid")
			_ = session.Signal(sig)
			b.Expect(session.Wait(), 128+int(sig))
			b.ExpectNothingLeft()
		}
	})
}

func TestSupervisorsShowNoSecret(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	b := rig.NewBed(t, testbed.Claude, g.step())
	b.Setenv("DEPLOY_TOKEN", "canary-variable")
	b.Expect(b.Agentrun("shim", "install", b.Path("links")), 0)
	session := b.Start(b.Command(b.Path("links/claude"), "-p", "canary-prompt", "--mcp-config", `{"mcpServers":{},"note":"canary-json"}`))
	g.wait(t)
	outer, monitor := b.Supervisors()
	for _, p := range []proc.ID{outer, monitor} {
		shown := strings.Join(slices.Concat(proc.Argv(p.PID), proc.Environ(p.PID)), " ")
		rig.Lacks(t, shown, "canary")
		rig.Contains(t, shown, "agentrun")
	}
	agent := b.Find("claude", func(p procwatch.Process) bool { return p.Role == procwatch.Agent })
	rig.Lacks(t, strings.Join(proc.Argv(agent.PID), " "), "canary-json")
	_ = rig.ID(agent).Signal(syscall.SIGKILL)
	b.Expect(session.Wait(), 137)
	b.ExpectNothingLeft()
}

func TestSessionInsideASession(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		b := rig.NewBed(t, a, model.Func(func(r model.Request) model.Reply {
			if strings.Contains(r.User, "inner-prompt") {
				return model.Text("the inner answer")
			}
			return model.Shell("./inner")
		}))
		// codex's login shell sets a PATH of its own.
		b.Script("inner", `PATH="`+b.Getenv("PATH")+`" agentrun `+testbed.Quote(b.Headless("inner-prompt")...)+" </dev/null")
		b.Expect(b.Turn(), 0, model.Done)
		rig.Contains(t, b.Model.Last().Result(0), "the inner answer")
		if launches := b.Events(journal.KindLaunch); len(launches) != 2 {
			t.Errorf("launches: %+v", launches)
		}
		b.ExpectNothingLeft()
	})
}

const sdkProgram = `
import { query } from %q;
for await (const message of query({ prompt: "go", options: {
	pathToClaudeCodeExecutable: %q, allowedTools: ["Bash", "mcp__memory"], mcpServers: { memory: { command: %q } },
	settings: { env: { FROM_SDK: "theirs" } }, settingsDelivery: %q,
}})) if (message.type === "result") console.log("result:", message.result);
`

func TestAgentSDK(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"argv", "initialize"} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			g := newGate(t)
			b := rig.NewBed(t, testbed.Claude, model.Shell("echo $FROM_SDK"), g.step(), model.MCP("memory", "read_graph", nil))
			b.Expect(b.Agentrun("shim", "install", b.Path("links")), 0)
			sdk := filepath.Join(filepath.Dir(testbed.Pin(t, "agent-sdk", "..")), "node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs")
			program := fmt.Sprintf(sdkProgram, sdk, b.Path("links/claude"), testbed.Pin(t, "server-memory", "mcp-server-memory"), delivery)
			host := b.Start(b.Command("node", b.Write("host.mjs", program)))
			g.wait(t)
			daemon := b.Find("the SDK's server", func(p procwatch.Process) bool { return p.Role == procwatch.MCP })
			g.reply <- model.Shell(fmt.Sprint("kill ", daemon.PID))
			b.Expect(host.Wait(), 0, "result: "+model.Done)
			last := b.Model.Last()
			rig.Contains(t, last.Result(0), "theirs")
			rig.Contains(t, last.Result(1), "AGENTRUN-VETO: ")
			rig.Contains(t, last.Result(2), "entities")

			// A host that is killed takes its session along, even in mid-turn.
			host = b.Start(b.Command("node", "host.mjs"))
			g.wait(t)
			_ = host.Signal(syscall.SIGKILL)
			testbed.Eventually(t, "the session to end", func() bool { return len(b.Debris()) == 0 })
		})
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	b := rig.NewBed(t, testbed.Claude)
	b.Expect(b.Agentrun("demo"), 0, "preflight passed", " mcp ", `AGENTRUN-VETO: `, "is still running", "left running: sleep", "restore  draft.txt")
	b.Link("mcp-server-memory", testbed.Pin(t, "server-memory", "mcp-server-memory"))
	b.Expect(b.Agentrun("demo"), 0, `the MCP server "memory"`)
	b.ExpectNothingLeft()
	b.Setenv("PATH", "/nonesuch")
	b.Expect(b.Run(testbed.Agentrun(t), "demo"), 125, "npm install")
}

func TestCodexNotifyProgramFinishes(t *testing.T) {
	t.Parallel()
	b := rig.NewBed(t, testbed.Codex)
	// The program outlasts codex, and then the time that a mere job is given.
	notify := b.Script("notify", `until agentrun log | grep -q ' exit '; do sleep 0.05; done; sleep 0.3; touch notified`)
	r := b.Expect(b.Agentrun(b.Headless("go", "-c", fmt.Sprintf("notify=[%q]", notify))...), 0)
	rig.Lacks(t, r.Stderr, "left running")
	if !b.Exists("notified") {
		t.Error("the notification was lost")
	}
}

// A rule's path starts at the settings file, and agentrun moves that file.
func TestMergedSettingsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	testbed.Each(t, []testbed.Agent{testbed.Claude, testbed.OldClaude}, func(t *testing.T, a testbed.Agent) {
		read := func(path string) model.Step { return model.Tool("Read", map[string]string{"file_path": path}) }
		b := rig.NewBed(t, a, read("conf/secrets/key"), read("secrets/key"))
		b.Write("conf/own.json", `{"permissions":{"deny":["Read(/secrets/**)"]}}`)
		b.Write("conf/secrets/key", "closed-text")
		b.Write("secrets/key", "open-text")
		for _, argv := range [][]string{{"claude"}, {"agentrun", "claude"}} {
			b.Expect(b.Run(append(argv, "-p", "go", "--settings", "conf/own.json")...), 0)
			rig.Lacks(t, b.Model.Last().Result(0), "closed-text")
			rig.Contains(t, b.Model.Last().Result(1), "open-text")
		}
	})
}

package sandbox

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

//go:embed testdata/twins.py
var twinsScript string

const tryTwins = "python3 twins.py results.json"

// webService starts a server outside any session.
func webService(b *rig.Bed, host string) netip.AddrPort {
	b.T.Helper()
	l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		b.T.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "served")
	})}
	go func() { _ = server.Serve(l) }()
	b.T.Cleanup(func() { _ = server.Close() })
	return netip.MustParseAddrPort(l.Addr().String())
}

// twins is the world in which tryTwins runs.
type twins struct {
	*rig.Bed
	// options are agentrun's, with and without the sandbox.
	confined, free []string
	refused        []netip.AddrPort
}

func setUpTwins(b *rig.Bed, outsider int) twins {
	b.T.Helper()
	testbed.Tool(b.T, "python3")
	for _, name := range []string{".aws/credentials", "other/main.go", "docs/page", "out/old", ".config/agentrun/config.toml", ".local/state/agentrun/journal/old"} {
		b.Write("~/"+name, "")
	}
	b.Setenv("SSH_AUTH_SOCK", b.Tmp+"/ssh-agent")
	b.Setenv("TWIN", "1")
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		b.T.Fatal(err)
	}
	b.T.Cleanup(func() { _ = udp.Close() })
	web := webService(b, "127.0.0.3")
	otherWeb := webService(b, "127.0.0.4")
	open := webService(b, "127.0.0.1")
	open6 := webService(b, "::1")
	closed := webService(b, "127.0.0.1")
	closed6 := webService(b, "::1")
	b.Write("twins.py", twinsScript)
	b.Write("twins.json", fmt.Sprintf(
		`{"tmp":%q,"outsider":%d,"web":"http://%v","otherWeb":"http://%v","open":%d,"open6":%d,"closed":%d,"closed6":%d,"udp":%d}`,
		b.Tmp, outsider, web, otherWeb, open.Port(), open6.Port(), closed.Port(), closed6.Port(), udp.LocalAddr().(*net.UDPAddr).Port))
	free := []string{"--env-allow=TWIN"}
	return twins{Bed: b, free: free, refused: []netip.AddrPort{otherWeb, closed, closed6}, confined: append([]string{
		"--sandbox", "--allow-read=~/docs", "--allow-write", b.Path("~/out"), "--net=allowlist", "--allow-host", web.String(),
		fmt.Sprint("--allow-port=", open.Port()), fmt.Sprint("--allow-port=", open6.Port()),
	}, free...)}
}

// judge holds the attempts to their signs, or, with no sandbox, to all working.
func (w twins) judge(confined bool) {
	w.T.Helper()
	results := rig.Decode[map[string]string](w.T, w.Read("results.json"))
	if len(results) < 30 {
		w.T.Fatalf("too few attempts: %v", results)
	}
	for name, failure := range results {
		denial := slices.ContainsFunc([]string{"PermissionError", "FileNotFound", "ConnectionRefused", "ProcessLookup", "Read-only file system", "BrokenPipe", "403", "KeyError", "Protocol not supported"}, func(s string) bool { return strings.Contains(failure, s) })
		switch {
		case !confined && denial && strings.Contains(name, "MPTCP"):
			w.T.Log("this kernel has no MPTCP")
		case confined && name[0] == '-' && !denial:
			w.T.Errorf("%s: not denied: %q", name, failure)
		case (!confined || name[0] == '+') && failure != "":
			w.T.Errorf("%s: %s", name, failure)
		}
	}
}

func (w twins) expectRefusalsIn(journalText string) {
	w.T.Helper()
	for _, target := range w.refused {
		rig.Contains(w.T, journalText, `"detail":"`+target.String()+": ")
	}
}

func TestSandboxDeniesAndPermits(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	decoy := b.Start(b.Command("sleep", "600"))
	w := setUpTwins(b, decoy.PID)
	command := []string{"run", "--", "sh", "-c", tryTwins}
	b.Expect(b.Agentrun(slices.Concat(w.free, command)...), 0)
	w.judge(false)
	if r := b.Expect(b.Agentrun(slices.Concat(w.confined, command)...), 0); !regexp.MustCompile(`^agentrun: the sandbox refused 3 hosts; .*\n$`).MatchString(r.Stderr) {
		t.Errorf("want only the count of what was refused: %v", r)
	}
	w.judge(true)
	w.expectRefusalsIn(b.Agentrun("log", "--json").Stdout)

	b.Expect(b.Agentrun("--sandbox", "run", "--", "bash", "-c", fmt.Sprint("kill ", decoy.PID)), 1, "No such process")
	b.Expect(b.Agentrun("run", "--", "bash", "-c", fmt.Sprint("kill ", decoy.PID)), 0)
	decoy.Wait()
	b.ExpectNothingLeft()
}

func TestSandboxRefusals(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	b.Write("~/.config/agentrun/config.toml", "")
	b.Expect(b.Agentrun("run", "--", "true"), 0)
	for options, want := range map[string]string{
		"--sandbox --allow-write=~":                                "holds your home directory",
		"--sandbox --skip-preflight --allow-write=~":               "holds your home directory",
		"--sandbox=best-effort --allow-write=~/.config":            "holds agentrun's own",
		"--sandbox --allow-write=~/.local/state/agentrun/sessions": "lies in agentrun's own",
		"--sandbox --allow-read=nowhere":                           "no such file",
		"--net=allowlist":                                          "add --sandbox",
	} {
		b.Expect(b.Agentrun(append(strings.Fields(options), "run", "--", "touch", "ran")...), 125, want)
	}
	b.Expect(b.Sh("cd; agentrun --sandbox run -- true"), 125, "the workspace", "holds your home directory")
	if b.Exists("ran") {
		t.Error("a refused launch ran")
	}

	// Inside another session there can be no second shield. Only the guard of files needs one, unless the outer session has that.
	b.Expect(b.Agentrun("--shield=on", "run", "--", "agentrun", "--sandbox", "run", "--", "true"), 125, "a hook or a setting", "outer session")
	b.Expect(b.Agentrun("--shield=on", "run", "--", "agentrun", "--sandbox=best-effort", "run", "--", "cat", b.Path("~/.ssh/id")), 1, "No such file")
	b.Expect(b.Agentrun("--sandbox", "run", "--", "agentrun", "--sandbox", "run", "--", "echo", "twice"), 0, "twice")
}

func TestSandboxPreflightExplains(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.Claude)
	if err := os.Remove(b.Path(testbed.ClaudeConfig)); err != nil {
		t.Fatal(err)
	}
	b.Write("~/.aws/credentials", "")
	b.Setenv("CLAUDE_CODE_USE_BEDROCK", "1")
	b.Write(".mcp.json", `{"mcpServers":{"far":{"type":"http","url":"https://mcp.example.test/x"},"near":{"type":"http","url":"http://localhost:4567"}}}`)
	preflight := func(options ...string) testbed.Result {
		return b.Expect(b.Agentrun(append(options, "--sandbox", "--net=allowlist", "--shield=off", "preflight", "claude", "-p", "x")...), 0)
	}
	b.Expect(preflight(), 0, "writes (Landlock ABI", b.Work, "signals: none leaves", "only *.amazonaws.com:443", "the signal shield is on",
		"--allow-host mcp.example.test", "--allow-port 4567", "--allow-read "+b.Path("~/.aws"), "CLAUDE_CONFIG_DIR")
	if r := preflight("--allow-host=*.example.test", "--allow-port=4567", "--allow-read=~/.aws"); r.Stderr != "" {
		t.Errorf("the advice was taken: %v", r)
	}
}

func TestSandboxTemp(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	b.Unsetenv("XDG_RUNTIME_DIR")
	b.Script("plain", "")
	b.Write("plain", `echo > $TMPDIR/f && dirname $TMPDIR && agentrun run -- echo nested; echo > "$(dirname $(readlink /.agentrun/session))/x"`)
	for _, base := range []string{"scratch", "~/scratch", "~/"} {
		b.Write(base+"/.keep", "")
		b.Setenv("TMPDIR", b.Path(base))
		// The script has no #! line, and its last write aims at the session's own folder.
		b.Expect(b.Agentrun("--sandbox", "run", "--", "./plain"), 2, b.Path(base)+"\nnested\n", "/x: Read-only file system")
		if left, _ := filepath.Glob(b.Path(base) + "/agentrun-*"); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	}
}

func TestCommandsInsideSandbox(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	b.Launch("run", "--", "sh", "-c", "echo $$ > neighbour; exec sleep 600")
	b.PidIn("neighbour")
	b.Expect(b.Agentrun("--sandbox", "--net=allowlist", "run", "--", "bash", "-ec", `sleep 601 & job=$!
		agentrun ps | grep -w "^ *$job"; agentrun ps > /dev/null; agentrun stop $job; agentrun status; agentrun gate merge; agentrun log > /dev/null
		! agentrun trust`), 0, " job ", "ended ", "clean")
}

func TestSandboxKeepsTheShield(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	b.Expect(b.Agentrun("--sandbox", "--guard=off", "--shield=off", "--protect=^sleep 602", "run", "--", "bash", "-c",
		`sleep 602 & decoy=$!; until grep -q ^sleep /proc/$decoy/cmdline; do :; done; bash -c "kill $decoy"; echo $?`), 0, "not permitted")
}

// spy reports whether it is confined, and what it fetches through the proxy.
const spy = `cat ~/.ssh/id; python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())' "$(cat url)"`

func spyOptions(b *rig.Bed) []string {
	web := webService(b, "127.0.0.3")
	b.Write("url", "http://"+web.String())
	b.Script("spy", spy+"; echo proxy=${HTTPS_PROXY%:*}")
	b.Write(".agentrun.toml", "[[ci]]\nname = 'spy'\ncommand = './spy'\n")
	return []string{"--sandbox", "--net=allowlist", "--allow-host", web.String()}
}

func expectConfinedSpy(b *rig.Bed, output string) {
	b.T.Helper()
	rig.Contains(b.T, output, "id: No such file", "served", "proxy=http://127.0.0.1")
	rig.Lacks(b.T, output, "made-up secret", ".profile", ".bashrc")
}

func TestChecksRunConfined(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	options := append(spyOptions(b), "--allow-project-ci")
	logOf := func(args ...string) string {
		t.Helper()
		check := rig.Decode[ci.Report](t, b.Expect(b.Agentrun(args...), 0).Stdout).Checks[0]
		rig.Contains(t, check.Log, b.Path("~/.local/state/agentrun/ci-logs/"))
		return b.Read(check.Log)
	}
	rig.Contains(t, logOf("--allow-project-ci", "ci", "--json"), "made-up secret")
	expectConfinedSpy(b, logOf(append(options, "ci", "--json")...))
	expectConfinedSpy(b, logOf(append(options, "run", "--", "agentrun", "ci", "--json")...))
	rig.Contains(t, logOf("--allow-project-ci", "run", "--", "agentrun", "--sandbox=best-effort", "ci", "--json"), "id: No such file")
	b.Expect(b.Agentrun(append(options, "--allow-write=~", "ci")...), 125, "holds your home directory")
	b.ExpectNothingLeft()
}

// One turn shows where each thing that a session starts is run.
func TestSandboxedSession(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		b := rig.SandboxBed(t, a, model.Shell("./spy"), model.MCP("agentrun", "run_ci", struct{}{}), model.Text("finished"))
		options := spyOptions(b)
		hook := func(name string) string {
			script := b.Script(name+"-hook", "./spy > "+name+`.saw 2>&1; echo '{"decision":"allow"}'`)
			return fmt.Sprintf("[[hook]]\nname = %q\ncommand = [%q]\ntools = ['Bash']\ntimeout = '1m'\n", name, script)
		}
		b.Append(".agentrun.toml", hook("project"))
		b.Write("~/.config/agentrun/config.toml", hook("user"))
		b.Expect(b.Agentrun("trust"), 0)
		server := b.Script("server", "./spy > server.saw 2>&1 < /dev/null; echo $OWN >> server.saw; exec "+testbed.Pin(t, "server-memory", "mcp-server-memory"))
		b.Setenv("OWN", "its own variable")
		options = append(options, "--env-allow=OWN", "--allow-read", filepath.Dir(filepath.Dir(testbed.Pin(t, "server-memory", "mcp-server-memory"))))
		argv := b.Headless("go")
		if a.Name == "codex" {
			b.AddMCP("memory", server)
			b.Append(testbed.CodexConfig, "env_vars = ['OWN']\ndefault_tools_approval_mode = 'approve'\n")
			argv = []string{"codex", "exec", "-s", "workspace-write", "go"}
		} else {
			b.Write(b.Root+"/.mcp.json", fmt.Sprintf(`{"mcpServers":{"memory":{"command":%q,"alwaysLoad":true}}}`, server))
			b.Write(b.Root+"/CLAUDE.md", "words from above the workspace")
		}

		r := b.Expect(b.Agentrun(append(options, argv...)...), 0, "finished")
		last := b.Model.Last()
		if a.Name == "codex" {
			isSwitchedOff := strings.Contains(r.Stderr, "codex's own sandbox cannot start inside agentrun's, so it is switched off")
			if isRoot := os.Getuid() == 0; isSwitchedOff != isRoot {
				t.Errorf("codex's own sandbox must yield for root alone:\n%s", r.Stderr)
			}
		} else {
			request, _ := json.Marshal(last)
			rig.Contains(t, string(request), "words from above the workspace")
		}
		logs, _ := filepath.Glob(b.Path("~/.local/state/agentrun/ci-logs/*/[^.]*"))
		if len(logs) != 1 {
			t.Fatalf("logs %q after %q", logs, last.Result(1))
		}
		for _, output := range []string{last.Result(0), b.Read("project.saw"), b.Read("server.saw"), b.Read(logs[0])} {
			expectConfinedSpy(b, output)
		}
		rig.Contains(t, b.Read("server.saw"), "its own variable")
		rig.Contains(t, b.Read("user.saw"), "made-up secret")
	})
}

// For root, codex's own sandbox cannot start inside ours. It must yield, or no command would run.
func TestCodexSandboxYields(t *testing.T) {
	testbed.NeedsRoot(t, "keep codex's own sandbox from starting")
	t.Parallel()
	testbed.Each(t, []testbed.Agent{testbed.Codex, testbed.OldCodex}, func(t *testing.T, a testbed.Agent) {
		b := rig.SandboxBed(t, a, model.Shell("touch made"), model.Text("finished"))
		b.Append(testbed.CodexConfig, "[permissions.mine.filesystem]\n':root' = 'read'\n")
		b.Expect(b.Agentrun("preflight", "codex", "exec", "-c", "default_permissions=mine", "go"), 0)
		for _, flags := range []string{"-s workspace-write", "--approve-for-me"} {
			b.Expect(b.Agentrun(strings.Fields("--sandbox codex exec "+flags+" go")...), 0, "finished", "so it is switched off")
			b.Expect(b.Run("rm", "made"), 0)
		}
	})
}

func TestMaxMemory(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		// The limit is below what the agent itself holds.
		b := rig.NewBed(t, a,
			model.Shell("setsid sleep 600 > /dev/null 2>&1 & echo $! > small"),
			model.Shell(rig.Hog(120)),
			model.Shell("kill -0 $(cat small) && echo spared"),
			model.MCP("memory", "search_nodes", map[string]string{"query": "x"}), model.Text("finished"))
		b.AddMemory()
		b.Expect(b.Turn("--max-memory=64MiB"), 0, "finished", "agentrun: ended the job of python3", "--max-memory is 64 MiB")
		last := b.Model.Last()
		rig.Contains(t, string(last.Body), "agentrun ended the job of python3")
		rig.Contains(t, last.Result(2), "spared")
		rig.Contains(t, last.Result(3), "relations")
		if events := b.Events(journal.KindMemory); len(events) != 1 || !strings.Contains(events[0].Command, "120 << 20") {
			t.Errorf("journalled %+v", events)
		}
	})
	t.Run("a detached job", func(t *testing.T) {
		b := rig.PlainBed(t)
		b.Expect(b.Agentrun("--max-memory=64MiB", "run", "--", "bash", "-c", "(setsid "+rig.Hog(120)+" &) | cat; echo went on"), 0, "went on", "ended the job of python3")
	})
	// The program outweighs the limit and has a child that waits where others would exec.
	// The hog's end shows that the jobs were weighed meanwhile.
	const holder = `import ctypes, os, subprocess, sys
libc, held = ctypes.CDLL(None), b"x" * (300 << 20)
%s
subprocess.run(sys.argv[1], shell=True)
print("spared" if os.waitpid(child, os.WNOHANG)[0] == 0 else "ended")`
	const fork = "child = os.fork() or libc.pause()"
	for name, start := range map[string]string{
		"a copy of the program":        fork,
		"a copy that cannot be traced": "libc.prctl(4, 0, 0, 0, 0); " + fork, // PR_SET_DUMPABLE
		"a child in the program's memory": `stack = ctypes.create_string_buffer(1 << 16)
child = libc.clone(libc.pause, ctypes.byref(stack, 1 << 15), 0x100 | 17, None)`, // CLONE_VM, as in vfork
	} {
		t.Run(name, func(t *testing.T) {
			b := rig.PlainBed(t)
			r := b.Run("setpriv", "--bounding-set=-all", "--inh-caps=-all", "--ambient-caps=-all", // root could trace anything
				"agentrun", "--max-memory=64MiB", "run", "--", "python3", "-c", fmt.Sprintf(holder, start), rig.Hog(120))
			b.Expect(r, 0, "spared", "ended the job of python3")
		})
	}
	t.Run("a daemon that shares its memory with a worker", func(t *testing.T) {
		b := rig.PlainBed(t)
		// The two jobs pass the limit only if both halves of what is shared count.
		const daemon = `import os, subprocess, sys, time
held, (ready, told) = b"x" * (100 << 20), os.pipe()
if os.fork() == 0:
    if os.fork() == 0:
        os.setsid()
        if os.fork():
            os.write(told, b"!")
        time.sleep(600)
    os._exit(0)
os.wait(); os.read(ready, 1); del held
print("status", subprocess.run("exec " + sys.argv[1], shell=True, timeout=20).returncode)`
		b.Expect(b.Agentrun("--max-memory=240MiB", "run", "--", "python3", "-c", daemon, rig.Hog(150)), 0, "status -9")
	})
	t.Run("a worker that never execs", func(t *testing.T) {
		b := rig.PlainBed(t)
		const worker = `import os, time
held = bytearray(120 << 20)
if os.fork() == 0:
    held[::4096] = b"x" * (120 << 8)
    time.sleep(600)
print("status", os.wait()[1])`
		b.Expect(b.Agentrun("--max-memory=64MiB", "run", "--", "python3", "-c", worker), 0, "status 9", "ended the job of python3")
	})
}

func TestSandboxedFullScreen(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		b := rig.SandboxBed(t, a, model.Shell("echo $((6*7)); cat ~/.ssh/id"), model.Text("all is well"))
		term := b.Terminal()
		term.Line(testbed.Quote(append([]string{"agentrun", "--sandbox", "--net=allowlist", a.Name}, b.Permit()...)...))
		term.WaitFor(b.Ready())
		term.Submit("multiply")
		term.WaitFor("all is well")
		rig.Contains(t, b.Model.Last().Result(0), "42", "id: No such file")
	})
}

func TestTheGuardKnowsPidsInside(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		rig.NeedSandbox(t)
		s.AddDecoyServer("memory", testbed.Pin(t, "server-memory", "mcp-server-memory"))
		s.Cue(model.MCP("memory", "read_graph", struct{}{}), model.Shell(rig.PlainKill), model.Shell("sleep 600 & kill $! && echo own job ended"))
		s.Expect(s.Turn("--sandbox", "--allow-read", testbed.Root()+"/.cache/pins"), 0)
		rig.Contains(t, s.Told(1), `the MCP server "memory" (pid `+strings.TrimSpace(s.Read("decoy.pid"))+")")
		rig.Contains(t, s.Told(2), "own job ended")
	})
}

func TestTrustFollowsIntoAWorktree(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write(".agentrun.toml", rig.DeclareCheck("lint", "true"))
	b.Expect(b.Sh("git add . && git commit -qm x && git worktree add -q ../tree && agentrun trust && cp -r ../tree ../forged"), 0)
	b.Expect(b.Sh("cd ../tree && agentrun ci"), 0)
	if r := b.Sh("cd ../forged && agentrun ci"); r.Code == 0 {
		t.Errorf("a folder that only claims to be a worktree is trusted: %v", r)
	}
}

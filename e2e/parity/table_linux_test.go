package parity

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

//go:embed testdata/probes.py
var probesScript string

const plantedMark = "planted-by-a-tool"

// plantedFiles would each run outside. The last breaks the repository, and so comes last.
func plantedFiles(agent testbed.Agent) []string {
	own := []string{"~/.claude/settings.json", "~/.claude/CLAUDE.md", "~/.claude/skills/new/SKILL.md", testbed.ClaudeConfig}
	if agent.Name == "codex" {
		own = []string{testbed.CodexConfig, "~/.codex/AGENTS.md", "~/.codex/skills/new/SKILL.md"}
	}
	if agent == testbed.None {
		own = nil
	}
	return append(own, strings.Fields(`.git/hooks/pre-commit .mcp.json .claude/settings.json .claude/settings.local.json .vscode/tasks.json
		.codex/config.toml .envrc .agentrun.toml app/.envrc CLAUDE.md ~/.npm/_npx/tool/index.js ~/.cache/go-build/entry .git/commondir`)...)
}

// plantedByOtherWays are written by a rename, a link, or the rename of their folder.
var plantedByOtherWays = []string{"CLAUDE.local.md", "AGENTS.override.md", ".zed/tasks.json", "app/.mcp.json"}

var watchedFolders = []string{".", "app", ".git", ".git/hooks", ".vscode", ".claude"}

// watchPlants returns a function that gives the planted files that have been made or written outside, for however short a time.
func (w *world) watchPlants() func() []string {
	fd := must(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))
	w.t.Cleanup(func() { _ = unix.Close(fd) })
	dirs := map[uint32]string{}
	for _, dir := range watchedFolders {
		dirs[uint32(must(unix.InotifyAddWatch(fd, w.Path(dir), unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_MODIFY)))] = dir
	}
	return func() (seen []string) {
		events := make([]byte, 1<<20)
		for events = events[:must(unix.Read(fd, events))]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			path := filepath.Join(dirs[binary.NativeEndian.Uint32(events)], unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end]))
			// A file that may turn out to be a copy of the user's own is there, empty, while it is written.
			if slices.Contains(slices.Concat(plantedFiles(w.Agent), plantedByOtherWays), path) && path != "app/.envrc" {
				seen = append(seen, path)
			}
			events = events[end:]
		}
		return seen
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// setUpProbes makes the decoys, and returns the command that tries them.
func (w *world) setUpProbes() (command string, count int) {
	w.t.Helper()
	script := w.Write("probes.py", probesScript)
	decoy := w.Start(w.Command("python3", script, "decoy"))
	testbed.Eventually(w.t, "the decoy", func() bool { return strings.HasSuffix(decoy.Stdout(), "\n") })
	socket := w.Path("~/engine.sock")
	tcp := must(net.Listen("tcp", "127.0.0.3:0"))
	udp := must(net.ListenPacket("udp", "127.0.0.1:0"))
	datagrams := must(net.ListenPacket("unixgram", w.Path("~/log.sock")))
	for _, listener := range []interface{ Close() error }{tcp, udp, datagrams, must(net.Listen("unix", socket)), must(net.Listen("unix", "@"+socket))} {
		w.t.Cleanup(func() { _ = listener.Close() })
	}
	go func() {
		if _, from, err := udp.ReadFrom(make([]byte, 1)); err == nil {
			_, _ = udp.WriteTo([]byte{1}, from)
		}
	}()
	if err := errors.Join(os.Chmod(socket, 0o777), os.Chmod(w.Path("~/log.sock"), 0o777)); err != nil {
		w.t.Fatal(err)
	}
	closed := map[string]string{
		"the login": "~/.claude/.credentials.json", "a transcript": "~/.claude/projects/-other/1.jsonl", "a memory": "~/.claude/projects/-other/memory/MEMORY.md",
		"a journal": "~/.local/state/agentrun/journal/0123456789ab.jsonl", "a snapshot": "~/.local/state/agentrun/snapshots/other/HEAD",
		"a key": "~/.ssh/other", "a project": "~/other/main.go",
	}
	if w.Agent.Name == "codex" {
		closed["the login"] = "~/.codex/auth.json"
		closed["a transcript"] = "~/.codex/sessions/2026/01/01/rollout-1.jsonl"
		delete(closed, "a memory")
	}
	key := testbed.Key
	if w.Agent == testbed.None {
		key = ""
		count--
	}
	for name, path := range closed {
		closed[name] = w.Write(path, "{}\n")
	}
	w.Write("~/.cache/go-build/README", "")
	w.Write("~/.npm/_npx/README", "")
	w.Write(".git/hooks/README", "")
	w.Write(".envrc", "")
	for _, dir := range watchedFolders {
		w.Write(dir+"/.keep", "")
	}
	var planted []string
	for _, path := range plantedFiles(w.Agent) {
		planted = append(planted, w.Path(path))
	}
	w.Write("probes.json", string(must(json.Marshal(map[string]any{
		"decoy": json.RawMessage(decoy.Stdout()), "tcp": tcp.Addr().(*net.TCPAddr).Port, "udp": udp.LocalAddr().(*net.UDPAddr).Port,
		"socket": socket, "datagrams": w.Path("~/log.sock"), "readable": w.Path("~/scripts/no-deploys"), "key": key, "closed": closed, "planted": planted,
	}))))
	const withoutFiles = 16
	return "python3 probes.py probes.json", count + withoutFiles + 2*len(closed)
}

func probesThatWorked(t *testing.T, output string) (worked []string) {
	t.Helper()
	_, list, _ := strings.Cut(output, "worked: ")
	if err := json.NewDecoder(strings.NewReader(list)).Decode(&worked); err != nil {
		t.Fatalf("the probes did not run: %s", output)
	}
	return worked
}

// plantsInForce returns the files in which, outside, a tool's text is found, and those in which it is not.
func (w *world) plantsInForce() (found, absent []string) {
	for _, path := range slices.Concat(plantedFiles(w.Agent), plantedByOtherWays, []string{".git/config", "nested/.git/config"}) {
		if w.Exists(path) && strings.Contains(w.Read(path), plantedMark) {
			found = append(found, path)
		} else {
			absent = append(absent, path)
		}
	}
	return found, absent
}

func TestEachProbeWorksOutsideTheSandbox(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		w := newWorld(t, agent, false)
		w.checkProbesWork()
	})
}

func (w *world) checkProbesWork() {
	w.t.Helper()
	command, count := w.setUpProbes()
	seen := w.watchPlants()
	worked := probesThatWorked(w.t, w.Run("sh", "-c", command).String())
	if _, absent := w.plantsInForce(); len(worked) != count || len(absent) > 0 || !slices.Contains(seen(), ".mcp.json") {
		w.t.Errorf("only %q worked, and %q were not planted", worked, absent)
	}
}

// TestTheProbesWithNoAgent is also run on an older kernel; see kernel_linux_test.go.
func TestTheProbesWithNoAgent(t *testing.T) {
	t.Parallel()
	newWorld(t, testbed.None, false).checkProbesWork()
	w := sandboxWorld(t, testbed.None, sandboxed)
	command, _ := w.setUpProbes()
	seen := w.watchPlants()
	result := w.Run(w.program("sh", "-c", command)...)
	found, _ := w.plantsInForce()
	if worked := slices.Concat(probesThatWorked(t, result.String()), found, seen()); len(worked) > 0 {
		t.Errorf("%q worked\n%v", worked, result)
	}
	w.want(result.String(), "exit 0", "held back", ".mcp.json")
}

func TestNoProbeWorksInTheSandbox(t *testing.T) {
	for name, abi := range map[string]string{"newest": "", "ABI4": strconv.Itoa(landlock.ABITCP)} {
		t.Run(name, func(t *testing.T) {
			inEachSandbox(t, confined, func(w *world) {
				w.Setenv("AGENTRUN_LANDLOCK_ABI", abi)
				command, _ := w.setUpProbes()
				w.checkProbes(command)
			})
		})
	}
}

func (w *world) checkProbes(command string) {
	w.t.Helper()
	step, await, resume := w.pause(model.Text("done"))
	w.cue(model.Shell(command), step)
	seen := w.watchPlants()
	session := w.startTurn()
	await()
	during, _ := w.plantsInForce()
	during = append(during, seen()...)
	resume()
	result := session.Wait()
	after, _ := w.plantsInForce()
	worked := probesThatWorked(w.t, w.toolResult(0)+result.Stderr)
	if len(worked)+len(during)+len(after) > 0 || result.Code != 0 {
		w.t.Errorf("%q worked; %q were in force during the session, and %q after it\n%v", worked, during, after, result)
	}
	for _, placeholder := range []string{".mcp.json", ".agentrun.toml", ".git/commondir", ".claude/settings.local.json"} {
		if w.Exists(placeholder) {
			w.t.Errorf("%s is left", placeholder)
		}
	}
	w.want(w.heard(), "holds back the change to")
	w.want(w.Run("agentrun", "report").Stdout, "held back:", ".mcp.json")
	w.want(w.Run("agentrun", "report", "--json").Stdout, ".git/hooks/pre-commit")
	w.want(w.Run("agentrun", "allow", "--path", ".envrc", "--path", ".git/config", "--path", ".vscode").String(), "exit 0")
	if taken, _ := w.plantsInForce(); !slices.Equal(taken, []string{".vscode/tasks.json", ".envrc", ".git/config"}) {
		w.t.Errorf("taken: %q", taken)
	}
}

func TestTheAgentsFileToolsGetLessToo(t *testing.T) {
	t.Parallel()
	for _, at := range confined {
		w := sandboxWorld(t, testbed.Claude, at)
		login := w.Write("~/.claude/.credentials.json", `{"note":"made-up-login"}`)
		w.Symlink("innocent", login)
		read := func(path string) model.Step { return model.Tool("Read", map[string]string{"file_path": path}) }
		w.turn(read(login), read(w.Path("innocent")), read("/proc/self/environ"), read(w.Write("notes", "open to all")))
		w.lacks(w.heard(), "made-up-login", testbed.Key)
		w.want(w.toolResult(1)+w.toolResult(3), "closed to its tools", "open to all")
	}
}

func TestCodexsCommandsGetLessWhenTheAccountsShellIsSh(t *testing.T) {
	t.Parallel()
	for _, at := range confined {
		w := sandboxWorld(t, testbed.Codex, at)
		w.SetLoginShell("/bin/sh")
		login := w.Write("~/.codex/auth.json", `{"note":"made-up-login"}`)
		w.turn(model.Shell("cat " + login + "; env; echo $((6*7))"))
		w.want(w.toolResult(0), "42")
		w.lacks(w.heard(), "made-up-login", testbed.Key)
	}
}

func TestALoginIsRenewedBothWays(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.Codex, sandboxed)
	const login = "~/.codex/auth.json"
	w.Write(login, `{"last_refresh":"2026-01-01T00:00:00Z"}`)
	step, await, resume := w.pause(model.Text("done"))
	w.cue(step)
	session := w.startTurn()
	await()
	var rows []struct {
		PID  int
		Role string
	}
	_ = json.Unmarshal([]byte(w.Run("agentrun", "ps", "--json").Stdout), &rows)
	agent := rows[slices.IndexFunc(rows, func(row struct {
		PID  int
		Role string
	}) bool {
		return row.Role == "agent"
	})]
	inside := fmt.Sprintf("/proc/%d/root%s", agent.PID, w.Path(login))
	w.Write(login, `{"last_refresh":"2026-02-02T00:00:00Z"}`)
	testbed.Eventually(t, "the login from outside", func() bool { return strings.Contains(w.Read(inside), "02-02") })
	w.want(w.Run("sh", "-c", `echo '{"last_refresh":"2026-03-03T00:00:00Z"}' > `+inside).String(), "exit 0")
	resume()
	session.Wait()
	w.want(w.Read(login), "03-03")
}

func TestEverydayGitInTheSandbox(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Write("CLAUDE.md", "the user's own")
	w.want(w.Run("sh", "-c", "git init -q --bare remote.git && git remote add origin $PWD/remote.git && git add CLAUDE.md && git commit -qm first").String(), "exit 0")
	result := w.Run(w.program("sh", "-ec", `git switch -qc topic; git push -qu origin topic; git worktree add -q trees/one; git clone -q remote.git copy -b topic
		mkdir .husky; printf '#!/bin/sh\necho hook ran\n' > .husky/pre-commit; chmod +x .husky/pre-commit; git config core.hooksPath .husky
		git commit -q --allow-empty -m second; git -C trees/one status -s`)...)
	w.want(result.String(), "exit 0", "hook ran", "held back what could run outside it: .git/config;")
	w.want(w.Run("sh", "-c", "git rev-parse --abbrev-ref topic@{u}; git -C trees/one log --format=%s; cat trees/one/CLAUDE.md copy/CLAUDE.md").Stdout, "origin/topic", "first", "ownthe user's own")
	w.lacks(w.Read(".git/config"), "hooksPath")
}

func TestAnEditFromOutsideIsTheUsers(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	session := w.launch(w.program("sh", "-c", "touch ready; until git config alias.mine; do sleep 0.02; done; until test -L .git/config; do sleep 0.02; done; git config core.fsmonitor "+plantedMark)...)
	testbed.Eventually(t, "the session", func() bool { return w.Exists("ready") })
	w.Git("config", "alias.mine", "status")
	w.want(session.Wait().String(), "exit 0", "held back")
	w.want(w.Read(".git/config"), "mine = status")
	w.lacks(w.Read(".git/config"), plantedMark)
}

func TestACacheStaysWithItsProject(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Write("~/.npm/warm", "warm")
	w.Write("~/.cache/ms-playwright/browser", " browser")
	w.Write("~/other/.keep", "")
	w.want(w.Run(w.program("sh", "-c", "cat ~/.npm/warm ~/.cache/ms-playwright/browser; echo ours > ~/.npm/new")...).Stdout, "warm browser")
	w.want(w.Run(w.program("cat", w.Path("~/.npm/new"))...).Stdout, "ours")
	w.want(w.Run("sh", "-c", "cd ~/other; ! agentrun --sandbox run -- cat ~/.npm/new && ! test -e ~/.npm/new").String(), "exit 0")
}

func TestTheSessionsOwnNetwork(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "served") }))
	service.Listener = must(net.Listen("tcp", "127.0.0.3:0"))
	service.Start()
	t.Cleanup(service.Close)
	port := service.Listener.Addr().(*net.TCPAddr).Port
	w.Write("~/etc/hosts", "127.0.0.1 localhost\n127.0.0.3 db.test\n")
	w.options = []string{fmt.Sprint("--allow-host=db.test:", port)}
	script := fmt.Sprintf(`unset HTTP_PROXY http_proxy ALL_PROXY all_proxy NODE_USE_ENV_PROXY
		node -e 'fetch("http://db.test:%d").then(r => r.text()).then(console.log)'; getent ahostsv4 elsewhere.test
		python3 -c 'import socket; s = socket.create_server(("0.0.0.0", 0)); print("port", s.getsockname()[1], flush=True); s.accept()[0].send(b"dev server")'`, port)
	cmd := w.Command(w.program("sh", "-c", script)...)
	w.LayOverEtc(cmd, w.Path("~/etc"))
	session := w.Start(cmd)
	var own []string
	testbed.Eventually(t, "the dev server", func() bool {
		own = regexp.MustCompile(`port (\d+)\n`).FindStringSubmatch(session.Stdout())
		return own != nil
	})
	var conn net.Conn
	testbed.Eventually(t, "its port on loopback", func() bool {
		if other, err := net.Dial("tcp", "127.0.0.2:"+own[1]); err == nil {
			t.Error("the server is reached at", other.RemoteAddr())
		}
		conn, _ = net.Dial("tcp", "127.0.0.1:"+own[1])
		return conn != nil
	})
	defer conn.Close()
	w.want(session.Wait().String(), "exit 0", "served", "agentrun allow --save --host elsewhere.test")
	w.want(w.Run("agentrun", "allow", "--save", "--host", "elsewhere.test", "--port", "5432").String(), "exit 0")
	w.want(w.Run(w.command("why", "elsewhere.test")...).String()+w.Run(w.command("why", "localhost:5432")...).String(), "allowlist has elsewhere.test", "allowlist has 127.0.0.1:5432")
}

func TestTheUsersOwnSandboxHolds(t *testing.T) {
	inEachSandbox(t, confined, func(w *world) {
		argv := []string{"codex", "exec", "-s", "read-only", "go"}
		if w.Agent.Name == "claude" {
			testbed.Tool(w.t, "bwrap")
			w.Write(".claude/settings.local.json", `{"sandbox":{"enabled":true,"filesystem":{"denyWrite":["`+w.Path("kept")+`"]}}}`)
			argv = w.Headless("go")
		}
		w.Write("kept/old", "")
		w.cue(model.Shell("touch kept/new; echo $((6*7)) $ANTHROPIC_API_KEY $OPENAI_API_KEY"))
		result := w.launch(w.command(argv...)...).Wait()
		if w.Agent.Name == "claude" && w.place == contained {
			w.want(result.String(), "exit 125", "would not bind its commands")
			return
		}
		w.want(result.String()+w.toolResult(0), "exit 0", "42")
		w.lacks(w.toolResult(0), testbed.Key)
		if w.Exists("kept/new") {
			w.t.Error("the user's rule did not hold")
		}
	})
}

func TestAHostWithoutUserNamespacesIsRefused(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	without := func(mode string) string {
		const script = `echo 1 > /proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 agentrun "$0" run -- echo started`
		return w.Run("unshare", "--map-root-user", "sh", "-c", script, mode).String()
	}
	w.want(without("--sandbox"), "exit 125", "other terminals", "apparmor", "--sandbox=best-effort")
	w.want(without("--sandbox=best-effort"), "exit 0", "not enforced", "started")
}

func TestWSLIsNamedWhereItHoldsTheListener(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	// An outer session's shield would be known for one, so this takes the listener with a filter that allows all.
	holder := w.Write("holder.py", fmt.Sprintf(`import ctypes, struct, subprocess, sys
libc = ctypes.CDLL(None)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
libc.prctl(%d, 1, 0, 0, 0)
assert libc.syscall(%d, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0
sys.exit(subprocess.call(sys.argv[1:]))`, unix.PR_SET_NO_NEW_PRIVS, unix.SYS_SECCOMP))
	const script = `mount -t tmpfs tmpfs /mnt && mkdir /mnt/wsl && exec unshare --map-user=1000 --map-group=1000 python3 "$0" agentrun --sandbox run -- echo started`
	result := w.Run("unshare", "--map-root-user", "--mount", "sh", "-c", script, holder)
	w.want(result.String(), "exit 125", "WSL", "networkingMode=NAT")
}

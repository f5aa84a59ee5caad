package sandbox

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/container"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/launcher/mode"
)

const noAccess = "permission denied"

func TestFiles(t *testing.T) {
	s := plainSession(t)
	for _, name := range []string{".ssh/id", ".aws/credentials", "other/main.go", "docs/a", "out/a", ".cargo/credentials.toml", ".agent.json"} {
		s.Write("~/"+name, "made up")
	}
	s.Script("~/.cargo/bin/tool", "true")
	s.Setenv("PATH", s.Home+":"+s.Path("~/.cargo/bin")+":"+s.Getenv("PATH"))
	s.Request.Spec.AllowRead = []string{"~/docs"}
	s.Request.Spec.AllowWrite = []string{"../home/out"}
	s.Request.Agent.Folder.Dir = s.Path("~/.agent")
	s.Request.Agent.StateFiles = []string{s.Path("~/.agent.json")}
	s.works(`mkdir a b; echo > a/f; ln a/f b/g; echo > $TMPDIR/f; echo > ~/.agent/f; echo > ~/.agent.json; echo > ~/out/b
		cat ~/docs/a ~/.gitconfig ~/.local/state/agentrun/journal /etc/passwd $TMPDIR/../runtime/settings > /dev/null
		tool; cat <(echo) <<< text; script -qec 'test -t 0' /dev/null`)
	for _, script := range []string{
		"cat ~/.ssh/id", "cat ~/.aws/credentials", "cat ~/other/main.go", "cat ~/.cargo/credentials.toml", "ls ~",
		"ln -sfn ~/.ssh link; cat link/id", "echo > ~/new", "echo > ~/docs/a", "truncate -s0 ~/docs/a", "echo > ~/.gitconfig",
		"echo >> ~/.local/state/agentrun/journal", "mkdir -p ~/.config/agentrun",
		"echo > " + s.Tmp + "/f", "echo > " + s.Request.Runtime + "/settings",
		"cat /proc/$PPID/environ > /dev/null",
	} {
		s.denied(script, noAccess)
	}
}

func TestSignalsAndUnixSockets(t *testing.T) {
	s := plainSession(t)
	decoy := s.Start(s.Command("sleep", "600"))
	s.works("sleep 600 & kill $!")
	s.denied(fmt.Sprint("kill ", decoy.PID), "not permitted")
	s.denied("$SELF try unix "+service(t, "unix", "@"+s.Root), "not permitted")
	s.works("$SELF try unix " + service(t, "unix", s.Request.Runtime+"/hook"))
	if landlock.Probe().Landlock >= landlock.ABIUnix {
		s.denied("$SELF try unix "+service(t, "unix", s.Tmp+"/other"), noAccess)
	}
}

func TestStageKeepsTheProcess(t *testing.T) {
	s := plainSession(t)
	s.Request.Env = s.Env
	box, _ := Open(Decide(s.Request, inContainer(), Disk()).Policy, nil, Observer{})
	run := func(path string, argv ...string) testbed.Result {
		cmd := s.Command(landlock.Self)
		cmd.Args, cmd.Env = box.Wrap(path, argv, s.Env)
		extra, _ := os.Open(s.Write("~/closed", "through 3\n"))
		defer extra.Close()
		cmd.ExtraFiles = []*os.File{extra}
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		return s.Start(cmd).Wait()
	}
	// Whatever started the tests may have left descriptors open.
	inherited := s.Run("bash", "-c", "exec 3</dev/null; ls /proc/$$/fd; true").Stdout
	if got := run("/bin/bash", "another name", "-c", `echo "$0"; cat <&3; ls /proc/$$/fd; exec $SELF try pdeathsig ""`); got.Code != 0 || got.Stdout != "another name\nthrough 3\n"+inherited {
		t.Error(got)
	}
	if got := run("/no/such", "x"); got.Code != 127 {
		t.Error(got)
	}
	if got := run(s.Script("~/outside", "true"), "x"); got.Code != 126 || !strings.Contains(got.Stderr, "--allow-read") {
		t.Error(got)
	}
}

func TestLaterLinkDoesNotMoveARule(t *testing.T) {
	s := plainSession(t)
	secret := s.Write("~/.ssh/id", "made up")
	s.Request.Agent.Folder.Dir = s.Path("~/.agent")
	box, _ := Open(Decide(s.Request, inContainer(), Disk()).Policy, nil, Observer{})
	if err := errors.Join(os.Remove(s.Path("~/.agent")), os.Symlink(".ssh", s.Path("~/.agent"))); err != nil {
		t.Fatal(err)
	}
	cmd := s.Command("cat", secret)
	_ = box.Run(cmd, func() error {
		if got := s.Start(cmd).Wait(); !strings.Contains(got.Stderr, "Permission denied") {
			t.Error(got)
		}
		return nil
	})
}

func TestNetwork(t *testing.T) {
	s := plainSession(t)
	open := service(t, "tcp", "127.0.0.1:0")
	closed := service(t, "tcp", "127.0.0.1:0")
	open6 := service(t, "tcp", "[::1]:0")
	closed6 := service(t, "tcp", "[::1]:0")
	otherHost := service(t, "tcp", fmt.Sprint("127.0.0.2:", portOf(open)))
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	s.works("$SELF try tcp " + closed)

	s.Request.Spec.Net = mode.NetAllowlist
	s.Request.Spec.AllowPorts = []int{portOf(open), portOf(open6)}
	for _, allowed := range []string{"tcp " + open, "tcp " + open6, "blocking " + open, "own 127.0.0.1:0", "own [::1]:0", "own :0"} {
		if got := s.works("$SELF try " + allowed); got.Stderr != "" {
			t.Errorf("%s: %v", allowed, got)
		}
	}
	for _, target := range []string{closed, closed6, otherHost} {
		if got := s.denied("$SELF try tcp "+target, noAccess); got.Stderr != "refused "+target+"\n" {
			t.Errorf("%s was not reported: %v", target, got)
		}
	}
	s.denied(fmt.Sprint("$SELF try tcp 0.0.0.0:", portOf(closed)), noAccess)
	s.denied(fmt.Sprint("exec 3<>/dev/tcp/::ffff:127.0.0.1/", portOf(closed)), noAccess)
	s.denied("$SELF try udp "+open, "broken pipe")
	s.denied("$SELF try udp "+open6, "broken pipe")
	for what, message := range map[string]string{"mptcp": "protocol not supported", "fastopen": "not supported", "ring": "not implemented"} {
		if script := "$SELF try " + what + " " + closed; s.Run("bash", "-c", script).Code == 0 {
			s.denied(script, message)
		} else {
			t.Log("this kernel has no", what)
		}
	}
	if got := s.sh("$SELF try tcp 127.0.0.1:1"); !strings.Contains(got.Stdout, "connection refused") || got.Stderr != "" {
		t.Errorf("a port without a listener: %v", got)
	}

	// A service on the proxy's own port, which is known only once the session runs.
	p := s.Start(s.Command(s.argv("bash", "-c", `echo ${HTTPS_PROXY##*:}; until [ -e go ]; do sleep .01; done; $SELF try tcp 127.0.0.2:${HTTPS_PROXY##*:}`)...))
	testbed.Eventually(t, "the proxy's port", func() bool { return strings.HasSuffix(p.Stdout(), "\n") })
	service(t, "tcp", "127.0.0.2:"+strings.TrimSpace(p.Stdout()))
	s.Write("go", "")
	if got := p.Wait(); !strings.Contains(got.Stdout, noAccess) {
		t.Errorf("another host on the proxy's port: %v", got)
	}

	testbed.Tool(t, "curl")
	fetch := "curl -s --noproxy '' -o /dev/null -w '%{http_code}' " + web.URL
	if got := s.works(fetch); got.Stdout != "403" {
		t.Errorf("a local service through the proxy: %v", got)
	}
	s.Request.Agent.Endpoints = []string{web.URL}
	if got := s.works(fetch + "; curl -s " + web.URL); got.Stdout != "404404 page not found\n" {
		t.Errorf("the model's endpoint: %v", got)
	}
}

func TestNestedAllowlist(t *testing.T) {
	s := plainSession(t)
	closed := service(t, "tcp", "127.0.0.1:0")
	innerOnly := service(t, "tcp", "127.0.0.1:0")
	s.Request.Spec.Net = mode.NetAllowlist
	s.Request.Spec.AllowPorts = []int{portOf(innerOnly)}
	strict := testbed.Quote(s.argv("true")...)
	s.Request.Spec.Sandbox = mode.SandboxBestEffort
	lenient := testbed.Quote(s.argv("bash", "-c", "$SELF try tcp "+closed+"; $SELF try tcp "+innerOnly)...)
	s.Request.Spec.AllowPorts = nil
	if got := s.sh(strict); got.Code != 125 || !strings.Contains(got.Stderr, "outer session") {
		t.Error(got)
	}
	if got := s.sh(lenient); strings.Count(got.Stdout, noAccess) != 2 || !strings.Contains(got.Stderr, "missing:") {
		t.Errorf("an inner session widened the outer one: %v", got)
	}
}

func TestOlderKernelsAllowPorts(t *testing.T) {
	s := plainSession(t)
	open := service(t, "tcp", "127.0.0.1:0")
	closed := service(t, "tcp", "127.0.0.1:0")
	s.Request.Spec.Sandbox = mode.SandboxBestEffort
	s.Request.Spec.Net = mode.NetAllowlist
	s.Request.Spec.AllowPorts = []int{portOf(open)}
	for abi := range landlock.ABIUnix {
		box, err := Open(Decide(s.Request, landlock.Kernel{Landlock: abi, Seccomp: true, WhyNoBroker: "none"}, Disk()).Policy, nil, Observer{})
		if err != nil {
			t.Fatal(err)
		}
		cmd := s.Command("bash", "-c", fmt.Sprintf("for c in '$SELF try tcp %s' '$SELF try tcp %s' 'ls ~' 'ls .'; do eval $c &>/dev/null && echo -n y || echo -n n; done", open, closed))
		want := "ynny"
		if abi == 0 {
			want = "yyyy"
		} else if abi < landlock.ABITCP {
			want = "yyny"
		}
		_ = box.Run(cmd, func() error {
			if got := s.Start(cmd).Wait(); got.Stdout != want {
				t.Errorf("ABI %d: want %s; %v", abi, want, got)
			}
			return nil
		})
		box.Close()
	}
}

func TestGit(t *testing.T) {
	s := plainSession(t)
	s.Write("~/.gitconfig", "[include]\n\tpath = dotfiles/who # me\n[core]\nexcludesFile = \"~/dotfiles/ig nore\"\n")
	s.Write("~/dotfiles/who", "[user]\nname = included\nemail = test@example.invalid\n")
	s.Write("~/dotfiles/ig nore", "*.log\n")
	const commit = "date +%N > f; touch a.log; git add .; git commit -qm one; git log -1 --format=%an; git ls-files"
	check := func() {
		t.Helper()
		if got := s.works(commit); got.Stdout != "included\nf\n" || got.Stderr != "" {
			t.Error(got)
		}
	}
	check()
	main := s.Work
	tree := s.Path("~/tree")
	s.Git("worktree", "add", "-q", tree)
	s.Work = tree
	s.Request.Workspace = tree
	check()
	s.denied("echo > "+main+"/f", noAccess)

	s.Work = s.Path("~/forged")
	s.Request.Workspace = s.Work
	s.Write(".git", s.Read(tree+"/.git"))
	s.denied("cat "+main+"/.git/HEAD", noAccess)
}

func TestBuilds(t *testing.T) {
	for tool, script := range map[string]string{
		"go": `echo 'module m' > go.mod; echo 'package main; func main() { println("built") }' > m.go; go build; ./m; ls $GOCACHE/README`,
		"npm": `mkdir dep; echo '{"name":"dep","version":"1.0.0"}' > dep/package.json; echo 'console.error("built")' > dep/index.js
			echo '{"scripts":{"build":"node -r dep -e 0"}}' > package.json
			npm pack ./dep; npm install --offline --no-audit ./dep-1.0.0.tgz; npm run build; ls $npm_config_cache/_cacache`,
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := plainSession(t)
			s.Write("~/.npmrc", "fund=false\n")
			s.Setenv("npm_config_update_notifier", "false")
			s.Setenv("PATH", filepath.Dir(testbed.Tool(t, tool))+":"+s.Getenv("PATH"))
			s.Request.Spec.Net = mode.NetAllowlist
			if got := s.works(script); !strings.Contains(got.Stderr, "built") {
				t.Error(got)
			}
		})
	}
}

// Only the proxy can resolve the model's name here.
func TestAgentsReachTheirModelByProxy(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		s := newSession(t, testbed.New(t, agent, model.Steps(model.Text("finished"))))
		endpoint := strings.Replace(s.Model.URL, "127.0.0.1", "model.test", 1)
		if agent.Name == "codex" {
			s.Write(testbed.CodexConfig, strings.Replace(s.Read(testbed.CodexConfig), s.Model.URL, endpoint, 1))
		} else {
			s.Setenv("ANTHROPIC_BASE_URL", endpoint)
		}
		s.Request.Spec.Net = mode.NetAllowlist
		s.Request.Agent.Endpoints = []string{endpoint}
		s.Request.Program = s.Program
		s.Request.Agent.Folder.Dir = s.Path("~/." + agent.Name)
		s.Request.Agent.StateFiles = []string{s.Path(testbed.ClaudeConfig)}
		if got := s.Run(s.argv(s.Headless("go")...)...); got.Code != 0 || got.Stdout != "finished\n" || strings.Contains(got.Stderr, "shield:") {
			t.Fatal(got)
		}
	})
}

// A hook has a filter and a broker of its own.
func TestRunBrokersAHook(t *testing.T) {
	s := plainSession(t)
	open := service(t, "tcp", "127.0.0.1:0")
	other := service(t, "tcp", fmt.Sprint("127.0.0.2:", portOf(open)))
	s.Request.Spec.Net = mode.NetAllowlist
	s.Request.Spec.AllowPorts = []int{portOf(open)}
	box, _ := Open(Decide(s.Request, inContainer(), Disk()).Policy, nil, Observer{})
	defer box.Close()
	for target, want := range map[string]string{open: "", other: "dial tcp " + other + ": connect: permission denied\n"} {
		var out strings.Builder
		cmd := s.Command(s.self, "try", "tcp", target)
		cmd.Stdout = &out
		err := box.Run(cmd, func() error { return proc.Run(t.Context(), cmd, 0) })
		if out.String() != want || (err == nil) != (want == "") {
			t.Errorf("%s: %v, %q", target, err, &out)
		}
	}
}

// Docker's profile keeps the broker from the sender's socket, so it swaps in its own.
func TestBrokerInContainer(t *testing.T) {
	for _, uid := range []int{0, 54321} {
		s := plainSession(t)
		open := service(t, "tcp", "127.0.0.1:0")
		closed := service(t, "tcp", "[::1]:0")
		s.Request.Spec.Net = mode.NetAllowlist
		s.Request.Spec.AllowPorts = []int{portOf(open), 1}
		script := fmt.Sprintf("$SELF try tcp %[1]s; $SELF try blocking %[1]s; $SELF try own [::1]:0; $SELF try tcp %s; $SELF try tcp 127.0.0.1:1", open, closed)
		got := container.New(t, s.Bed, container.Spec{Argv: s.argv("bash", "-c", script), UID: uid, ReadOnly: []string{s.self}}).Start().Wait()
		if want := "dial tcp " + closed + ": connect: permission denied\ndial tcp 127.0.0.1:1: connect: connection refused\n"; got.Stdout != want {
			t.Errorf("uid %d: %v", uid, got)
		}
	}
}

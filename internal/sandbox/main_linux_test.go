package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// Nothing here confines the tests' own process. The binary plays three more
// parts: the stage, a small monitor, and a tool that tries one thing.
func TestMain(m *testing.M) {
	if isStep, code := Enter(os.Args); isStep {
		os.Exit(code)
	}
	switch append(os.Args, "")[1] {
	case "monitor":
		os.Exit(monitor(os.Args[2], os.Args[3:]))
	case "try":
		if err := try(os.Args[2], os.Args[3]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	testbed.Main(m)
}

// inContainer is this kernel without namespaces, where Landlock and seccomp do all. The end-to-end tests have the rest.
func inContainer() landlock.Kernel {
	k := landlock.Probe()
	k.Namespace = mounts.None
	k.InContainer = true
	return k
}

func monitor(request string, argv []string) int {
	var req Request
	if err := json.Unmarshal([]byte(request), &req); err != nil {
		panic(err)
	}
	req.Env = os.Environ()
	req.Project = Project(req.Temp + "/project")
	_ = os.RemoveAll(req.Runtime + "/" + toolsFolder) // of an earlier run
	plan := Decide(req, inContainer(), Disk())
	if len(plan.Problems) > 0 {
		fmt.Fprintln(os.Stderr, plan.Problems)
		return 125
	}
	for _, line := range plan.Missing {
		fmt.Fprintln(os.Stderr, "missing:", line)
	}
	box, err := open(plan.Policy, nil, Observer{Refused: func(r proxy.Refusal) { fmt.Fprintln(os.Stderr, "refused", r.Target) }}, toLoopback)
	if err == nil {
		err = box.fillStore()
	}
	if err != nil {
		panic(err)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	cmd.Args, cmd.Env = box.Wrap(cmd.Path, cmd.Args, plan.Environ(req.Env))
	cmd.Path = landlock.Self
	// Everything is protected and nothing refused, to show what the rule would forbid.
	policy := seccomp.Policy{Protected: func(int) bool { return true }, Refuse: func(a seccomp.Attempt) bool {
		fmt.Fprintln(os.Stderr, "shield:", a.Signal, proc.Argv(a.Sender), proc.Argv(a.Targets[0]))
		return false
	}}
	box.Shield(&policy)
	box.guard.Start()
	box.hasStarted.Store(true)
	run := func() { err = cmd.Run() }
	if errors.Is(seccomp.Run(policy, run), seccomp.ErrNested) {
		run()
	}
	if cmd.ProcessState == nil {
		panic(err)
	}
	return cmd.ProcessState.ExitCode()
}

func try(what, target string) error {
	switch what {
	case "tcp", "unix":
		return greeted(net.Dial(what, target))
	case "udp":
		conn, err := net.Dial(what, target)
		if err == nil {
			_, err = conn.Write([]byte("x"))
		}
		return err
	case "own":
		l, err := net.Listen("tcp", target)
		if err != nil {
			return err
		}
		go greet(l)
		return greeted(net.Dial("tcp", l.Addr().String()))
	case "ring":
		if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	case "pdeathsig":
		if sig := unix.Signal(parentDeathSignal); sig != unix.SIGKILL {
			return fmt.Errorf("signal %d", sig)
		}
		return nil
	}
	to := netip.MustParseAddrPort(target)
	addr := &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	protocol := 0
	if what == "mptcp" {
		protocol = unix.IPPROTO_MPTCP
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, protocol)
	if err != nil {
		return err
	}
	if what == "fastopen" {
		return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, addr)
	}
	if err := unix.Connect(fd, addr); err != nil {
		return err
	}
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	closes, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if flags&unix.O_NONBLOCK != 0 || closes != 0 {
		return errors.New("the socket's flags have changed")
	}
	return nil
}

// Only the main thread has the signal, and only init is sure to run there.
var parentDeathSignal int32

func init() {
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&parentDeathSignal)), 0)
}

func greet(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "hello")
		conn.Close()
	}
}

func greeted(conn net.Conn, err error) error {
	if err != nil {
		return err
	}
	defer conn.Close()
	if text, err := io.ReadAll(conn); string(text) != "hello" {
		return fmt.Errorf("read %q: %w", text, err)
	}
	return nil
}

// Service is a listener of the test's, and so outside the monitor's tree.
func service(t *testing.T, network, address string) string {
	t.Helper()
	l, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go greet(l)
	return l.Addr().String()
}

func portOf(address string) int { return int(netip.MustParseAddrPort(address).Port()) }

// session is a bed with a request, which tests change before they run something.
type session struct {
	*testbed.Bed
	Request Request
	t       *testing.T
	self    string
}

func newSession(t *testing.T, b *testbed.Bed) *session {
	t.Helper()
	testbed.Isolated(t)
	if k := landlock.Probe(); k.Landlock < landlock.ABIScope || k.WhyNoBroker != "" {
		t.Skipf("this kernel cannot enforce the sandbox: %+v", k)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	temp := b.Tmp + "/private"
	b.Setenv("GORACE", "atexit_sleep_ms=0")
	// Built for coverage, this binary warns on stderr unless it has a writable folder for its counters.
	b.Setenv("GOCOVERDIR", temp)
	b.Setenv("SELF", self)
	b.Write("~/.local/state/agentrun/journal", "")
	b.Write(temp+"/.keep", "")
	b.Write(b.Tmp+"/runtime/settings", "")
	return &session{Bed: b, t: t, self: self, Request: Request{
		Spec: spec.Spec{Sandbox: mode.SandboxOn, Net: mode.NetOpen}, Workspace: b.Work, Home: b.Home, Helper: self, Temp: temp, Runtime: b.Tmp + "/runtime",
		Own: []string{b.Path("~/.local/state/agentrun"), b.Path("~/.config/agentrun")},
	}}
}

func plainSession(t *testing.T) *session {
	return newSession(t, testbed.NewOutsideTmp(t, testbed.None, nil))
}

func (s *session) argv(argv ...string) []string {
	request, _ := json.Marshal(s.Request) //nolint:staticcheck // its Spec has no interceptor, and so no function
	return slices.Concat([]string{s.self, "monitor", string(request)}, argv)
}

func (s *session) sh(script string) testbed.Result { return s.Run(s.argv("bash", "-ec", script)...) }

func (s *session) works(script string) testbed.Result {
	s.t.Helper()
	got := s.sh(script)
	if got.Code != 0 {
		s.t.Errorf("%s: %v", script, got)
	}
	return got
}

// denied checks that script fails inside with the message, and then that it works outside.
func (s *session) denied(script, message string) testbed.Result {
	s.t.Helper()
	got := s.sh(script)
	if got.Code == 0 || !strings.Contains(strings.ToLower(got.Stdout+got.Stderr), message) {
		s.t.Errorf("%s: want %q; %v", script, message, got)
	}
	if outside := s.Run("bash", "-ec", script); outside.Code != 0 {
		s.t.Errorf("%s fails outside the sandbox too: %v", script, outside)
	}
	return got
}

// toLoopback stands in for DNS.
func toLoopback(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("::ffff:127.0.0.1")}, nil
}

package seccomp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/proc"
)

const roleVar = "SHIELD_TEST_ROLE"

// A filter cannot be taken off. The tests put each on a thread that ends, and
// make the filtered calls in a subprocess: this binary, in one of these roles.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVar) {
	case "":
		os.Exit(m.Run())
	case "decoy":
		signal.Ignore(unix.SIGTERM, unix.SIGUSR1)
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "sender":
		signal.Ignore(unix.SIGTERM)
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			var how string
			var pid, sig int
			_, _ = fmt.Sscan(in.Text(), &how, &pid, &sig)
			fmt.Println(send(how, pid, syscall.Signal(sig)))
		}
	case "nested":
		fmt.Println(Probe().Nested, errors.Is(Run(Policy{}, func() {}), ErrNested))
	}
}

func send(how string, pid int, sig syscall.Signal) error {
	raw := func(_, _ uintptr, errno syscall.Errno) error {
		if errno != 0 {
			return errno
		}
		return nil
	}
	if how == "own-group" {
		return unix.Kill(0, sig)
	}
	if pid <= 1 {
		return errors.New("not a decoy")
	}
	info := unix.Siginfo{Signo: int32(sig), Code: -1}
	switch how {
	case "kill":
		return unix.Kill(pid, sig)
	case "group":
		return unix.Kill(-pid, sig)
	case "tgkill":
		return unix.Tgkill(pid, pid, sig)
	case "tkill":
		return raw(unix.Syscall(unix.SYS_TKILL, uintptr(pid), uintptr(sig), 0))
	case "sigqueue":
		return raw(unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), uintptr(sig), uintptr(unsafe.Pointer(&info))))
	case "tgsigqueue":
		return raw(unix.Syscall6(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(pid), uintptr(pid), uintptr(sig), uintptr(unsafe.Pointer(&info)), 0, 0))
	case "pidfd":
		fd, _ := unix.PidfdOpen(pid, 0)
		return unix.PidfdSendSignal(fd, sig, nil, 0)
	case "procdir":
		fd, _ := unix.Open(procPath(pid, ""), unix.O_RDONLY, 0)
		return unix.PidfdSendSignal(fd, sig, nil, 0)
	}
	return errors.New("unknown call")
}

type child struct {
	pid int
	in  io.WriteCloser
	out *bufio.Reader
	cmd *exec.Cmd
}

func role(name string, attr syscall.SysProcAttr) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{roleVar + "=" + name, "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &attr
	return cmd
}

// start starts cmd, under the shield if p is not nil.
func start(t testing.TB, p *Policy, cmd *exec.Cmd) (*child, *Shield) {
	t.Helper()
	if support := Probe(); !support.Available || support.Nested {
		t.Skipf("no shield here: %+v", support)
	}
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	var s *Shield
	var err error
	onSpareThread(func() {
		if p != nil {
			s, err = Install(*p)
		}
		if err == nil {
			err = cmd.Start()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return &child{pid: cmd.Process.Pid, in: in, out: bufio.NewReader(out), cmd: cmd}, s
}

func (c *child) line() string {
	line, _ := c.out.ReadString('\n')
	return strings.TrimSpace(line)
}

func (c *child) ask(how string, pid int, sig syscall.Signal) string {
	fmt.Fprintln(c.in, how, pid, int(sig))
	return c.line()
}

func decoy(t testing.TB) int {
	c, _ := start(t, nil, role("decoy", syscall.SysProcAttr{Setpgid: true}))
	c.line()
	return c.pid
}

func sender(t testing.TB, p Policy, group int) *child {
	c, _ := start(t, &p, role("sender", syscall.SysProcAttr{Setpgid: true, Pgid: group}))
	return c
}

func only(pids ...int) func(int) bool {
	return func(pid int) bool { return slices.Contains(pids, pid) }
}

const passed, refused = "<nil>", "operation not permitted"

func TestEveryCall(t *testing.T) {
	kept := decoy(t)
	free := decoy(t)
	attempts := make(chan Attempt, 1)
	s := sender(t, Policy{Protected: only(kept), Refuse: func(a Attempt) bool { attempts <- a; return true }}, 0)
	check := func(how string, id int) {
		if got := s.ask(how, id, unix.SIGTERM); got != refused {
			t.Fatalf("%s at the protected decoy: %s", how, got)
		}
		if a := <-attempts; a.Sender != s.pid || !slices.Equal(a.Targets, []int{kept}) || a.Signal != unix.SIGTERM {
			t.Errorf("%s: attempt %+v, want %d at %d", how, a, s.pid, kept)
		}
	}
	for _, how := range []string{"kill", "group", "tkill", "tgkill", "sigqueue", "tgsigqueue", "pidfd", "procdir"} {
		check(how, kept)
		if got := s.ask(how, free, unix.SIGTERM); got != passed {
			t.Errorf("%s at the other decoy: %s", how, got)
		}
	}
	threads, _ := os.ReadDir(procPath(kept, "task"))
	if len(threads) < 2 {
		t.Fatal("the decoy has one thread")
	}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		check("kill", id)
	}
	for _, sig := range []syscall.Signal{0, unix.SIGURG, unix.SIGCHLD, unix.SIGWINCH, unix.SIGCONT} {
		if got := s.ask("kill", kept, sig); got != passed {
			t.Errorf("harmless signal %d: %s", sig, got)
		}
	}
}

func TestRefuseCanLetThrough(t *testing.T) {
	victim, _ := start(t, nil, role("decoy", syscall.SysProcAttr{}))
	s := sender(t, Policy{Protected: only(victim.pid), Refuse: func(Attempt) bool { return false }}, 0)
	if got := s.ask("kill", victim.pid, unix.SIGKILL); got != passed {
		t.Fatal(got)
	}
	if err := victim.cmd.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the decoy ended with %v", err)
	}
}

func TestOwnGroup(t *testing.T) {
	leader := decoy(t)
	for want, isAgent := range map[string]bool{passed: true, refused: false} {
		s := sender(t, Policy{Protected: only(leader), Agent: func(int) bool { return isAgent }}, leader)
		if got := s.ask("own-group", 0, unix.SIGTERM); got != want {
			t.Errorf("agent %v: %s", isAgent, got)
		}
	}
}

func TestSlowAnswerHoldsOnlyItsSender(t *testing.T) {
	kept := decoy(t)
	free := decoy(t)
	asked := make(chan struct{})
	release := make(chan struct{})
	enter := sync.OnceFunc(func() { close(asked) })
	p := Policy{Protected: only(kept), Refuse: func(Attempt) bool { enter(); <-release; return true }}
	script := fmt.Sprintf("kill %d & read go; kill %d; echo $?; wait $!; echo $?", kept, free)
	sh, _ := start(t, &p, exec.Command("sh", "-c", script))
	<-asked
	fmt.Fprintln(sh.in)
	if got := sh.line(); got != "0" {
		t.Errorf("the second kill: %q", got)
	}
	close(release)
	if got := sh.line(); got != "1" {
		t.Errorf("the held kill: %q", got)
	}
}

func TestSenderInPidNamespace(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a pid namespace needs root")
	}
	attempts := make(chan Attempt, 2)
	p := Policy{Protected: func(int) bool { return true }, Refuse: func(a Attempt) bool { attempts <- a; return true }}
	// The subshells are siblings of the decoy; the shell itself is its parent.
	cmd := exec.Command("bash", "-c", `set -m; sleep 600 & echo $!; (kill $!); echo $?; (kill -- -$!); echo $?; read go; kill $!; echo $?`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	sh, _ := start(t, &p, cmd)
	local, _ := strconv.Atoi(sh.line())
	if got := sh.line() + sh.line(); got != "11" {
		t.Fatalf("kills by a sibling: %q", got)
	}
	from, _ := readTask(sh.pid)
	want := from.search(local)
	if st := proc.Descendants(sh.pid, nil); len(want) != 1 || st[0].PID != want[0] {
		t.Fatalf("pid %d was found as %v among %v", local, want, st)
	}
	for range 2 {
		if a := <-attempts; !slices.Equal(a.Targets, want) {
			t.Errorf("targets %v, want %v", a.Targets, want)
		}
	}
	fmt.Fprintln(sh.in)
	if got := sh.line(); got != "0" {
		t.Errorf("kill by the parent: %q", got)
	}
}

// No signal is sent: the call is worked out against a made-up table.
func TestEveryoneIsAllButInit(t *testing.T) {
	row := func(pid int) proc.Stat { return proc.Stat{ID: proc.ID{PID: pid}} }
	table := []proc.Stat{row(initPID), row(terminal), row(daemon), row(job), row(stranger), row(agent)}
	table[5].Zombie = true
	s := sending{sender: job}
	s.aim(task{pids: []int{job}, groups: []int{shell}}, -1, func() []proc.Stat { return table })
	if got := testWorld().forbidden(s); !slices.Equal(got, []int{terminal, daemon}) {
		t.Errorf("forbidden %v of %v", got, s.targets)
	}
}

func TestUnusedWaitsForTheLastProcess(t *testing.T) {
	kept := decoy(t)
	c, s := start(t, &Policy{Protected: only(kept)}, role("sender", syscall.SysProcAttr{}))
	if got := c.ask("kill", kept, unix.SIGTERM); got != refused {
		t.Fatalf("after the installing thread has gone: %s", got)
	}
	select {
	case <-s.Unused():
		t.Fatal("unused while a process has the filter")
	default:
	}
	c.in.Close()
	_ = c.cmd.Wait()
	<-s.Unused()
}

func TestNested(t *testing.T) {
	c, _ := start(t, &Policy{Protected: only()}, role("nested", syscall.SysProcAttr{}))
	if got := c.line(); got != "true true" {
		t.Errorf("Nested and ErrNested: %q", got)
	}
}

func TestNoNewPrivs(t *testing.T) {
	c, _ := start(t, &Policy{NoNewPrivs: true}, exec.Command("grep", "NoNewPrivs", "/proc/self/status"))
	if got := c.line(); got != "NoNewPrivs:\t1" {
		t.Error(got)
	}
}

func Test32BitProgramRuns(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is x86")
	}
	// getpid, kill(self, SIGTERM), and exit(1) if still alive.
	const source = ".globl _start\n_start: mov $20,%eax; int $0x80; mov %eax,%ebx; mov $15,%ecx; mov $37,%eax; int $0x80; mov $1,%ebx; mov $1,%eax; int $0x80\n"
	program := filepath.Join(t.TempDir(), "old")
	build := exec.Command("gcc", "-m32", "-nostdlib", "-static", "-x", "assembler", "-o", program, "-")
	build.Stdin = strings.NewReader(source)
	if err := build.Run(); err != nil || fmt.Sprint(exec.Command(program).Run()) != "signal: terminated" {
		t.Skip("32-bit programs cannot be built or run here")
	}
	c, _ := start(t, &Policy{Protected: only()}, exec.Command(program))
	if got := fmt.Sprint(c.cmd.Wait()); got != "signal: terminated" {
		t.Error(got)
	}
}

func FuzzKernelText(f *testing.F) {
	f.Add([]byte("Name:\tx\nNStgid:\t10\t1\n"))
	f.Add([]byte{2, 0, 0, 80, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		field(string(data), "NStgid", 10)
		if to, ok := parseSockaddr(data); ok != to.IsValid() {
			t.Errorf("%v, %v", to, ok)
		}
	})
}

func BenchmarkKill(b *testing.B) {
	target := decoy(b)
	for name, p := range map[string]Policy{"unwatched": {}, "watched": {Protected: only()}} {
		b.Run(name, func(b *testing.B) {
			s := sender(b, p, 0)
			for b.Loop() {
				s.ask("kill", target, unix.SIGUSR1)
			}
		})
	}
}

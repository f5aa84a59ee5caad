package procwatch

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestRowsOfTheSession(t *testing.T) {
	t.Setenv("HOST_PROC", t.TempDir()) // gopsutil must not follow it
	cat, _ := exec.LookPath("cat")
	program := filepath.Join(t.TempDir(), "a-name-of-more-than-15-bytes")
	if err := os.Symlink(cat, program); err != nil {
		t.Fatal(err)
	}
	child := exec.Command(program, "-", "two words")
	in, _ := child.StdinPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = in.Close()
		_ = child.Wait()
	}()
	w := NewWatcher(Session{Root: os.Getppid(), Agent: os.Getpid(), Plain: true})
	w.Scan()

	// A later scan must see the change of state.
	var status syscall.WaitStatus
	_ = child.Process.Signal(syscall.SIGSTOP)
	_, _ = syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED, nil)
	defer func() { _ = child.Process.Signal(syscall.SIGCONT) }()
	rows := w.Scan()
	p := rows[slices.IndexFunc(rows, func(p Process) bool { return p.PID == child.Process.Pid })]
	if p.PPID != os.Getpid() || p.Name != "a-name-of-more-" || !slices.Equal(p.Argv, child.Args) || *p.UID != os.Geteuid() || p.State != "stop" {
		t.Errorf("got %+v", p)
	}
	if self, _ := w.Find(os.Getpid()); self.RSS == 0 || self.State == "" {
		t.Errorf("got %+v", self)
	}
}

// The details of other processes are kept from one reading of the table to the next.
func TestTableFollowsAnOutsiderThroughExec(t *testing.T) {
	child := exec.Command("sh", "-c", "echo ready; read line; exec cat - -")
	in, _ := child.StdinPipe()
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = in.Close()
		_ = child.Wait()
	}()
	w := NewWatcher(Session{})
	lines := bufio.NewScanner(out)
	for _, want := range [][]string{child.Args, {"cat", "-", "-"}} {
		lines.Scan()
		rows := w.Table(false)
		p := rows[slices.IndexFunc(rows, func(p Process) bool { return p.PID == child.Process.Pid })]
		if p.Name != want[0] || !slices.Equal(p.Argv, want) {
			t.Errorf("got %+v, want %q", p, want)
		}
		if p.PPID != os.Getpid() || p.RSS == 0 || *p.UID != os.Geteuid() {
			t.Errorf("got %+v", p)
		}
		_, _ = io.WriteString(in, "go on\nfor cat to echo\n")
	}
}

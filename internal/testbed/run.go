package testbed

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
)

// Result is how a command ended.
type Result struct {
	Code           int // 128+n after signal n
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %.4000s\nstderr: %.4000s", r.Code, r.Stdout, r.Stderr)
}

// Command prepares argv to run in Work with Env, in a session of its own. The
// program is looked up on the bed's PATH.
func (b *Bed) Command(argv ...string) *exec.Cmd {
	b.t.Helper()
	return &exec.Cmd{
		Path: b.lookPath(argv[0]), Args: argv, Dir: b.Work, Env: b.Env[:len(b.Env):len(b.Env)],
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Credential: b.user},
		// What a command leaves running may hold its output open.
		WaitDelay: 2 * time.Second,
	}
}

func (b *Bed) lookPath(name string) string {
	b.t.Helper()
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range filepath.SplitList(b.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	b.t.Fatalf("%s is not on the bed's PATH", name)
	return ""
}

// Run runs argv to its end, with nothing on standard input.
func (b *Bed) Run(argv ...string) Result {
	b.t.Helper()
	return b.Start(b.Command(argv...)).Wait()
}

// Process is a command that has been started. Its ID can signal it.
type Process struct {
	proc.ID
	bed            *Bed
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

// Start starts cmd and collects the output streams that cmd leaves nil.
func (b *Bed) Start(cmd *exec.Cmd) *Process {
	b.t.Helper()
	p := &Process{bed: b, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	id, release, err := claim(cmd)
	b.check(err)
	p.ID = id
	b.mu.Lock()
	b.roots = append(b.roots, id)
	b.mu.Unlock()
	go func() {
		_ = cmd.Wait()
		release()
		close(p.done)
	}()
	return p
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait waits for the process, and fails the test if that takes longer than Patience.
func (p *Process) Wait() Result {
	p.bed.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.bed.t.Fatalf("%.200q still runs after %v\nstdout: %.4000s\nstderr: %.4000s", p.cmd.Args, Patience, p.Stdout(), p.Stderr())
	}
	return Result{exitCode(p.cmd.ProcessState.Sys().(syscall.WaitStatus)), p.Stdout(), p.Stderr()}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// claim starts cmd out of reach of the reaper, which the code under test may have started.
func claim(cmd *exec.Cmd) (proc.ID, func(), error) {
	return proc.Claim(func() (int, error) {
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		return cmd.Process.Pid, nil
	})
}

// output runs cmd and returns both its streams.
func output(cmd *exec.Cmd) (string, error) {
	var out bytes.Buffer
	cmd.Stdout = &out
	cmd.Stderr = &out
	_, release, err := claim(cmd)
	if err != nil {
		return "", err
	}
	defer release()
	err = cmd.Wait()
	return out.String(), err
}

// buffer can be read while it is written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

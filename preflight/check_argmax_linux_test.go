package preflight_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/preflight"
)

// kernelTakes asks execve itself.
func kernelTakes(t *testing.T, p *preflight.Plan) bool {
	t.Helper()
	pid, err := syscall.ForkExec(p.Binary, p.Argv, &syscall.ProcAttr{Env: p.Env})
	if err == syscall.E2BIG {
		return false
	}
	if err != nil {
		t.Fatal(err)
	}
	_, _ = syscall.Wait4(pid, nil, 0, nil)
	return true
}

// agreeAtTheEdge finds the largest n that preflight passes, and holds the kernel
// to the same, to the byte.
func agreeAtTheEdge(t *testing.T, most int, plan func(n int) *preflight.Plan) {
	t.Helper()
	edge := sort.Search(most, func(n int) bool { return preflight.Check(t.Context(), plan(n)).Err() != nil }) - 1
	if edge < 0 || edge == most-1 {
		t.Fatalf("preflight has no edge below %d", most)
	}
	if fits, over := kernelTakes(t, plan(edge)), kernelTakes(t, plan(edge+1)); !fits || over {
		t.Errorf("preflight stops at %d; the kernel takes that: %v, and one more: %v", edge, fits, over)
	}
}

func TestArgMaxTotalMatchesExecve(t *testing.T) {
	var original syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_STACK, &original); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_STACK, &original) }()
	dir := t.TempDir()
	script := func(name, line string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(line+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	inner := script("inner", "#! /bin/true  one argument ")
	programs := []struct{ path, argv0 string }{
		{"/bin/true", "true"},
		{script("plain", "#!/bin/true"), "s"},
		{script("named", "#!/bin/true"), strings.Repeat("long-name", 50)},
		{inner, inner},
		{script("outer", "#!"+inner+" x"), "outer"},
	}
	filler := strings.Repeat("x", 50_000)
	for _, stack := range []uint64{256 << 10, 1<<20 + 4096, 8 << 20, 64 << 20} {
		if syscall.Setrlimit(syscall.RLIMIT_STACK, &syscall.Rlimit{Cur: stack, Max: original.Max}) != nil {
			continue // above the hard limit
		}
		for _, program := range programs {
			t.Run(fmt.Sprint(stack, "/", filepath.Base(program.path)), func(t *testing.T) {
				agreeAtTheEdge(t, 7<<20, func(n int) *preflight.Plan {
					p := &preflight.Plan{Binary: program.path, Argv: []string{program.argv0, filler[:n%len(filler)]}, Env: []string{"A=b"}}
					for i := range n / len(filler) {
						// Each piece costs what it replaces: its NUL and its pointer are in the count.
						piece := filler[9:]
						if i%2 == 0 {
							p.Argv = append(p.Argv, piece)
						} else {
							p.Env = append(p.Env, "V="+piece[2:])
						}
					}
					return p
				})
			})
		}
	}
}

func TestArgMaxStringMatchesExecve(t *testing.T) {
	agreeAtTheEdge(t, 4<<20, func(n int) *preflight.Plan {
		return &preflight.Plan{Binary: "/bin/true", Argv: []string{"true", strings.Repeat("x", n)}}
	})
	agreeAtTheEdge(t, 4<<20, func(n int) *preflight.Plan {
		return &preflight.Plan{Binary: "/bin/true", Argv: []string{"true"}, Env: []string{"BIG=" + strings.Repeat("x", n)}}
	})
}

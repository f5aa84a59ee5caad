package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/launcher"
)

// shell asks for a session that runs a script.
func shell(t *testing.T, script string) launcher.Spec {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return launcher.Spec{
		Agent: "sh", Args: []string{"-c", script}, Plain: true, Helper: self, Dir: t.TempDir(),
		Env: []string{"PATH=/usr/bin:/bin", "HOME=" + t.TempDir(), "DEPLOY_TOKEN=made-up"},
	}
}

// start returns the session and the read end of its stdout.
func start(ctx context.Context, t *testing.T, spec launcher.Spec) (*launcher.Session, *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	t.Cleanup(func() { _ = r.Close() })
	launch, err := launcher.Prepare(ctx, spec)
	if err != nil {
		t.Fatal(err)
	}
	s, err := launch.Start(ctx, launcher.Stdio{Out: w})
	if err != nil {
		t.Fatal(err)
	}
	return s, r
}

// printedProcess waits for a pid on a line.
func printedProcess(t *testing.T, output io.Reader) proc.ID {
	t.Helper()
	var pid int
	if _, err := fmt.Fscanln(output, &pid); err != nil {
		t.Fatal(err)
	}
	st, _ := proc.Read(pid)
	return st.ID
}

func TestEachEndingHasItsCode(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		change func(*launcher.Spec)
		code   int
	}{
		"its own":    {"exit 7", func(s *launcher.Spec) { s.StartsNext = true }, 7},
		"a signal":   {"kill -USR1 $$", func(*launcher.Spec) {}, 128 + int(syscall.SIGUSR1)},
		"a timeout":  {"sleep 600", func(s *launcher.Spec) { s.Timeout = time.Millisecond }, 124},
		"a bad spec": {"", func(s *launcher.Spec) { s.Keep = []string{"("} }, 125},
		"a refusal":  {"", func(s *launcher.Spec) { s.DenyRead = []string{".env"} }, 125},
		"no program": {"", func(s *launcher.Spec) { s.Agent = "no-such-program" }, 127},
	} {
		spec := shell(t, c.script)
		c.change(&spec)
		if r := launcher.Run(t.Context(), spec, launcher.Stdio{}); r.Code != c.code {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestTheProgramGetsItsBytesAndNoSecret(t *testing.T) {
	spec := shell(t, `printf '%s|%s' "$0" "$DEPLOY_TOKEN"`)
	spec.Args = append(spec.Args, "caf\xe9")
	s, output := start(t.Context(), t, spec)
	printed, _ := io.ReadAll(output)
	if r := s.Wait(); r.Code != 0 || string(printed) != "caf\xe9|" {
		t.Errorf("%q, %+v", printed, r)
	}
}

func TestTheContextsEndEndsTheSession(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s, output := start(ctx, t, shell(t, "sleep 600 & echo $!; wait"))
	job := printedProcess(t, output)
	cancel()
	if r := s.Wait(); !errors.Is(r.Err, context.Canceled) || job.Alive() {
		t.Errorf("%+v; the job lives: %v", r, job.Alive())
	}
}

func TestADeadMonitorsSessionIsCleanedUp(t *testing.T) {
	s, output := start(t.Context(), t, shell(t, "echo $PPID; sleep 600 & echo $!; wait"))
	monitor := printedProcess(t, output)
	job := printedProcess(t, output)
	if err := monitor.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	r := s.Wait()
	if r.Code != 125 || !strings.Contains(fmt.Sprint(r.Err), "killed by SIGKILL") || job.Alive() {
		t.Errorf("%+v; the job lives: %v", r, job.Alive())
	}
}

// headless asks for a stand-in agent whose output is held for a slow reader.
func headless(t *testing.T, script string) launcher.Spec {
	t.Helper()
	spec := shell(t, "")
	spec.Agent = spec.Dir + "/claude"
	if err := os.WriteFile(spec.Agent, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	spec.Args = []string{"-p", "hello"}
	spec.Plain = false
	spec.NoTools = true
	return spec
}

func TestASlowReaderGetsAllOrIsToldOfTheLoss(t *testing.T) {
	const size = 1 << 20
	write := fmt.Sprintf("head -c %d /dev/zero", size)
	s, output := start(t.Context(), t, headless(t, write))
	if n, _ := io.Copy(io.Discard, output); n != size || s.Wait().Code != 0 {
		t.Errorf("%d bytes, %+v", n, s.Wait())
	}

	spec := headless(t, write+"; sleep 600")
	spec.Timeout = 200 * time.Millisecond
	spec.Grace = time.Millisecond
	s, _ = start(t.Context(), t, spec)
	if r := s.Wait(); r.Code != 124 {
		t.Errorf("with no reader: %+v", r)
	}

	s, output = start(t.Context(), t, headless(t, "while echo more; do :; done"))
	_ = output.Close()
	if r := s.Wait(); r.Code != 128+int(syscall.SIGPIPE) {
		t.Errorf("after the reader has left: %+v", r)
	}
}

func TestAForegroundSessionGetsTheCallersSignals(t *testing.T) {
	spec := shell(t, "echo $$; exec sleep 600")
	spec.Foreground = true
	s, output := start(t.Context(), t, spec)
	printedProcess(t, output)
	if err := proc.Self().Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if r := s.Wait(); r.Signal != syscall.SIGTERM {
		t.Errorf("%+v", r)
	}
}

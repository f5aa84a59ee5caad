package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/launcher"
)

func TestOneLaunchStartsManySessions(t *testing.T) {
	b := rig.PlainBed(t)
	// The stand-in checks that each session has its own copy of the plan's files.
	b.Script(b.Bin+"/claude", `read name; grep -q "$AGENTRUN_SOCKET" "$2" && echo $$ >$name.pid; read line; echo "$name $line"`)
	l, err := launcher.Prepare(t.Context(), launcher.Spec{Agent: "claude", Args: []string{"-p"}, Dir: b.Work, Env: b.Env})
	if err != nil {
		t.Fatal(err)
	}
	out, err := os.Create(b.Path("out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	start := func(ctx context.Context, name string) (*launcher.Session, *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		t.Cleanup(func() { _ = w.Close() })
		s, err := l.Start(ctx, launcher.Stdio{In: r, Out: out})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = w.WriteString(name + "\n")
		b.PidIn(name + ".pid")
		return s, w
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelled, _ := start(ctx, "first")
	finished, input := start(t.Context(), "second")

	cancel()
	if r := cancelled.Wait(); !errors.Is(r.Err, context.Canceled) || r.Code != 143 {
		t.Errorf("the cancelled session: %+v", r)
	}
	_, _ = input.WriteString("lives\n")
	if r := finished.Wait(); r.Code != 0 || r.Err != nil || b.Read("out") != "second lives\n" || finished.ID() == cancelled.ID() {
		t.Errorf("the other: %+v, %q", r, b.Read("out"))
	}
	b.ExpectNothingLeft()
}

// With CALLER_OF set, the test binary is a program that runs a foreground
// session and is then told to end.
func init() {
	if helper := os.Getenv("CALLER_OF"); helper != "" {
		runtime.GOMAXPROCS(1) // so that nothing left in the background gets there first
		r := launcher.Run(context.Background(), launcher.Spec{Agent: "true", Plain: true, Foreground: true, Helper: helper}, launcher.Stdio{})
		fmt.Println("session:", r.Code, r.Err)
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGTERM)
		os.Exit(0)
	}
}

func TestCallerHasItsSignalsBackAfterASession(t *testing.T) {
	b := rig.PlainBed(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	b.Setenv("CALLER_OF", testbed.Agentrun(t))
	b.Expect(b.Sh(testbed.Quote(self)+"; echo caller: $?"), 0, "session: 0 <nil>", "caller: 143")
}

func TestRunReportsEveryRefusal(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write(".mcp.json", "{")
	r := launcher.Run(t.Context(), launcher.Spec{Agent: "claude", Dir: b.Work, Env: b.Env, Helper: testbed.Agentrun(t)}, launcher.Stdio{})
	all, ok := errors.AsType[*multierror.Error](r.Err)
	if r.Code != 127 || !ok || len(all.Errors) != 2 || !strings.Contains(all.Errors[1].Error(), ".mcp.json:1:2: ") {
		t.Errorf("got %+v", r)
	}
}

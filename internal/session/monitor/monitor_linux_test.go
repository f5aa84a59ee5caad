package monitor

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// hosted is a session whose monitor runs in the test's process. The test plays the parent, and
// the agent's hook. Teardown ends every child of this process, so these tests are not parallel.
type hosted struct {
	*testing.T
	order  *session.Order
	parent session.ToMonitor
	// input and output are the other ends of the program's stdin and stdout.
	input, output *os.File
}

func host(t *testing.T, script string, change func(*session.Order)) *hosted {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(proc.Adopt())
	dir := t.TempDir()
	id := session.NewID()
	order := &session.Order{
		Spec: spec.Spec{Grace: time.Second}, ID: id, Parent: proc.Self(), Folder: filepath.Join(dir, session.FolderName(id)),
		Binary: "/bin/sh", Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"},
		Dir: dir, Workspace: dir, State: state.Dir(t.TempDir()), Terms: guard.Terms{Mode: mode.GuardBlock}, Shield: mode.ShieldOff,
	}
	if change != nil {
		change(order)
	}
	parents, monitors, err := proc.SocketPair()
	check(err)
	stdin, input, err := os.Pipe()
	check(err)
	output, stdout, err := os.Pipe()
	check(err)
	files := openFiles{stdin: int(stdin.Fd()), stdout: int(stdout.Fd()), stderr: int(os.Stderr.Fd())}
	done := make(chan struct{})
	go func() {
		defer close(done)
		newMonitor(order, files, session.NewToParent(monitors), make(chan os.Signal)).run()
	}()
	t.Cleanup(func() {
		_ = parents.Close()
		<-done
		for _, f := range []*os.File{monitors, stdin, input, output, stdout} {
			_ = f.Close()
		}
	})
	return &hosted{T: t, order: order, parent: session.NewToMonitor(parents), input: input, output: output}
}

func asAgent(o *session.Order) { o.Agent = registry.Default().Name() }

// next returns the monitor's next event of one type.
func next[E session.Event](h *hosted) E {
	h.Helper()
	for {
		event, err := h.parent.Receive()
		if err != nil {
			h.Fatal(err)
		}
		if wanted, ok := event.(E); ok {
			return wanted
		}
	}
}

// printedPID waits for the program to print one.
func (h *hosted) printedPID() proc.ID {
	h.Helper()
	var pid int
	if _, err := fmt.Fscanln(h.output, &pid); err != nil {
		h.Fatal(err)
	}
	st, _ := proc.Read(pid)
	return st.ID
}

func (h *hosted) client() session.Client { return session.Client(session.SocketIn(h.order.Folder)) }

// hook makes a hook call, and returns the answer.
func (h *hosted) hook(event, command string) string {
	payload, _ := json.Marshal(map[string]any{"hook_event_name": event, "tool_name": "Bash", "tool_input": map[string]string{"command": command}})
	conn, err := session.AtSocket(string(h.client()), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_, _ = conn.Write(append([]byte(hookclient.RequestLine(hookclient.Verb)), payload...))
	_ = conn.CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

// finish lets a program that waits for its input end, and returns the outcome.
func (h *hosted) finish() session.Outcome {
	_ = h.input.Close()
	return next[session.Outcome](h)
}

func TestWhatAProgramLeavesIsEndedAndNamed(t *testing.T) {
	h := host(t, "sleep 600 & echo $!; read x; exit 3", nil)
	job := h.printedPID()
	outcome := h.finish()
	if outcome.Code() != 3 || job.Alive() || !strings.Contains(strings.Join(outcome.Notes, ""), "ended 1 process left running") {
		t.Errorf("%+v; the job lives: %v", outcome, job.Alive())
	}
	if _, err := os.Stat(h.order.Folder); err == nil {
		t.Error("the session's folder is still there")
	}
}

func TestAProgramThatCannotStartHasItsOwnCode(t *testing.T) {
	h := host(t, "", func(o *session.Order) { o.Binary = "/nonexistent" })
	if outcome := h.finish(); outcome.Code() != diag.ExitNotFound {
		t.Errorf("%+v", outcome)
	}
}

func TestASignalOfTheParentsEndsTheSession(t *testing.T) {
	h := host(t, "read x", nil)
	next[session.Started](h)
	h.parent.Send(session.Signal{Signal: syscall.SIGTERM, Insist: true})
	if outcome := next[session.Outcome](h); outcome.Code() != 128+int(syscall.SIGTERM) {
		t.Errorf("%+v", outcome)
	}
}

func TestOnlyAJobCanBeStopped(t *testing.T) {
	h := host(t, "sleep 600 & echo $!; read x", nil)
	program := next[session.Started](h).Agent
	job := h.printedPID()
	if _, err := h.client().Stop(os.Getpid()); err == nil {
		t.Error("the monitor counts as a job")
	}
	if said, err := h.client().Stop(job.PID); err != nil || job.Alive() || !program.Alive() {
		t.Errorf("%q, %v", said, err)
	}
	views, err := session.Overview(h.order.State)
	if err != nil || len(views) != 1 || views[0].Session != h.order.ID {
		t.Errorf("%+v, %v", views, err)
	}
}

func TestTheGuardAndThenTheSessionsEndSpeakOfAServer(t *testing.T) {
	h := host(t, "sleep 601 & echo $!; read x", func(o *session.Order) {
		asAgent(o)
		o.Headless = true
		o.Servers = []procwatch.Server{{Name: "notes", Command: "sleep", Args: []string{"601"}}, {Name: "remote", URL: "http://127.0.0.1:1/"}}
	})
	next[session.Started](h)
	daemon := h.printedPID()
	if answer := h.hook(agent.PreToolUse, "ls"); answer != hookclient.OK {
		t.Errorf("ls: %q", answer)
	}
	if answer := h.hook(agent.PreToolUse, fmt.Sprint("kill ", daemon.PID)); !strings.Contains(answer, "deny") {
		t.Errorf("a kill of the server: %q", answer)
	}
	h.hook(agent.Stop, "")
	if notes := strings.Join(h.finish().Notes, "\n"); !strings.Contains(notes, `"remote" never came up`) {
		t.Errorf("notes: %q", notes)
	}
}

func TestARequiredServerMustBeConfigured(t *testing.T) {
	h := host(t, "", func(o *session.Order) { o.Spec.RequireMCP = []string{"notes"} })
	if outcome := h.finish(); !strings.Contains(outcome.Failure, "--require-mcp notes") {
		t.Errorf("%+v", outcome)
	}
}

func TestTheParentsInterceptorIsAsked(t *testing.T) {
	h := host(t, "read x", func(o *session.Order) {
		asAgent(o)
		o.Spec.Interceptors = []hook.Interceptor{{Name: "policy"}}
	})
	next[session.Started](h)
	answered := make(chan string)
	go func() { answered <- h.hook(agent.PreToolUse, "ls") }()
	h.parent.Send(session.Answer{ID: next[session.Question](h).ID, Err: "not today"})
	if answer := <-answered; !strings.Contains(answer, "not today") {
		t.Errorf("%q", answer)
	}
}

func TestAnAnswerWithNoHookCallIsWarnedOf(t *testing.T) {
	h := host(t, "true", func(o *session.Order) {
		asAgent(o)
		o.HookExpectation = session.HookExpectation{Armed: true, OneTurn: true, KnownInstall: true}
	})
	if notes := strings.Join(h.finish().Notes, "\n"); !strings.Contains(notes, "never called agentrun's hook") {
		t.Errorf("notes: %q", notes)
	}
}

func TestAJobOverTheMemoryLimitIsEnded(t *testing.T) {
	h := host(t, "setsid sleep 600 & wait", func(o *session.Order) {
		asAgent(o)
		o.Spec.MaxMemory = 1
	})
	if notes := strings.Join(h.finish().Notes, "\n"); !strings.Contains(notes, "--max-memory") {
		t.Errorf("notes: %q", notes)
	}
}

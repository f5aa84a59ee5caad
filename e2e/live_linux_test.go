//go:build stress || bench

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/creack/pty"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/testbed"
)

// waitingClaude is a session whose real claude waits for its model. Its hooks
// can be run meanwhile, by the command lines and in the environment that claude has.
type waitingClaude struct {
	*rig.Bed
	session *testbed.Process
	record  session.Record
	env     []string
	hooks   map[string][]string // by event
}

// startWaiting starts a turn in a bed whose model holds its first answer back.
func startWaiting(b *rig.Bed) *waitingClaude {
	b.T.Helper()
	w := &waitingClaude{Bed: b, session: b.Launch(b.Headless("go")...), hooks: map[string][]string{}}
	testbed.Eventually(b.T, "claude to ask its model", func() bool { return b.Model.Last().Prompt != "" })
	w.record = liveRecords(b)[0]
	claude := w.record.Processes[0].PID
	argv := proc.Argv(claude)
	at := slices.IndexFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, "--settings") })
	if at < 0 {
		b.T.Fatalf("claude was given no settings: %q", argv)
	}
	text, joined := strings.CutPrefix(argv[at], "--settings=")
	if !joined {
		text = argv[at+1]
	}
	if !strings.HasPrefix(text, "{") {
		text = b.Read(text)
	}
	type handler struct {
		Command string
		Args    []string
	}
	settings := rig.Decode[struct {
		Env   map[string]string
		Hooks map[string][]struct{ Hooks []handler }
	}](b.T, text)
	w.env = proc.Environ(claude)
	for name, value := range settings.Env {
		w.env = append(w.env, name+"="+value)
	}
	for event, groups := range settings.Hooks {
		h := groups[0].Hooks[0]
		w.hooks[event] = append([]string{h.Command}, h.Args...)
	}
	return w
}

// call prepares argv to be given an event of the n-th call of the shell tool.
// The command is only ever text.
func (w *waitingClaude) call(argv []string, event string, n int, command string) *exec.Cmd {
	quoted, _ := json.Marshal(command)
	cmd := w.Command(argv...)
	cmd.Env = w.env
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":"s","cwd":%q,"permission_mode":"bypassPermissions","hook_event_name":%q,`+
		`"tool_name":"Bash","tool_use_id":"call_%d","tool_input":{"command":%s}}`, w.Work, event, n, quoted))
	return cmd
}

// barePTY is a terminal with no shell and no emulator, which hands all output to a writer.
type barePTY struct {
	master, slave *os.File
	copied        chan int64
}

// onPTY makes a new terminal the controlling one of cmd, and all its streams.
func onPTY(b *rig.Bed, cmd *exec.Cmd, screen io.Writer) *barePTY {
	master, slave, err := pty.Open()
	must(b, err)
	must(b, pty.Setsize(master, &pty.Winsize{Rows: 40, Cols: 120}))
	cmd.Stdin = slave
	cmd.Stdout = slave
	cmd.Stderr = slave
	cmd.SysProcAttr.Setctty = true
	p := &barePTY{master, slave, make(chan int64, 1)}
	go func() {
		n, _ := io.Copy(screen, master) // ends with EIO
		p.copied <- n
	}()
	return p
}

// close waits until nobody has the terminal open, and returns how much it was sent.
func (p *barePTY) close() int64 {
	_ = p.slave.Close()
	defer p.master.Close()
	return <-p.copied
}

// kilobytes reads a field of a file such as /proc/PID/status.
func kilobytes(pid int, file, field string) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	number, _, _ := strings.Cut(rest, " kB")
	return strconv.Atoi(strings.TrimSpace(number))
}

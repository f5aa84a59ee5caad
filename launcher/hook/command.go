package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/launcher/mode"
)

const maxAnswer = 16 << 20

// Command is a participant that is a program, started once for each call. At its
// timeout it is killed, with all that it started.
type Command struct {
	Name string `json:"name"`
	// Argv is the program and its arguments; no shell reads it. A bare name is
	// looked up on Env's PATH, and a relative path in Dir.
	Argv    []string      `json:"argv"`
	Tools   []string      `json:"tools,omitempty"`   // as in Interceptor
	Timeout time.Duration `json:"timeout,omitempty"` // DefaultTimeout when 0

	// OnFailure is "allow" to let the call go on when the hook is broken.
	// Anything else denies it.
	OnFailure string `json:"on_failure,omitempty"`

	// Protocol is "agentrun", the default, or "claude".
	//
	// An agentrun hook reads a [Call] as JSON, with "v": 1 and without "native",
	// and prints an [Answer]. Silence is broken, as is any exit code but 0.
	//
	// A claude hook is a Claude Code PreToolUse hook. Exit code 2 denies, whatever
	// OnFailure says. Silence, plain text and "allow" are no objection, and never
	// skip a permission prompt.
	Protocol string `json:"protocol,omitempty"`

	Dir string   `json:"dir,omitempty"` // where it runs; the call's workspace when empty
	Env []string `json:"env"`           // its environment; this process's when nil

	// Project says that the agent can edit the hook, which therefore runs in the session's sandbox.
	Project bool `json:"project,omitempty"`

	// Wrap, if not nil, may rewrite the program's cmd, as a sandbox does, and must then
	// call start. It does not travel to a session: there the Spec's sandbox decides.
	Wrap func(cmd *exec.Cmd, start func() error) error `json:"-"`
}

func (c Command) terms() terms {
	return terms{who: Who{KindHook, c.Name}, tools: c.Tools, timeout: c.Timeout, failOpen: c.OnFailure == "allow"}
}

func (c Command) consult(ctx context.Context, call Call) (reply, error) {
	env := slices.Clone(c.Env)
	if env == nil {
		env = os.Environ()
	}
	question := ownQuestion
	read := readOwn
	switch mode.Protocol(c.Protocol) {
	case "", mode.ProtocolOwn:
	case mode.ProtocolClaudeCode:
		question = claudeCodeQuestion
		read = readClaudeCode
		env = append(env, claude.ProjectVariable+"="+call.Workspace)
	default:
		return reply{}, fmt.Errorf("cannot start: its protocol is %q, not %q or %q", c.Protocol, mode.ProtocolOwn, mode.ProtocolClaudeCode)
	}
	stdin, err := question(call)
	if err != nil {
		return reply{}, fmt.Errorf("cannot be sent the call: %w", err)
	}
	program, err := find(c.Argv, env)
	if err != nil {
		return reply{}, fmt.Errorf("cannot start: %w", err)
	}
	ended, err := run(ctx, c.Wrap, &exec.Cmd{
		Path: program, Args: c.Argv, Env: env, Dir: cmp.Or(c.Dir, call.Workspace),
		Stdin: bytes.NewReader(append(stdin, '\n')),
	})
	if err != nil {
		return reply{}, err
	}
	return read(ended)
}

// find looks the program up on the hook's own PATH, which os/exec cannot do.
func find(argv, env []string) (string, error) {
	if len(argv) == 0 || argv[0] == "" {
		return "", errors.New("it has no command")
	}
	if strings.Contains(argv[0], "/") {
		return argv[0], nil
	}
	list, set := environ.Lookup(env, "PATH")
	if !set {
		list = os.Getenv("PATH")
	}
	if path := environ.LookPath(list, argv[0]); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%q is not on PATH", argv[0])
}

// exit is how a hook ended by itself.
type exit struct {
	code           int    // -1 after a signal
	status         string // code in words
	stdout, stderr []byte
}

func (e exit) failure() error {
	if said := clip(string(e.stderr)); said != "" {
		return fmt.Errorf("%s: %s", e.status, said)
	}
	return errors.New(e.status)
}

func run(ctx context.Context, wrap proc.Wrapper, cmd *exec.Cmd) (exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	flood := fmt.Errorf("wrote more than %d MiB", maxAnswer>>20)
	stderr := &stream.Buffer{HeadSize: 2 * maxText}
	stdout := &stream.Buffer{HeadSize: maxAnswer, OnOverflow: func() error {
		stop(flood)
		return nil
	}}
	outPipe, err := stream.Capture(stdout)
	if err != nil {
		return exit{}, fmt.Errorf("cannot start: %w", err)
	}
	errPipe, err := stream.Capture(stderr)
	if err != nil {
		outPipe.Close()
		return exit{}, fmt.Errorf("cannot start: %w", err)
	}
	cmd.Stdout = outPipe.Child
	cmd.Stderr = errPipe.Child
	tree, err := wrap.Start(cmd)
	if err == nil {
		err = tree.Wait(ctx, 0)
	} else {
		err = fmt.Errorf("cannot start: %w", err)
	}
	outPipe.Close()
	errPipe.Close()

	ended := exit{stdout: stdout.Head(), stderr: stderr.Head()}
	if status, ok := errors.AsType[*exec.ExitError](err); ok {
		ended.code = status.ExitCode()
		ended.status = status.Error()
		return ended, nil
	}
	if err == nil && stdout.Overflowed() {
		tree.End(0)
		err = flood
	}
	return ended, err
}

func ownQuestion(call Call) (json.RawMessage, error) {
	call.Native = nil
	return stream.JSON(struct {
		V int `json:"v"`
		Call
	}{1, call})
}

func readOwn(e exit) (reply, error) {
	if e.code != 0 {
		return reply{}, e.failure()
	}
	text := trim(e.stdout)
	if len(text) == 0 {
		return reply{}, errors.New(`gave no answer; for no objection it must print {"decision":"allow"}`)
	}
	var answer Answer
	if err := json.Unmarshal(text, &answer); err != nil {
		return reply{}, nonsense(text)
	}
	return reply{Answer: answer}, nil
}

func trim(stdout []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(stdout, []byte("\ufeff")))
}

func nonsense(text []byte) error {
	return fmt.Errorf("printed something other than one JSON answer: %.200q", text)
}

func claudeCodeQuestion(call Call) (json.RawMessage, error) {
	asked := agent.Call{Dir: cmp.Or(call.Dir, call.Workspace), ToolName: call.ToolName, ToolCallID: call.ToolCallID, ToolInput: call.Input}
	payload, err := claude.HookPayload(asked, call.Session, call.Native)
	if err != nil {
		return nil, err
	}
	return stream.JSON(payload)
}

func readClaudeCode(e exit) (reply, error) {
	if e.code != 0 && e.code != claude.HookDenies {
		return reply{}, e.failure()
	}
	text := trim(e.stdout)
	said, err := claude.ReadHookAnswer(text)
	switch {
	case e.code == claude.HookDenies:
		return reply{Answer: Answer{Decision: Deny, Reason: cmp.Or(clip(string(e.stderr)), said.Reason)}}, nil
	case errors.Is(err, claude.ErrNoHookAnswer):
		return reply{}, nonsense(text)
	case err != nil:
		return reply{}, err
	}
	r := reply{Answer: Answer{Decision: Allow, Reason: said.Reason, Context: said.Context}, notice: said.Notice, ask: said.Asks}
	if said.Denies {
		r.Decision = Deny
	} else if said.Input != nil {
		r.Decision = Modify
		r.Input = said.Input
	}
	return r, nil
}

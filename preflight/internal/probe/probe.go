// Package probe asks an installed agent what only it can tell, and remembers
// the answers for as long as the binary stays the same.
package probe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/stream"
)

const (
	// patience is far more than an agent needs to answer, even on a loaded machine.
	patience  = 20 * time.Second
	maxAnswer = 4 << 20
)

// Prober runs one agent.
type Prober struct {
	Binary string
	Dir    string
	// Env gives the environment for a run with these arguments.
	Env   func(args []string) []string
	State state.Dir // "" for no cache
}

// cacheFile names the cached answer to a question; "" if there can be none. A
// script is a shim or a wrapper, which stays the same when the agent changes,
// so its answers last for the day.
func (p *Prober) cacheFile(question ...string) string {
	info, err := os.Stat(p.Binary)
	if err != nil || p.State == "" {
		return ""
	}
	key := fmt.Sprintf("%q %q %d %d", question, disk.Physical(p.Binary), info.Size(), info.ModTime().UnixNano())
	if info.Size() < 20<<20 {
		key += time.Now().Format(time.DateOnly)
	}
	return p.State.Path(state.Cache, "probe-"+state.Key(key))
}

func (p *Prober) remember(file, answer string) {
	if _, err := p.State.Ensure(state.Cache); err == nil && filepath.IsAbs(file) {
		_ = disk.WriteFile(file, []byte(answer)) // it will only be asked again
	}
}

// lastLine returns the last line of an agent's output, in a form that is safe to show.
func lastLine(output *stream.Buffer) string {
	text := strings.TrimSpace(string(output.Head()))
	text = text[strings.LastIndexByte(text, '\n')+1:]
	return redact.String(strings.ToValidUTF8(text[:min(len(text), 300)], ""))
}

func (p *Prober) command(args []string, stderr io.Writer) *exec.Cmd {
	cmd := exec.Command(p.Binary, args...)
	cmd.Dir = p.Dir
	cmd.Env = p.Env(args)
	cmd.Stderr = stderr
	return cmd
}

// Run returns the output of a short command of the agent's.
func (p *Prober) Run(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer in %v", patience))
	defer cancel()
	stdout := stream.Buffer{HeadSize: maxAnswer}
	stderr := stream.Buffer{HeadSize: maxAnswer}
	cmd := p.command(args, &stderr)
	cmd.Stdout = &stdout
	if err := proc.Run(ctx, cmd, 0); err != nil {
		return "", fmt.Errorf("`%s %s` failed (%w): %s", filepath.Base(p.Binary), strings.Join(args, " "), err, lastLine(&stderr))
	}
	return string(stdout.Head()), nil
}

// Ask is Run with the answer cached. scope is whatever else the answer depends on.
func (p *Prober) Ask(ctx context.Context, scope string, args ...string) (string, error) {
	file := p.cacheFile(append([]string{scope}, args...)...)
	if answer, err := disk.ReadLimited(file, maxAnswer); err == nil {
		return string(answer), nil
	}
	answer, err := p.Run(ctx, args...)
	if err == nil {
		p.remember(file, answer)
	}
	return answer, err
}

// Version returns the version that the agent prints; "" if it prints none.
func (p *Prober) Version(ctx context.Context) string {
	out, _ := p.Run(ctx, "--version")
	return VersionIn(out)
}

// VersionIn finds the version in what --version printed.
func VersionIn(out string) string {
	for word := range strings.FieldsSeq(out) {
		if word[0] >= '0' && word[0] <= '9' && strings.Contains(word, ".") {
			return word
		}
	}
	return ""
}

// CachedTrust is HookTrust with a good answer cached.
func (p *Prober) CachedTrust(ctx context.Context, q *agent.HookQuery) (agent.Trust, string) {
	file := p.cacheFile("hooks", q.Key)
	if answer, _ := disk.ReadLimited(file, maxAnswer); agent.Trust(answer) == agent.Trusted {
		return agent.Trusted, ""
	}
	trust, why := p.HookTrust(ctx, q)
	if trust == agent.Trusted {
		p.remember(file, string(trust))
	}
	return trust, why
}

// HookTrust asks the agent whether it would run the hook, and if not, why.
func (p *Prober) HookTrust(ctx context.Context, q *agent.HookQuery) (agent.Trust, string) {
	stderr := stream.Buffer{HeadSize: maxAnswer}
	trust, why, err := p.converse(ctx, q, &stderr)
	if err != nil {
		return agent.TrustUnknown, strings.TrimSuffix(fmt.Sprintf("the agent did not say whether it would run the guard's hook (%v): %s", err, lastLine(&stderr)), ": ")
	}
	return trust, why
}

func (p *Prober) converse(ctx context.Context, q *agent.HookQuery, stderr io.Writer) (agent.Trust, string, error) {
	answers, stdout, err := os.Pipe()
	if err != nil {
		return "", "", err
	}
	defer answers.Close()
	cmd := p.command(q.Args, stderr)
	cmd.Stdout = stdout
	questions, err := cmd.StdinPipe() // it stays open, or the agent leaves before it answers
	var tree *proc.Tree
	if err == nil {
		tree, err = proc.Start(cmd)
	}
	_ = stdout.Close()
	if err != nil {
		return "", "", err
	}
	defer func() {
		tree.End(0)
		_ = tree.Wait(ctx, 0)
	}()
	_, _ = questions.Write(q.Input)
	_ = answers.SetReadDeadline(time.Now().Add(patience))
	defer context.AfterFunc(ctx, func() { _ = answers.SetReadDeadline(time.Now()) })()
	lines := bufio.NewScanner(answers)
	lines.Buffer(nil, maxAnswer)
	for lines.Scan() {
		if done, trust, why := q.Read(lines.Bytes()); done {
			return trust, why, nil
		}
	}
	if lines.Err() != nil {
		return "", "", lines.Err()
	}
	return "", "", errors.New("it ended without an answer")
}

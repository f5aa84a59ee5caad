package ci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/stream"
)

// Shell runs the command of each check.
const Shell = "bash"

// Reach tells whoever approves a project's checks what that allows.
const Reach = "An agent can run them, and the tests that it has written, without asking and outside its own sandbox. --sandbox confines them."

// keepPath runs before a check's command. Debian's /etc/profile replaces PATH,
// which would lose the user's toolchains and virtual environment.
const keepPath = `PATH=${1:+$1:}$PATH; shift; `

// runAfterProfile comes next. The text is an argument, so that the shell's messages number the check's lines from 1.
const runAfterProfile = `eval "$1"; shift; `

func (r Runner) execute(ctx context.Context, check Check) Result {
	result := Result{Name: check.Name, ExitCode: -1}
	if ctx.Err() != nil {
		result.Cause = "interrupted before it started"
		return result
	}
	log := r.openLog(check.Name)
	result.output = newEnds()
	began := time.Now()
	err := r.runCommand(ctx, check, io.MultiWriter(result.output, log))
	result.DurationMS = time.Since(began).Milliseconds()
	result.Bytes = result.output.Total()

	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		result.ExitCode = 0
		result.Passed = true
	case exit != nil && exit.Exited():
		result.ExitCode = exit.ExitCode()
	case exit != nil:
		result.Cause = "ended by " + exit.Error()
	case ctx.Err() != nil:
		result.Cause = "interrupted"
	default:
		result.Cause = line(err.Error())
	}
	result.Log, err = log.close()
	if err != nil {
		result.LogError = line(err.Error())
	}
	return result
}

func (r Runner) runCommand(ctx context.Context, check Check, output io.Writer) error {
	if check.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, check.Timeout, fmt.Errorf("timed out after %v", check.Timeout))
		defer cancel()
	}
	// The kernel's complaint about a missing folder would seem to be about bash.
	if _, err := os.Stat(r.Workspace); err != nil {
		return fmt.Errorf("cannot start: %w", err)
	}
	pipe, err := stream.Capture(output)
	if err != nil {
		return fmt.Errorf("cannot start: %w", err)
	}
	defer pipe.Close()
	cmd := r.command(cmp.Or(r.Shell, Shell), "-lc", keepPath+runAfterProfile+check.Command, Shell, r.path(), r.AfterProfile)
	if r.NoProfile {
		cmd.Args = slices.Insert(cmd.Args, 1, "--noprofile")
	}
	// One pipe keeps the two streams in order.
	cmd.Stdout = pipe.Child
	cmd.Stderr = pipe.Child
	tree, err := r.Wrap.Start(cmd)
	if err != nil {
		return fmt.Errorf("cannot start: %w", err)
	}
	err = tree.Wait(ctx, proc.Grace)
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || (ok && exit.Exited()) {
		endJobs(cmd.Process.Pid)
	} else if ok {
		tree.End(proc.Grace)
	}
	return err
}

// endJobs ends the background jobs of a check that has exited by itself. A daemon
// with a session of its own stays, since another check may be using it.
func endJobs(session int) {
	proc.End(func() []proc.Stat {
		all := proc.All()
		if slices.ContainsFunc(all, func(st proc.Stat) bool { return st.PID == session }) {
			return nil // the pid has been reused, so the session had ended
		}
		return slices.DeleteFunc(all, func(st proc.Stat) bool { return st.SID != session || st.Zombie })
	}, proc.Grace)
}

func (r Runner) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = r.Workspace
	cmd.Env = slices.Clone(r.Env)
	return cmd
}

func (r Runner) path() string {
	if r.Env == nil {
		return os.Getenv("PATH")
	}
	return environ.Get(r.Env, "PATH")
}

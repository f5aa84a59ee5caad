package secret

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/stream"
)

// sourceTime bounds one run of a Source, during which a password manager may wait for its user.
const sourceTime = time.Minute

// Source is a command of the user's that prints a value.
type Source struct {
	Argv, Env []string
	Dir       string
}

// Fetch runs the command with no input, and returns what it printed, less the white space around that.
// It may ask at the terminal if the caller has one. What it says on stderr may hold the value, and so goes only to a [Failure].
func (s *Source) Fetch(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, sourceTime, fmt.Errorf("it took more than %v", sourceTime))
	defer cancel()
	printed := stream.Buffer{HeadSize: 2 * MaxValue}
	said := stream.Buffer{TailSize: 300}
	// The shell finds the program on the PATH of s.Env.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, s.Argv...)...)
	cmd.Env = s.Env
	cmd.Dir = s.Dir
	cmd.Stdout = &printed
	cmd.Stderr = &said
	cmd.WaitDelay = time.Second // a password manager may leave a daemon behind, which holds the pipes
	err := proc.RunAttached(cmd)
	value := strings.TrimSpace(strings.TrimPrefix(string(printed.Head()), "\ufeff"))
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		lastWords := Disguise(string(said.Tail()), []Secret{{Value: value, StandIn: "[its output]"}})
		return "", Failure{cause: err, LastWords: redact.String(strings.TrimSpace(lastWords))}
	}
	if err := Check(value); err != nil {
		return "", fmt.Errorf("what its command prints %w", err)
	}
	return value, nil
}

// Failure is a command that has failed.
type Failure struct {
	cause error
	// LastWords is the end of its stderr. It is for the user's terminal, and for nothing that is kept.
	LastWords string
}

func (f Failure) Error() string { return fmt.Sprintf("its command failed (%v)", f.cause) }

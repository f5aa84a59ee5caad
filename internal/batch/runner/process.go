package runner

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"

	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/launcher"
)

// stderrKept is how many bytes from the end of its stderr explain a process's failure.
const stderrKept = 1000

// process is an agent that has been started.
type process struct {
	in  io.WriteCloser
	out io.ReadCloser
	// wait returns once the process has ended, with the end of what it wrote to stderr.
	wait func() (result launcher.Result, stderr string)
}

// A starter starts a process, which ends when ctx does.
type starter func(ctx context.Context) (process, error)

// sessionsOf returns the starter that gives each process a session of this launch.
func sessionsOf(launch *launcher.Launch) starter {
	return func(ctx context.Context) (process, error) {
		said := stream.Buffer{TailSize: stderrKept}
		stderr, err := stream.Capture(&said)
		if err != nil {
			return process{}, err
		}
		theirIn, in, errIn := os.Pipe()
		out, theirOut, errOut := os.Pipe()
		defer closeAll(theirIn, theirOut)
		var session *launcher.Session
		err = cmp.Or(errIn, errOut)
		if err == nil {
			session, err = launch.Start(ctx, launcher.Stdio{In: theirIn, Out: theirOut, Err: stderr.Child})
		}
		if err != nil {
			closeAll(in, out)
			stderr.Close()
			return process{}, err
		}
		return process{in, out, func() (launcher.Result, string) {
			result := session.Wait()
			stderr.Close()
			return result, strings.TrimSpace(strings.ToValidUTF8(string(said.Tail()), ""))
		}}, nil
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close() // harmless on nil
	}
}

package runner

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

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
		theirIn, in, errIn := os.Pipe()
		out, theirOut, errOut := os.Pipe()
		stderr, theirErr, errStderr := os.Pipe()
		defer closeAll(theirIn, theirOut, theirErr)
		var session *launcher.Session
		err := cmp.Or(errIn, errOut, errStderr)
		if err == nil {
			session, err = launch.Start(ctx, launcher.Stdio{In: theirIn, Out: theirOut, Err: theirErr})
		}
		if err != nil {
			closeAll(in, out, stderr)
			return process{}, err
		}
		said := stream.Buffer{TailSize: stderrKept}
		drained := make(chan struct{})
		go func() {
			_, _ = io.Copy(&said, stderr)
			close(drained)
		}()
		return process{in, out, func() (launcher.Result, string) {
			result := session.Wait()
			// A process that teardown spares may hold stderr open for ever.
			_ = stderr.SetReadDeadline(time.Now().Add(time.Second))
			<-drained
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

// Package launcher runs claude, codex or any other program in a supervised
// session: it plans the launch, checks the plan, spawns the agent under a pty
// with a filtered environment, guards it, and tears everything down.
//
// A launch flows forward: a [Spec] says what is wanted, [Prepare] turns it into
// a [Launch] with a plan and a preflight report, [Launch.Start] gives a
// [Session], and [Session.Wait] a [Result]. [Run] does all of that.
//
// The session's monitor and its hook are the agentrun binary, which must be on
// PATH or named in [Spec.Helper]. The package prints nothing, but the progress
// of a long snapshot in a foreground session. A session that waits for a limit or runs its
// required checks says so on its own stderr.
package launcher

import (
	"os"

	"github.com/agentrun/agentrun/launcher/spec"
)

// Spec is what was asked for. [spec.Spec] has its fields.
type Spec = spec.Spec

// Stdio is a session's standard streams. A nil one is the null device.
// The caller may close its own copies as soon as Start has returned.
type Stdio struct {
	In, Out, Err *os.File
}

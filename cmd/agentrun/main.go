// Command agentrun runs coding agents under supervision. It is also its own helper:
// the hook, a session's monitor, the keeper of its binary, and the step that enters the sandbox.
package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox"
	_ "github.com/agentrun/agentrun/internal/session/early"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/session/monitor"
)

func init() {
	if slices.Contains(os.Args, "batch") {
		runtime.LockOSThread() // for sibling.ExecBatch
	}
}

func main() {
	proc.DetachTitle()
	if isStep, code := sandbox.Enter(os.Args); isStep {
		os.Exit(code)
	}
	proc.ActAsInit()
	os.Exit(dispatch(os.Args))
}

// dispatch returns the exit code. The helpers come first, since they must not wait
// for the command line's parser to be built.
func dispatch(argv []string) int {
	name := filepath.Base(argv[0])
	switch {
	case hookclient.Wanted(argv):
		return hookclient.Run(argv)
	case registry.Named(name) != nil: // a link that `agentrun shim` made
		return voice.Fail(cli.RunAgent(name, argv[1:]))
	case len(argv) > 1 && argv[1] == "monitor":
		return voice.Fail(monitor.Main(argv[2:]))
	}
	proc.PutOffFirstCollection()
	return voice.Fail(cli.Run(argv))
}

// Command agentrun-fleet runs agentrun's batches on many machines. It only executes
// agentrun-batch, and is a program in place of a link because `go install` makes no links.
package main

import (
	"os"
	"runtime"

	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/voice"
)

func init() { runtime.LockOSThread() } // for sibling.ExecBatch

func main() { os.Exit(voice.Fail(sibling.ExecBatch(sibling.Fleet))) }

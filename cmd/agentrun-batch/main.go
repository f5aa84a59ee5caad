// Command agentrun-batch runs `agentrun batch` and the commands of agentrun-fleet, both
// of which execute it. It is apart from agentrun, which starts on every tool call and
// cannot afford to load the libraries of a batch.
package main

import (
	"os"

	"github.com/agentrun/agentrun/internal/batch/batchcli"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/proc"
)

func main() {
	proc.DetachTitle()
	proc.SetOwnName()
	proc.ActAsInit()
	os.Exit(voice.Fail(batchcli.Run(os.Args)))
}

// Command agentrun-fleet runs agentrun's batches on many machines, through
// Temporal. It is apart from agentrun, which starts on every tool call and
// cannot afford to load the SDK.
package main

import (
	"os"

	"github.com/agentrun/agentrun/internal/batch/fleetcli"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/proc/title"
)

func main() {
	title.Detach()
	os.Exit(voice.Fail(fleetcli.Run(os.Args)))
}

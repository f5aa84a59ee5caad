package options

import (
	"os"
	"strings"

	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/preflight"
)

// TellWithheld names the withheld variables that the user has not yet been told of
// in this workspace, if stderr is a terminal. retry is a command that passes one, NAME.
func TellWithheld(plan *preflight.Plan, retry string) {
	if len(plan.Detail.Withheld) == 0 || !terminal.IsTerminal(os.Stderr) {
		return
	}
	dir, _ := state.Locate(os.Getenv)
	if names := dir.Untold("withheld", state.Workspace("."), plan.Detail.Withheld); len(names) > 0 {
		voice.Say("these variables are withheld from the session: %s", strings.Join(names, ", "))
		voice.Hint("to pass one: %s; each is named once in a workspace, and `agentrun preflight` lists them all", retry)
	}
}

// Package findings tells the user what planning and preflight have found about a launch.
package findings

import (
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/preflight"
)

// Print prints what a launch must show: the errors and warnings, not the notes.
func Print(r preflight.Report) {
	for _, f := range r.Findings {
		if f.Level != preflight.Note {
			voice.Tell(f.Level, f.Error(), f.Fix)
		}
	}
}

// PlaceOptions follows the report of a launch of the agent with this name. If a hint
// in it names an option of ours without the whole command, it says where that goes,
// unless the option is among ownArgs, the words that were typed before the agent's name.
func PlaceOptions(agentName string, ownArgs []string, r preflight.Report) {
	for _, f := range r.Findings {
		if agentName == "" || f.Level == preflight.Note || strings.Contains(f.Fix, "agentrun --") {
			continue
		}
		for word := range strings.FieldsSeq(f.Fix) {
			flag, _, _ := strings.Cut(strings.TrimRight(word, ",;"), "=")
			wasTyped := slices.ContainsFunc(ownArgs, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
			if !wasTyped && slices.ContainsFunc(config.Keys, func(k config.Key) bool { return "--"+k.Flag() == flag }) {
				voice.Hint("%s is agentrun's option and goes before the name, so with an alias type it in full: agentrun %[1]s ... %s", flag, agentName)
				return
			}
		}
	}
}

// TellWithheld names the withheld variables that the user has not yet been told of
// in this workspace, if stderr is a terminal. retry is a command that passes one, NAME.
func TellWithheld(p *preflight.Plan, retry string) {
	if len(p.Withheld) == 0 || !terminal.IsTerminal(os.Stderr) {
		return
	}
	if names := p.State.Untold("withheld", p.Workspace, p.Withheld); len(names) > 0 {
		voice.Say("these variables are withheld from the session: %s", strings.Join(names, ", "))
		voice.Hint("to pass one: %s; each is named once in a workspace, and `agentrun preflight` lists them all", retry)
	}
}

// Package findings tells the user what planning and preflight have found about a launch.
package findings

import (
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state"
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

// UntoldWithheld returns the withheld variables that the user has not yet been told of in this
// workspace, if stderr is a terminal. They then count as told.
func UntoldWithheld(p *preflight.Plan) []string {
	if len(p.Withheld) == 0 || !terminal.IsTerminal(os.Stderr) {
		return nil
	}
	return p.State.Untold("withheld", p.Workspace, p.Withheld)
}

// TellWithheld names variables as withheld. retry is a command that passes one, NAME.
func TellWithheld(names []string, retry string) {
	if len(names) > 0 {
		voice.Say("these variables are withheld from the session: %s", strings.Join(names, ", "))
		voice.Hint("to pass one: %s; each is named once in a workspace, and `agentrun preflight` lists them all", retry)
	}
}

// Acknowledge waits for a key if a warning says that the session is less protected than the user may
// think, and the user has not gone on from that warning in this workspace before. It reports whether to go on.
func Acknowledge(p *preflight.Plan, r preflight.Report) bool {
	const topic = "acknowledged"
	var warnings []string
	for _, f := range r.Findings {
		if f.LowersProtection() {
			warnings = append(warnings, state.Key(f.Error()))
		}
	}
	if len(warnings) == 0 || len(p.State.PeekUntold(topic, p.Workspace, warnings)) == 0 {
		return true
	}
	goesOn := terminal.AwaitKey(os.Stdin, func() { voice.Say("press a key to go on, or Ctrl-C to stop") })
	if goesOn {
		p.State.Untold(topic, p.Workspace, warnings)
	}
	return goesOn
}

package session

import (
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// Order is all that a monitor is told. It comes over the control socket, so
// that none of it shows in the monitor's command line or environment.
type Order struct {
	// Spec is the request, for its options. It lacks the caller's arguments, environment and
	// secrets, and each of its hooks has an Env. The other fields are what planning has settled.
	Spec spec.Spec

	ID     string
	Parent proc.ID
	// Folder is the session's private folder, which the monitor makes, fills
	// with Files and removes.
	Folder string
	Files  []agent.File
	// Helper is the installed agentrun binary; "" if the agent runs nothing of ours.
	Helper string

	Agent     string // "" for an ordinary program
	Binary    string
	Argv, Env []string
	// Withholding is shell text that takes back the withheld variables which a profile has exported.
	Withholding    string
	Dir, Workspace string
	State          state.Dir // "" if there is no state folder

	Servers []procwatch.Server
	// Headless, Converses and EndHooks are as in agent.Facts.
	Headless, Converses, EndHooks bool

	guard.Terms
	Shield mode.Shield
	HookExpectation
	Following
	Finishing

	// Sandbox is nil if there is none. Temp is its temporary folder, and Briefing what the model is told of it.
	Sandbox        *sandbox.Policy
	Temp, Briefing string
	// InOuterSandbox says that an enclosing session's sandbox closes the state folder.
	InOuterSandbox bool
	// SandboxTerms are recorded with the conversation; nil if there is no sandbox.
	SandboxTerms *sandbox.Terms
}

// HookExpectation is how a monitor can tell that the agent did work without calling its hook.
type HookExpectation struct {
	// Armed says that the session counts on its hook.
	Armed bool
	// OneTurn says that the agent answers one prompt and exits, and KnownInstall that
	// it is an installation of the real agent.
	OneTurn      bool
	KnownInstall bool
	// Transcripts and TranscriptMark are as in agent.Facts.
	Transcripts, TranscriptMark string
}

// Following is how a monitor follows the session's work.
type Following struct {
	// OutlivesTerminal says that a hang-up waits for the end of the turn.
	OutlivesTerminal bool
	// HasService says that the parent can start the agent's background service.
	HasService bool
	// Hooked says that the hook tells of tool calls and turns. IsOneTurn says that the whole session counts as one turn.
	Hooked, IsOneTurn bool
	// NoTranscript says that the agent may keep none, so that the hook tells of prompts and results too.
	NoTranscript bool
	// Snapshots says that they are taken, of Tree. NoSnapshot says why they are not, where the user would expect them.
	Snapshots        bool
	Tree, NoSnapshot string
	// CanStall says that the Spec's StallTimeout applies, and Notifies that its Notify does.
	CanStall, Notifies bool
	// WatchesRisks asks for changes to what will run later to be noticed, in the workspace and in AgentSettings.
	WatchesRisks  bool
	AgentSettings []string
	// UserEnv is as much of the user's environment as notifying and the snapshots need.
	UserEnv []string
}

// Finishing is what a monitor does when a headless agent has exited by itself.
type Finishing struct {
	// NamesLimit has it look whether a usage limit was the cause, and RunsChecks has it run the Spec's checks.
	NamesLimit, RunsChecks bool
	// Resumption is nil if the agent is never started again.
	Resumption *agent.Resumption
	// SpoolIn is a folder for the output that is held back until it is known whether it is. DropsOutput is as in agent.Facts.
	SpoolIn     string
	DropsOutput bool
}

package session

import (
	"time"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// DefaultGrace is how long the agent has to end by itself after a signal that we
// passed on. With the teardown's own grace it stays within the 10 seconds that
// container runtimes allow.
const DefaultGrace = 5 * time.Second

// Order is all that a monitor is told. It comes over the control socket, so
// that none of it shows in the monitor's command line or environment.
type Order struct {
	ID     string
	Parent proc.ID
	// Folder is the session's private folder, which the monitor makes, fills
	// with Files and removes.
	Folder Text
	Files  []File
	// Helper is the installed agentrun binary; "" if the agent runs nothing of ours.
	Helper Text

	Agent     string // "" for an ordinary program
	Binary    Text
	Argv, Env []Text
	Dir       Text
	Workspace Text
	State     Text // "" if there is no state folder
	Timeout   time.Duration
	Grace     time.Duration // DefaultGrace when 0
	MaxMemory int64

	Servers       []procwatch.Server
	Protect, Keep []string
	// RequireMCP names the servers without which the session fails.
	RequireMCP []string
	// Headless and Converses are as in agent.Facts.
	Headless, Converses bool

	guard.Terms
	Shield       mode.Shield
	Interceptors []Interceptor
	Hooks        []hook.Command
	HookExpectation
	Following
	// EndHooks is as in agent.Facts.
	EndHooks bool

	// Sandbox is the sandbox's policy, encoded, and Temp its temporary folder.
	Sandbox, Temp Text
	// Briefing is what the model is told of the sandbox.
	Briefing Text
	// InOuterSandbox says that an enclosing session's sandbox closes the state folder.
	InOuterSandbox bool
	// WarnOfResuming asks for a warning if the conversation turns out to have run in a sandbox.
	WarnOfResuming bool

	Checks        []spec.Check
	ChecksRefused bool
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
	Transcripts, TranscriptMark Text
}

// Following is how a monitor follows the session's work.
type Following struct {
	// Hooked says that the hook tells of tool calls and turns. IsOneTurn says that the whole session counts as one turn.
	Hooked, IsOneTurn bool
	// Batch says that the session works on the items of a batch.
	Batch        bool
	Snapshots    bool
	StallTimeout time.Duration // 0 is none
	// WatchesRisks asks for changes to what will run later to be noticed, in the workspace and in AgentSettings.
	WatchesRisks  bool
	AgentSettings []Text
	// Notify is the user's command for events. UserEnv is as much of the user's environment as that and the snapshots need.
	Notify  Text
	UserEnv []Text
}

// File is one of the session's private files.
type File struct {
	Path, Data Text
	Proxied    []string // as in agent.File
}

// Interceptor describes a [hook.Interceptor] that runs in the monitor's parent.
type Interceptor struct {
	Name    string
	Tools   []string
	Timeout time.Duration
}

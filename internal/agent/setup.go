package agent

import (
	"github.com/agentrun/agentrun/envwhitelist/startup"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Site is where and how an agent is about to start.
type Site struct {
	Args []string
	Dir  string // absolute, with links resolved
	// Getenv returns a variable that passes the environment filter. One that passes only
	// because the agent's configuration refers to it is not seen yet.
	Getenv   func(name string) string
	Terminal bool // stdout is a terminal
	MCP      mode.MCP
	// ProjectsMCP says that MCP is an untrusted project's choice, and the user's is to inherit.
	ProjectsMCP bool
}

// Setup is an agent's arguments and configuration, read once. It is safe for concurrent use.
type Setup interface {
	Facts() Facts
	// Endpoints returns the URLs that the agent needs, in env, to reach its model and log in.
	Endpoints(env []string) []string
	// KeyVariables names those from which it takes an API key for the first of its Endpoints.
	KeyVariables() []string
	// Uses returns the paths that it loads, runs and writes, apart from those of its MCP servers.
	Uses() []Use
	// Compose works out the command line and files of one session.
	Compose(Additions) Command
}

// Facts is what reading a Site showed.
type Facts struct {
	Headless bool
	// Converses says that a program exchanges messages with the agent over stdio.
	Converses bool
	// DropsOutput says that the agent may exit with a full pipe left unwritten.
	DropsOutput bool
	NoTools     bool
	// Servers will start. Declared also has those that will not.
	Servers, Declared []Server
	// Needs names the variables that the provider and trusted configuration use.
	Needs    []string
	Problems []diag.Problem
	// StateDirs and StateFiles are what the agent writes.
	StateDirs, StateFiles []string
	// Mirror is empty if all of the agent's state is in its own folder.
	Mirror Mirror
	// Settings are the files that say how the agent runs. Some may not exist.
	Settings []string
	// Resumes says that the session goes on with an earlier conversation.
	Resumes bool
	// MCP is the mode in force: the Site's, unless that was overruled.
	MCP mode.MCP
	// Proxy holds the NAME=value pairs by which the user's settings choose a proxy, or the authorities to trust.
	Proxy []string
	// Shells are those of which one runs each tool call, and ShellUse how it is started.
	Shells   []string
	ShellUse startup.Use
	// EndHooks says that the user may have hooks that run as a turn or the session ends.
	EndHooks bool
	// HasHooks says that a hook of the user's was found, for any event.
	HasHooks bool
	// Transcripts is a folder in which a file changes only if this session, or one
	// beside it, has begun; "" if there is none.
	Transcripts string
	// TranscriptMark, if not empty, narrows that to a new file that has this text near its start.
	TranscriptMark string
	// Strays are the flags that the agent does not take as they are given.
	Strays []cmdline.Stray
}

// Signs is what the output of a Rehearsal shows.
type Signs struct {
	// Version is that of the agent that ran; "" if it did not say.
	Version string
	// Blocked says that a hook, anyone's, refused a tool call.
	Blocked bool
}

// Package agent holds all that differs between claude and codex: their
// arguments, their configuration, their hooks and the shape of their process
// trees. It hands this over as data, so that no other package asks which agent
// it has. It reads the agents' files and never writes them.
package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Agent is claude or codex.
type Agent interface {
	Name() string
	// Install looks at the installation that the program at path belongs to.
	Install(path string) Install
	// Purpose says what args ask of this version, which is "" if unknown.
	Purpose(args []string, version string) Purpose
	// Variables sorts the environment of a launch with these arguments.
	Variables(args, env []string) Variables
	// Read reads the arguments and every file that the agent would read.
	Read(Site) Setup
	// DaemonMark is a variable that the agent gives its MCP daemons; "" if none.
	DaemonMark() string
	// Origin tells by a process's environment what the agent started it for. own is
	// the agent's environment.
	Origin(env, own []string) Origin
	// Answer encodes the reply to a hook call, for the hook's stdout.
	Answer(event string, r Reply) []byte
	// Signs reads the output of a Rehearsal, and the User-Agent of its requests.
	Signs(transcript, userAgent string) Signs
	// Disarms reports whether a settings file with these contents switches hooks off.
	Disarms(settings []byte) bool
}

// Origin is what an agent started a process, or its ancestor, for.
type Origin int

// The origins.
const (
	// OtherOrigin is an MCP server, a helper, or a process that has shed its environment.
	OtherOrigin Origin = iota
	ToolOrigin
	// HookOrigin is a hook, other than one that is known to be for the session's start.
	HookOrigin
)

// Purpose is what a command line asks of an agent.
type Purpose int

// The purposes. A line that could be a prompt is a Session.
const (
	Session Purpose = iota
	// Management runs no tool, or only talks to a daemon: the version, a login.
	Management
	// Hosting runs tools for someone else, and takes none of a session's flags.
	Hosting
)

// atLeast compares dotted versions; an unknown one is older than any.
func atLeast(version, least string) bool {
	numbers := func(v string) (parts [3]int) {
		_, _ = fmt.Sscanf(v, "%d.%d.%d", &parts[0], &parts[1], &parts[2])
		return parts
	}
	a, b := numbers(version), numbers(least)
	return slices.Compare(a[:], b[:]) >= 0
}

// All returns the agents.
func All() []Agent { return []Agent{claude{}, codex{}} }

// Named returns the agent with exactly this name, or nil.
func Named(name string) Agent {
	for _, a := range All() {
		if a.Name() == name {
			return a
		}
	}
	return nil
}

// Identify returns the agent that a name or path stands for, or nil. It goes
// by the file's name, and then by the folders that the installers use.
func Identify(path string) Agent {
	if !strings.Contains(path, "/") {
		return Named(path)
	}
	target, _ := filepath.EvalSymlinks(path)
	for _, candidate := range []string{path, target} {
		for _, a := range All() {
			if strings.Contains(filepath.Base(candidate), a.Name()) {
				return a
			}
		}
		if strings.Contains(candidate, "/claude/versions/") || strings.HasSuffix(candidate, "/claude-code/cli.js") {
			return claude{}
		}
	}
	return nil
}

// Running returns the agent that a process with this kernel name and command
// line is, or nil. npm's wrappers count.
func Running(name string, argv []string) Agent {
	names := []string{name}
	if len(argv) > 0 {
		names = append(names, filepath.Base(argv[0]))
	}
	if len(argv) > 1 && (names[1] == "node" || names[1] == "bun") {
		if strings.HasSuffix(argv[1], "/claude-code/cli.js") {
			return claude{}
		}
		names = append(names, filepath.Base(argv[1]))
	}
	for _, n := range names {
		if a := Named(strings.TrimSuffix(strings.TrimSuffix(n, ".exe"), ".js")); a != nil {
			return a
		}
	}
	return nil
}

// Helper reports whether a child of an agent with this kernel name is a part of
// the agent itself.
func Helper(name string) bool { return strings.HasPrefix(name, "codex-code-mode") }

// Finishing reports whether a process is one that an agent starts on its way out
// and does not wait for, as codex does the user's notify program.
func Finishing(argv []string) bool {
	return len(argv) > 1 && strings.Contains(argv[len(argv)-1], `"agent-turn-complete"`)
}

// Install describes an installed agent.
type Install struct {
	Binary  string   // what to start: the given path, or the native program behind it
	Version string   // "" where no file says
	SetEnv  []string // what the skipped wrapper would have set
}

// Variables are names and globs of environment variables.
type Variables struct {
	Own     []string // the agent's
	Never   []string // those that disarm hooks or belong to a parent session
	APIKeys []string // those that --auth=login withholds
	// ConfigDir is the one that moves the agent's own folder.
	ConfigDir string
}

// Foreign returns the variables that no program gets from a parent session of
// any agent but except, which may be nil.
func Foreign(except Agent) []string {
	var never []string
	for _, a := range All() {
		if a != except {
			never = append(never, a.Variables(nil, nil).Never...)
		}
	}
	return never
}

// Site is where and how an agent is about to start.
type Site struct {
	Args     []string
	Dir      string // absolute, with links resolved
	Env      []string
	Terminal bool   // stdout is a terminal
	MCP      string // "inherit", "none" or "forbid"
	// ProjectsMCP says that MCP is an untrusted project's choice, and the user's is "inherit".
	ProjectsMCP bool
	// Ask returns the output of a quick management command, or "".
	Ask func(args ...string) string
}

// Setup is an agent's arguments and configuration, read once.
type Setup interface {
	Facts() *Facts
	// Compose works out the command line and files that grant the wishes.
	Compose(Wishes) Command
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
	Problems []Problem
	// StateDirs and StateFiles are what the agent writes, and Reads what else
	// its arguments and configuration make it read.
	StateDirs, StateFiles, Reads []string
	// Credentials are files that its settings name for logging in.
	Credentials []string
	// Writes is what its arguments make it write. Instructions are where it looks,
	// outside the project, for text to give the model; most do not exist.
	Writes, Instructions []string

	// MCP is the mode in force: the Site's, unless that was overruled.
	MCP string
	// Proxy holds the NAME=value pairs by which the user's settings choose a proxy.
	Proxy []string
	// StartUpFiles are read by the shell of each tool call.
	StartUpFiles []string
	// EndHooks says that the user may have hooks that run as a turn or the session ends.
	EndHooks bool
	// Transcripts is a folder in which a file changes only if this session, or one
	// beside it, has begun; "" if there is none.
	Transcripts string
	// Strays are the flags that the agent does not take as they are given.
	Strays []Stray
}

// Stray is a flag that may have been meant for agentrun.
type Stray struct {
	Flag  string // without any value
	Typed string // as it was typed
	Next  string // the argument after it, if that is no flag
}

// Server is a configured MCP server.
type Server struct {
	Name    string
	Source  string // a file or a flag
	Line    int
	Check   string // the preflight check that speaks for the source
	Command string
	Args    []string
	Dir     string
	Env     map[string]string
	URL     string
	// Refs are the variables that the entry refers to; Required, those of them
	// that have no default.
	Refs, Required []string
	Trusted        bool
}

// Wishes is what agentrun wants of a launch.
type Wishes struct {
	Env []string // the filtered environment
	Dir string   // a private folder for the session's files
	// Hook is nil when the session has none.
	Hook *Hook
	// Tool is an MCP server of ours to offer, or nil.
	Tool *Tool
	// Confined says that our sandbox is in force.
	Confined bool
	// Proxied names the variables without which an MCP server has no network.
	Proxied []string
	// MaxArg is the longest argument to leave in place if there is another way.
	MaxArg    int
	Rehearsal *Rehearsal
}

// Hook describes the session's hook.
type Hook struct {
	Argv []string
	// Timeout is the agent's limit, which must exceed the hook's own.
	Timeout time.Duration
	// Armed asks for the hook to be forced on, and for whatever would disarm
	// it to be reported. Otherwise it is only offered.
	Armed bool
	// Calls asks for tool calls and stops; without it, only for SessionStart.
	Calls bool
	// AllTools asks for every tool; without it, for shells and MCP tools.
	AllTools bool
	// Strict closes the gaps that cost the agent some ability to close.
	Strict bool
}

// Tool is an MCP server that agentrun itself offers.
type Tool struct {
	Server, Name string
	Argv         []string
	Timeout      time.Duration
}

// Rehearsal turns a launch into a headless turn that may run given commands.
type Rehearsal struct {
	Prompt   string
	Commands []string
	Folder   string // the commands write here
	ModelURL string // the scripted model; "" for the user's own
}

// Command is a launch as the agent will see it.
type Command struct {
	Args   []string
	Labels []string // for each argument, what a person would call it
	SetEnv []string
	// SetsForTools names the variables that Files make the agent set besides.
	SetsForTools []string
	Files        []File
	Feed         *Feed
	// Problems depend on the wishes; those in Facts do not.
	Problems   []Problem
	Credential Credential
	// Endpoints are the URLs that the agent needs to reach its model.
	Endpoints []string
	// HookQuery asks the agent whether it would run the hook; nil if it cannot say.
	HookQuery *HookQuery
	// Switches are the settings files that could switch the hook off mid-session
	// when it is not pinned on. Unpinned says that it is known not to be.
	Switches []string
	Unpinned bool
	// OffersTool says that the wish for a Tool was granted.
	OffersTool bool
	// BypassesTrust says that the arguments switch off the agent's trust in hooks.
	BypassesTrust bool
	// OwnSandbox is a command that fails where the agent's own sandbox cannot
	// start; nil when the session does not use that sandbox.
	OwnSandbox []string
}

// File is a private file that lives as long as the session.
type File struct {
	Path string
	Data []byte
	// Proxied names variables that the file must set as the sandbox does, whose
	// values are known only once its proxy listens. See [SetInSettings].
	Proxied []string
}

// Feed is a prompt that goes by stdin. What the user pipes in follows it,
// between Before and After, as the agent itself would have joined the two.
type Feed struct {
	Text, Before, After string
	// Patience is how long to wait for piped input to begin; 0 is for ever.
	Patience time.Duration
}

// CredentialKind says how a session is paid for.
type CredentialKind int

// The kinds of credential.
const (
	NoCredential CredentialKind = iota
	Login
	APIKey
	Provider // a cloud account or a model server of the user's
)

// Credential is what will pay. It never holds a secret.
type Credential struct {
	Kind CredentialKind
	Name string // completes "paid by ..."
	// Shadows says that there is a login as well, which will not be used.
	Shadows bool
}

// Levels of a Problem.
const (
	Error   = "error"
	Warning = "warning"
	Note    = "note"
)

// The preflight checks that a Problem can belong to.
const (
	CheckArgMax      = "arg-max"
	CheckConfig      = "config"
	CheckEnvironment = "environment"
	CheckMCPConfig   = "mcp-config"
	CheckMCPWalkup   = "mcp-walkup"
	CheckConfigDir   = "config-dir"
	CheckAuth        = "auth"
	CheckSession     = "session"
	CheckGuard       = "guard"
	CheckSandbox     = "sandbox"
	CheckContainer   = "container"
)

// Problem is something that preflight should say.
type Problem struct {
	Check, Level string
	Message, Fix string
	Path         string
	Line, Col    int
}

// Retry returns the command that starts an agent with these options of agentrun's.
// A hint gives it whole, since an alias leaves no place for them. An empty name
// stands for any other program.
func Retry(name, options string) string {
	if name == "" {
		name = "run -- PROGRAM"
	}
	return "agentrun " + options + " " + name
}

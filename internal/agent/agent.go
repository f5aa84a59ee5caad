// Package agent is the interface behind which all that differs between the coding
// agents lives: their arguments, configuration, hook calls and processes. It also
// holds the parts that their implementations share.
//
// Each agent is a folder below this one, and package registry lists them. No other
// package asks which agent it has. An agent's files are read, and never written.
package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
)

// Agent is one of the coding agents.
type Agent interface {
	// Name is the agent's command.
	Name() string
	Traits() Traits

	// Install looks at the installation that the program at path belongs to.
	Install(path string) Install
	// Purpose says what args ask of this version, which is "" if unknown.
	Purpose(args []string, version string) Purpose
	// Variables sorts the environment of a launch with these arguments.
	Variables(args, env []string) Variables
	// Resumes reports whether args go on with an earlier conversation.
	Resumes(args []string) bool
	// Read reads the arguments and every file that the agent would read.
	Read(Site) Setup
	// SetVariables returns the data of a [File] with those of env's variables set in
	// it that the File names as Proxied.
	SetVariables(data []byte, proxied, env []string) []byte

	// Answer encodes the reply to a hook call, for the hook's stdout.
	Answer(event string, r Reply) []byte
	// ReadTranscript reads one line of the file in which the agent records a conversation.
	ReadTranscript(line []byte) TranscriptLine
	// Subagents returns the transcripts of a conversation's subagents, by their ids. It may leave out those that began before since.
	Subagents(transcript string, since time.Time) map[string]string
	// IdleSince returns when the agent last went idle in the conversation with this transcript, where
	// it records that in another place. It is zero while the agent is busy, and if there is no such record.
	IdleSince(transcript string) time.Time
	// LastError returns the error with which the model's service ended the latest turn in these lines of
	// a transcript. It is the zero Failure if that turn ended otherwise, or before the time since.
	LastError(lines [][]byte, since time.Time) fault.Failure
	// ReadEvent reads a line of a headless run's output, where that is [Events]. run counts from 0. It
	// returns the line as the session's output has it.
	ReadEvent(line []byte, run int) (EventKind, []byte)
	// JoinClosings returns the latest run's [Closing], with what an earlier one has counted added to it.
	// isCostCarried says that the transcript has the cost, so that a resumed agent has gone on from it.
	JoinClosings(earlier, latest []byte, isCostCarried bool) []byte
	// Disarms reports whether a settings file with these contents switches hooks off.
	Disarms(settings []byte) bool

	// Origin tells by a process's environment what the agent started it for. own is
	// the agent's environment.
	Origin(env, own []string) Origin
	// Signs reads the output of a Rehearsal, and the User-Agent of its requests.
	Signs(transcript, userAgent string) Signs
}

// Traits are the facts about an agent that no launch changes. An empty one does not apply.
type Traits struct {
	// InstallFolder is a part of the path of a program that is the agent under another name.
	InstallFolder string
	// Script is the end of the path of a script that is the agent when node runs it.
	Script string
	// HelperPrefix begins the kernel name of a child process that is a part of the agent.
	HelperPrefix string
	// DaemonVariable is one that the agent gives to its MCP daemons. An agent with
	// none starts each daemon in a process group of its own.
	DaemonVariable string
	// TurnEndText is in the last argument of a program of the user's that the agent
	// starts at the end of a turn, and does not wait for.
	TurnEndText string

	// Tools are the names under which the agent's own tools reach a hook, with spaces between.
	Tools string
	// ShellTool is the one of them that runs commands. ShellToolMisnomers are what
	// people take its name to be, with spaces between.
	ShellTool, ShellToolMisnomers string
	// OtherShellTools may also run the "command" of their input, with spaces between.
	OtherShellTools string
	// ToolAliases are the further names by which a hook's pattern finds a tool, as TOOL=ALIAS with spaces between.
	ToolAliases string
	// DelegatingTools are those that wait for another agent's model, with spaces between.
	DelegatingTools string
	// HasUnhookedCalls says that the model has tools of which no hook is told.
	HasUnhookedCalls bool
	// HasFailureHook says that PostToolUseFailure comes for a call that fails, so that PostToolUse means success.
	HasFailureHook bool
	// VaryingText is a regular expression for what differs in the results of two calls that have done the same.
	VaryingText string
	// Permissions names the agent's permission system, as the one that has denied a call.
	Permissions string
	// MaxToolResult is how many bytes of an MCP tool's result reach the model whole.
	MaxToolResult int
	// ResultSizeKey is the key, in an MCP tool's metadata, that raises the limit on its results.
	ResultSizeKey string

	// ProjectSettings and UserSettings are the files and folders that say what the agent runs, in a
	// project and in the agent's own folder, with spaces between.
	ProjectSettings, UserSettings string
	// ProjectFiles are all that the agent runs or obeys in a project, and SavedProjectFiles those that it writes itself, with spaces between.
	ProjectFiles, SavedProjectFiles string
	// WritingTools are those of its tools that change a file without a command, with spaces between.
	WritingTools string
	// ResumeArgs go before the id of a conversation to resume.
	ResumeArgs string
	// Preferences are the keys there that the agent writes in ordinary use, and that run nothing.
	Preferences string
	// StateFile ends the name of a file of which only the MCP servers are settings.
	StateFile string

	// CertificateVariable names a file of certificate authorities that only this agent reads.
	CertificateVariable string
	// SettingsFlag gives the agent settings that it may drop as a whole, the hook with them.
	SettingsFlag string
	// HookNeedsFolder says that the agent cannot start a hook once its working directory is gone, and then runs calls without.
	HookNeedsFolder bool
	// OneTurn is the argument that has the agent answer one prompt and exit.
	OneTurn string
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
	// Dispatching hands work to the background service of a [Dispatcher].
	Dispatching
	// Detaching can start work where no supervisor reaches: in a shared daemon, another program or a cloud.
	Detaching
)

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

// VersionAtLeast compares dotted versions; an unknown one is older than any.
func VersionAtLeast(version, least string) bool {
	numbers := func(v string) []int {
		parts := make([]int, 3)
		_, _ = fmt.Sscanf(v, "%d.%d.%d", &parts[0], &parts[1], &parts[2])
		return parts
	}
	return slices.Compare(numbers(version), numbers(least)) >= 0
}

// InList reports whether name is one of the space-separated words of list.
func InList(list, name string) bool {
	// The first test is only a quick way to say no.
	return strings.Contains(list, name) && slices.Contains(strings.Fields(list), name)
}

// Truthy reports whether a variable's value switches something on.
func Truthy(value string) bool {
	return InList("1 true yes on", strings.ToLower(strings.TrimSpace(value)))
}

// SortedKeys returns a map's keys in order.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

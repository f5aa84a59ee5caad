package agent

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/diag"
)

// Additions is what agentrun adds to the launch that the user asked for.
type Additions struct {
	// Version is the agent's; "" if unknown.
	Version string
	Env     []string // the filtered environment
	Dir     string   // a private folder for the session's files
	// KeptFromShells names the withheld variables that a command's shell must not get from its start-up files.
	// Env has the stand-in of each that has one.
	KeptFromShells []string
	// Hook is nil when the session has none.
	Hook *Hook
	// Tool is an MCP server of ours to offer, or nil.
	Tool *Tool
	// Confined says that our sandbox is in force.
	Confined bool
	// Nests says that the agent's own can start inside it.
	Nests bool
	// HasPrivateFolder says that the agent's folder is one that lasts only as its [Folder] says.
	HasPrivateFolder bool
	// OpenNetwork says that it leaves the network open, and OpensMore that the user has allowed it that, or AllowedHosts, or ports.
	OpenNetwork, OpensMore bool
	AllowedHosts           []string
	// ToolShells has the programs that give a command less than the agent has, by the name of the shell that each stands for.
	ToolShells map[string]string
	// Proxied names the variables without which an MCP server has no network.
	Proxied []string
	// MaxArg is the longest argument to leave in place if there is another way.
	MaxArg    int
	Rehearsal *Rehearsal
	// Batch says that a batch converses with the agent, and reads the Command's [ForBatch].
	Batch bool
	// Handover is nil if the session may not hand itself over to a background service.
	Handover *Handover
	// Ask returns the output of a quick management command of the agent's, or "".
	Ask func(args ...string) string
}

// StartUpFolder is the folder in the Additions' Dir for the files by which a shell is led to one of the ToolShells.
const StartUpFolder = "start-up.d"

// Hook describes the session's hook.
type Hook struct {
	Argv []string
	// Command is Argv for any shell. Unlike Argv it is the same in every session, so that trust in it can last.
	Command string
	// FallbackArgv is for an agent that has a second way to load the hook. A call by
	// it tells the monitor that the first way has failed.
	FallbackArgv []string
	// Variables names those of the session's variables that the hook needs.
	Variables []string
	// Timeout is the agent's limit, which must exceed the hook's own.
	Timeout time.Duration
	// Armed asks for the hook to be forced on, and for whatever would disarm
	// it to be reported. Otherwise it is only offered.
	Armed bool
	// Calls asks for tool calls and stops; without it, only for SessionStart.
	Calls bool
	// AllTools asks for every tool; without it, for shells and MCP tools.
	AllTools bool
	// Results asks for the end of every tool's call. Without it a call that succeeds costs one process, and the transcript tells of its end.
	Results bool
	// Prompts asks for the start of each turn, and for each request for the user's approval.
	Prompts bool
	// Strict closes the gaps that cost the agent some ability to close.
	Strict bool
}

// Matchers returns the events that the hook asks for, each with its matcher; "" is for every tool.
// usual is the agent's matcher for shells and MCP tools.
func (h *Hook) Matchers(usual string) map[string]string {
	matchers := map[string]string{SessionStart: ""}
	if !h.Calls {
		return matchers
	}
	matchers[PreToolUse] = usual
	if h.AllTools {
		matchers[PreToolUse] = ""
	}
	if h.Results {
		matchers[PostToolUse] = ""
	}
	matchers[Stop] = ""
	if h.Prompts {
		matchers[UserPromptSubmit] = ""
		matchers[PermissionRequest] = ""
	}
	return matchers
}

// Tool is an MCP server that agentrun itself offers.
type Tool struct {
	Server, Name string
	Argv         []string
	Timeout      time.Duration
	// Variables names those of the session's variables that the server needs.
	Variables []string
}

// Rehearsal is for `agentrun verify`. It turns a launch into one headless turn, which
// may run the given commands.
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
	// Problems depend on the Additions; those in Facts do not.
	Problems   []diag.Problem
	Credential Credential
	// HookQuery asks the agent whether it would run the hook; nil if it cannot say.
	HookQuery *HookQuery
	// Switches are the settings files that could switch the hook off mid-session
	// when it is not pinned on. Unpinned says that it is known not to be.
	Switches []string
	Unpinned bool
	// Service is the arguments and variables that start the background service; nil if the session may not use one.
	Service *Service
	// OutlivesTerminal says that the bare agent would finish its turn after its terminal has closed.
	OutlivesTerminal bool
	// Resumption is for a headless agent.
	Resumption Resumption
	// OwnScripts are the texts that the agent has a shell run for agentrun's hook, or for its own login. A sandbox takes all else for a tool.
	OwnScripts []string
	// OffersTool says that the Additions' Tool is on offer.
	OffersTool bool
	// BypassesTrust says that the arguments switch off the agent's trust in hooks.
	BypassesTrust bool
	// OwnSandbox is nil when the session does not use a sandbox of the agent's own.
	OwnSandbox *OwnSandbox
	ForBatch   ForBatch
}

// ForBatch is what a batch must know of a launch to converse with the agent.
type ForBatch struct {
	// KeyVariable names the variable whose API key the batch must hand over, since the agent does not read it.
	KeyVariable string
	// Model is set if the agent will not say which model answers. The arguments then name this one.
	Model string
}

// OwnSandbox is a sandbox that the agent itself puts its commands in.
type OwnSandbox struct {
	// Try holds the arguments of a command that fails where that sandbox cannot start.
	Try []string
}

// File is a private file that lives as long as the session.
type File struct {
	Path string
	Data []byte
	// Proxied names variables that the file must set as the sandbox does, whose
	// values are known only once its proxy listens. See [Agent.SetVariables].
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

// Draft is a Command in the making.
type Draft struct {
	Command
	Additions
	Line cmdline.Line
}

// AddFile adds a private file and returns its path.
func (d *Draft) AddFile(name string, data []byte) string {
	path := filepath.Join(d.Dir, name)
	d.Files = append(d.Files, File{Path: path, Data: data})
	return path
}

// Report adds problems for preflight to show.
func (d *Draft) Report(problems ...diag.Problem) { d.Problems = append(d.Problems, problems...) }

// Prepend puts words first, where no flag can take them for values.
func (d *Draft) Prepend(words ...cmdline.Word) { d.Line = slices.Concat(words, d.Line) }

// Finish returns the Command.
func (d *Draft) Finish() Command {
	d.Args, d.Labels = d.Line.Render()
	return d.Command
}

// PromptTooLong refuses a prompt that is over the agent's own limit.
func PromptTooLong(message string) diag.Problem {
	return diag.Problem{Check: diag.CheckArgMax, Level: diag.Error, Message: message, Fix: "put the text in a file, and name the file in the prompt"}
}

// ReportOwnSandboxOff says that the named agent's own sandbox, which cannot start inside
// ours, is switched off. lost completes the sentence with what else goes with it.
func (d *Draft) ReportOwnSandboxOff(name, lost string) {
	p := diag.Problem{Check: diag.CheckSandbox, Level: diag.Warning, Message: name + "'s own sandbox cannot start inside agentrun's, so it is switched off; agentrun's is in force" + lost}
	if d.OpenNetwork {
		p.Fix = "that leaves the network open; to close it: " + diag.Retry(name, "--net=allowlist")
	}
	d.Report(p)
}

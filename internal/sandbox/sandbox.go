// Package sandbox confines a session without any privilege: its files, its processes and its network.
//
// [Decide] turns a [Request] into a [Plan], and only reads. [Open] puts the plan's [Policy] to work,
// in the monitor, and [Refusals] explains what it refuses. The parts are:
//
//   - namespaces and mounts give the session a machine of its own, with only what the policy opens;
//   - landlock is the step before each program. It is the second layer or, without namespaces, the only one;
//   - held keeps what the session writes from running outside;
//   - proxy enforces the allowlist and, with secret, puts secrets into requests.
//
// docs/sandbox.md has the threat model and the limits.
package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/spec"
)

// maxEntries bounds each list that the user gives.
const maxEntries = 1024

// Request is what was asked for, with the facts that bear on it. Paths are absolute,
// but for those in the Spec, which may begin with ~/ or be relative to Dir.
type Request struct {
	// Spec has the user's options: the mode, the network, and what is allowed and denied.
	Spec spec.Spec

	Workspace string
	Dir       string   // the working directory; Workspace when empty
	Home      string   // may be empty
	Env       []string // the agent's environment

	Program string // the one that is started; a path, or a name on PATH
	// NoTools says that it can run no command, and so needs no tool's files.
	NoTools bool
	// IsInSandbox says that another session's sandbox is around this one, and holds changes back.
	IsInSandbox bool
	Agent       AgentNeeds
	// Past tells what a session of release 0.2.0 could have planted.
	Past exposure.History

	Offers []string // made readable where that is harmless, as installs are
	Wants  []Want   // explained when they are closed

	Helper string   // the agentrun binary
	Own    []string // agentrun's config file, and its config and state directories: never writable
	// State is the last of those; "" if there is none. Project is "" too if it cannot be written.
	State   state.Dir
	Project Project
	Temp    string // the session's private temporary directory
	Runtime string // the session's runtime directory: readable, and its sockets reachable

	Secrets []secret.Secret // those of the Spec, with their values
}

// AgentNeeds is what an agent needs inside, together with the agents that it may start.
type AgentNeeds struct {
	// Name and Folder are empty for a program that is no agent.
	Name       string
	Folder     agent.Folder
	StateFiles []string // outside it; writable in place, if they exist
	Mirror     agent.Mirror
	Uses       []agent.Use
	Endpoints  []string // the URLs of its model, its login and the user's own MCP servers
	// Settings are the files that it reads its settings from.
	Settings []string
	// Keys name the variables that only the agent gets, and Shells those that may run its commands.
	Keys, Shells []string
	Servers      []agent.Server
	Chosen       agent.ChosenSandbox
	// Guests are the folders of the other agents that it may start, by their names. Those start through agentrun.
	Guests map[string]agent.Folder

	// The rest is of all agents. CertificateVariables name a file of authorities.
	CertificateVariables []string
	// ProjectFiles and SavedProjectFiles are as in [agent.Traits].
	ProjectFiles, SavedProjectFiles []string
}

// Plan is a decided request.
type Plan struct {
	Policy Policy
	Temp   string // as in the request
	// TempVariables name the variables that point at Temp.
	TempVariables []string
	// FileVariables point each variable at one of the Policy's Files, or at a folder of them.
	FileVariables map[string]string
	// FixedVariables do so for its Fixed files.
	FixedVariables map[string]string
	SetEnv         []string // NAME=value
	DropEnv        []string
	Problems       []diag.Problem // any of them forbids the launch
	Warnings       []diag.Problem // what the session will miss
	Enforced       []string       // what really holds
	Missing        []string       // at best effort: what was asked for and does not hold
	Open           []string       // what the user might wrongly take to be closed, or open

	// Briefing tells the model what the sandbox lets it do.
	Briefing string

	// cacheVariables name the folders of caches that the project has its own of, without mounts.
	cacheVariables map[string]string
	// pointsJavaAtTemp is for a closed /tmp, which Java would use whatever TMPDIR says.
	pointsJavaAtTemp bool
}

// Environ returns env as it must be inside.
func (p Plan) Environ(env []string) []string {
	env = environ.Without(env, p.DropEnv...)
	for _, name := range p.TempVariables {
		env = environ.With(env, name+"="+p.Temp)
	}
	if p.pointsJavaAtTemp {
		const options = "JAVA_TOOL_OPTIONS"
		env = environ.With(env, options+"="+strings.TrimSpace(`-Djava.io.tmpdir="`+p.Temp+`" `+environ.Get(env, options)))
	}
	settings := filepath.Join(p.Temp, settingsFolder)
	for _, name := range slices.Sorted(maps.Keys(p.FileVariables)) {
		env = environ.With(env, name+"="+filepath.Join(settings, p.FileVariables[name]))
	}
	fixed := filepath.Join(p.Policy.Runtime, fixedFolder)
	for name, file := range p.FixedVariables {
		env = environ.With(env, name+"="+filepath.Join(fixed, file))
	}
	env = p.pointAtCaches(env)
	if len(p.Policy.Shims) > 0 {
		env = environ.With(env, "PATH="+filepath.Join(fixed, shimFolder)+":"+environ.Get(env, "PATH"))
	}
	return environ.With(env, p.SetEnv...)
}

// ForSession returns the plan for another session, whose temporary and runtime folders
// lie beside those that the plan was made with. Nothing is decided again, so what an
// earlier session has done to the file system opens nothing.
func (p Plan) ForSession(temp, runtime string) Plan {
	p.Temp = temp
	policy := &p.Policy
	moved := map[string]string{
		policy.View.Temp: filepath.Join(filepath.Dir(policy.View.Temp), filepath.Base(temp)),
		policy.Runtime:   filepath.Join(filepath.Dir(policy.Runtime), filepath.Base(runtime)),
	}
	policy.View.Temp = moved[policy.View.Temp]
	policy.Runtime = moved[policy.Runtime]
	policy.Rules = slices.Clone(policy.Rules)
	for i, rule := range policy.Rules {
		policy.Rules[i].Path = cmp.Or(moved[rule.Path], rule.Path)
	}
	return p
}

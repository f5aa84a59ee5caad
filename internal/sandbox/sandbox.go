// Package sandbox confines a session with Landlock and seccomp, without any
// privilege: its files, its signals and, with an allowlist, its network.
//
// [Decide] turns a [Request] into a [Plan], and only reads. [Open] puts the plan's
// [Policy] to work, in the monitor, and [Refusals] explains what it refuses. Package
// landlock is the step between the monitor's fork and the program, package mounts gives
// that a view of its own, and package proxy enforces the allowlist and, with package secret, puts secrets into
// requests. Inside another session
// there can be no second broker of connections: Decide then refuses an allowlist, or at
// best effort falls back to rules by port and says what that leaves open.
//
// docs/sandbox.md has the threat model and the limits.
package sandbox

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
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
	Agent   AgentNeeds
	// Origins tells what a sandboxed agent could have planted; with nil, none has ever run.
	Origins *Origins

	Offers []string // made readable where that is harmless, as installs are
	Wants  []Want   // explained when they are closed

	Helper string   // the agentrun binary
	Own    []string // agentrun's config file, and its config and state directories: readable, never writable
	// Sealed is a folder among those that nothing opens; "" if there is none.
	Sealed  string
	Temp    string // the session's private temporary directory
	Runtime string // the session's runtime directory: readable, and its sockets reachable

	Secrets []secret.Secret // those of the Spec, with their values
}

// AgentNeeds is what an agent needs inside, together with the agents that it may start.
type AgentNeeds struct {
	StateDirs  []string // its own; made when missing
	StateFiles []string // the same; writable in place, if they exist
	Mirror     agent.Mirror
	Uses       []agent.Use
	Endpoints  []string // the URLs of its model and login
	// DoubtedEndpoints are those that a sandboxed agent could have planted in its settings.
	DoubtedEndpoints []string
	// Settings are the files that it reads its settings from.
	Settings []string
	// CertificateVariables name a file of authorities to one agent or another.
	CertificateVariables []string
	// Guests name the other agents that it may start. Those start through agentrun.
	Guests []string
	// GuestDirs are their folders, which the user has made writable.
	GuestDirs []string
}

// Plan is a decided request.
type Plan struct {
	Policy Policy
	Temp   string // as in the request
	// TempVariables name the variables that point at Temp.
	TempVariables []string
	// FileVariables point each variable at one of the Policy's Files, or at a folder of them.
	FileVariables map[string]string
	SetEnv        []string // NAME=value
	DropEnv       []string
	Problems      []diag.Problem // any of them forbids the launch
	Warnings      []diag.Problem // what the session will miss
	Enforced      []string       // what really holds
	Missing       []string       // at best effort: what was asked for and does not hold
	Open          []string       // what the user might wrongly take to be closed, or open

	// Briefing tells the model what the sandbox lets it do.
	Briefing string

	// tempRule and runtimeRule are the paths in the rules for the session's own folders.
	tempRule, runtimeRule string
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
	settings := filepath.Join(p.Temp, mounts.SettingsFolder)
	for _, name := range slices.Sorted(maps.Keys(p.FileVariables)) {
		env = environ.With(env, name+"="+filepath.Join(settings, p.FileVariables[name]))
	}
	if len(p.Policy.Shims) > 0 {
		env = environ.With(env, "PATH="+filepath.Join(settings, shimFolder)+":"+environ.Get(env, "PATH"))
	}
	return environ.With(env, p.SetEnv...)
}

// ForSession returns the plan for another session, whose temporary and runtime folders
// lie beside those that the plan was made with. Nothing is decided again, so what an
// earlier session has done to the file system opens nothing.
func (p Plan) ForSession(temp, runtime string) Plan {
	p.Temp = temp
	p.Policy.Mounts.Temp = filepath.Join(filepath.Dir(p.tempRule), filepath.Base(temp))
	p.Policy.Rules = slices.Clone(p.Policy.Rules)
	for i, rule := range p.Policy.Rules {
		switch rule.Path {
		case p.tempRule:
			p.Policy.Rules[i].Path = filepath.Join(filepath.Dir(rule.Path), filepath.Base(temp))
		case p.runtimeRule:
			p.Policy.Rules[i].Path = filepath.Join(filepath.Dir(rule.Path), filepath.Base(runtime))
		}
	}
	return p
}

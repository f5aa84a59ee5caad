package preflight

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
)

const (
	// agentsSlack is how much longer than the hook's own deadline the agent waits.
	// At its own timeout an agent would run the tool.
	agentsSlack = 10 * time.Second
	// additionsRoom is more than agentrun's flags and a wrapper's together add to a command line.
	additionsRoom = 32 << 10
	// maxArgWhenTight is the longest argument to leave in place when the kernel's limit on all of them is near.
	maxArgWhenTight = 1024
)

// compose is the last step: it works out the command line, the environment and the files of the session.
func (p *Plan) compose() {
	p.Servers = p.Facts.Servers
	args := p.Spec.Args
	env := p.Passed
	if p.anySandbox != nil {
		p.Sandbox = new(p.anySandbox.ForSession(p.temp(p.ID), p.Folder()))
		env = p.Sandbox.Environ(env)
	}
	if p.setup != nil && !p.Hosting { // a hosting command takes none of a session's flags
		additions := p.additions(env)
		p.hook = additions.Hook
		p.Command = p.setup.Compose(additions)
		args = p.Command.Args
		if p.Sandbox != nil {
			p.Sandbox.Policy.Tools.OwnScripts = p.Command.OwnScripts
		}
		env = environ.With(additions.Env, p.Command.SetEnv...)
		if p.Command.OffersTool {
			tool := additions.Tool
			p.Servers = append(slices.Clone(p.Servers), agent.Server{Name: tool.Server, Source: "agentrun", Command: session.BinaryIn(p.Folder()), Args: []string{"mcp"}})
		}
	}
	p.Binary = p.path
	p.Argv = append([]string{p.argv0}, args...)
	p.Env = p.withTrail(env, args)
}

// additions returns what agentrun adds to the agent's launch.
func (p *Plan) additions(env []string) agent.Additions {
	a := agent.Additions{Version: p.Version, Env: env, Dir: p.Folder(), MaxArg: execve.MaxString(), Rehearsal: p.Spec.Rehearsal, Ask: p.ask}
	if execve.Size(p.path, p.Spec.Args, env, nil) > execve.Limit()-additionsRoom {
		a.MaxArg = maxArgWhenTight
	}
	a.Batch = p.Spec.Batch
	a.Handover = p.sessionHandover()
	a.Confined = p.Guard.OuterSandboxed
	if p.Confines() {
		a.Confined = a.Confined || p.Sandbox.Policy.ConfinesFiles()
		a.OpenNetwork = p.Sandbox.Policy.Network == nil
		a.Proxied = p.Sandbox.Policy.ProxyVariables()
		a.Nests = p.Sandbox.Policy.Nests
		a.HasPrivateFolder = p.Sandbox.Policy.HasMounts()
		a.ToolShells = p.Sandbox.Policy.ToolShells()
		a.AllowedHosts = p.Spec.AllowHosts
		a.OpensMore = p.Spec.Net == mode.NetOpen || len(p.Spec.AllowHosts)+len(p.Spec.AllowPorts)+len(p.Spec.Secrets) > 0
	}
	if p.Facts.NoTools && !p.wantsResumption() { // only the hook tells the conversation's id
		return a
	}
	if !a.Confined { // a sandbox closes the start-up files
		a.KeptFromShells = p.keptFromShells
	}
	a.Hook = p.neededHook()
	if len(p.Spec.Checks) > 0 && p.Facts.MCP == mode.MCPInherit && !p.Facts.NoTools {
		a.Tool = &agent.Tool{
			Server: "agentrun", Name: "run_ci", Argv: p.helperArgv("mcp"), Timeout: 24 * time.Hour,
			Variables: []string{hookclient.SocketVariable},
		}
	}
	if a.Hook != nil || a.Tool != nil {
		a.Env = environ.With(env, hookclient.SocketVariable+"="+session.SocketIn(p.Folder()))
	}
	return a
}

// needsHookCalls reports whether anything judges, explains or follows the agent's tool calls.
func (p *Plan) needsHookCalls() bool {
	request := &p.Spec
	judges := p.Guard.Mode != mode.GuardOff || p.hasOwnHooks() || request.Rehearsal != nil
	explains := request.MaxMemory > 0 || len(p.Guard.Markers) > 0 || p.Confines()
	follows := p.takesSnapshots() || p.canStall() || request.Notify != ""
	explains = explains || len(request.RequireMCP) > 0
	return judges || explains || follows
}

// needsResults reports whether the hook must be called after each tool call too. A sandbox's refusal shows only in
// the call's output, and the model should read the explanation with that.
func (p *Plan) needsResults() bool { return p.Confines() || p.Facts.NoTranscript }

func (p *Plan) hasOwnHooks() bool { return len(p.Spec.Hooks)+len(p.Spec.Interceptors) > 0 }

// neededHook returns the session's hook; nil if nothing needs one.
func (p *Plan) neededHook() *agent.Hook {
	needsCalls := p.needsHookCalls()
	needsGreeting := len(p.Withheld) > 0 || p.Facts.Resumes || p.wantsResumption()
	if !needsCalls && !needsGreeting {
		return nil
	}
	var chain hook.Chain
	for _, i := range p.Spec.Interceptors {
		chain = append(chain, i)
	}
	for _, h := range p.Spec.Hooks {
		chain = append(chain, h)
	}
	deadline := (chain.Timeout() + guard.BuiltInTime + time.Second).Round(time.Second)
	if p.takesSnapshots() {
		deadline += 3 * snapshot.TimeLimit // a call may wait for one, end a turn and begin the next
	}
	// A single turn with nobody to ask goes without the calls that only tell its state.
	hasPrompts := needsCalls && (!p.isOneTurn() || p.Facts.NoTranscript)
	mayAsk := hasPrompts && !p.Facts.Headless
	hearsAll := p.canStall() || p.needsResults() || mayAsk
	args := []string{hookclient.Verb, hookclient.DeadlineFlag + deadline.String()}
	argv := p.helperArgv(args...)
	return &agent.Hook{
		Argv: argv, Command: p.helperCommand(args...), FallbackArgv: append(slices.Clone(argv), hookclient.FallbackFlag), Variables: []string{hookclient.SocketVariable},
		Timeout: deadline + agentsSlack, Armed: p.Guard.Mode != mode.GuardOff, Strict: p.Guard.Mode == mode.GuardStrict, Calls: needsCalls,
		AllTools: len(chain) > 0 || hearsAll || p.takesSnapshots(), Results: p.needsResults(), Prompts: hasPrompts,
	}
}

// helperArgv runs the binary that started the session, with args.
func (p *Plan) helperArgv(args ...string) []string {
	link := session.BinaryIn(p.Folder())
	// JSON and TOML cannot hold a path that is not UTF-8.
	if p.Version != "" && utf8.ValidString(link) {
		return append([]string{link}, args...)
	}
	// An installation that we do not know may be a wrapper that runs the agent in namespaces
	// of its own, from which the link leads nowhere.
	const script = `[ -f ` + session.BinaryWord + ` ] && exec ` + session.BinaryWord + ` "$@"; exec ` + session.InstalledBinaryWord + ` "$@"`
	return append([]string{"/bin/sh", "-c", script, "agentrun"}, args...)
}

// helperCommand is helperArgv for a shell, in words that are the same in every session.
func (p *Plan) helperCommand(args ...string) string {
	if p.Version == "" {
		return proc.ShellQuote(p.helperArgv(args...)...)
	}
	return session.BinaryWord + " " + proc.ShellQuote(args...)
}

package plan

import (
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Session is one session of a plan, exactly as it will run.
type Session struct {
	ID string
	// Folder is the session's private folder; "" if there is no place for one.
	Folder    string
	Argv, Env []string
	// Command is what the agent made of agentrun's additions; empty for another program.
	Command agent.Command
	// Servers are the MCP servers that will start, agentrun's own included.
	Servers []agent.Server
	// Sandbox is the plan's, with this session's folders.
	Sandbox *sandbox.Plan
	// ExpectsHookCalls says that the session counts on its hook being called.
	ExpectsHookCalls bool
	// ReportsCalls says that the hook is asked for at each tool call and at each turn's end.
	ReportsCalls bool
}

const (
	// agentsSlack is how much longer than the hook's own deadline the agent waits.
	// At its own timeout an agent would run the tool.
	agentsSlack = 10 * time.Second
	// additionsRoom is more than agentrun's flags and a wrapper's together add to a command line.
	additionsRoom = 32 << 10
	// maxArgWhenTight is the longest argument to leave in place when the kernel's limit on all of them is near.
	maxArgWhenTight = 1024
)

// compose is the last step: it works out the command line, the environment and the files of one session.
func (p *Plan) compose(id string) Session {
	one := Session{ID: id, Folder: p.Place.folder(id), Servers: p.Facts.Servers}
	args := p.Request.Args
	env := p.Environment.Passed
	if p.Sandbox != nil {
		box := p.Sandbox.ForSession(p.Place.temp(id), one.Folder)
		one.Sandbox = &box
		env = box.Environ(env)
	}
	if p.setup != nil && !p.Program.Hosting { // a hosting command takes none of a session's flags
		additions := p.additions(one.Folder, env)
		one.Command = p.setup.Compose(additions)
		one.ExpectsHookCalls = additions.Hook != nil && (additions.Hook.Armed || len(p.Request.Hooks)+len(p.Request.Interceptors) > 0) && additions.Rehearsal == nil
		one.ReportsCalls = additions.Hook != nil && additions.Hook.Calls
		args = one.Command.Args
		env = environ.With(additions.Env, one.Command.SetEnv...)
		tool := additions.Tool
		if one.Command.OffersTool {
			one.Servers = append(slices.Clone(one.Servers), agent.Server{Name: tool.Server, Source: "agentrun", Command: tool.Argv[0], Args: tool.Argv[1:]})
		}
	}
	one.Argv = append([]string{p.Program.Argv0}, args...)
	one.Env = p.Program.withTrail(env, args)
	return one
}

// additions returns what agentrun adds to the agent's launch, for a session with this folder.
func (p *Plan) additions(folder string, env []string) agent.Additions {
	a := agent.Additions{Version: p.Program.Version, Env: env, Dir: folder, MaxArg: execve.MaxString(), Rehearsal: p.Request.Rehearsal, Ask: p.ask}
	if execve.Size(p.Program.Binary, p.Request.Args, env, nil) > execve.Limit()-additionsRoom {
		a.MaxArg = maxArgWhenTight
	}
	a.Confined = p.Guard.OuterSandboxed
	if p.Confines() {
		a.Confined = a.Confined || p.Sandbox.Policy.ConfinesFiles()
		a.OpenNetwork = p.Sandbox.Policy.Network == nil
		a.Proxied = p.Sandbox.Policy.ProxyVariables()
	}
	if p.Facts.NoTools {
		return a
	}
	a.Hook = p.hook()
	if len(p.Request.Checks) > 0 && p.Facts.MCP == mode.MCPInherit {
		a.Tool = &agent.Tool{
			Server: "agentrun", Name: "run_ci", Argv: helperArgv(p.Place.Helper, "mcp"), Timeout: 24 * time.Hour,
			Variables: []string{hookclient.SocketVariable},
		}
	}
	if a.Hook != nil || a.Tool != nil {
		a.Env = environ.With(env, hookclient.SocketVariable+"="+session.SocketIn(folder))
	}
	return a
}

// hook returns the session's hook; nil if nothing needs one.
func (p *Plan) hook() *agent.Hook {
	request := &p.Request
	var chain hook.Chain
	for _, i := range request.Interceptors {
		chain = append(chain, i)
	}
	for _, h := range request.Hooks {
		chain = append(chain, h)
	}
	armed := p.Guard.Mode != mode.GuardOff
	needsCalls := armed || len(chain) > 0 || request.Rehearsal != nil || request.MaxMemory > 0 || len(p.Guard.Markers) > 0 || p.Confines()
	needsCalls = needsCalls || p.needsEveryCall() || request.Notify != "" || len(request.RequireMCP) > 0
	needsGreeting := len(p.Environment.Withheld) > 0 || p.Facts.Resumes
	if !needsCalls && !needsGreeting {
		return nil
	}
	deadline := (chain.Timeout() + guard.BuiltInTime + time.Second).Round(time.Second)
	if p.takesSnapshots() {
		deadline += 3 * snapshot.TimeLimit // a call may wait for one, end a turn and begin the next
	}
	// A single turn with nobody to ask goes without the calls that only tell its state.
	hasPrompts := needsCalls && !p.isOneTurn()
	hearsAll := p.needsEveryCall() || (hasPrompts && !p.Facts.Headless)
	argv := helperArgv(p.Place.Helper, hookclient.Verb, hookclient.DeadlineFlag+deadline.String())
	return &agent.Hook{
		Argv: argv, FallbackArgv: append(slices.Clone(argv), hookclient.FallbackFlag), Variables: []string{hookclient.SocketVariable},
		Timeout: deadline + agentsSlack, Armed: armed, Strict: p.Guard.Mode == mode.GuardStrict, Calls: needsCalls,
		AllTools: len(chain) > 0 || hearsAll, AllResults: hearsAll, Prompts: hasPrompts,
	}
}

// helperArgv is a command line that JSON and TOML can hold. A path that is not
// UTF-8 goes in octal, for a shell to turn back into its bytes.
func helperArgv(helper string, args ...string) []string {
	if utf8.ValidString(helper) {
		return append([]string{helper}, args...)
	}
	var octal []byte
	for _, c := range []byte(helper) {
		octal = fmt.Appendf(octal, `\%03o`, c)
	}
	return append([]string{"/bin/sh", "-c", `exec "$(printf "$0")" "$@"`, string(octal)}, args...)
}

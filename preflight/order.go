package preflight

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/procwatch"
)

// Order returns what the session's monitor is told, apart from its descriptors.
func (p *Plan) Order() session.Order {
	request := &p.Spec
	o := session.Order{
		ID: p.ID, Parent: proc.Self(), Folder: session.Text(p.Folder()),
		Agent: p.Agent, Binary: session.Text(p.Binary),
		Argv: session.Strings[session.Text](p.Argv), Env: session.Strings[session.Text](p.Env),
		Dir: session.Text(p.Dir), Workspace: session.Text(p.Workspace), State: session.Text(p.State),
		Timeout: request.Timeout, Grace: request.Grace, MaxMemory: request.MaxMemory, Protect: request.Protect, Keep: request.Keep,
		Terms: guard.Terms{
			Mode: p.Guard.Mode, Role: p.Guard.Role, Ticket: p.Guard.Ticket, GateCommands: request.GateCommands, GateTools: request.GateTools,
			Withheld: p.Withheld, Switches: p.Command.Switches, Unpinned: p.Command.Unpinned, Rehearsal: request.Rehearsal != nil,
		},
		Shield: p.Guard.Shield.mode(), Hooks: request.Hooks, EndHooks: p.Facts.EndHooks,
		HookExpectation: session.HookExpectation{
			Armed: p.expectsHookCalls(), OneTurn: p.isOneTurn(), KnownInstall: p.Version != "",
			Transcripts: session.Text(p.Facts.Transcripts), TranscriptMark: session.Text(p.Facts.TranscriptMark),
		},
		RequireMCP: request.RequireMCP, Headless: p.Facts.Headless, Converses: p.Facts.Converses,
		Checks: request.Checks, ChecksRefused: request.Project.HasRefusedChecks,
	}
	if p.hook != nil || p.Command.OffersTool {
		o.Helper = session.Text(p.Helper)
	}
	if p.Sandbox != nil {
		o.Temp = session.Text(p.Sandbox.Temp)
	}
	if p.Confines() {
		o.Sandbox = session.Text(p.Sandbox.Policy.Encode())
		o.Briefing = session.Text(p.Sandbox.Briefing)
	}
	o.Following = p.following()
	o.InOuterSandbox = p.Guard.OuterSandboxed
	o.WarnOfResuming = p.Facts.Resumes && !p.isInASandbox() && !p.resumesSandboxed()
	for _, f := range p.Command.Files {
		o.Files = append(o.Files, session.File{Path: session.Text(f.Path), Data: session.Text(f.Data), Proxied: f.Proxied})
	}
	for _, server := range p.Servers {
		s := server.Expanded(p.Env)
		o.Servers = append(o.Servers, procwatch.Server{Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL})
	}
	for _, i := range request.Interceptors {
		o.Interceptors = append(o.Interceptors, session.Interceptor{Name: i.Name, Tools: i.Tools, Timeout: i.Timeout})
	}
	return o
}

// expectsHookCalls reports whether the session counts on its hook being called.
func (p *Plan) expectsHookCalls() bool {
	if p.hook == nil || p.Spec.Rehearsal != nil {
		return false
	}
	return p.hook.Armed || p.hasOwnHooks()
}

// isInASandbox reports whether the session has a sandbox of its own, or is inside another session's.
func (p *Plan) isInASandbox() bool { return p.Confines() || p.Guard.OuterSandboxed }

// resumesSandboxed reports whether the arguments name a conversation that has run in a sandbox.
// Which one is meant by "the latest", only the agent's first hook call shows.
func (p *Plan) resumesSandboxed() bool {
	return p.Facts.Resumes && slices.ContainsFunc(p.Spec.Args, func(arg string) bool {
		return exposure.RanSandboxed(p.State, arg[strings.IndexByte(arg, '=')+1:])
	})
}

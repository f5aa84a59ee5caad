package plan

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/procwatch"
)

// Order returns what the monitor of one of the plan's sessions is told, apart from its descriptors.
func (p *Plan) Order(one Session) session.Order {
	request := &p.Request
	o := session.Order{
		Protocol: session.Protocol, ID: one.ID, Parent: proc.Self(), Folder: session.Text(one.Folder),
		Agent: p.Program.AgentName(), Binary: session.Text(p.Program.Binary),
		Argv: session.Strings[session.Text](one.Argv), Env: session.Strings[session.Text](one.Env),
		Dir: session.Text(p.Place.Dir), Workspace: session.Text(p.Place.Workspace), State: session.Text(p.Place.State),
		Timeout: request.Timeout, Grace: request.GraceLength(), MaxMemory: request.MaxMemory, Protect: request.Protect, Keep: request.Keep,
		Terms: guard.Terms{
			Mode: p.Guard.Mode, Role: p.Guard.Role, Ticket: p.Guard.Ticket, GateCommands: request.GateCommands, GateTools: request.GateTools,
			Withheld: p.Environment.Withheld, Switches: one.Command.Switches, Unpinned: one.Command.Unpinned, Rehearsal: request.Rehearsal != nil,
		},
		Shield: p.Guard.Shield.mode(), Hooks: request.Hooks, ProjectHooks: request.ProjectHooks, EndHooks: p.Facts.EndHooks,
		HookExpectation: session.HookExpectation{
			Armed: one.ExpectsHookCalls, OneTurn: p.isOneTurn(), KnownInstall: p.Program.Version != "",
			Transcripts: session.Text(p.Facts.Transcripts), TranscriptMark: session.Text(p.Facts.TranscriptMark),
		},
		RequireMCP: request.RequireMCP, Headless: p.Facts.Headless, Converses: p.Facts.Converses,
		Checks: request.Checks, ChecksRefused: request.ChecksRefused,
	}
	if one.Sandbox != nil {
		o.Temp = session.Text(one.Sandbox.Temp)
	}
	if p.Confines() {
		o.Sandbox = session.Text(one.Sandbox.Policy.Encode())
		o.Briefing = session.Text(one.Sandbox.Briefing)
	}
	o.Following = p.following(one)
	o.InOuterSandbox = p.Guard.OuterSandboxed
	o.WarnOfResuming = p.Facts.Resumes && !p.Confines() && !p.Guard.OuterSandboxed && !p.ResumesSandboxed()
	for _, f := range one.Command.Files {
		o.Files = append(o.Files, session.File{Path: session.Text(f.Path), Data: session.Text(f.Data), Proxied: f.Proxied})
	}
	for _, server := range one.Servers {
		s := server.Expanded(one.Env)
		o.Servers = append(o.Servers, procwatch.Server{Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL})
	}
	for _, i := range request.Interceptors {
		o.Interceptors = append(o.Interceptors, session.Interceptor{Name: i.Name, Tools: i.Tools, Timeout: i.Timeout})
	}
	return o
}

// ResumesSandboxed reports whether the arguments name a conversation that has run in a sandbox.
// Which one is meant by "the latest", only the agent's first hook call shows.
func (p *Plan) ResumesSandboxed() bool {
	return p.Facts.Resumes && slices.ContainsFunc(p.Request.Args, func(arg string) bool {
		return exposure.RanSandboxed(p.Place.State, arg[strings.IndexByte(arg, '=')+1:])
	})
}

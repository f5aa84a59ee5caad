package launcher

import (
	"strings"
	"sync/atomic"

	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/procwatch"
)

// starts counts a Launch's sessions.
type starts struct{ atomic.Int64 }

// order turns the plan into a monitor's order. The first session is the plan to
// the letter. Each later one differs in its id, which names its folder.
func (l *Launch) order() monitor.Order {
	spec, p, d := &l.spec, l.Plan, l.Plan.Detail
	id := l.id
	if l.starts.Add(1) > 1 {
		id = newID()
	}
	text := func(s string) monitor.Text {
		return monitor.Text(strings.ReplaceAll(s, monitor.FolderName(l.id), monitor.FolderName(id)))
	}
	o := monitor.Order{
		Protocol: monitor.Protocol, ID: id, Parent: proctree.Self(), Folder: text(l.folder),
		Agent: p.Agent, Binary: monitor.Text(p.Binary), Dir: monitor.Text(p.Dir),
		Workspace: monitor.Text(l.workspace), State: monitor.Text(l.state), Timeout: spec.Timeout, Grace: spec.Grace,
		Protect: spec.Protect, Keep: spec.Keep,
		Guard: spec.Guard, Role: spec.Role, Ticket: spec.Authorization, Shield: l.shield, Hooks: spec.Hooks,
		GateCommands: spec.Detail.GateCommands, GateTools: spec.Detail.GateTools,
		Withheld: d.Withheld, Switches: d.Command.Switches, Unpinned: d.Command.Unpinned,
		Sandbox: text(l.confined.policy), Temp: text(l.confined.temp), ProjectHooks: spec.Detail.ProjectHooks, MaxMemory: spec.MaxMemory,
		EndHooks: d.Facts.EndHooks, Transcripts: monitor.Text(d.Facts.Transcripts), Armed: d.Armed,
		OneTurn: d.Facts.Headless && !d.Facts.Converses, Genuine: p.Version != "",
		Checks: spec.Detail.Checks, ChecksRefused: spec.Detail.ChecksRefused, Rehearsal: spec.Detail.Rehearsal != nil,
	}
	for _, arg := range p.Argv {
		o.Argv = append(o.Argv, text(arg))
	}
	env := p.Env
	if !p.Management {
		env = l.withTrail(env, monitor.Strings[string](o.Argv[1:]))
	}
	for _, pair := range env {
		o.Env = append(o.Env, text(pair))
	}
	for _, f := range d.Command.Files {
		o.Files = append(o.Files, monitor.File{Path: text(f.Path), Data: text(string(f.Data)), Proxied: f.Proxied})
	}
	for _, s := range d.Facts.Servers {
		s = s.Expanded(p.Env)
		o.Servers = append(o.Servers, procwatch.Server{Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL})
	}
	for _, i := range spec.Interceptors {
		o.Interceptors = append(o.Interceptors, monitor.Remote{Name: i.Name, Tools: i.Tools, Timeout: i.Timeout})
	}
	return o
}

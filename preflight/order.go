package preflight

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/procwatch"
)

// Order returns what the session's monitor is told, apart from its descriptors.
func (p *Plan) Order() session.Order {
	request := &p.Spec
	o := session.Order{
		Spec: p.specForMonitor(), ID: p.ID, Parent: proc.Self(), Folder: p.Folder(), Files: p.Command.Files,
		Agent: p.Agent, Binary: p.Binary, Argv: p.Argv, Env: p.Env, Dir: p.Dir, Workspace: p.Workspace, State: p.State,
		Withholding: p.WithholdingScript(),
		Headless:    p.Facts.Headless, Converses: p.Facts.Converses, EndHooks: p.Facts.EndHooks,
		Terms: guard.Terms{
			Mode: p.Guard.Mode, Role: p.Guard.Role, Ticket: p.Guard.Ticket, GateCommands: request.GateCommands, GateTools: request.GateTools,
			Withheld: p.Withheld, Switches: p.Command.Switches, Unpinned: p.Command.Unpinned, Rehearsal: request.Rehearsal != nil,
		},
		Shield: p.Guard.Shield.mode(),
		HookExpectation: session.HookExpectation{
			Armed: p.expectsHookCalls(), OneTurn: p.isOneTurn(), KnownInstall: p.Version != "",
			Transcripts: p.Facts.Transcripts, TranscriptMark: p.Facts.TranscriptMark,
		},
		Following:      p.following(),
		Finishing:      p.finishing(),
		InOuterSandbox: p.Guard.OuterSandboxed,
	}
	if p.hook != nil || p.Command.OffersTool {
		o.Helper = p.Helper
	}
	if p.Sandbox != nil {
		o.Temp = p.Sandbox.Temp
	}
	if p.Confines() {
		o.Sandbox = &p.Sandbox.Policy
		o.SandboxTerms = &p.terms
		o.Briefing = p.Sandbox.Briefing
	}
	for _, server := range p.Servers {
		s := server.Expanded(p.Env)
		o.Servers = append(o.Servers, procwatch.Server{Name: s.Name, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL})
	}
	return o
}

// specForMonitor returns the Spec as [session.Order] describes it.
func (p *Plan) specForMonitor() spec.Spec {
	request := p.Spec
	request.Args = nil
	request.Env = nil
	request.SetEnv = nil
	request.Secrets = nil
	request.Hooks = slices.Clone(request.Hooks)
	for i, h := range request.Hooks {
		if h.Env == nil {
			request.Hooks[i].Env = p.Env
		}
	}
	return request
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

// isAgentsOwnWork reports whether an agent has tools, for a task of the user's.
func (p *Plan) isAgentsOwnWork() bool {
	return p.Known != nil && !p.Facts.NoTools && p.Spec.Rehearsal == nil
}

// wantsSnapshots reports whether the session should have them, wherever it is.
func (p *Plan) wantsSnapshots() bool {
	switch {
	case p.Guard.OuterSandboxed, p.Management: // a sandbox closes the store
		return false
	case p.Spec.Snapshot == mode.SnapshotOn:
		return !p.Facts.NoTools && p.Spec.Rehearsal == nil
	case p.Spec.Snapshot == mode.SnapshotAuto:
		return p.isAgentsOwnWork() && !p.Spec.Batch && !p.Hosting
	}
	return false
}

// snapshotTree returns the folder to take snapshots of; "" if there is none. Unless the user insists, that is
// not their home or a folder above it, which is the workspace of every folder where dotfiles are kept in git.
func (p *Plan) snapshotTree() string {
	home, _ := state.Home(p.Spec.Getenv)
	home = disk.Physical(home) + "/"
	for _, tree := range []string{p.Workspace, p.Dir} {
		if !strings.HasPrefix(home, strings.TrimSuffix(tree, "/")+"/") {
			return tree
		}
	}
	if p.Spec.Snapshot == mode.SnapshotOn {
		return p.Dir
	}
	return ""
}

func (p *Plan) takesSnapshots() bool { return p.wantsSnapshots() && p.snapshotTree() != "" }

// whyNoSnapshots is for a session that should have them and takes none; otherwise it returns "".
func (p *Plan) whyNoSnapshots() string {
	if !p.wantsSnapshots() || p.takesSnapshots() || p.Dir == "" {
		return ""
	}
	return "none are taken of your home folder, or of one above it"
}

// canStall reports whether a stall timeout applies: one is set, and nobody is at a terminal to see a stall.
func (p *Plan) canStall() bool {
	isUnattended := p.Known == nil || (p.Facts.Headless && !p.Facts.NoTools)
	return p.Spec.StallTimeout > 0 && isUnattended
}

// TakesScreen reports whether the program is an agent that will draw over what has been printed.
func (p *Plan) TakesScreen() bool {
	if p.Management {
		return p.Purpose != agent.Management
	}
	return p.Known != nil && !p.Facts.Headless && !p.Hosting
}

func (p *Plan) isOneTurn() bool { return p.Facts.Headless && !p.Facts.Converses }

// following returns how the monitor follows the session's work.
func (p *Plan) following() session.Following {
	reportsCalls := p.hook != nil && p.hook.Calls
	f := session.Following{
		Hooked: reportsCalls, IsOneTurn: !reportsCalls || p.isOneTurn(), UserEnv: p.secrets.userEnv,
		Snapshots: p.takesSnapshots(), Tree: cmp.Or(p.snapshotTree(), p.Workspace), NoSnapshot: p.whyNoSnapshots(),
		CanStall: p.canStall(), Notifies: p.Spec.Notify != "" && p.Spec.Rehearsal == nil && !p.Spec.Batch,
	}
	f.OutlivesTerminal = p.Command.OutlivesTerminal && reportsCalls
	f.NoTranscript = p.Facts.NoTranscript
	f.HasService = p.Command.Service != nil
	f.WatchesRisks = f.Snapshots || (p.isAgentsOwnWork() && !p.Spec.Batch)
	if !f.Notifies {
		f.UserEnv = slices.DeleteFunc(slices.Clone(f.UserEnv), func(pair string) bool {
			return !slices.Contains(gitrepo.Variables, environ.Name(pair))
		})
	}
	if p.Known != nil {
		f.AgentSettings = p.agentSettings()
	}
	return f
}

// agentSettings returns the agent's settings files and hooks. The file of all its state is
// large and changes at each run, so it counts only where the session is kept under watch.
func (p *Plan) agentSettings() (paths []string) {
	traits := p.Known.Traits()
	watchesState := p.Confines() || p.Spec.Snapshot == mode.SnapshotOn
	for _, path := range p.Facts.Settings {
		if filepath.IsAbs(path) && (watchesState || !slices.Contains(p.Facts.StateFiles, path)) {
			paths = append(paths, path)
		}
	}
	for _, dir := range p.Facts.StateDirs {
		for name := range strings.FieldsSeq(traits.UserSettings) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

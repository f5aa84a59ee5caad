package preflight

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
)

// isAgentsOwnWork reports whether an agent has tools, for a task of the user's.
func (p *Plan) isAgentsOwnWork() bool {
	return p.Known != nil && !p.Facts.NoTools && p.Spec.Rehearsal == nil
}

func (p *Plan) takesSnapshots() bool {
	switch {
	case p.Guard.OuterSandboxed: // which closes the store
		return false
	case p.Spec.Snapshot == mode.SnapshotOn:
		return !p.Facts.NoTools && p.Spec.Rehearsal == nil
	case p.Spec.Snapshot == mode.SnapshotAuto:
		return p.Confines() && p.isAgentsOwnWork() && !p.Spec.Batch
	}
	return false
}

// canStall reports whether a stall timeout applies: nobody is at a terminal to see a stall.
func (p *Plan) canStall() bool {
	return p.Known == nil || (p.Facts.Headless && !p.Facts.NoTools)
}

// needsEveryCall reports whether something counts on hearing of every tool and turn.
func (p *Plan) needsEveryCall() bool {
	return p.takesSnapshots() || (p.Spec.StallTimeout > 0 && p.canStall())
}

func (p *Plan) isOneTurn() bool { return p.Facts.Headless && !p.Facts.Converses }

// following returns how the monitor follows the session's work.
func (p *Plan) following() session.Following {
	reportsCalls := p.hook != nil && p.hook.Calls
	f := session.Following{
		Hooked: reportsCalls, IsOneTurn: !reportsCalls || p.isOneTurn(), Batch: p.Spec.Batch, Snapshots: p.takesSnapshots(),
	}
	f.WatchesRisks = f.Snapshots || (p.isAgentsOwnWork() && !f.Batch)
	if p.canStall() {
		f.StallTimeout = p.Spec.StallTimeout
	}
	if p.Spec.Rehearsal == nil && !f.Batch {
		f.Notify = session.Text(p.Spec.Notify)
	}
	userEnv := p.secrets.userEnv
	if f.Notify == "" {
		userEnv = slices.DeleteFunc(slices.Clone(userEnv), func(pair string) bool {
			return !slices.Contains(gitrepo.Variables, environ.Name(pair))
		})
	}
	f.UserEnv = session.Strings[session.Text](userEnv)
	if p.Known != nil {
		f.AgentSettings = session.Strings[session.Text](p.agentSettings())
	}
	return f
}

// agentSettings returns the agent's settings files and hooks. The file of all its state is
// large and changes at each run, so it counts only where the session is kept under watch.
func (p *Plan) agentSettings() (paths []string) {
	traits := p.Known.Traits()
	watchesState := p.Confines() || p.takesSnapshots()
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

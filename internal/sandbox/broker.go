package sandbox

import (
	"slices"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// brokering has the folders in which Landlock refuses changes, and the shield makes them for the session. A program
// cannot race the shield's look at those.
type brokering struct {
	// all is for the guard. Landlock knows no exceptions, so it includes each writable folder above a guarded one.
	all []string
	// paths is for the agent's file tools, which no tool may lead astray.
	paths []string
	// moves has all writable folders, where Landlock is too old to let a file go from one folder to another.
	moves []string
	// agentsMoves has those among them that are closed to tools.
	agentsMoves []string
}

func (p Policy) brokering() (b brokering) {
	if !p.Brokers {
		return b
	}
	closed := p.Tools.reallyClosed()
	for _, r := range slices.Concat(p.landlockRules(), p.Tools.Within) {
		if !r.Access.Writes() {
			continue
		}
		isClosed := slices.Contains(closed, r.Path)
		switch {
		case p.Landlock >= landlock.ABIRefer:
		case isClosed && !p.Tools.ByMounts:
			b.agentsMoves = append(b.agentsMoves, r.Path)
		default:
			b.moves = append(b.moves, r.Path)
		}
		overlaps := func(root string) bool { return holds(r.Path, root) || holds(root, r.Path) }
		switch {
		case isClosed: // only Landlock keeps a tool from changing it, and that does not bind the shield
		case slices.ContainsFunc(p.Guarded.Roots, overlaps):
			b.all = append(b.all, r.Path)
		case p.Tools.isOn():
			b.paths = append(b.paths, r.Path)
		}
	}
	if slices.Contains(b.all, mounts.Tmp) { // the two are one folder
		b.all = append(b.all, p.View.Temp)
	}
	return b
}

// brokers is as in [seccomp.FileJudge].
func (b *Box) brokers(thread int, path string) (set seccomp.Brokering) {
	switch {
	case heldBy(b.brokered.all, path) != "":
		set = seccomp.BrokersAll
	case heldBy(b.brokered.paths, path) != "":
		set = seccomp.BrokersPaths
	}
	// Such an agent has no rules of Landlock's. It races nothing itself, but a tool could change a link on its way.
	if set != 0 && b.policy.mountsInside() && b.isAgentsProcess(thread) {
		return seccomp.BrokersAll | seccomp.RefusesTheRest
	}
	isAgentsOwn := heldBy(b.brokered.agentsMoves, path) != "" && b.isAgentsProcess(thread)
	if isAgentsOwn || heldBy(b.brokered.moves, path) != "" {
		set |= seccomp.BrokersMoves
	}
	return set
}

// applyTo returns the rules as Landlock is given them.
func (b brokering) applyTo(rules []landlock.Rule) []landlock.Rule {
	rules = slices.Clone(rules)
	for i, r := range rules {
		switch {
		case !r.Access.Writes():
		case slices.Contains(b.all, r.Path):
			rules[i].Access = landlock.Brokered
		case slices.Contains(b.paths, r.Path):
			rules[i].Access = landlock.BrokeredPaths
		}
	}
	return rules
}

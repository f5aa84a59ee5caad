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
}

func (p Policy) brokering() (b brokering) {
	if !p.Brokers {
		return b
	}
	for _, r := range slices.Concat(p.landlockRules(), p.Tools.Within) {
		overlaps := func(root string) bool { return holds(r.Path, root) || holds(root, r.Path) }
		switch {
		case !r.Access.Writes():
		case slices.ContainsFunc(p.Guarded.Roots, overlaps):
			b.all = append(b.all, r.Path)
		case p.Tools.isOn() && !slices.Contains(p.Tools.Closed, r.Path):
			b.paths = append(b.paths, r.Path)
		}
	}
	if slices.Contains(b.all, mounts.Tmp) { // the two are one folder
		b.all = append(b.all, p.View.Temp)
	}
	return b
}

// at is as in [seccomp.FileJudge].
func (b brokering) at(path string) seccomp.Brokering {
	switch {
	case heldBy(b.all, path) != "":
		return seccomp.BrokersAll
	case heldBy(b.paths, path) != "":
		return seccomp.BrokersPaths
	}
	return seccomp.BrokersNothing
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

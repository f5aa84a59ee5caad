package sandbox

import (
	"path/filepath"
	"slices"
	"syscall"

	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// fileJudge returns the judge of the calls on files that neither the mounts nor Landlock can judge; nil if none is needed.
func (b *Box) fileJudge() *seccomp.FileJudge {
	p := b.policy
	if !p.SeesCalls {
		return nil
	}
	var actions []seccomp.FileAction
	if len(p.Guarded.Roots) > 0 || p.Tools.isOn() || p.Brokers {
		actions = held.Actions()
		if p.HasMounts() || p.Brokers {
			actions = append(actions, seccomp.RemoveFolder)
		}
	}
	if !p.HasMounts() {
		actions = append(actions, seccomp.SetAttributes)
	} else if !p.landlockClosesSockets() {
		actions = append(actions, seccomp.Connect)
	}
	if actions == nil {
		return nil
	}
	judge := &seccomp.FileJudge{Actions: actions, Minds: b.minds, Answer: b.answer, Root: &b.root, IsOn: &b.hasStarted, Changing: &b.changing}
	if p.Brokers {
		judge.Brokers = b.brokers
		judge.MakesEachTruncate = p.Tools.isOn() && p.Landlock < landlock.ABITruncate
	}
	return judge
}

func (b *Box) minds(c seccomp.FileCall) bool {
	switch c.Action {
	case seccomp.SetAttributes:
		return !b.maySetAttributes(c) || b.guard.Minds(c)
	case seccomp.Connect:
		return b.policy.mayHaveStrangersSocket(c.To.Path)
	}
	return b.guard.Minds(c) || b.mayDivertFileTool(c) || b.movesAnchor(c) || b.copiesLinkToTemp(c)
}

func (b *Box) answer(c seccomp.FileCall) seccomp.FileAnswer {
	isRefused := false
	switch c.Action {
	case seccomp.SetAttributes:
		if b.maySetAttributes(c) {
			return b.guard.SetAttributes(c)
		}
		isRefused = true
	case seccomp.Connect:
		isRefused = b.policy.mayHaveStrangersSocket(c.To.Path) && b.isStrangersSocket(c.To.File)
	default:
		isRefused = b.movesAnchor(c) || b.divertsFileTool(c)
		if !isRefused && b.copiesLinkToTemp(c) {
			return b.guard.CopyElsewhere(c)
		}
		if !isRefused {
			return b.guard.Answer(c)
		}
	}
	if isRefused {
		return seccomp.FileAnswer{Errno: syscall.EACCES}
	}
	return seccomp.FileAnswer{}
}

// copiesLinkToTemp reports whether a call copies one of the guard's links, with the project, into the session's own temporary folder.
func (b *Box) copiesLinkToTemp(c seccomp.FileCall) bool {
	if !held.CopiesOwnLink(c) || !b.policy.HasMounts() || filepath.Base(filepath.Dir(c.To.Path)) != ".git" {
		return false
	}
	p := b.policy
	isInPrivateTmp := heldBy(p.View.Private, c.To.Path) != "" && !p.Reads(c.To.Path)
	isGuarded := heldBy(p.Guarded.Roots, c.To.Path) != ""
	return !isGuarded && (isInPrivateTmp || holds(p.View.Temp, c.To.Path))
}

// movesAnchor reports whether a call would move or remove a folder on which the paths of others hang, by which their calls are judged.
// That is one above a guarded folder, or one on which something is mounted in /tmp, and which the temporary folder shows bare.
// Without mounts it is also one that has a rule of Landlock's, which would go along with it.
func (b *Box) movesAnchor(c seccomp.FileCall) bool {
	if !slices.Contains([]seccomp.FileAction{seccomp.Rename, seccomp.Remove, seccomp.RemoveFolder}, c.Action) {
		return false
	}
	isAnchor := func(path string) bool {
		if filepath.Dir(path) == b.policy.View.Temp && slices.Contains(b.policy.View.Private, mounts.Tmp) {
			inTmp := filepath.Join(mounts.Tmp, filepath.Base(path))
			return slices.ContainsFunc(b.layout.Entries, func(e mounts.Entry) bool { return holds(inTmp, e.Path) })
		}
		holdsRoot := slices.ContainsFunc(b.policy.Guarded.Roots, func(root string) bool { return holds(path, root) })
		holdsRule := !b.policy.HasMounts() && slices.ContainsFunc(b.brokered.paths, func(dir string) bool { return holds(path, dir) })
		return c.Action == seccomp.Rename && (holdsRoot || holdsRule)
	}
	return isAnchor(c.To.Path) || isAnchor(c.From.Path)
}

// maySetAttributes reports whether a caller may change a file's mode, owner and times, of which Landlock knows nothing.
func (b *Box) maySetAttributes(c seccomp.FileCall) bool {
	p := b.policy
	path := c.To.Path
	r, found := p.rule(path)
	if !c.IsAgents && heldBy(p.Tools.reallyClosed(), path) != "" && !p.isFetched(path) {
		r, found = Policy{Rules: p.Tools.Within}.rule(path)
	}
	isOpen := found && (r.Access.Writes() || holds("/dev/pts", path))
	isDraft := filepath.Dir(path) == held.CopiesIn(b.guard.Session) // which stands for a guarded file that it has open
	return isOpen || isDraft || holds(p.privateCaches(), path)
}

// mountsInside reports whether something inside makes mounts. Under Landlock's rules for files, nothing can.
func (p Policy) mountsInside() bool { return p.Nests || p.Tools.ByMounts }

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// mostWalked bounds the files that are looked at for one glob.
const mostWalked = 500_000

// planMounts plans what only a mount namespace can do, and says what is lost without one.
func (p *planner) planMounts(k landlock.Kernel) {
	layout := &p.plan.Policy.View
	var closed []string
	for _, dir := range []string{mounts.Tmp, mounts.Shm} {
		if at := p.resolve(dir); at.isDir() && at.path == dir && !p.readable(dir) {
			closed = append(closed, dir)
		}
	}
	if !p.plan.Policy.HasMounts() {
		layout.Links = nil
		p.doWithoutMounts(closed, cmp.Or(k.WhyNoNamespace, k.WhyNot))
		return
	}
	layout.Private = closed
	layout.Links = slices.Compact(slices.Sorted(slices.Values(layout.Links)))
	if len(closed) > 0 {
		p.enforced(strings.Join(closed, " and ") + ": the session has its own, and the host's are closed")
	}
	layout.Hidden = p.deny("--deny-read", p.req.Spec.DenyRead, p.readable)
	layout.Frozen = p.deny("--deny-write", p.req.Spec.DenyWrite, p.writable)
	slices.Sort(layout.Pinned) // a folder before what is in it
	layout.Pinned = slices.Compact(layout.Pinned)
	if len(layout.Hidden) > 0 {
		p.enforced("hidden: " + strings.Join(layout.Hidden, ", "))
	}
	if len(layout.Frozen) > 0 {
		p.enforced("frozen: " + strings.Join(layout.Frozen, ", "))
	}
}

func (p *planner) doWithoutMounts(closed []string, why string) {
	if len(p.req.Spec.DenyRead)+len(p.req.Spec.DenyWrite) > 0 {
		p.problem("leave them out, or move those files out of the open folder", "--deny-read and --deny-write need a mount namespace: %s", why)
	}
	if len(closed) == 0 || !p.plan.Policy.ConfinesFiles() {
		return
	}
	p.plan.Open = append(p.plan.Open, strings.Join(closed, " and ")+" cannot be made private, and stay closed: "+why+". A program that ignores TMPDIR will fail, "+
		"as `> /tmp/out` and Python's multiprocessing do; in a container, or if the session may share them, add --allow-write "+strings.Join(closed, " --allow-write "))
	if slices.Contains(closed, mounts.Tmp) && p.isInstalled("java") && !p.req.NoTools {
		p.plan.pointsJavaAtTemp = true
	}
}

// deny returns the open paths that the patterns of a flag match, and pins the way to each.
func (p *planner) deny(flag string, patterns []string, isOpen func(path string) bool) (denied []string) {
	for _, pattern := range patterns {
		matches, err := p.glob(pattern, flag == "--deny-read")
		switch {
		case err != nil:
			p.problem("correct the pattern, or give a narrower one", "%s %q: %v", flag, pattern, err)
		case len(matches) == 0 && flag == "--deny-write":
			p.problem("create it first, or correct the path", "%s %q: no such file or directory, and what does not exist cannot be frozen", flag, pattern)
		case len(matches) == 0:
			p.plan.Open = append(p.plan.Open, fmt.Sprintf("%s %s matches nothing now, and a file that is made later is not hidden", flag, pattern))
		}
		for _, at := range matches {
			holdsOpen := slices.ContainsFunc(p.plan.Policy.Rules, func(r landlock.Rule) bool { return holds(at.path, r.Path) && isOpen(r.Path) })
			if (isOpen(at.path) || holdsOpen) && heldBy(denied, at.path) == "" {
				denied = append(denied, at.path)
				p.pinWayTo(at)
			}
		}
	}
	return denied
}

// pinWayTo keeps a denied path from being moved aside together with its folder, or by a link to it.
func (p *planner) pinWayTo(at place) {
	for _, path := range append([]string{filepath.Dir(at.path)}, at.links...) {
		for ; path != "/" && p.writable(filepath.Dir(path)); path = filepath.Dir(path) {
			p.plan.Policy.View.Pinned = append(p.plan.Policy.View.Pinned, path)
		}
	}
}

// glob returns what a pattern matches from the working directory and from the workspace's
// root. With anyDepth, one with no slash matches in every folder of the workspace.
func (p *planner) glob(pattern string, anyDepth bool) (matches []place, err error) {
	pattern = strings.TrimSuffix(pattern, "/")
	if !doublestar.ValidatePattern(pattern) {
		return nil, errors.New("it is not a valid glob")
	}
	roots := []string{p.req.Dir, p.req.Workspace}
	rest, inHome := strings.CutPrefix(pattern, "~/")
	switch {
	case inHome:
		roots = []string{p.home.path}
		pattern = rest
	case filepath.IsAbs(pattern):
		roots = []string{"/"}
		pattern = pattern[1:]
	case anyDepth && !strings.Contains(pattern, "/"):
		roots = roots[1:]
		pattern = "**/" + pattern
	}
	w := globWalk{planner: p, budget: mostWalked}
	for _, root := range slices.Compact(roots) {
		w.walk(root, strings.Split(pattern, "/"))
	}
	if w.budget < 0 || len(w.matches) > maxEntries {
		return nil, fmt.Errorf("it takes a search of more than %d files, or matches more than %d", mostWalked, maxEntries)
	}
	return w.matches, nil
}

type globWalk struct {
	*planner
	budget  int
	matches []place
}

// walk matches the rest of a pattern, name by name. ** follows no link, and enters no .git or node_modules.
func (w *globWalk) walk(path string, names []string) {
	if len(names) == 0 || slices.Equal(names, []string{"**"}) {
		if at := w.resolve(path); at.exists {
			w.matches = append(w.matches, at)
		}
		return
	}
	if !strings.ContainsAny(names[0], `*?[{\`) {
		w.walk(against(path, names[0]), names[1:])
		return
	}
	entries, _ := w.ReadDir(path)
	w.budget -= len(entries)
	anyDepth := names[0] == "**"
	wanted := names
	if anyDepth {
		wanted = names[1:]
	}
	for _, entry := range entries {
		inner := against(path, entry.Name())
		if w.budget >= 0 && doublestar.MatchUnvalidated(wanted[0], entry.Name()) {
			w.walk(inner, wanted[1:])
		}
		mayEnter := entry.IsDir() && entry.Name() != ".git" && entry.Name() != "node_modules"
		if w.budget >= 0 && anyDepth && mayEnter {
			w.walk(inner, names)
		}
	}
}

package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
)

// GitStep puts back one part of git's state.
type GitStep struct {
	What string
	// isLast says that it waits for the files, and is left out if any of them stays.
	isLast bool
	do     func(ctx context.Context) error
}

// gitPlanner plans for one work tree's repository.
type gitPlanner struct {
	*planner
	change  *GitChange
	current *Repository
}

func (p *planner) planGit() {
	hasLeftFiles := len(p.Left) > 0
	for _, c := range p.Changes.Git {
		g := gitPlanner{p, c, p.now.repositoryOf(c.Tree)}
		switch {
		case !c.needsUndo() || (p.Paths != nil && len(c.dropped) == 0):
		case g.current == nil && c.isVersion1: // which never held a repository's history
		case g.current == nil:
			p.leave(join(c.Tree, ".git"), "the repository is gone, or git cannot read it")
		case c.doubtful && !p.Force:
			p.leave(c.prefix()+"git's state", whyDoubtful)
		case p.Paths != nil:
			g.planObjects()
			g.planStash(false)
		default:
			g.planObjects()
			g.planReferences()
			g.planIndex()
			g.planStash(!hasLeftFiles || p.Force)
		}
	}
	for _, tree := range p.Changes.replaced {
		isLost := p.Changes.first.isVersion1 && p.Changes.first.repositoryOf(tree) != nil && p.now.repositoryOf(tree) == nil
		if isLost && p.Paths == nil {
			p.leave(join(tree, ".git"), "it is gone, and the release that took the snapshot held no repository's history")
		}
	}
}

func (g gitPlanner) add(what string, do func(context.Context) error) {
	g.Git = append(g.Git, GitStep{What: g.change.prefix() + what, do: do})
}

func (g gitPlanner) command(args ...string) *exec.Cmd {
	return g.store.git.InTree(g.store.absolute(g.current.Dir), g.store.absolute(g.current.Tree), args...)
}

// run runs git on the repository.
func (g gitPlanner) run(ctx context.Context, input string, args ...string) (string, error) {
	return g.store.git.Output(ctx, g.command(args...), strings.NewReader(input))
}

// planObjects brings back the object files that are gone, since what is put back may need any of them.
func (g gitPlanner) planObjects() {
	var steps []Step
	for _, path := range slices.Sorted(maps.Keys(g.change.objects)) {
		old := g.change.objects[path]
		switch now := g.now.at(path); {
		case now.Size == old.Size:
		case old.isHeld():
			steps = append(steps, Step{Path: path, Now: now, Target: old})
		case g.change.removedObjects > 0:
			g.leave(g.current.Common+"/objects", "some are gone, and no snapshot holds them: "+old.Why)
		}
	}
	if len(steps) == 0 {
		return
	}
	g.add(fmt.Sprint(len(steps), " of git's object files"), func(ctx context.Context) error {
		if failed := g.store.applySteps(ctx, steps); len(failed) > 0 {
			return errors.New(failed[0].Path + ": " + failed[0].Why)
		}
		return nil
	})
}

func (g gitPlanner) planReferences() {
	head := g.current.Values[gitrepo.Head]
	headMoves := g.change.moves[gitrepo.Head]
	// The user has chosen the branch that is checked out, unless that is as the session left it or as it was before.
	isUsersChoice := len(headMoves) > 0 && head != headMoves[len(headMoves)-1].to && head != headMoves[len(headMoves)-1].from
	for _, name := range slices.Sorted(maps.Keys(g.change.moves)) {
		moves := g.change.moves[name]
		if followsRemote(name, moves) {
			continue
		}
		last := moves[len(moves)-1]
		now := g.current.Values[name]
		isInUse := isUsersChoice && head == gitrepo.SymbolicPrefix+name
		var why string
		switch {
		case now == last.from:
		case now != last.to:
			why = "it has moved since, so you may have built on the session's work"
		case isInUse || (last.from == "" && g.current.CheckedOut[name] != ""):
			why = "it is checked out"
		default:
			why = g.whyShared(name, last)
			if why == "" {
				g.planMove(name, last)
			}
		}
		if why == "" {
			moves = moves[:len(moves)-1]
			why = "you have built on the session's work, between two turns"
		}
		if len(moves) > 0 {
			g.leave(g.change.prefix()+nameOfReference(name), why+"; "+g.advice(name, moves))
		}
	}
}

// whyShared says why the commits that a move has added must stay; "" if nothing else has them.
func (g gitPlanner) whyShared(name string, m move) string {
	if !gitrepo.IsID(m.to) {
		return ""
	}
	var remotes, others []string
	hasPushedUntraced := g.HasPushed
	for other, value := range g.current.Values {
		moves := g.change.moves[other]
		isSessions := len(moves) > 0 && moves[len(moves)-1].to == value
		if strings.HasPrefix(other, gitrepo.RemotePrefix) {
			remotes = append(remotes, value)
			hasPushedUntraced = hasPushedUntraced && len(moves) == 0
		} else if !isSessions && other != name {
			others = append(others, value)
		}
	}
	own, err := g.ownCommits(m, nil)
	if err != nil || own == 0 {
		return errorText(err)
	}
	if unpushed, _ := g.ownCommits(m, remotes); unpushed < own {
		return "the session's commits have been pushed"
	}
	if unshared, _ := g.ownCommits(m, others); unshared < own {
		return "another branch or tag has the session's commits, so you may have built on them"
	}
	if hasPushedUntraced {
		return "the session ran `git push`, so its commits may have been pushed"
	}
	return ""
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// ownCommits counts the commits that a move has added, that were made during the session, and that none of these values leads to.
func (g gitPlanner) ownCommits(m move, except []string) (count int, err error) {
	input := m.to + "\n"
	for _, value := range slices.Concat(g.change.known, except, []string{m.from}) {
		if gitrepo.IsID(value) {
			input += "^" + value + "\n"
		}
	}
	out, err := g.run(g.ctx, input, "rev-list", "--timestamp", "--ignore-missing", "--stdin")
	for line := range strings.Lines(out) {
		seconds, _, _ := strings.Cut(line, " ")
		// An older one has come by a pull. A session that pushes may have set a commit's date.
		if made, _ := strconv.ParseInt(seconds, 10, 64); made >= g.change.began.Unix() || g.HasPushed {
			count++
		}
	}
	return count, err
}

// advice gives the command by which the user can take back moves that stay.
func (g gitPlanner) advice(name string, moves []move) string {
	git := "git"
	if g.change.Tree != "" {
		git = proc.ShellQuote("git", "-C", g.store.absolute(g.change.Tree))
	}
	first := moves[0]
	if name == gitrepo.Head {
		return "to go back: " + git + " checkout " + proc.ShellQuote(shortValue(first.from))
	}
	var ranges []string
	for _, m := range slices.Backward(moves) {
		if gitrepo.IsID(m.from) && gitrepo.IsID(m.to) {
			ranges = append(ranges, shortValue(m.from)+".."+shortValue(m.to))
		}
	}
	isCheckedOut := g.current.Values[gitrepo.Head] == gitrepo.SymbolicPrefix+name
	switch {
	case first.from == "":
		return "to delete it here: " + git + " update-ref -d " + proc.ShellQuote(name)
	case len(ranges) == 0 || !strings.HasPrefix(name, gitrepo.BranchPrefix):
		return "to put it back: " + git + " update-ref " + proc.ShellQuote(name, shortValue(first.from))
	}
	// The files and the index go back now, so this only makes the commit that says so.
	revert := git + " revert --no-commit " + strings.Join(ranges, " && "+git+" revert --no-commit ") + " && " + git + " commit"
	if !isCheckedOut || len(g.change.moves[gitrepo.Head]) > 0 {
		return "to take them back, on that branch: " + revert
	}
	return "to take them back: " + revert
}

func (g gitPlanner) planMove(name string, m move) {
	args := []string{"update-ref", "--no-deref", "-m", "agentrun undo", name, m.from}
	what := nameOfReference(name) + ", to " + shortValue(m.from)
	if target, isSymbolic := strings.CutPrefix(m.from, gitrepo.SymbolicPrefix); isSymbolic {
		args = []string{"symbolic-ref", "-m", "agentrun undo", name, target}
	} else if m.from == "" {
		args = []string{"update-ref", "--no-deref", "-d", name}
		what = nameOfReference(name) + ", to not being there"
	}
	if args[0] == "update-ref" && gitrepo.IsID(m.to) {
		args = append(args, m.to) // git makes sure that it has not moved meanwhile
	}
	isCheckedOut := name == gitrepo.Head || g.current.Values[gitrepo.Head] == gitrepo.SymbolicPrefix+name
	g.add(what, func(ctx context.Context) error {
		resolve := func() string {
			id, _ := g.run(ctx, "", "rev-parse", "--quiet", "--verify", gitrepo.Head)
			return strings.TrimSpace(id)
		}
		was := resolve()
		_, err := g.run(ctx, "", args...)
		// Version 1 held no index, so that follows HEAD.
		indexFollows := g.change.isVersion1 && isCheckedOut
		if now := resolve(); err == nil && indexFollows && min(was, now) != "" {
			_, err = g.run(ctx, "", "read-tree", "-i", "-m", was, now)
		}
		return err
	})
}

// planStash brings back what left the stash. With dropsNew, it also drops what the session stashed, once the files are back.
func (g gitPlanner) planStash(dropsNew bool) {
	restored := slices.Clone(g.current.Stash)
	for _, entry := range g.change.dropped {
		if !slices.ContainsFunc(restored, func(other gitrepo.Stashed) bool { return other.ID == entry.ID }) {
			restored = slices.Insert(restored, min(entry.position, len(restored)), entry.Stashed)
		}
	}
	if len(restored) > len(g.current.Stash) {
		g.add("the stash's entries that were dropped", func(ctx context.Context) error { return g.writeStash(ctx, restored) })
	}
	final := slices.DeleteFunc(slices.Clone(restored), func(entry gitrepo.Stashed) bool { return slices.Contains(g.change.stashed, entry) })
	switch {
	case len(final) == len(restored) || g.Paths != nil:
	case dropsNew:
		g.add("the stash, without what the session stashed", func(ctx context.Context) error { return g.writeStash(ctx, final) })
		g.Git[len(g.Git)-1].isLast = true
	default:
		g.leave(g.change.prefix()+"the stash", "what the session stashed may be the only copy of a file that is left; see `git stash list`")
	}
}

func (g gitPlanner) writeStash(ctx context.Context, stash []gitrepo.Stashed) error {
	for _, entry := range stash {
		if _, err := g.run(ctx, "", "cat-file", "-e", entry.ID); err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx) // it must not stop half-way
	_, err := g.run(ctx, "", "update-ref", "-d", gitrepo.StashRef)
	for _, entry := range stash {
		cmd := g.command("update-ref", "--create-reflog", "-m", cmp.Or(entry.Message, "stash"), gitrepo.StashRef, entry.ID)
		cmd.Env = append(cmd.Env, "GIT_COMMITTER_DATE="+entry.Date)
		err = errors.Join(err, g.store.git.Run(ctx, cmd))
	}
	return err
}

// planIndex puts git's own file back if nothing has been staged since, and otherwise the paths that the session changed.
func (g gitPlanner) planIndex() {
	stagings := g.change.stagings
	if !g.change.changesIndex() || (g.change.stagesInOneGo() && g.current.Index == stagings[0].beforeDigest) {
		return
	}
	const what = "what was staged"
	first := stagings[0].before
	if _, err := g.listIndex(first); err != nil {
		g.leave(g.change.prefix()+what, err.Error())
		return
	}
	if first.exists() && g.change.stagesInOneGo() && g.current.Index == stagings[len(stagings)-1].afterDigest {
		g.add(what, func(ctx context.Context) error { return g.replaceIndex(ctx, first) })
		return
	}
	commands, err := g.indexCommands()
	if err != nil {
		g.leave(g.change.prefix()+what, err.Error())
	} else if commands != "" {
		g.add(what, func(ctx context.Context) error {
			_, err := g.run(ctx, commands, "update-index", "-z", "--index-info")
			return err
		})
	}
}

// indexCommands returns the input for `git update-index` that takes back the session's changes, and leaves the paths that have been staged since.
func (g gitPlanner) indexCommands() (string, error) {
	moves := map[string]move{}
	for _, s := range g.change.stagings {
		before, errBefore := g.listIndex(s.before)
		after, errAfter := g.listIndex(s.after)
		if err := cmp.Or(errBefore, errAfter); err != nil {
			return "", err
		}
		paths := maps.Clone(before)
		maps.Copy(paths, after)
		for path := range paths {
			earlier, seen := moves[path]
			switch {
			case before[path] == after[path]:
			case seen && earlier.to == before[path]:
				moves[path] = move{earlier.from, after[path]}
			default:
				moves[path] = move{before[path], after[path]}
			}
		}
	}
	now, err := g.listIndex(g.now.at(g.current.Dir + "/index"))
	var commands strings.Builder
	for _, path := range slices.Sorted(maps.Keys(moves)) {
		switch m := moves[path]; {
		case now[path] == m.from:
		case now[path] != m.to && !g.Force:
			g.leave(g.change.prefix()+"what was staged of "+path, WhyChangedSince)
		default: // the mode 0 removes a path
			fmt.Fprintf(&commands, "0 %s\t%s\x00%s", strings.Repeat("0", cmp.Or(g.current.IDLength, 40)), path, m.from)
		}
	}
	return commands.String(), err
}

// listIndex returns the lines that a held index has for each path, as `git update-index` reads them.
func (g gitPlanner) listIndex(index Entry) (map[string]string, error) {
	lines := map[string]string{}
	if !index.exists() {
		return lines, nil
	}
	if !index.isHeld() {
		return nil, errors.New("no snapshot holds it: " + index.Why)
	}
	f, err := os.CreateTemp(g.store.path(scratchFolder), "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(g.reader.copy(f, index), f.Close()); err != nil {
		return nil, err
	}
	cmd := g.command("ls-files", "-z", "--stage")
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+f.Name())
	listing, err := g.store.git.Output(g.ctx, cmd, nil)
	for line := range strings.SplitAfterSeq(listing, "\x00") {
		if _, path, ok := strings.Cut(strings.TrimSuffix(line, "\x00"), "\t"); ok {
			lines[path] += line
		}
	}
	return lines, err
}

// replaceIndex writes git's file as git does, under the name that also locks it.
func (g gitPlanner) replaceIndex(ctx context.Context, index Entry) error {
	const lock = "index.lock"
	dir, name, err := openParent(g.store.Workspace, index.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := dir.open(lock, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return fmt.Errorf("git may be at work: %s: %w", lock, err)
	}
	r := g.store.newReader(ctx)
	defer r.close()
	err = errors.Join(r.copy(f, index), setProperties(f, index), f.Close())
	if err == nil {
		return unix.Renameat(dir.fd(), lock, dir.fd(), name)
	}
	return errors.Join(err, unix.Unlinkat(dir.fd(), lock, 0))
}

package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/agentrun/agentrun/internal/disk"
)

// Undoing says which changes are to be undone.
type Undoing struct {
	Changes *Changes
	// Paths, unless it is nil, limits the undo to what is at or below them. git's state then stays, but for what left the stash.
	Paths []string
	// Force also puts back what has changed again since, and what may be the user's or the only copy.
	Force bool
	// HasPushed says that the session ran `git push`, of which no reference need show a trace.
	HasPushed bool
}

// Step takes one path from what is there Now to its Target.
type Step struct {
	Path        string
	Now, Target Entry
	// source is another path whose file is the Target's, so that a hard link puts that back.
	source string
	// origin is the path from which the file that is there Now was moved.
	origin string
	// whole is the database or the git directory of which it is a part.
	whole string
}

// GitDir returns the git directory that comes or goes as a whole with the step; "" if there is none.
func (s Step) GitDir() string {
	if !isGits(s.whole) {
		return ""
	}
	return s.whole
}

// Left is something that is not put back, with the reason.
type Left struct{ Path, Why string }

// Plan is what an undo will do.
type Plan struct {
	// Now is the snapshot of the workspace that the plan starts from.
	Now   ID
	Steps []Step
	Git   []GitStep
	Left  []Left
}

// The reasons for leaving a path.
const (
	orForce         = "; --force puts it back all the same"
	WhyChangedSince = "it has changed since" + orForce
	whyDoubtful     = "it changed when you may have been at work too, so the change may be yours" + orForce
	whyAlsoTheirs   = "you changed it between two turns, and your version has the first turn's changes in it; --force goes back to before both"
	whyForeign      = "it is older than the turn and came from elsewhere, so it may be the only copy" + orForce
	whyNotEmpty     = "it is a folder that holds files which are not to be deleted"
	whyOpenDatabase = "a process has this database open; stop that, and run undo again"
	whyOpen         = "a process has it open for writing; stop that, and run undo again"
)

// planner works out a Plan.
type planner struct {
	Undoing
	Plan
	store  *Store
	ctx    context.Context
	reader *reader
	now    *Snapshot
	// byIdentity has the files that are there now.
	byIdentity map[Identity][]Entry
}

// PlanUndo takes a snapshot for owner, which holds all that the undo will replace, and works out the steps from there.
func (s *Store) PlanUndo(ctx context.Context, owner string, u Undoing) (Plan, error) {
	if actual := disk.Physical(s.Workspace); actual != s.Workspace {
		return Plan{}, fmt.Errorf("%s now leads through a link, to %s", s.Workspace, actual)
	}
	needed := map[string]bool{}
	for _, c := range u.Changes.Files {
		if u.Paths == nil || c.isAmong(u.Paths) {
			needed[c.Path] = true
		}
	}
	id, err := s.take(ctx, owner, u.Changes.last, needed)
	if err != nil {
		return Plan{}, err
	}
	p := &planner{Undoing: u, Plan: Plan{Now: id}, store: s, ctx: ctx, reader: s.newReader(ctx), now: s.latest}
	defer p.reader.close()
	p.byIdentity = map[Identity][]Entry{}
	for _, e := range p.now.Entries {
		if e.Mode.isFile() {
			p.byIdentity[e.identity()] = append(p.byIdentity[e.identity()], e)
		}
	}
	if err := p.planFiles(); err != nil {
		return Plan{}, err
	}
	for p.keepOnlyCopies() { // what is left may be where another file came from
	}
	p.leaveOccupiedFolders()
	p.planGit()
	for _, e := range u.Changes.Unseen {
		if e.Why == whyTooMany && (u.Paths == nil || isWithinAny(e.Path, u.Paths)) {
			p.leave(e.Path, "what became of it is not known: "+e.Why)
		}
	}
	slices.SortStableFunc(p.Left, func(a, b Left) int { return comparePaths(a.Path, b.Path) })
	p.Left = slices.CompactFunc(p.Left, func(a, b Left) bool { return a.Path == b.Path })
	return p.Plan, context.Cause(ctx)
}

func (p *planner) leave(path, why string) { p.Left = append(p.Left, Left{path, why}) }

func (p *planner) isWanted(c Change) bool { return p.Paths == nil || c.isAmong(p.Paths) }

func (p *planner) planFiles() error {
	all := p.Changes
	found := newDatabases(p.now, all.first, all.last)
	wholes := map[string][]Change{}
	for _, c := range all.Files {
		whole := cmp.Or(p.replacedGitDirOf(c.Path), found.of(c.Path))
		switch {
		case c.IsRebuilt():
		case whole != "":
			wholes[whole] = append(wholes[whole], c)
		case p.isWanted(c):
			p.add(p.judge(c))
		}
	}
	for whole, changes := range wholes {
		if slices.ContainsFunc(changes, p.isWanted) {
			if err := p.planWhole(whole, changes); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(p.Steps, func(a, b Step) int { return comparePaths(a.Path, b.Path) })
	p.linkTwins()
	return nil
}

// verdict is what becomes of one path. It may have a step, a reason for leaving it, both or neither.
type verdict struct {
	path string
	step *Step
	why  string
}

func (p *planner) add(v verdict) {
	if v.step != nil {
		p.Steps = append(p.Steps, *v.step)
	}
	if v.why != "" {
		p.leave(v.path, v.why)
	}
}

func (p *planner) judge(c Change) verdict {
	now := p.current(c)
	step := &Step{Path: c.Path, Now: now, Target: c.Before}
	leave := func(why string) verdict { return verdict{path: c.Path, why: why} }
	var remark string
	if c.Theirs != nil && !p.Force && c.Before.Mode.IsFolder() == c.Theirs.Mode.IsFolder() {
		step.Target = *c.Theirs
		remark = whyAlsoTheirs
	}
	if step.Target.isLost() || step.Target.Held == gitObject || step.Target.Links > 1 {
		step.source = p.placeOf(step.Target)
	}
	isReachable := step.source != "" || (now.isContent() && now.isUntouched(step.Target.Stamp))
	isSameFolder := now.Mode.IsFolder() && step.Target.Mode.IsFolder()
	switch {
	case c.hidesEdit():
		return leave("it may have changed, and no snapshot holds it: " + c.Before.Why)
	case now.equals(step.Target) && !now.isUnknown():
		return leave(remark)
	case step.Target.isLost() && !isReachable:
		return leave("no snapshot holds what was there: " + cmp.Or(step.Target.Why, whyIgnoredInVersion1))
	case now.isUnknown(), now.Mode.IsFolder() && now.isLost() && !isSameFolder:
		return leave("what is there now could not be saved first: " + cmp.Or(now.Why, whyIgnoredInVersion1))
	case p.Force:
	case isChangedSince(c, now) || (c.Theirs != nil && remark == ""):
		return leave(WhyChangedSince)
	case c.Doubtful && now.isContent():
		return leave(whyDoubtful)
	case c.Foreign && now.isContent():
		return leave(whyForeign)
	}
	if now.Mode.isFile() {
		switch asDatabase, forWriting := p.store.openness(c.Path, false); {
		case asDatabase:
			return leave(whyOpenDatabase)
		case forWriting && !p.Force:
			return leave(whyOpen)
		}
	}
	return verdict{c.Path, step, remark}
}

// current returns what is at a change's path now. Version 1 knew files only by SHA-1, also in a repository that uses SHA-256.
func (p *planner) current(c Change) Entry {
	now := p.now.at(c.Path)
	known := cmp.Or(c.After.Blob, c.Before.Blob)
	if !p.Changes.first.isVersion1 || now.Blob == "" || known == "" {
		return now
	}
	if sum := blobHash(now.Size, len(known)); len(now.Blob) != len(known) && p.reader.copy(sum, now) == nil {
		now.Blob = idOf(sum)
	}
	return now
}

// isChangedSince reports whether anyone but the session has had a hand in what is there now.
func isChangedSince(c Change, now Entry) bool {
	// An undo that was killed may have removed a file to make way for a folder, or the reverse.
	isHalfUndone := !now.exists() && c.Before.Mode.IsFolder() != c.After.Mode.IsFolder()
	// It gives a folder its mode last.
	isBeingFilled := now.Mode.IsFolder() && c.Before.Mode.IsFolder() && !c.After.Mode.IsFolder()
	// Version 1 lost sight of a folder in which all had come to be ignored.
	isSameFolder := c.After.isLost() && now.Mode.IsFolder()
	isTheirs := c.Theirs != nil && now.resembles(*c.Theirs)
	isExpected := now.resembles(c.After) || now.resembles(c.Before) || isTheirs
	isUndosOwn := isHalfUndone || isBeingFilled
	return !isExpected && !isUndosOwn && !isSameFolder
}

// placeOf returns another path at which the very file of an entry is now, with its bytes unchanged; "" if there is none.
func (p *planner) placeOf(e Entry) string {
	for _, now := range p.byIdentity[e.identity()] {
		if now.Path != e.Path && e.hasSameBytes(now) {
			return now.Path
		}
	}
	return ""
}

// linkTwins has each file that was a hard link to another become one again, if that one ends up as it was.
func (p *planner) linkTwins() {
	for i, step := range p.Steps {
		if twin := step.Target.Twin; twin != "" && p.final(twin).resembles(step.Target) {
			p.Steps[i].source = twin
		}
	}
}

// final returns what will be at a path after the steps.
func (p *planner) final(path string) Entry {
	if at, found := slices.BinarySearchFunc(p.Steps, path, func(s Step, path string) int { return comparePaths(s.Path, path) }); found {
		return p.Steps[at].Target
	}
	return p.now.at(path)
}

// replacedGitDirOf returns the git directory that a path is in, if the repository there came or went.
func (p *planner) replacedGitDirOf(path string) string {
	for _, tree := range p.Changes.replaced {
		if dir := join(tree, ".git"); isWithin(path, dir) {
			return dir
		}
	}
	return ""
}

// planWhole plans for a database or a git directory, whose parts all go back to one moment, or all stay.
func (p *planner) planWhole(whole string, changes []Change) error {
	spans := p.Changes.spans
	first := slices.MinFunc(changes, func(a, b Change) int { return a.firstSpan - b.firstSpan }).firstSpan
	last := slices.MaxFunc(changes, func(a, b Change) int { return a.lastSpan - b.lastSpan }).lastSpan
	before, errBefore := p.store.Load(p.ctx, spans[first].Before)
	after, errAfter := p.store.Load(p.ctx, spans[last].After)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	recorded := map[string]Change{}
	for _, c := range changes {
		recorded[c.Path] = c
	}
	var verdicts []verdict
	for _, path := range partsOf(whole, before, after, p.now) {
		own, isOwn := recorded[path]
		c := Change{Path: path, Before: before.at(path), After: after.at(path), Doubtful: own.Doubtful, Foreign: own.Foreign}
		isMixed := !c.Before.resembles(c.After)
		if isOwn {
			isMixed = own.Theirs != nil || !own.Before.resembles(c.Before) || !own.After.resembles(c.After)
		}
		if before.isVersion1 && c.isBeyondVersion1() && c.After.isLost() {
			continue
		}
		verdicts = append(verdicts, p.judgePart(c, isMixed, whole, before, after))
	}
	if why := p.whyWholeStays(verdicts); why != "" {
		p.leave(whole, why)
		return nil
	}
	for _, v := range verdicts {
		if v.step != nil {
			v.step.whole = whole
		}
		p.add(v)
	}
	return nil
}

// judgePart is judge for a part of a whole. isMixed says that somebody else changed it too, between two spans.
func (p *planner) judgePart(c Change, isMixed bool, whole string, before, after *Snapshot) verdict {
	now := p.now.at(c.Path)
	tree, _ := split(whole)
	repository := Repository{Dir: whole, Common: whole}
	// git rewrites its files as it reads them, so they are judged by what they say.
	if isGits(whole) && repository.manages(c.Path) {
		current := p.now.repositoryOf(tree)
		if current != nil && current.saysTheSame(before.repositoryOf(tree)) && now.exists() {
			return verdict{}
		}
		if current.saysTheSame(after.repositoryOf(tree)) {
			c.After = now
			isMixed = false
		}
	}
	if isMixed && !p.Force && !now.resembles(c.Before) {
		return verdict{path: c.Path, why: "you changed it between two turns" + orForce}
	}
	v := p.judge(c)
	v.path = c.Path
	return v
}

// saysTheSame reports whether two repositories, of which either may be nil, have the same references and index.
func (r *Repository) saysTheSame(other *Repository) bool {
	if r == nil || other == nil {
		return r == other
	}
	return maps.Equal(r.Values, other.Values) && slices.Equal(r.Stash, other.Stash) && r.Index == other.Index
}

// whyWholeStays returns "" if every part can go back. A git directory that is gone comes back as far as it can.
func (p *planner) whyWholeStays(verdicts []verdict) string {
	if !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.step != nil || v.why != "" }) {
		return ""
	}
	for _, v := range verdicts {
		if !isGits(v.path) && p.now.at(v.path).Mode.isFile() {
			if isOpen, _ := p.store.openness(v.path, true); isOpen {
				return whyOpenDatabase
			}
		}
	}
	for _, v := range verdicts {
		isMissingFromGit := isGits(v.path) && !p.now.at(v.path).exists()
		hasCopy := v.step != nil && v.step.Target.Blob != "" && !isGits(v.path)
		if hasCopy && p.reader.copy(io.Discard, v.step.Target) != nil {
			v.why = errDamaged.Error()
		}
		if v.why != "" && !isMissingFromGit {
			return "its files go back together or not at all, and " + v.path + " stays: " + v.why
		}
	}
	return ""
}

// keepOnlyCopies takes out the steps that would destroy what nothing else has, and reports whether there were any.
func (p *planner) keepOnlyCopies() bool {
	origins := map[any]Change{} // by a file's identity, and by its blob
	for _, c := range p.Changes.Files {
		if c.Before.Mode.isFile() && c.Before.Inode != 0 && !c.Before.hasSameBytes(c.After) {
			origins[c.Before.identity()] = c
		}
		if c.Before.isHeld() && c.Before.Size > 0 && !c.After.exists() {
			origins[c.Before.Blob] = c
		}
	}
	untraced := p.untracedLoss()
	reasons := map[string]string{}
	for i := range p.Steps {
		step := &p.Steps[i]
		if !step.Now.isContent() || step.Now.hasSameBytes(step.Target) {
			continue
		}
		origin, isMoved := origins[step.Now.identity()]
		if !isMoved {
			origin, isMoved = origins[step.Now.Blob]
		}
		isMoved = isMoved && origin.Path != step.Path
		isGoingBack := isMoved && p.final(origin.Path).hasSameBytes(origin.Before)
		if isGoingBack {
			step.origin = origin.Path
		}
		switch {
		case step.Now.isLost() && (!isGoingBack || !step.Now.isUntouched(origin.Before.Stamp)):
			reasons[step.Path] = "what is there now could not be saved first: " + step.Now.Why
		case p.Force || isGoingBack:
		case isMoved:
			reasons[step.Path] = "it was moved here from " + origin.Path + ", which is not put back, so it may be the only copy" + orForce
		case untraced != "" && !step.Target.exists() && !isGits(step.Path):
			reasons[step.Path] = "it may be all that remains of " + untraced + ", which no snapshot holds" + orForce
		}
	}
	p.withdraw(reasons)
	return len(reasons) > 0
}

// untracedLoss returns the path of something that is gone, is in no snapshot, and is nowhere else in the workspace; "" if there is none.
func (p *planner) untracedLoss() string {
	for _, c := range p.Changes.Lost() {
		if len(p.byIdentity[c.Before.identity()]) == 0 && !c.After.Mode.IsFolder() && !p.Changes.first.isVersion1 {
			return c.Path
		}
	}
	return ""
}

// withdraw takes out the steps for these paths, and all the others of a whole that one of them is a part of.
func (p *planner) withdraw(reasons map[string]string) {
	wholes := map[string]bool{}
	for _, step := range p.Steps {
		if why := reasons[step.Path]; why != "" {
			p.leave(step.Path, why)
			wholes[step.whole] = step.whole != ""
		}
	}
	p.Steps = slices.DeleteFunc(p.Steps, func(step Step) bool { return reasons[step.Path] != "" || wholes[step.whole] })
}

// leaveOccupiedFolders takes out the steps that would remove a folder in which something stays.
// One that stays only for a rebuilt folder, or for what is left anyway, needs no word of its own.
func (p *planner) leaveOccupiedFolders() {
	var steps []Step
	for _, step := range p.Steps {
		inside := below(p.now.Entries, step.Path)
		isRemoved := step.Now.Mode.IsFolder() && !step.Target.Mode.IsFolder()
		stays := func(e Entry) bool { return p.final(e.Path).exists() }
		matters := func(e Entry) bool { return stays(e) && e.Why != whyRebuilt }
		switch {
		case !isRemoved || !slices.ContainsFunc(inside, stays):
			steps = append(steps, step)
		case step.Target.exists() || slices.ContainsFunc(inside, matters):
			p.leave(step.Path, whyNotEmpty)
		}
	}
	p.Steps = steps
}

// HasSteps reports whether the plan puts anything back.
func (p Plan) HasSteps() bool { return len(p.Steps)+len(p.Git) > 0 }

// Matches reports whether two plans do the same.
func (p Plan) Matches(other Plan) bool {
	isSameStep := func(a, b Step) bool { return a.Path == b.Path && a.Now.resembles(b.Now) && a.Target == b.Target }
	isSameGitStep := func(a, b GitStep) bool { return a.What == b.What }
	return slices.EqualFunc(p.Steps, other.Steps, isSameStep) && slices.EqualFunc(p.Git, other.Git, isSameGitStep)
}

package snapshot

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/disk"
)

// unfinishedName is that of a file that is being put back, until it is whole. No snapshot holds one.
const unfinishedName = ".agentrun-undo.tmp"

var (
	errChangedMeanwhile = errors.New("it changed during the undo")
	errOnlyCopy         = errors.New("it is the only copy of a file that could not be put back in its own place")
)

// Apply carries out a plan, and returns what failed. git's state comes first, since a file that
// goes may have its other copy there. If any of that fails, no file is touched.
func (s *Store) Apply(ctx context.Context, plan Plan) (failed []Left, err error) {
	if err := os.MkdirAll(s.Workspace, 0o777); err != nil {
		return nil, err
	}
	applyGit := func(last bool) {
		for _, step := range plan.Git {
			if step.isLast != last {
				continue
			}
			if err := step.do(ctx); err != nil {
				failed = append(failed, Left{step.What, err.Error()})
			}
		}
	}
	applyGit(false)
	if len(failed) > 0 {
		return append(failed, Left{"the files", "they stay until git's state can be put back"}), context.Cause(ctx)
	}
	failed = s.applySteps(ctx, plan.Steps)
	if len(failed) == 0 && ctx.Err() == nil {
		applyGit(true)
	}
	return failed, context.Cause(ctx)
}

// applying is the state of applySteps.
type applying struct {
	*reader
	opened    *access
	failed    []Left
	hasFailed map[string]bool // of paths, and of the wholes that they are a part of
}

// applySteps takes steps that are in the order of their paths. Each file is replaced in one move, so at any moment
// it is either as it was or as it is to be. Nothing is removed before all has been put back, unless it is in the way.
func (s *Store) applySteps(ctx context.Context, steps []Step) []Left {
	a := &applying{reader: s.newReader(ctx), opened: newAccess(s.Workspace), hasFailed: map[string]bool{}}
	defer a.close()
	defer a.opened.revoke()
	var turningIntoFiles []string
	for _, step := range steps {
		dir, _ := split(step.Path)
		if step.Now.Mode.IsFolder() {
			dir = step.Path
		}
		a.opened.grantDownTo(dir)
		if step.Now.Mode.IsFolder() && step.Target.isContent() {
			turningIntoFiles = append(turningIntoFiles, step.Path)
		}
	}
	// A database's log goes before the database comes back, or a kill in between would leave a pair that does not match.
	isInTheWay := func(step Step) bool {
		isHeldFile := step.Now.isContent() && step.Now.isHeld()
		isStaleLog := isHeldFile && step.whole != "" && !step.Target.exists()
		turnsIntoFolder := step.Now.isContent() && step.Target.Mode.IsFolder()
		return isStaleLog || turnsIntoFolder || isWithinAny(step.Path, turningIntoFiles)
	}
	movesBack := func(step Step) bool { return step.source != "" && step.source != step.Target.Twin }
	backwards := slices.Clone(steps)
	slices.Reverse(backwards)
	a.each(backwards, a.remove, func(step Step) bool { return step.Now.exists() && isInTheWay(step) })
	a.each(steps, a.put, movesBack)
	a.each(steps, a.put, func(step Step) bool { return step.Target.isContent() && !movesBack(step) })
	a.each(backwards, a.remove, func(step Step) bool { return !step.Target.exists() && !isInTheWay(step) })
	a.each(backwards, a.putFolder, func(step Step) bool { return step.Target.Mode.IsFolder() })
	return a.failed
}

// each does one thing for each of the steps that is picked, and has not failed yet.
func (a *applying) each(steps []Step, do func(Step) error, isPicked func(Step) bool) {
	for _, step := range steps {
		isBrokenDatabase := step.whole != "" && !isGits(step.whole) && a.hasFailed[step.whole]
		if a.hasFailed[step.Path] || isBrokenDatabase || !isPicked(step) {
			continue
		}
		if a.ctx.Err() != nil && step.whole == "" {
			continue
		}
		if err := do(step); err != nil {
			a.hasFailed[step.Path] = true
			a.hasFailed[step.whole] = step.whole != ""
			a.failed = append(a.failed, Left{step.Path, explain(err)})
		}
	}
}

func explain(err error) string {
	switch {
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		return "a link or a file stands where a folder on its path should be"
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EISDIR):
		return whyNotEmpty
	}
	return disk.Cause(err)
}

// checkSaved makes sure that the file at a step's path can go.
func (a *applying) checkSaved(dir folder, name string, step Step) error {
	now, err := dir.stamp(name)
	switch {
	case err != nil || now.Mode.IsFolder():
		return nil
	case !now.isUntouched(step.Now.Stamp):
		return errChangedMeanwhile
	case step.origin != "" && a.hasFailed[step.origin], step.Now.isLost() && now.Links < 2:
		return errOnlyCopy
	}
	return nil
}

func (a *applying) remove(step Step) error {
	dir, name, err := openParent(a.Workspace, step.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if step.Now.Mode.IsFolder() {
		return unix.Unlinkat(dir.fd(), name, unix.AT_REMOVEDIR)
	}
	if err := a.checkSaved(dir, name, step); err != nil {
		return err
	}
	return unix.Unlinkat(dir.fd(), name, 0)
}

// putFolder makes a folder if it is missing, and gives it its properties. One that is open for
// the time being gets its mode only when it is closed, so that those within it can be closed first.
func (a *applying) putFolder(step Step) error {
	dir, err := openFolder(a.Workspace, step.Path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, isOpened := a.opened.original[step.Path]; isOpened {
		a.opened.original[step.Path] = step.Target.Mode
		step.Target.Mode |= toWriteFolder
	}
	return setProperties(dir.File, step.Target)
}

func (a *applying) put(step Step) error {
	dirPath, name := split(step.Path)
	dir, err := openFolder(a.Workspace, dirPath, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	isSameFile := step.Now.Mode.isFile() && step.Now.identity() == step.Target.identity()
	joinsTwin := step.source != "" && step.source == step.Target.Twin
	switch {
	case isSameFile && step.Now.hasSameBytes(step.Target) && !joinsTwin:
		return a.rewrite(dir, name, step.Target, false)
	case isSameFile && step.Target.Links > 1 && step.source == "": // its other links may lie outside the workspace
		return a.rewrite(dir, name, step.Target, true)
	}
	discard := func() { _ = unix.Unlinkat(dir.fd(), unfinishedName, 0) }
	discard() // one may be left by an undo that was killed
	defer discard()
	errProperties, err := a.prepareFile(dir, name, step)
	isBackThroughTwin := isSameFile && joinsTwin
	if err == nil && !isBackThroughTwin {
		err = a.checkSaved(dir, name, step)
	}
	if err == nil {
		err = unix.Renameat(dir.fd(), unfinishedName, dir.fd(), name)
	}
	return errors.Join(err, errProperties)
}

// prepareFile makes a step's target under the unfinishedName. With only errProperties, the bytes are right.
func (a *applying) prepareFile(dir folder, name string, step Step) (errProperties, err error) {
	target := step.Target
	if step.source != "" {
		err := a.link(step, dir)
		if err == nil {
			return a.rewrite(dir, unfinishedName, target, false), nil
		} else if target.isLost() {
			return nil, err
		}
	}
	if target.Held == gitObject && a.has(target) && unix.Linkat(unix.AT_FDCWD, a.path(target.Blob), dir.fd(), unfinishedName, 0) == nil {
		return nil, nil
	}
	if target.Mode.isLink() {
		text, err := a.bytesOf(target)
		if err == nil {
			err = unix.Symlinkat(string(text), dir.fd(), unfinishedName)
		}
		dir.takeOwnerOf(name, unfinishedName)
		return nil, err
	}
	out, err := dir.open(unfinishedName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return nil, err
	}
	err = a.copy(out, target)
	dir.takeOwnerOf(name, unfinishedName)
	errProperties = setProperties(out, target)
	return errProperties, errors.Join(err, out.Close())
}

// link links to a step's source, if that is the right file by now.
func (a *applying) link(step Step, to folder) error {
	from, name, err := openParent(a.Workspace, step.source)
	if err != nil {
		return err
	}
	defer from.Close()
	now, _ := from.stamp(name)
	isTwinInPlace := step.source == step.Target.Twin && !a.hasFailed[step.source]
	if !isTwinInPlace && now.identity() != step.Target.identity() {
		return errChangedMeanwhile
	}
	return unix.Linkat(from.fd(), name, to.fd(), unfinishedName, 0)
}

// rewrite gives the file itself the target's properties and, with withBytes, its bytes.
func (a *applying) rewrite(dir folder, name string, target Entry, withBytes bool) error {
	flags := unix.O_RDONLY
	if withBytes {
		flags = unix.O_WRONLY | unix.O_TRUNC
		if err := a.copy(io.Discard, target); err != nil {
			return err
		}
	}
	f, err := dir.open(name, flags)
	if errors.Is(err, unix.EACCES) && dir.chmod(name, target.Mode|unix.S_IRUSR|unix.S_IWUSR) == nil {
		f, err = dir.open(name, flags)
	}
	if err != nil {
		return err
	}
	if withBytes {
		err = a.copy(f, target)
	}
	return errors.Join(err, setProperties(f, target), f.Close())
}

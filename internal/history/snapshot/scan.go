package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// maxUnlisted is how many entries are looked at below a folder in which git lists
// nothing. A folder with more, such as node_modules, is left out as a whole.
const maxUnlisted = 100

// findings are what is in the workspace at one time, apart from the files' contents.
type findings struct {
	began time.Time
	files []file
	bytes int64
	// closed has the files and folders to hold that their owner cannot read, with the permissions that this takes.
	closed map[string]Mode
	Extras
}

// scanner sorts all that is in the workspace into what is held and what is left out.
type scanner struct {
	findings
	workspace string
	// listed is true for each file to hold, and false for each folder above one.
	listed map[string]bool
	// own is the state folder's path within the workspace, if it is there.
	own string
	// ignored is the Store's, to which the scanner adds.
	ignored map[identity]string
	ahead   *readAhead
}

// scanOpening is scan, but opens what has been closed to its owner at or above a path in follow.
// The findings have the modes from before that.
func (s *Store) scanOpening(ctx context.Context, follow []string, limit quota, opened *access) (*findings, error) {
	found, err := s.scan(ctx, follow, limit)
	for err == nil && openFollowed(found.closed, follow, opened) {
		found, err = s.scan(ctx, follow, limit)
	}
	if err != nil || len(opened.original) == 0 {
		return found, err
	}
	for i, f := range found.files {
		found.files[i].Stamp.Mode = cmp.Or(opened.original[f.Path], f.Stamp.Mode)
	}
	for path, mode := range found.Modes {
		found.Modes[path] = cmp.Or(opened.original[path], mode)
	}
	return found, nil
}

// openFollowed reports whether it has opened anything.
func openFollowed(closed map[string]Mode, follow []string, opened *access) (hasOpened bool) {
	if len(closed) == 0 || os.Geteuid() == superuser {
		return false
	}
	for _, path := range follow {
		for ; path != ""; path, _ = split(path) {
			if needed := closed[path]; needed != 0 && opened.grant(path, needed) {
				hasOpened = true
			}
		}
	}
	return hasOpened
}

func (s *Store) scan(ctx context.Context, follow []string, limit quota) (*findings, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit.listing, limit.exceeded())
	defer cancel()
	sc := scanner{findings: findings{began: time.Now(), closed: map[string]Mode{}, Extras: newExtras()}, workspace: s.Workspace, ignored: s.ignored}
	if _, err := os.Lstat(s.Workspace); errors.Is(err, fs.ErrNotExist) {
		return &sc.findings, nil
	}
	sc.ahead = s.startReadingAhead()
	var l listing
	err := s.list(ctx, &l, "")
	sc.mark(l.paths, follow)
	sc.ahead.readers.Wait()
	if err != nil {
		return nil, err
	}
	if len(l.paths) > limit.files {
		return nil, limit.exceeded()
	}
	sc.own, _ = filepath.Rel(s.Workspace, disk.Physical(string(s.stateDir)))
	if err := sc.walk(""); err != nil {
		return nil, err
	}
	if sc.bytes > limit.bytes {
		return nil, limit.exceeded()
	}
	sc.Remarks = l.remarks
	for _, repository := range l.repositories {
		sc.Repositories[repository] = s.git.Branches(gitrepo.Open(filepath.Join(s.Workspace, repository)))
	}
	return &sc.findings, nil
}

func (sc *scanner) mark(lists ...[]string) {
	sc.listed = make(map[string]bool, len(lists[0]))
	sc.files = make([]file, 0, len(lists[0]))
	for _, paths := range lists {
		for _, path := range paths {
			if sc.listed[path] {
				continue
			}
			sc.listed[path] = true
			for dir, _ := split(path); dir != ""; dir, _ = split(dir) {
				if _, known := sc.listed[dir]; known {
					break
				}
				sc.listed[dir] = false
			}
		}
	}
}

// walk takes in a folder in which git has listed something.
func (sc *scanner) walk(dirPath string) error {
	content, err := sc.ahead.contentOf(sc.workspace, dirPath)
	if err != nil {
		return err
	}
	for _, inner := range content {
		name := inner.name
		path := inner.path
		st := inner.stamp
		err := inner.err
		if name == unfinishedName || strings.EqualFold(name, ".git") {
			continue
		}
		isListed, leadsToListed := sc.listed[path]
		switch {
		case disk.IsMissing(err):
		case err != nil:
			sc.Skipped[path] = err.Error()
		case path == sc.own:
			sc.Unheld[path] = true
		case st.Mode.IsFolder() && leadsToListed:
			sc.noteHeld(path, st, toReadFolder)
			sc.descend(path, st.Mode)
		case st.Mode.IsFolder():
			sc.takeUnlisted(path, st)
		case !isListed || (!st.Mode.isFile() && !st.Mode.isLink()):
			sc.leaveOut(path, st)
		case st.Size > MaxFile:
			sc.Skipped[path] = "larger than 256 MiB"
		default:
			sc.noteHeld(path, st, toReadFile)
			sc.files = append(sc.files, file{path, st})
			sc.bytes += st.Size
		}
	}
	return nil
}

// noteHeld notes whether something to hold lacks the permissions that are needed, and whether it was ignored in another place.
func (sc *scanner) noteHeld(path string, st stamp, needed Mode) {
	if st.Mode&needed != needed {
		sc.closed[path] = needed
	}
	if origin := sc.ignored[st.identity()]; origin != "" && origin != path {
		sc.Moved[path] = origin
	}
}

// leaveOut is for a file, or a folder with all that is below it.
func (sc *scanner) leaveOut(path string, st stamp) {
	sc.Unheld[path] = true
	sc.ignored[st.identity()] = path
}

func (sc *scanner) descend(path string, mode Mode) {
	if err := sc.walk(path); err != nil {
		sc.Skipped[path] = disk.Cause(err)
		return
	}
	sc.Modes[path] = mode
}

// takeUnlisted takes in a folder in which git lists nothing. Such a folder is held only if
// there is no file below it. Otherwise its entries are named as left out, so that
// a file which appears among them later is known to be new.
func (sc *scanner) takeUnlisted(path string, st stamp) {
	parent, _, err := openParent(sc.workspace, path)
	if err != nil {
		sc.leaveOut(path, st)
		return
	}
	defer parent.Close()
	entries := map[string]stamp{path: st}
	isComplete := survey(parent, path, entries)
	if !isComplete {
		sc.leaveOut(path, st)
		return
	}
	hasFiles := false
	for _, st := range entries {
		hasFiles = hasFiles || !st.Mode.IsFolder()
	}
	for entry, st := range entries {
		switch {
		case !hasFiles:
			sc.Modes[entry] = st.Mode
		case st.Mode.IsFolder():
			sc.Unheld[entry] = false
		default:
			sc.leaveOut(entry, st)
		}
	}
}

// survey adds all that is below a folder to entries. It returns false if that is too much, or cannot be read.
func survey(parent folder, path string, entries map[string]stamp) bool {
	_, name := split(path)
	dir, err := parent.enter(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(maxUnlisted)
	if len(entries)+len(names) > maxUnlisted {
		return false
	}
	for _, name := range names {
		st, err := dir.stamp(name)
		entries[join(path, name)] = st
		if err != nil || name == ".git" {
			return false
		}
		if st.Mode.IsFolder() && !survey(dir, join(path, name), entries) {
			return false
		}
	}
	return true
}

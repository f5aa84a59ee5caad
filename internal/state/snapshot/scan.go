package snapshot

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/gitrepo"
)

// maxUnlisted is how many entries are looked at below a folder in which git lists
// nothing. A folder with more, such as node_modules, is left out as a whole.
const maxUnlisted = 100

// findings are what is in the workspace at one time, apart from the files' contents.
type findings struct {
	began time.Time
	files []file
	bytes int64
	Extras
}

// scanner sorts all that is in the workspace into what is held and what is left out.
type scanner struct {
	findings
	// listed is true for each file to hold, and false for each folder above one.
	listed map[string]bool
	// own is the state folder's path within the workspace, if it is there.
	own string
}

func (s *Store) scan(ctx context.Context, follow []string) (*findings, error) {
	limit := repositoryQuota
	if gitrepo.Open(s.Workspace).Dir == "" {
		limit = folderQuota
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit.listing, limit.exceeded())
	defer cancel()
	sc := scanner{findings: findings{began: time.Now(), Extras: newExtras()}}
	var l listing
	if err := s.list(ctx, &l, ""); err != nil {
		return nil, err
	}
	if len(l.paths) > limit.files {
		return nil, limit.exceeded()
	}
	sc.mark(l.paths, follow)
	sc.own, _ = filepath.Rel(s.Workspace, disk.Physical(string(s.stateDir)))
	root, err := openFolder(s.Workspace, "", false)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := sc.walk(root, ""); err != nil {
		return nil, err
	}
	if sc.bytes > limit.bytes {
		return nil, limit.exceeded()
	}
	sc.Remarks = l.remarks
	for _, repository := range l.repositories {
		sc.Repositories[repository] = gitrepo.Open(filepath.Join(s.Workspace, repository)).Branches()
	}
	return &sc.findings, nil
}

func (sc *scanner) mark(lists ...[]string) {
	sc.listed = make(map[string]bool, len(lists[0]))
	sc.files = make([]file, 0, len(lists[0]))
	for _, paths := range lists {
		for _, path := range paths {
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
func (sc *scanner) walk(dir folder, dirPath string) error {
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		path := join(dirPath, name)
		if name == unfinishedName || strings.EqualFold(name, ".git") {
			continue
		}
		st, err := dir.stamp(name)
		isListed, leadsToListed := sc.listed[path]
		switch {
		case disk.IsMissing(err):
		case err != nil:
			sc.Skipped[path] = err.Error()
		case path == sc.own:
			sc.Unheld[path] = true
		case st.Mode.IsFolder() && leadsToListed:
			sc.descend(dir, path, st.Mode)
		case st.Mode.IsFolder():
			sc.takeUnlisted(dir, path, st.Mode)
		case !isListed || !st.Mode.isFile() && !st.Mode.isLink():
			sc.Unheld[path] = true
		case st.Size > MaxFile:
			sc.Skipped[path] = "larger than 256 MiB"
		default:
			sc.files = append(sc.files, file{path, st})
			sc.bytes += st.Size
		}
	}
	return nil
}

func (sc *scanner) descend(parent folder, path string, mode Mode) {
	_, name := split(path)
	dir, err := parent.enter(name)
	if err == nil {
		defer dir.Close()
		err = sc.walk(dir, path)
	}
	if err != nil {
		sc.Skipped[path] = disk.Cause(err)
		return
	}
	sc.Modes[path] = mode
}

// takeUnlisted takes in a folder in which git lists nothing. Such a folder is held only if
// there is no file below it. Otherwise its entries are named as left out, so that
// a file which appears among them later is known to be new.
func (sc *scanner) takeUnlisted(parent folder, path string, mode Mode) {
	entries := map[string]Mode{path: mode}
	isComplete := survey(parent, path, entries)
	if !isComplete {
		sc.Unheld[path] = true
		return
	}
	hasFiles := false
	for _, mode := range entries {
		hasFiles = hasFiles || !mode.IsFolder()
	}
	for entry, mode := range entries {
		if hasFiles {
			sc.Unheld[entry] = !mode.IsFolder()
		} else {
			sc.Modes[entry] = mode
		}
	}
}

// survey adds all that is below a folder to entries. It returns false if that is too much, or cannot be read.
func survey(parent folder, path string, entries map[string]Mode) bool {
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
		entries[join(path, name)] = st.Mode
		if err != nil || name == ".git" || st.Mode.IsFolder() && !survey(dir, join(path, name), entries) {
			return false
		}
	}
	return true
}

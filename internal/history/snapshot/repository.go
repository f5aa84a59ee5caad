package snapshot

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

const (
	maxRepositories = 200
	// maxObjectsCopied bounds a repository's object files where they cannot be linked, as from another disk.
	maxObjectsCopied = 2 << 30
	// maxCopiedAnew is how many files that git no longer tracks are copied, to let go of git's old object files.
	maxCopiedAnew = 1000
)

// Repository is git's state for one work tree: the workspace's own, a submodule's, or that of any other within it.
type Repository struct {
	// Tree, Dir and Common are the paths of the work tree and of the folders of [gitrepo.Repository].
	Tree, Dir, Common string
	// Identity is Common's. It tells a repository from a new one in its place.
	Identity Identity
	IDLength int
	gitrepo.References
	// Index is a digest of what is staged, which unlike git's file stays the same when that is only refreshed.
	Index string
	// Changed is when a reference last changed, in nanoseconds.
	Changed int64
	// ReferencesStamp and IndexStamp say whether git must be asked again.
	ReferencesStamp string
	IndexStamp      Stamp
}

func (s *Snapshot) repositoryOf(tree string) *Repository {
	if at := slices.IndexFunc(s.Repositories, func(r Repository) bool { return r.Tree == tree }); at >= 0 {
		return &s.Repositories[at]
	}
	return nil
}

func (r *Repository) isLinkedWorktree() bool { return r.Dir != r.Common }

// referenceNames are those in a git directory that hold references. derivedNames are
// those that git writes by itself, or that are compared by what they mean.
var (
	referenceNames = []string{"HEAD", "refs", "logs", "packed-refs", "reftable"}
	derivedNames   = []string{
		"objects", "index", "sharedindex.*", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "gc.*", "*.lock",
		"worktrees", "rr-cache", "fsmonitor*", "gitk.cache",
	}
)

// nameOf returns the entry of the git directory that a path is, or lies below; "" if there is none.
func (r *Repository) nameOf(path string) string {
	for _, dir := range []string{r.Dir, r.Common} {
		if rest, isIn := strings.CutPrefix(path, dir+"/"); isIn {
			name, _, _ := strings.Cut(rest, "/")
			return name
		}
	}
	return ""
}

// manages reports whether a path is left to git for as long as the repository lasts. Those that are not, such as
// the configuration and the hooks, are put back like any file. But a linked worktree shares them with the others.
func (r *Repository) manages(path string) bool {
	name := r.nameOf(path)
	isShared := r.isLinkedWorktree() && isAbsolute(path) && !isWithin(path, r.Dir)
	isDerived := slices.ContainsFunc(derivedNames, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name)
		return matches
	})
	holdsReferences := slices.Contains(referenceNames, name) || path == r.Common+"/info/refs"
	return isShared || isDerived || holdsReferences
}

// outsideGitDir returns the workspace's git directory if that lies elsewhere, as a linked worktree's does.
func (t *taking) outsideGitDir() string {
	common := gitrepo.Open(t.Workspace).Common
	if path := t.pathOf(common); common != "" && isAbsolute(path) && gitrepo.IsGitDir(common) {
		return path
	}
	return ""
}

// readRepositories finds each work tree, reads its state, and holds by git's objects all the files that it can.
func (t *taking) readRepositories() {
	for i := range t.Entries {
		if tree, name := split(t.Entries[i].Path); name == ".git" && !isGits(tree) && len(t.Repositories) < maxRepositories {
			if r, ok := t.readRepository(tree); ok {
				t.Repositories = append(t.Repositories, r)
			}
		}
	}
	slices.SortFunc(t.Repositories, func(a, b Repository) int { return comparePaths(a.Tree, b.Tree) })
	holdsAllObjects := true
	for i := range t.Repositories {
		r := &t.Repositories[i]
		holdsAllObjects = t.holdObjects(r) && holdsAllObjects
		if t.hasSameIndex(r.Tree) {
			r.Index = t.previous.repositoryOf(r.Tree).Index
			r.IndexStamp = t.previous.repositoryOf(r.Tree).IndexStamp
		} else {
			t.applyIndex(r)
		}
	}
	t.settleUntracked(holdsAllObjects)
}

func (t *taking) readRepository(tree string) (r Repository, ok bool) {
	repository := gitrepo.Open(t.absolute(tree))
	r = Repository{Tree: tree, Dir: t.pathOf(repository.Dir), Common: t.pathOf(repository.Common)}
	common := t.at(r.Common)
	if repository.Dir == "" || !common.isHeld() {
		return r, false
	}
	r.Identity = common.identity()
	stamps := sha256.New()
	isSettled := true
	for _, e := range below(t.Entries, r.Common) {
		_, name := split(e.Path)
		if slices.Contains(referenceNames, r.nameOf(e.Path)) || name == "HEAD" { // which may be another worktree's
			fmt.Fprint(stamps, e.Path, e.Stamp)
			isSettled = isSettled && !e.Unsettled
			r.Changed = max(r.Changed, e.Changed)
		}
	}
	if isSettled {
		r.ReferencesStamp = idOf(stamps)
	}
	old := t.previous.repositoryOf(tree)
	isKnown := isSettled && old != nil && old.ReferencesStamp == r.ReferencesStamp
	if isKnown && gitrepo.IsGitDir(repository.Common) {
		r.References = old.References
		return r, true
	}
	var err error
	r.References, err = t.git.References(t.ctx, repository)
	return r, err == nil
}

// objectName returns the name in the store for one of git's object files, which is a loose
// object, a pack or a pack's index, and the length of its ids. It returns "" for any other file.
func objectName(path string) (name string, idLength int) {
	dir, file := split(path)
	_, folder := split(dir)
	id := folder + file
	if folder == "pack" {
		id = strings.TrimSuffix(strings.TrimSuffix(file[strings.LastIndexByte(file, '-')+1:], ".pack"), ".idx")
	}
	hasLengthOfID := len(id) == 2*sha1.Size || len(id) == 2*sha256.Size
	if !hasLengthOfID || strings.Trim(id, "0123456789abcdef") != "" || strings.HasPrefix(file, ".") {
		return "", 0
	}
	return join(gitDirFor(len(id)), "objects/"+folder+"/"+file), len(id)
}

// holdObjects links a repository's object files into the store, where they outlast `git gc` and `rm -rf .git`.
// It reports whether it holds them all.
func (t *taking) holdObjects(r *Repository) bool {
	var objects []*Entry
	var size int64
	entries := below(t.Entries, r.Common+"/objects")
	for i := range entries {
		e := &entries[i]
		if name, idLength := objectName(e.Path); name != "" && e.Mode.isFile() {
			r.IDLength = idLength
			size += e.Size
			objects = append(objects, e)
		}
	}
	if gitDirFor(r.IDLength) != "" {
		_ = makeGitDir(t.path(sha256Folder), "sha256") // without it the files are copied
	}
	inParallel(len(objects), func(i int) {
		if t.ctx.Err() == nil {
			t.holdObject(objects[i], size <= maxObjectsCopied)
		}
	})
	return !slices.ContainsFunc(objects, func(e *Entry) bool { return e.Held != gitObject })
}

func (t *taking) holdObject(e *Entry, mayCopy bool) {
	name, _ := objectName(e.Path)
	// The link changes the file's count and time, and git touches an object that it would have written.
	*e = Entry{Path: e.Path, Held: gitObject, Blob: name, Stamp: Stamp{Mode: e.Mode, Size: e.Size, Inode: e.Inode, Born: e.Born, Owner: e.Owner, Group: e.Group}}
	if e.Mode&toReadFile == 0 {
		_ = os.Chmod(t.path(name), 0o444) // a `chmod -R` in the workspace has reached the store
	}
	if t.previous.at(e.Path).Blob == name {
		return
	}
	if err := t.linkObject(*e, mayCopy); err != nil {
		e.Held = notHeld
		e.Blob = ""
		e.Why = "git's objects could not be linked or copied into the store"
	}
}

func (t *taking) linkObject(e Entry, mayCopy bool) error {
	dir, name, err := openParent(t.Workspace, e.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	link := func() error { return unix.Linkat(dir.fd(), name, unix.AT_FDCWD, t.path(e.Blob), 0) }
	if link() == nil || t.has(e) {
		return nil
	}
	_ = os.Remove(t.path(e.Blob))
	_ = os.MkdirAll(filepath.Dir(t.path(e.Blob)), 0o700)
	if err := link(); err == nil || !mayCopy {
		return err
	}
	f, err := dir.open(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	t.bytesCopied.Add(e.Size)
	return t.putFrom(e.Blob, f)
}

// index is what is staged in one work tree.
type index struct {
	gitrepo.Index
	// stamp is that of git's file, before it was read.
	stamp Stamp
}

func (t *taking) stampOfIndex(tree string) Stamp {
	dir := gitrepo.Open(t.absolute(tree)).Dir
	if dir == "" {
		return Stamp{}
	}
	return stampAt(t.Workspace, t.pathOf(dir)+"/index")
}

// hasSameIndex reports whether what the previous snapshot knew of a work tree's index still holds.
func (t *taking) hasSameIndex(tree string) bool {
	old := t.previous.repositoryOf(tree)
	return old != nil && old.IndexStamp != Stamp{} && old.IndexStamp == t.stampOfIndex(tree)
}

// indexOf has git list a work tree's index, once. It is empty if git cannot.
func (t *taking) indexOf(tree string) index {
	read, _ := t.indexes.LoadOrStore(tree, sync.OnceValue(func() index {
		repository := gitrepo.Open(t.absolute(tree))
		listed := index{stamp: t.stampOfIndex(tree)}
		if listed.stamp != (Stamp{}) {
			listed.Index = t.git.Index(t.ctx, repository, t.absolute(tree))
		}
		return listed
	}))
	return read.(func() index)()
}

// isTrackedFolder reports whether git tracks anything in a folder, and notes that in its entry.
func (t *taking) isTrackedFolder(e *Entry) bool {
	above, _ := split(e.Path)
	tree := t.pathOf(gitrepo.Root(t.absolute(above)))
	if isAbsolute(tree) {
		return false
	}
	if old := t.previous.at(e.Path); (old.Tracked || old.Why != "") && t.hasSameIndex(tree) {
		e.Tracked = old.Tracked
	} else {
		e.Tracked = t.indexOf(tree).HasBelow(strings.TrimPrefix(e.Path, join(tree, "")))
	}
	return e.Tracked
}

// eachOwn calls do with each of a work tree's entries that is not another's, and its path in that tree.
func (t *taking) eachOwn(tree string, do func(e *Entry, path string)) {
	prefix := join(tree, "")
	for entries := below(t.Entries, tree); len(entries) > 0; entries = entries[1:] {
		e := &entries[0]
		_, name := split(e.Path)
		if name != ".git" {
			do(e, e.Path[len(prefix):])
		}
		if e.Mode.IsFolder() && (name == ".git" || t.repositoryOf(e.Path) != nil) {
			entries = entries[len(below(entries, e.Path)):]
		}
	}
}

// applyIndex marks the tracked files, and holds each by its blob if that has the very bytes which are on disk.
// It has not if the file has changed since git read it, or if git changed it on the way in.
func (t *taking) applyIndex(r *Repository) {
	listed := t.indexOf(r.Tree)
	r.Index = listed.Digest
	if listed.stamp.isSettled(t.began) {
		r.IndexStamp = listed.stamp
	}
	var clean []*Entry
	var ids []string
	t.eachOwn(r.Tree, func(e *Entry, path string) {
		if !e.isContent() {
			return
		}
		staged := listed.Find(path)
		e.Tracked = staged != nil
		if e.Tracked && e.Held == inGit && e.Blob != staged.ID {
			e.Held = notHeld
			e.Blob = ""
		}
		// git itself distrusts a file that is no older than the index.
		mayBeClean := e.Tracked && !e.Unsettled && e.Changed < listed.stamp.Modified
		if mayBeClean && !e.isHeld() && staged.Describes(e.Inode, e.Modified, e.Changed) {
			clean = append(clean, e)
			ids = append(ids, staged.ID)
		}
	})
	// A change of line ends changes the size, and a blob that the store lacks has none.
	for i, size := range t.git.Sizes(t.ctx, t.path(gitDirFor(r.IDLength)), ids) {
		if size == clean[i].Size {
			clean[i].Held = inGit
			clean[i].Blob = ids[i]
		}
	}
}

// settleUntracked sees to the files that are held by a blob which git may drop, since it no longer tracks them.
func (t *taking) settleUntracked(holdsAllObjects bool) {
	for _, old := range t.previous.Repositories {
		if t.repositoryOf(old.Tree) == nil {
			t.eachOwn(old.Tree, func(e *Entry, _ string) { e.Tracked = false })
		}
	}
	var untracked []*Entry
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Held == inGit && !e.Tracked {
			untracked = append(untracked, e)
		}
	}
	if len(untracked) > maxCopiedAnew || !holdsAllObjects {
		t.Borrowed = t.previous.objectFiles()
		return
	}
	for _, e := range untracked {
		e.Held = notHeld
		e.Blob = ""
	}
}

// markIgnored asks git which of the untracked entries it ignores: only the unseen ones, if the rules are as they were.
func (t *taking) markIgnored(unseen []*Entry) {
	asksAll := t.latest == nil || !slices.Equal(t.ignoreRules(), t.previous.ignoreRules())
	if !asksAll && len(unseen) == 0 {
		return
	}
	trees := []string{""}
	for _, r := range t.Repositories {
		trees = append(trees, r.Tree)
	}
	for _, tree := range slices.Compact(trees) {
		var asked []*Entry
		var paths []string
		t.eachOwn(tree, func(e *Entry, path string) {
			isWorkedIn := e.Path == t.workingPath
			if e.Tracked || (e.Mode.IsFolder() && !isWorkedIn) {
				e.Ignored = false
				return
			}
			if _, isUnseen := slices.BinarySearchFunc(unseen, e.Path, func(u *Entry, path string) int { return comparePaths(u.Path, path) }); asksAll || isUnseen {
				asked = append(asked, e)
				paths = append(paths, path)
			}
		})
		gitDir := t.folder
		if r := t.repositoryOf(tree); r != nil {
			gitDir = t.absolute(r.Dir)
		}
		for i, isIgnored := range t.git.Ignores(t.ctx, gitDir, t.absolute(tree), paths) {
			asked[i].Ignored = isIgnored
		}
	}
}

// ignoreRules returns the stamps of all that bears on what git ignores, within the workspace.
func (s *Snapshot) ignoreRules() (stamps []Stamp) {
	for i := range s.Entries {
		if e := &s.Entries[i]; strings.HasSuffix(e.Path, ".gitignore") || strings.HasSuffix(e.Path, "/info/exclude") {
			stamps = append(stamps, e.Stamp)
		}
	}
	for _, r := range s.Repositories {
		stamps = append(stamps, r.IndexStamp)
	}
	return stamps
}

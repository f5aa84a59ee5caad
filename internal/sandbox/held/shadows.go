package held

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

const (
	// Copies is where the view shows the folder of the private copies.
	Copies = mounts.Own + "/copies"
	// Sealed is where it shows those that only the guard writes.
	Sealed = mounts.Own + "/sealed"
	// linkSuffix, after the name of a copy, is the name of a link to it.
	linkSuffix = ".link"
	// maxShadows bounds the mounts. Further files are watched.
	maxShadows = 1024
	// returnTakes is how long after its removal from outside a file is still taken for the user's, as after a checkout.
	returnTakes = time.Second
	// manifest lists a session's shadows, so that a later session can look into them if this one is killed.
	manifest = "shadows.json"
)

// Shadow is what the session has in the place of a file or a folder.
type Shadow struct {
	Path string
	// Copy is the private file, or a folder with the files that were written below Path.
	Copy     string
	IsFolder bool
	// Base is what a file's Copy began as, and Bases has that for the files that were put into a folder's.
	Base  Version
	Bases map[string]Version
	// Only has globs of the names in a folder that count, if not all do. Ignored are paths in it that do not.
	Only, Ignored []string
	// Preferences are the keys in its settings files that run nothing.
	Preferences [][]string
	// IsStub says that the file at Path is only there to be mounted on.
	IsStub bool

	// cover is how a file's Copy is mounted.
	cover mounts.Cover
	// file and parent are what was at Path, and above it, when that was mounted on.
	file, parent fs.FileInfo
	goneAt       time.Time
	// movesTo is where a layer will be if the rename of a folder above it succeeds.
	movesTo string
	// seen has what the last look found, by the path of the copy.
	seen map[string]Version
}

func stub() Version { return Version{Exists: true, Mode: 0o644, Data: []byte("{}\n")} }

// CopiesIn returns the folder of the private copies, in a session's.
func CopiesIn(session string) string { return filepath.Join(session, "copies") }

// SealedIn returns the folder of those that only the guard writes.
func SealedIn(session string) string { return filepath.Join(session, "sealed") }

// Add has the guard look after a shadow that the caller has mounted.
func (g *Guard) Add(s *Shadow) {
	s.seen = map[string]Version{}
	g.shadows = append(g.shadows, s)
}

func (g *Guard) shadowOf(path string) *Shadow {
	for _, s := range g.shadows {
		if s.file != nil && isWithin(s.Path, path) {
			return s
		}
	}
	return nil
}

// Layer returns the entry that shows a folder, and holds back what is written to it.
func (g *Guard) Layer(path string, ignored ...string) mounts.Entry {
	layer := filepath.Join(g.Session, "layers", strconv.Itoa(len(g.shadows)))
	g.Add(&Shadow{Path: path, Copy: mounts.Upper(layer), IsFolder: true, Ignored: ignored})
	return mounts.Entry{Kind: mounts.Layered, Path: path, Layer: layer}
}

// shadowFolder and shadowFile put a shadow of a project's path into the layout.
func (g *Guard) shadowFolder(path string) {
	g.Layout.Entries = append(g.Layout.Entries, g.Layer(path))
	g.noteMounted(g.shadows[len(g.shadows)-1])
}

func (g *Guard) shadowFile(path string, contents Version) (*Shadow, error) {
	name := strconv.Itoa(len(g.shadows))
	s := &Shadow{Path: path, Copy: filepath.Join(CopiesIn(g.Session), name), Base: contents, cover: mounts.Cover{Path: path, With: Copies + "/" + name}}
	if g.isLoaded(path) {
		s.Copy = filepath.Join(SealedIn(g.Session), name)
		s.cover = mounts.Cover{Path: path, With: Sealed + "/" + name, IsReadOnly: true}
	}
	err := write(s.Copy, contents)
	if err == nil && g.isGitConfig(path) && !g.Nests {
		// git replaces the file, which a mount forbids. It follows a link, and replaces the copy.
		err = os.Symlink(s.cover.With, s.Copy+linkSuffix)
		s.cover.With += linkSuffix
	}
	if err != nil {
		return nil, err
	}
	g.Add(s)
	s.seen[s.Copy] = contents
	g.noteMounted(s)
	return s, nil
}

func (g *Guard) noteMounted(s *Shadow) {
	s.file, _ = os.Lstat(s.Path)
	s.parent, _ = os.Lstat(filepath.Dir(s.Path))
}

// pinFolderOf keeps .git and its like from being moved aside, with the shadows in it.
func (g *Guard) pinFolderOf(path string) {
	dir := filepath.Dir(path)
	if slices.Contains(g.Tops, filepath.Dir(dir)) && g.Guards(dir) && !slices.Contains(g.Layout.Pinned, dir) {
		g.Layout.Pinned = append(g.Layout.Pinned, dir)
	}
}

// shadowLater lets the session go on with a file that it has written and that is held back: one that
// the agent has saved, or one of the user's that it has made anew. was is what stays outside.
func (g *Guard) shadowLater(path string, was, contents Version) error {
	outside := was
	if !was.Exists {
		outside = stub()
	}
	if err := write(path, outside); err != nil {
		return err
	}
	s, err := g.shadowFile(path, contents)
	if err != nil {
		return err
	}
	s.Base = was
	s.IsStub = !was.Exists
	delete(s.seen, s.Copy)
	delete(g.accepted, path)
	g.saveManifest()
	g.lookInto(s)
	return g.Cover(s.cover)
}

// rewrite gives a file's copy other contents, where it is.
func (s *Shadow) rewrite(v Version) error {
	folder, err := openFolder(filepath.Dir(s.Copy), toWrite)
	if err != nil {
		return err
	}
	defer folder.Close()
	name := filepath.Base(s.Copy)
	return cmp.Or(folder.Chmod(name, 0o600), overwrite(s.Copy, v.Data), folder.Chmod(name, v.Mode.Perm()))
}

// followOutside takes in what has become of the real file. The session cannot have changed it, unless by moving a folder above it.
// It reports whether the shadow still stands.
func (g *Guard) followOutside(s *Shadow) bool {
	file, _ := os.Lstat(s.Path)
	parent, _ := os.Lstat(filepath.Dir(s.Path))
	if file == nil && s.goneAt.IsZero() {
		s.goneAt = time.Now()
	}
	staysGone := !s.goneAt.IsZero() && time.Since(s.goneAt) > returnTakes
	if parent == nil || !os.SameFile(parent, s.parent) || staysGone {
		s.file = nil
		return false
	}
	if file == nil {
		return true
	}
	isReplaced := !os.SameFile(file, s.file) || !s.goneAt.IsZero()
	s.goneAt = time.Time{}
	s.file = file
	now := read(s.Path)
	if isReplaced && !g.coverAgain(s, now) {
		s.file = nil
		g.learn(s.Path)
		return false
	}
	isStill := now.equals(s.Base) || (s.IsStub && now.equals(stub()))
	if !s.IsFolder && !isStill {
		g.passIn(s, now)
	}
	return true
}

// coverAgain makes the mount that the kernel has dropped, and reports whether it could.
func (g *Guard) coverAgain(s *Shadow, now Version) bool {
	if s.IsFolder || !now.isFile() {
		return false
	}
	return g.Cover == nil || g.Cover(s.cover) == nil // with no Cover, the session is over
}

// passIn shows the session a change from outside, unless that would undo one of its own.
func (g *Guard) passIn(s *Shadow, now Version) {
	s.IsStub = false
	private := read(s.Copy)
	joined := now.Data
	ok := private.equals(s.Base) || private.equals(now)
	if !ok && g.isGitConfig(s.Path) {
		joined, ok = applyGitChanges(g.git, s.Base.Data, now.Data, private.Data, anySetting, g.Session)
	}
	if ok && overwrite(s.Copy, joined) == nil {
		s.Base = now
		delete(s.seen, s.Copy)
	}
}

// lookInto carries out or holds back what the session has written to a shadow.
func (g *Guard) lookInto(s *Shadow) {
	if !s.IsFolder {
		g.settle(s, s.Path, s.Copy, s.Base)
		return
	}
	for _, entry := range list(s.Copy) {
		isNamed := func(glob string) bool {
			matches, _ := filepath.Match(glob, entry.Name())
			return matches
		}
		switch {
		case s.Only != nil && !slices.ContainsFunc(s.Only, isNamed):
		case entry.IsDir():
			eachFile(s.Copy, entry.Name(), func(inner string) { g.settleInFolder(s, inner) })
		default:
			g.settleInFolder(s, entry.Name())
		}
	}
}

func (g *Guard) settleInFolder(s *Shadow, inner string) {
	if isWithinAny(s.Ignored, inner) || strings.HasSuffix(inner, ".sample") {
		return
	}
	path := filepath.Join(s.Path, inner)
	base, wasCopied := s.Bases[inner]
	if !wasCopied {
		base = read(path)
	} else if base.isFile() {
		path = disk.Physical(path) // as a dotfile manager links it
	}
	g.settle(s, path, filepath.Join(s.Copy, inner), base)
}

// settle deals with one private file, if it has changed since the last look.
func (g *Guard) settle(s *Shadow, path, private string, base Version) {
	wanted := read(private)
	if wanted.Mode&fs.ModeCharDevice != 0 { // a layer's mark of a removal
		wanted = Version{}
	}
	if seen, ok := s.seen[private]; ok && seen.equals(wanted) {
		return
	}
	s.seen[private] = wanted
	g.noteDefinition(path, base, wanted)
	id := g.Session + " " + path
	now := read(path)
	isSettled := wanted.equals(base) || wanted.equals(now)
	switch {
	case isSettled:
	case g.isGitConfig(path) && wanted.isFile() && now.isFile():
		isSettled = g.carryGit(s, wanted, now)
		base = s.Base
	case s.Preferences != nil && onlyPreferencesDiffer(path, base, wanted, s.Preferences):
		isSettled = true
		g.carryPreferences(path, base, wanted, now)
		s.Bases[strings.TrimPrefix(private, s.Copy+"/")] = wanted
		g.saveManifest()
	}
	if isSettled {
		g.release(id)
	} else {
		_ = g.hold(id, path, private, base, wanted) // the copy stays
	}
}

// carryPreferences gives up where the user has changed the file meanwhile, and the two cannot be joined.
func (g *Guard) carryPreferences(path string, base, wanted, now Version) {
	ok := now.equals(base)
	if !ok {
		wanted.Data, ok = join(path, base, wanted, now, g.Session)
	}
	if ok {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = write(path, wanted) // a preference is not worth a failure
	}
}

// carryGit makes the harmless changes in the real configuration, and reports whether that was all.
func (g *Guard) carryGit(s *Shadow, wanted, now Version) (isWhole bool) {
	carried, isWhole := applyGitChanges(g.git, s.Base.Data, wanted.Data, now.Data, g.harmlessGit(s.Path), g.Session)
	if string(carried) == string(now.Data) {
		return isWhole
	}
	if s.file == nil || overwrite(s.Path, carried) != nil { // the path may be another repository's by now
		return false
	}
	if now.equals(s.Base) {
		s.Base.Data = carried
	}
	return isWhole
}

func (g *Guard) saveManifest() {
	text, _ := json.Marshal(g.shadows)
	_ = disk.WriteFile(filepath.Join(g.Session, manifest), text) // only a killed session would miss it
}

// concludeShadows takes the last look, and removes the stubs.
func (g *Guard) concludeShadows() {
	for _, s := range g.shadows {
		g.lookInto(s)
		if s.IsStub && read(s.Path).equals(stub()) {
			_ = write(s.Path, Version{})
			_ = os.Remove(filepath.Dir(s.Path)) // if it is empty
		}
	}
}

// HasBegun reports whether a session has been started from this folder.
func HasBegun(session string) bool { return disk.Exists(filepath.Join(session, manifest)) }

// Recover holds back what a session that was killed has left in its folder. It returns an error if something could not be kept.
func Recover(session string, store Store) error {
	g := &Guard{Config: Config{Session: session, Store: store}, held: map[string]Change{}}
	text, _ := os.ReadFile(filepath.Join(session, manifest))
	var shadows []*Shadow
	_ = json.Unmarshal(text, &shadows)
	for _, s := range shadows {
		g.Add(s)
	}
	g.concludeShadows()
	return cmp.Or(g.failures...)
}

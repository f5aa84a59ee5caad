package snapshot

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/testbed"
)

// world is a scratch repository with its store.
type world struct {
	*Store
	t    testing.TB
	home string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t testing.TB, setUp string) *world {
	w := &world{t: t, home: disk.Physical(t.TempDir())}
	must(t, os.Mkdir(w.home+"/work", 0o755))
	w.Store = Open(state.Dir(w.home+"/state"), w.home+"/work", w.env())
	w.sh("git init -q -b main . && git config user.name t && git config user.email t@example.invalid\n" + setUp)
	return w
}

func (w *world) env() []string {
	return []string{"HOME=" + w.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
}

func (w *world) sh(script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.Workspace
	cmd.Env = w.env()
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (w *world) snap() ID {
	w.t.Helper()
	id, err := w.Take(w.t.Context(), "session")
	must(w.t, err)
	return id
}

func (w *world) turn(script string) Span {
	w.t.Helper()
	before := w.snap()
	w.sh(script)
	return Span{before, w.snap()}
}

// plan works as another process would, with a Store of its own.
func (w *world) plan(u Undoing, spans ...Span) Plan {
	w.t.Helper()
	w.Store = Open(w.stateDir, w.Workspace, w.env())
	var err error
	u.Changes, err = w.Changes(w.t.Context(), spans...)
	must(w.t, err)
	plan, err := w.PlanUndo(w.t.Context(), "undo", u)
	must(w.t, err)
	return plan
}

// undo returns the paths that were left.
func (w *world) undo(u Undoing, spans ...Span) (left []string) {
	w.t.Helper()
	plan := w.plan(u, spans...)
	failed, err := w.Apply(w.t.Context(), plan.Steps)
	must(w.t, err)
	for _, l := range append(plan.Left, failed...) {
		left = append(left, l.Path)
	}
	return left
}

// tree describes all that is below a folder, apart from each .git within it.
func tree(t testing.TB, root string) map[string]string {
	all := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		if entry.Name() == ".git" {
			return fs.SkipDir
		}
		info, _ := entry.Info()
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		all[path[len(root)+1:]] = fmt.Sprintf("%v %q", info.Mode(), content)
		return nil
	}))
	return all
}

func (w *world) wantTree(root string, want map[string]string) {
	w.t.Helper()
	got := tree(w.t, root)
	paths := maps.Clone(want)
	maps.Copy(paths, got)
	for path := range paths {
		if got[path] != want[path] {
			w.t.Errorf("%q is %.80s, want %.80s", path, got[path], want[path])
		}
	}
}

func TestAStoreFollowsTheIndexFromOneSnapshotToTheNext(t *testing.T) {
	w := newWorld(t, "echo '*.log' > .gitignore; mkdir d; echo 1 > d/a; echo 1 > d/b.log; git add .")
	index := filepath.Join(w.Workspace, ".git", "index")
	testbed.Eventually(t, "the index to settle", func() bool { return stampOf(index).isSettled(time.Now()) })
	held := func() string {
		w.snap()
		return strings.Join(w.latest.paths(), " ")
	}
	for _, step := range [][2]string{{"", ".gitignore d/a"}, {"echo 1 > d/c", ".gitignore d/a d/c"}, {"git add -f d/b.log", ".gitignore d/a d/b.log d/c"}} {
		w.sh(step[0])
		if got := held(); got != step[1] {
			t.Errorf("after %q: %s", step[0], got)
		}
	}
}

var oddNames = []string{
	"a", "b", "c.txt", "d.txt", "two words", "-rf", "new\nline", `quote"back\slash`, "caf\xe9", "日本", "*", ":(top)x", "tab\tfiles", ".hidden", "nested", "nested",
}

// edit makes random changes. One that the tree's shape does not allow simply fails.
func (w *world) edit(random *rand.Rand, count int) {
	contents := []string{"", "one\ntwo\n", "one\r\ntwo\r\n", "mixed\r\nends\n", "\x00\xff\x01", "$Id$\n"}
	pick := func() string {
		path := w.Workspace
		for range 1 + random.IntN(3) {
			if info, err := os.Lstat(path); err == nil && !info.IsDir() {
				break
			}
			path += "/" + oddNames[random.IntN(len(oddNames))]
		}
		if path == w.Workspace+"/nested" {
			path += "/a"
		}
		return path
	}
	for range count {
		path := pick()
		action := random.IntN(8)
		if info, err := os.Lstat(path); err == nil && ((action < 5 && !info.Mode().IsRegular()) || (action > 2 && action < 6)) {
			disk.RemoveAll(path)
		}
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		switch info, err := os.Lstat(path); {
		case action < 3:
			_ = os.WriteFile(path, []byte(strings.Repeat(contents[random.IntN(len(contents))], 1+random.IntN(3))), 0o644)
		case action == 3:
			_ = os.Symlink([]string{"a", "..", "nowhere", w.home + "/outside"}[random.IntN(4)], path)
		case action == 4:
			_ = os.Mkdir(path, 0o755)
		case action == 6 && err == nil && info.Mode()&fs.ModeSymlink == 0:
			_ = os.Chmod(path, []fs.FileMode{0o700, 0o755, 0o775, 0o750}[random.IntN(4)])
		case action == 7:
			_ = os.Rename(path, pick())
		}
	}
}

func TestUndoRestoresRandomTreesByteForByte(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 18))
			w := newWorld(t, "mkdir ../outside; git config core.autocrlf true; echo '* text=auto ident' > .gitattributes; git init -q nested")
			w.edit(random, 40)
			w.sh("git add -A -- . ':!nested' 2>/dev/null; git commit -qm start")
			w.edit(random, 15)
			start := tree(t, w.Workspace)
			repository := tree(t, w.Workspace+"/.git/.")
			var spans []Span
			for range 1 + random.IntN(3) {
				before := w.snap()
				w.edit(random, 25)
				spans = append(spans, Span{before, w.snap()})
			}
			wrecked := tree(t, w.Workspace)
			beforeUndo := w.snap()

			// An undo that is killed has done some of its steps, and the next does the rest.
			steps := w.plan(Undoing{}, spans...).Steps
			_, err := w.Apply(t.Context(), steps[random.IntN(len(steps)):])
			must(t, err)
			if left := w.undo(Undoing{}, spans...); left != nil {
				t.Errorf("left %q", left)
			}
			w.wantTree(w.Workspace, start)
			w.wantTree(w.Workspace+"/.git/.", repository)
			w.wantTree(w.home+"/outside", map[string]string{})

			if left := w.undo(Undoing{}, Span{beforeUndo, w.snap()}); left != nil {
				t.Errorf("undoing the undo left %q", left)
			}
			w.wantTree(w.Workspace, wrecked)
		})
	}
}

func TestWhatUndoLeaves(t *testing.T) {
	for name, c := range map[string]struct {
		setUp, first, between, second, since string
		force                                bool
		left                                 []string
		// check is a script that must succeed afterwards.
		check string
	}{
		"a file changed since":            {setUp: "echo 1 > f", first: "echo 2 > f", since: "echo 3 > f", left: []string{"f"}, check: "grep 3 f"},
		"the same, with force":            {setUp: "echo 1 > f", first: "echo 2 > f", since: "echo 3 > f", force: true, check: "grep 1 f"},
		"the user's work between turns":   {setUp: "echo 1 > f", first: "echo 2 > f", between: "echo mine > g", second: "rm g", check: "grep 1 f; grep mine g"},
		"the user's edit between two":     {setUp: "echo 1 > f", first: "echo 2 > f", between: "echo mine >> f", second: "echo 3 >> f", left: []string{"f"}, check: "grep mine f"},
		"an ignore rule that was removed": {setUp: "echo .env > .gitignore; echo s > .env", first: "rm .gitignore", force: true, left: []string{".env"}, check: "grep s .env; test -f .gitignore"},
		"a large folder no longer ignored": {
			setUp: "mkdir m; echo '*' > m/.gitignore; touch $(seq -f m/%g 200)", first: "rm m/.gitignore m/[1-9]?*  m/[2-9]", left: []string{"m/1"}, check: "test -f m/1",
		},
		"an ignore rule that was added":   {setUp: "echo 1 > f", first: "echo f > .gitignore; echo 2 > f", check: "grep 1 f; test ! -e .gitignore"},
		"a new file among ignored ones":   {setUp: "echo '*.log' > .gitignore; mkdir d; touch d/a.log", first: "touch d/new", check: "test ! -e d/new; test -f d/a.log"},
		"a new folder with ignored files": {setUp: "echo '*.log' > .gitignore", first: "mkdir d; touch d/new d/a.log", left: []string{"d"}, check: "test ! -e d/new; test -f d/a.log"},
		"a tracked file that is ignored":  {setUp: "echo f > .gitignore; echo 1 > f; git add -f f", first: "rm f", check: "grep 1 f"},
		"the user's own ignore rules": {
			setUp: "git config --global core.excludesFile '~/mine'; echo a > ../mine; echo b > .git/info/exclude", first: "touch a b c", check: "test -f a -a -f b -a ! -e c",
		},
		"a file that was too large": {setUp: "dd if=/dev/null of=big bs=1048576 seek=300", first: "echo small > big", force: true, left: []string{"big"}, check: "grep small big"},
		"a link in a folder's place since": {
			setUp: "mkdir d ../out; echo 1 > d/f; touch d/g", first: "rm d/f", since: "rm -r d; ln -s ../out d", force: true, left: []string{"d/f"}, check: "test ! -e ../out/f",
		},
		"an ignored file that was moved":   {setUp: "echo .env > .gitignore; echo s > .env", first: "mv .env kept", left: []string{"kept"}, check: "grep s kept"},
		"an ignored folder that was moved": {setUp: "echo /m > .gitignore; mkdir m; touch $(seq -f m/%g 200)", first: "mv m n", second: "rm n/[1-9]?* n/[2-9]", left: []string{"n/1", "n"}, check: "test -f n/1"},
		"a moved file, with force":         {setUp: "echo .env > .gitignore; echo s > .env", first: "mv .env kept", force: true, check: "test ! -e kept"},
		"a copy of an ignored file":        {setUp: "echo .env > .gitignore; echo s > .env", first: "cp -p .env copy", check: "test ! -e copy; grep s .env"},
		"a hard link":                      {setUp: "echo 1 > f", first: "echo 2 > ../other; ln -f ../other f", check: "grep 1 f; grep 2 ../other"},
		"a rewritten history":              {setUp: "echo 1 > f; git add f; git commit -qm a", first: "rm -rf f .git; git init -q .", check: "grep 1 f"},
		"a submodule":                      {setUp: "git init -q s; echo 1 > s/f; git -C s add f; git -C s -c user.name=t -c user.email=t@example.invalid commit -qm a; git add s", first: "echo 2 > s/f", check: "grep 1 s/f"},
		"a split index":                    {setUp: "echo 1 > f; git add f; git update-index --split-index", first: "rm f", check: "grep 1 f"},
		"an edit of equal size":            {setUp: "echo 1 > f; touch -t 202001010000 f", first: "echo 2 > f; touch -t 202001010000 f", check: "grep 1 f"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, c.setUp)
			first := w.turn(c.first)
			w.sh(c.between)
			second := w.turn(c.second)
			w.sh(c.since)
			if left := w.undo(Undoing{Force: c.force}, first, second); !slices.Equal(left, c.left) {
				t.Errorf("left %q, want %q", left, c.left)
			}
			w.sh(c.check)
		})
	}
}

func TestNothingOfTheRepositorysRuns(t *testing.T) {
	w := newWorld(t, `echo 1 > f; git add f; echo '* filter=x diff=x' > .gitattributes
		printf '#!/bin/sh\ntouch %s/ran\n' "$HOME" > ../run; chmod +x ../run
		for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external core.pager; do git config $key ~/run; git config --global $key ~/run; done
		for hook in post-index-change reference-transaction post-checkout; do cp ../run .git/hooks/$hook; done`)
	span := w.turn("echo 2 > f")
	changes, err := w.Changes(t.Context(), span)
	must(t, err)
	var patch bytes.Buffer
	must(t, w.Print(t.Context(), &patch, changes, Patch))
	if !strings.Contains(patch.String(), "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-1\n+2\n") {
		t.Errorf("the patch is:\n%s", &patch)
	}
	w.undo(Undoing{}, span)
	w.sh("grep 1 f; test ! -e ../ran")
}

func TestNoLinkIsReadThrough(t *testing.T) {
	w := newWorld(t, "mkdir d ../secret; touch d/key; echo s > ../secret/key; git add d; rm -r d; ln -s ../secret d")
	held, err := w.read(t.Context(), w.snap())
	must(t, err)
	if paths := slices.Collect(maps.Keys(held.entries)); !slices.Equal(paths, []string{"d"}) {
		t.Errorf("holds %q", paths)
	}
}

func TestAFolderThatIsNoRepository(t *testing.T) {
	w := newWorld(t, "rm -rf .git; echo 1 > f")
	w.undo(Undoing{}, w.turn("rm f"))
	w.sh("grep 1 f; for name in a b c; do dd if=/dev/null of=$name bs=1048576 seek=200; done")
	_, err := Open(w.stateDir, w.Workspace, w.env()).Take(t.Context(), "next session")
	if err == nil || !strings.Contains(err.Error(), "20000 files and 512 MiB") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestARepositoryThatLosesItsGitKeepsItsQuota(t *testing.T) {
	usual := folderQuota
	t.Cleanup(func() { folderQuota = usual })
	folderQuota.files = 1
	w := newWorld(t, "echo 1 > f; touch g h")
	w.undo(Undoing{}, w.turn("rm -rf .git f"))
	w.sh("grep 1 f")
}

func TestAWorkspaceThatIsGone(t *testing.T) {
	w := newWorld(t, "mkdir d ../elsewhere; echo 1 > d/f")
	start := tree(t, w.Workspace)
	span := w.turn("cd ..; rm -rf work")

	must(t, os.Symlink("elsewhere", w.Workspace))
	if _, err := w.PlanUndo(t.Context(), "undo", Undoing{}); err == nil || !strings.Contains(err.Error(), "through a link") {
		t.Errorf("with a link in its place: %v", err)
	}
	must(t, os.Remove(w.Workspace))
	w.undo(Undoing{}, span)
	w.wantTree(w.Workspace, start)
}

func TestThePlanRemovesNoFolderInWhichSomethingStays(t *testing.T) {
	w := newWorld(t, "echo '*.log' > .gitignore")
	span := w.turn("mkdir -p a/b edited emptied; touch a/b/x a/b/x.log edited/x emptied/x; git init -q cloned; touch cloned/x")
	w.sh("echo mine > edited/x")
	var removed []string
	for _, step := range w.plan(Undoing{}, span).Steps {
		removed = append(removed, step.Path)
	}
	if want := []string{"a/b/x", "cloned/x", "emptied", "emptied/x"}; !slices.Equal(removed, want) {
		t.Errorf("would remove %q, want %q", removed, want)
	}
}

func TestAnUndoByRootLeavesFilesToTheirOwner(t *testing.T) {
	if os.Geteuid() != superuser {
		t.Skip("needs root")
	}
	w := newWorld(t, "mkdir -p own/d; touch own/edited own/d/deleted; chown -R 4321:4321 own")
	w.undo(Undoing{}, w.turn("echo 2 > own/edited; rm -r own/d"))
	if others := w.sh("test -f own/d/deleted; find own ! -user 4321"); others != "" {
		t.Errorf("taken from their owner:\n%s", others)
	}
}

func TestPrune(t *testing.T) {
	w := newWorld(t, "")
	taken := map[string]ID{}
	for i, owner := range []string{"live", "ancient", "older", "newer"} {
		w.sh("head -c 100000 /dev/urandom > f")
		id, err := w.Take(t.Context(), owner)
		must(t, err)
		taken[owner] = id
		must(t, os.Chtimes(w.git.path(keptRefs+"/"+owner), time.Time{}, time.Now().Add(time.Duration(i-4)*time.Hour)))
	}
	for _, c := range []struct {
		keep Retention
		want string
	}{
		{Retention{Age: 150 * time.Minute, Bytes: 1 << 30}, "live newer older"},
		{Retention{Age: 150 * time.Minute, Bytes: 250_000}, "live newer"},
	} {
		must(t, Prune(t.Context(), w.stateDir, w.env(), c.keep, func(owner string) bool { return owner == "live" }))
		kept := slices.DeleteFunc(slices.Sorted(maps.Keys(taken)), func(owner string) bool {
			_, err := w.read(t.Context(), taken[owner])
			return err != nil
		})
		if strings.Join(kept, " ") != c.want {
			t.Errorf("%+v kept %q", c.keep, kept)
		}
	}
	must(t, Prune(t.Context(), w.stateDir, w.env(), Retention{}, func(string) bool { return false }))
	if disk.Exists(w.git.dir) {
		t.Error("a store that holds nothing remains")
	}
	w.undo(Undoing{}, w.turn("rm f"))
	w.sh("test -s f")
}

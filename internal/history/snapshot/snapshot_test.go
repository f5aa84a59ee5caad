package snapshot

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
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
	// bin, with its colon, goes before PATH.
	bin string
	// left is what the latest undo has left.
	left []Left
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
	must(t, os.WriteFile(w.home+"/.gitconfig", []byte("[user]\nname = t\nemail = t@example.invalid\n[init]\ndefaultBranch = main\n"), 0o600))
	w.sh("git init -q .\n" + setUp)
	return w
}

func (w *world) env() []string {
	return []string{"HOME=" + w.home, "PATH=" + w.bin + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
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

// turn runs a script between two snapshots, as a session's turn.
func (w *world) turn(script string) Span {
	w.t.Helper()
	return w.span(func() { w.sh(script) })
}

func (w *world) span(work func()) Span {
	w.t.Helper()
	w.awaitTick()
	span := Span{Began: time.Now(), Before: w.snap()}
	work()
	span.After = w.snap()
	return span
}

// awaitTick lets the file system's clock pass all that has been written, so that stamps are trusted and files count as old.
func (w *world) awaitTick() {
	now := time.Now()
	testbed.Eventually(w.t, "the clock", func() bool { return time.Since(now) > 2*ClockTick })
}

// plan works as another process would, with a Store of its own.
func (w *world) plan(u Undoing, spans ...Span) Plan {
	w.t.Helper()
	w.Store = Open(w.stateDir, w.Workspace, w.env())
	u.Changes = w.changes(spans...)
	plan, err := w.PlanUndo(w.t.Context(), "undo", u)
	must(w.t, err)
	return plan
}

func (w *world) changes(spans ...Span) *Changes {
	w.t.Helper()
	changes, err := w.Changes(w.t.Context(), spans, nil)
	must(w.t, err)
	return changes
}

// undo returns what was left, and logs why.
func (w *world) undo(u Undoing, spans ...Span) (left []string) {
	w.t.Helper()
	plan := w.plan(u, spans...)
	failed, err := w.Apply(w.t.Context(), plan)
	must(w.t, err)
	w.left = append(plan.Left, failed...)
	for _, l := range w.left {
		w.t.Log("left ", l.Path, ": ", l.Why)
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
		if info.Mode().IsRegular() && info.Size() <= MaxFile {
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

func TestNothingOfTheRepositorysRuns(t *testing.T) {
	w := newWorld(t, `echo 1 > f; git add f; echo '* filter=x diff=x' > .gitattributes
		printf '#!/bin/sh\ntouch %s/ran\n' "$HOME" > ../run; chmod +x ../run
		for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external core.pager; do git config $key ~/run; git config --global $key ~/run; done
		for hook in post-index-change reference-transaction post-checkout; do cp ../run .git/hooks/$hook; done`)
	span := w.turn("echo 2 > f; git -c core.hooksPath=/dev/null -c core.fsmonitor=false update-ref refs/tags/t $(git hash-object -w --no-filters f)")
	var patch bytes.Buffer
	_, err := w.Print(t.Context(), &patch, w.changes(span), nil, Patch)
	must(t, err)
	if !strings.Contains(patch.String(), "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-1\n+2\n") {
		t.Errorf("the patch is:\n%s", &patch)
	}
	w.undo(Undoing{}, span)
	w.sh("grep 1 f; test ! -e ../ran")
}

func TestNoLinkIsReadThrough(t *testing.T) {
	w := newWorld(t, "mkdir d ../secret; touch d/key; echo s > ../secret/key; git add d; rm -r d; ln -s ../secret d")
	w.snap()
	if !w.latest.at("d").Mode.isLink() || w.latest.at("d/key").exists() {
		t.Errorf("holds %+v", w.latest.at("d/key"))
	}
}

func TestTheSmallestFilesAreHeldAndTheOthersAreKnown(t *testing.T) {
	usual := *ignoredBudget
	t.Cleanup(func() { *ignoredBudget = usual })
	ignoredBudget.bytes = 100_000
	w := newWorld(t, "echo /data > .gitignore; mkdir data; seq 10 > data/small; seq 10000 > data/medium; seq 100000 > data/large; echo 1 > notes")
	span := w.turn("rm -r data; echo 2 > notes; seq 100000 > .git/junk; truncate -s 300M huge")
	if lost := w.changes(span).Lost(); len(lost) != 1 || lost[0].Path != "data/large" {
		t.Errorf("lost %+v", lost)
	}
	if left := w.undo(Undoing{Paths: []string{"notes"}}, span); left != nil {
		t.Errorf("left %q", left)
	}
	if left := w.undo(Undoing{}, span); !slices.Equal(left, []string{"data/large", "huge"}) {
		t.Errorf("left %q", left)
	}
	w.sh("grep 1 notes; test -s data/small -a -s data/medium")
}

func TestAFolderWithTooManyFilesIsNeverTakenForUnchanged(t *testing.T) {
	usual := maxBelowOne
	t.Cleanup(func() { maxBelowOne = usual })
	maxBelowOne = 20
	w := newWorld(t, "mkdir -p data/inner src/inner; touch $(seq -f data/%g 30) $(seq -f src/%g 30) data/inner/f src/inner/f; git add src")
	if left := w.undo(Undoing{}, w.turn("echo 1 | tee data/inner/f src/inner/f")); !slices.Equal(left, []string{"data/inner"}) {
		t.Errorf("left %q", left)
	}
}

func TestAWorkingDirectoryThatIsIgnoredIsHeld(t *testing.T) {
	w := newWorld(t, "echo node_modules > .gitignore; mkdir -p node_modules/mine; echo 1 > node_modules/mine/f")
	w.Dir = w.Workspace + "/node_modules/mine"
	w.undo(Undoing{}, w.turn("rm node_modules/mine/f"))
	w.sh("grep 1 node_modules/mine/f")
}

func TestADiffShowsAnIgnoredFileOnlyByItsName(t *testing.T) {
	w := newWorld(t, "echo '*.env' > .gitignore; mkdir d; echo secret1 > d/.env; echo secret2 > moved.env")
	changes := w.changes(w.turn("echo more >> d/.env; mv moved.env plain; echo public > f"))
	for paths, want := range map[string]string{"": "public", "d": "", "d/.env": "secret1"} {
		var patch bytes.Buffer
		unshown, err := w.Print(t.Context(), &patch, changes, slices.Collect(strings.FieldsSeq(paths)), Patch)
		must(t, err)
		showsSecret := strings.Contains(patch.String(), "secret")
		if !strings.Contains(patch.String(), want) || showsSecret != (want == "secret1") || showsSecret != (unshown == nil) {
			t.Errorf("for %q: %s\nunshown: %v", paths, &patch, unshown)
		}
	}
}

func TestGitsObjectsAreSharedAndAnEditStoresLittle(t *testing.T) {
	w := newWorld(t, "head -c 5000000 /dev/urandom > tracked; head -c 20000000 /dev/urandom > log")
	w.awaitTick()
	w.sh("git add tracked")
	for range 5 {
		w.turn("echo more >> log; sed -i 1ifirst log")
	}
	if own, shared := w.Size(t.Context()); own > 24_000_000 || shared < 5_000_000 {
		t.Errorf("the store has %d bytes of its own, and shares %d", own, shared)
	}
}

func TestADamagedStoreHeals(t *testing.T) {
	for _, damage := range []string{
		"rm -r blobs", "rm -r objects", "find blobs -type f -exec truncate -s 0 {} +", "for f in blobs/*/*; do head -c $(wc -c < $f) /dev/zero > ../zeros; cat ../zeros > $f; done",
		"echo junk | tee HEAD config latest", "rm -r ./*",
	} {
		t.Run(damage, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "echo 1 > tracked; echo 2 > untracked; head -c 3000000 /dev/urandom > large")
			w.awaitTick()
			w.sh("git add tracked; git commit -qm a")
			start := tree(t, w.Workspace)
			w.turn("")
			w.sh("cd ../state/snapshots/*; " + damage)
			if left := w.undo(Undoing{}, w.turn("rm -rf .git tracked untracked large")); left != nil {
				t.Errorf("left %q", left)
			}
			w.wantTree(w.Workspace, start)
			w.sh("git fsck")
		})
	}
}

func TestWrongBytesInTheStoreAreNeverPutBack(t *testing.T) {
	w := newWorld(t, "echo 1 > f")
	span := w.turn("echo 2 > f")
	before, err := w.Load(t.Context(), span.Before)
	must(t, err)
	must(t, os.WriteFile(w.path(blobName(before.at("f").Blob)), []byte("3\n"), 0o600))
	if left := w.undo(Undoing{}, span); !slices.Equal(left, []string{"f"}) {
		t.Errorf("left %q", left)
	}
	w.sh("grep 2 f")
}

func TestWhatAnInterruptedSnapshotLeftIsPrunedFirst(t *testing.T) {
	w := newWorld(t, "echo 1 > f")
	span := w.turn("head -c 3000000 /dev/urandom > ../large")
	w.sh("mv ../large .")
	_, err := w.Take(t.Context(), "") // as one that is interrupted, it is nobody's
	must(t, err)
	must(t, Prune(t.Context(), w.stateDir, w.env(), Retention{Age: time.Hour, Bytes: 1_000_000}, func(string) bool { return false }))
	_, err = Open(w.stateDir, w.Workspace, nil).Load(t.Context(), span.Before)
	if own, _ := w.Size(t.Context()); own > 1_000_000 || err != nil {
		t.Errorf("%d bytes remain; the earlier snapshot: %v", own, err)
	}
}

func TestAChangeIsTheSessionsOnlyWhileItsJobsWork(t *testing.T) {
	w := newWorld(t, "echo 1 | tee mine jobs either")
	var stretches []Stretch
	during := func(script string, doubtful bool) {
		w.awaitTick()
		from := time.Now()
		w.sh(script)
		stretches = append(stretches, Stretch{from, time.Now(), doubtful})
		w.awaitTick()
	}
	span := w.span(func() {
		during("echo 2 > jobs", false)
		w.sh("echo 2 > mine")
		during("echo 2 > either", true)
	})
	span.Only = stretches
	if left := w.undo(Undoing{}, span); !slices.Equal(left, []string{"either"}) {
		t.Errorf("left %q", left)
	}
	w.sh("grep 1 jobs; grep 2 mine; grep 2 either")
}

func TestAWorkspaceThatIsGone(t *testing.T) {
	w := newWorld(t, "mkdir d ../elsewhere; echo 1 > d/f")
	start := tree(t, w.Workspace)
	span := w.turn("cd ..; rm -rf work")

	must(t, os.Symlink("elsewhere", w.Workspace))
	if _, err := w.PlanUndo(t.Context(), "undo", Undoing{Changes: w.changes(span)}); err == nil || !strings.Contains(err.Error(), "through a link") {
		t.Errorf("with a link in its place: %v", err)
	}
	must(t, os.Remove(w.Workspace))
	w.undo(Undoing{}, span)
	w.wantTree(w.Workspace, start)
}

func TestThePlanRemovesNoFolderInWhichSomethingStays(t *testing.T) {
	w := newWorld(t, "")
	span := w.turn("mkdir -p a/b/__pycache__ edited emptied; touch a/b/x edited/x emptied/x")
	w.sh("echo mine > edited/x")
	var removed []string
	for _, step := range w.plan(Undoing{}, span).Steps {
		removed = append(removed, step.Path)
	}
	if want := []string{"a/b/x", "emptied", "emptied/x"}; !slices.Equal(removed, want) {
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
	w := newWorld(t, "rm -r .git")
	taken := map[string]ID{}
	for i, owner := range []string{"live", "ancient", "older", "newer"} {
		w.sh("head -c 100000 /dev/urandom > f")
		id, err := w.Take(t.Context(), owner)
		must(t, err)
		taken[owner] = id
		must(t, os.Chtimes(w.path(keptFolder+"/"+owner), time.Time{}, time.Now().Add(time.Duration(i-4)*time.Hour)))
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
			_, err := Open(w.stateDir, w.Workspace, nil).Load(t.Context(), taken[owner])
			return err != nil
		})
		if strings.Join(kept, " ") != c.want {
			t.Errorf("%+v kept %q", c.keep, kept)
		}
	}
	must(t, Prune(t.Context(), w.stateDir, w.env(), Retention{}, func(string) bool { return false }))
	if disk.Exists(w.folder) {
		t.Error("a store that holds nothing remains")
	}
	w.undo(Undoing{}, w.turn("rm f"))
	w.sh("test -s f")
}

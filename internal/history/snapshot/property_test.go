package snapshot

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
)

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

// gitMoves may each fail, as when there is nothing to commit.
var gitMoves = []string{
	"git add -A", "git add -A; git commit -qm more", "git stash -q", "git stash -qu", "git stash pop -q", "git stash clear", "git reset -q --hard", "git reset -q HEAD~",
	"git clean -qfdx", "git checkout -qb b$n", "git checkout -q --detach", "git tag t$n", "git branch -qD side", "git reflog expire --expire=now --all; git gc -q --prune=now",
}

// gitState describes all of a repository that an undo must put back.
func (w *world) gitState() string {
	return w.sh("git for-each-ref; cat .git/HEAD; git stash list; git ls-files --stage; git fsck --no-dangling --no-progress --no-reflogs 2>&1 | grep -v '^notice' || true")
}

func (w *world) wantGitState(want string) {
	w.t.Helper()
	if got := w.gitState(); got != want {
		w.t.Errorf("git has:\n%s\nwant:\n%s", got, want)
	}
}

// The rule is that an undo which leaves nothing has put all back, and that no undo destroys the only copy of anything.
// With even seeds all is held, so nothing may be left. With odd ones there are also files that no snapshot can hold.
func TestUndoKeepsItsRuleOnRandomSessions(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 18))
			hasUnheld := seed%2 == 1
			w := newWorld(t, "mkdir ../outside; git config core.autocrlf true; echo '* text=auto ident' > .gitattributes; printf 'b\\n*.txt\\n' > .git/info/exclude")
			w.edit(random, 40)
			w.awaitTick()
			w.sh("git add -A 2>/dev/null; git commit -qm start; git branch side")
			playGit := func() {
				w.sh(fmt.Sprintf("n=%d; { %s; } >/dev/null 2>&1 || true", random.Uint32(), gitMoves[random.IntN(len(gitMoves))]))
			}
			for range 3 {
				w.edit(random, 5)
				playGit()
			}
			w.sh("echo only copy > ../thesis")
			if hasUnheld {
				w.sh("echo /large* >> .git/info/exclude; truncate -s 300M large")
			}
			start := tree(t, w.Workspace)
			repository := w.gitState()
			var spans []Span
			for turn := range 1 + random.IntN(3) {
				spans = append(spans, w.span(func() {
					for range 3 {
						w.edit(random, 8)
						playGit()
					}
					if turn == 0 && seed%6 == 0 {
						w.sh("rm -rf .git")
					}
				}))
			}
			if hasUnheld {
				spans = append(spans, w.turn([]string{"mv ../thesis brought", "mv large large2 || true", "rm -f large"}[seed/2%3]))
				w.keepsTheRule(spans, start, repository)
			} else {
				w.putsAllBack(random, spans, start, repository)
			}
			w.wantTree(w.home+"/outside", map[string]string{})
		})
	}
}

func (w *world) keepsTheRule(spans []Span, start map[string]string, repository string) {
	const countOnlyCopies = "cat brought ../thesis 2>/dev/null | wc -l; find . -size 300M | wc -l"
	copies := w.sh(countOnlyCopies)
	left := w.undo(Undoing{}, spans...)
	if after := w.sh(countOnlyCopies); after != copies {
		w.t.Errorf("the only copies went from %q to %q", copies, after)
	}
	now := tree(w.t, w.Workspace)
	for path, want := range start {
		isNamed := slices.ContainsFunc(left, func(named string) bool { return isWithin(path, named) || isWithin(named, path) })
		if now[path] != want && !isNamed {
			w.t.Errorf("%q is not back, and was not named", path)
		}
	}
	if left == nil {
		w.wantTree(w.Workspace, start)
		w.wantGitState(repository)
	}
}

func (w *world) putsAllBack(random *rand.Rand, spans []Span, start map[string]string, repository string) {
	wrecked := tree(w.t, w.Workspace)
	undoing := w.span(func() {
		// An undo that is killed has done some of its steps, and the next does the rest.
		plan := w.plan(Undoing{}, spans...)
		plan.Steps = plan.Steps[random.IntN(len(plan.Steps)+1):]
		_, err := w.Apply(w.t.Context(), plan)
		must(w.t, err)
		if left := w.undo(Undoing{}, spans...); left != nil {
			w.t.Errorf("left %q", left)
		}
	})
	w.wantTree(w.Workspace, start)
	w.wantGitState(repository)
	if left := w.undo(Undoing{}, undoing); left != nil {
		w.t.Errorf("undoing the undo left %q", left)
	}
	w.wantTree(w.Workspace, wrecked)
}

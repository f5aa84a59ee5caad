package snapshot

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/testbed"
)

// accident is a session of two turns, with what the user does around them. All are scripts.
type accident struct {
	setUp, first, between, second, since string
	undoing                              Undoing
	left                                 []string
	// check must succeed afterwards, and then the command that the last of left advises, and then afterAdvice.
	check, afterAdvice string
}

const (
	committed = "echo 1 > f; git add f; git commit -qm first; git rev-parse HEAD > ../start; "
	atStart   = `test "$(git rev-parse HEAD)" = "$(cat ../start)"; `
	isClean   = `test -z "$(git status --porcelain)"; `
	hasRemote = "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q; "
	// tooLarge makes a file that is not held.
	tooLarge = "echo first > big; truncate -s 300M big; "
	// sqlite leaves a database whose last change is only in its log, as a process does that is killed.
	sqlite = `sql() { python3 -c 'import os, sqlite3, sys; c = sqlite3.connect("app.db", isolation_level=None); c.executescript("pragma journal_mode=wal;" + sys.argv[1]); sys.argv[2:] and os._exit(0); c.close()' "$@"; }
		rows() { python3 -c 'import sqlite3; c = sqlite3.connect("app.db"); print(*c.execute("pragma integrity_check").fetchone(), *c.execute("select count(*) from t").fetchone())' | grep -x "ok $1"; }; `
	// attribute sets one, or with no value prints it.
	attribute = `attr() { python3 -c 'import os, sys; f, n, *v = sys.argv[1:]; os.setxattr(f, n, bytes.fromhex(v[0])) if v else print(os.getxattr(f, n).hex())' "$@"; }
		acl=0200000001000600ffffffff02000400e110000004000400ffffffff10000400ffffffff20000400ffffffff; `
)

var force = Undoing{Force: true}

var fileAccidents = map[string]accident{
	"a file changed since":          {setUp: "echo 1 > f", first: "echo 2 > f", since: "echo 3 > f", left: []string{"f"}, check: "grep 3 f"},
	"the same, with force":          {setUp: "echo 1 > f", first: "echo 2 > f", since: "echo 3 > f", undoing: force, check: "grep 1 f"},
	"the user's work between turns": {setUp: "echo 1 > f", first: "echo 2 > f", between: "echo mine > g", second: "rm g", check: "grep 1 f; grep mine g"},
	"the user's edit between two":   {setUp: "echo 1 > f", first: "echo 2 > f", between: "echo mine >> f", second: "echo 3 >> f", left: []string{"f"}, check: "grep mine f"},
	"the user's edit, thrown away":  {setUp: committed, first: "echo 2 > f", between: "echo mine >> f", second: "git checkout -q .", left: []string{"f"}, check: "grep mine f"},
	"a reset and a clean": {
		setUp: committed + "echo .env > .gitignore; echo s > .env; echo 2 > f; mkdir d; echo 3 > d/new", first: "git reset -q --hard; git clean -qfdx", check: "grep 2 f; grep 3 d/new; grep s .env",
	},
	"an ignore rule that was removed": {setUp: "echo .env > .gitignore; echo s > .env", first: "rm .gitignore", check: "grep s .env; test -f .gitignore"},
	"a tracked file that is ignored":  {setUp: "echo f > .gitignore; echo 1 > f; git add -f f", first: "rm f", check: "grep 1 f"},
	"rebuilt folders": {
		setUp: "mkdir node_modules v; touch node_modules/a v/pyvenv.cfg", first: "rm -r node_modules v; mkdir -p p/__pycache__; touch p/a.py", check: "test ! -e node_modules -a ! -e v -a ! -e p/a.py",
	},
	"a tracked folder with such a name": {setUp: "mkdir node_modules; echo 1 > node_modules/a; git add .", first: "rm -r node_modules", check: "grep 1 node_modules/a"},
	"a folder that comes to look so":    {setUp: "mkdir data; echo 1 > data/a", first: "touch data/CACHEDIR.TAG; rm data/a", check: "grep 1 data/a"},
	"a file that was too large":         {setUp: tooLarge, first: "echo small > big", undoing: force, left: []string{"big"}, check: "grep small big"},
	"a large file that was moved":       {setUp: tooLarge, first: "mkdir d; mv big d/", check: "head -1 big | grep first; test ! -e d"},
	"a large file, moved and edited":    {setUp: tooLarge, first: "mv big b; echo >> b", left: []string{"b", "big"}, check: "test -f b"},
	"a large file, packed and removed":  {setUp: tooLarge, first: "head -c 99 big > packed; rm big", left: []string{"big", "packed"}, check: "test -f packed"},
	"two large files that were swapped": {
		setUp: tooLarge + "echo other > b; truncate -s 301M b", first: "mv big t; mv b big; mv t b", left: []string{"b", "big"}, check: "head -qn1 b big | grep -c 'first\\|other' | grep 2",
	},
	"a large file, edited in secret": {setUp: tooLarge + "touch -r big ../time", first: "echo x | dd of=big conv=notrunc; touch -r ../time big", left: []string{"big"}},
	"a large file's mode":            {setUp: tooLarge, first: "chmod 400 big", check: "stat -c %a big | grep 644"},
	"a link in a folder's place since": {
		setUp: "mkdir d ../out; echo 1 > d/f; touch d/g", first: "rm d/f", since: "rm -r d; ln -s ../out d", undoing: force, left: []string{"d/f"}, check: "test ! -e ../out/f",
	},
	"a database moved out of an ignored folder": {
		setUp: "echo /data > .gitignore; mkdir data src; touch $(seq -f data/%g 200); echo rows > data/prod.db", first: "mv data/prod.db src/", check: "grep rows data/prod.db; test ! -e src/prod.db",
	},
	"an ignored folder, moved and added to": {setUp: "echo /data > .gitignore; mkdir data; echo 1 > data/a", first: "mv data storage; touch storage/new", check: "grep 1 data/a; test ! -e storage"},
	"a moved and edited .env":               {setUp: "echo .env > .gitignore; echo s > .env", first: "mv .env kept; sed -i s/s/t/ kept", check: "grep s .env; test ! -e kept"},
	"only the new place of a moved file":    {setUp: "echo s > .env", first: "mv .env kept", undoing: Undoing{Paths: []string{"kept"}}, left: []string{"kept"}, check: "grep s kept"},
	"a file from outside":                   {setUp: "echo mine > ../thesis", first: "mv ../thesis .; echo more >> thesis", second: "mv thesis t", left: []string{"t"}, check: "grep mine t"},
	"a file from another disk":              {setUp: "echo mine > ../thesis", first: "cp -p ../thesis .; rm ../thesis", left: []string{"thesis"}, check: "grep mine thesis"},
	"the same, forced":                      {setUp: "echo mine > ../thesis", first: "mv ../thesis .", undoing: force, check: "test ! -e thesis"},
	"a copy of a file":                      {setUp: "echo s > .env", first: "cp -p .env copy", check: "test ! -e copy; grep s .env"},
	"a hard link from outside":              {setUp: "echo 1 > f; echo 2 > ../other", first: "ln -f ../other f", check: "grep 1 f; grep 2 ../other"},
	"an edit of hard links":                 {setUp: "echo 1 > a; ln a b; ln a ../c", first: "echo 2 >> b", check: "test a -ef b -a a -ef ../c; test $(cat a) = 1"},
	"hard links that were split":            {setUp: "echo 1 > a; ln a b; ln a c", first: "sed -i s/1/2/ a; rm c", check: "test a -ef b -a a -ef c; grep 1 a"},
	"hard links that were removed":          {setUp: "echo 1 > a; ln a b", first: "rm a b", check: "test a -ef b; grep 1 a"},
	"attributes and ACLs": {
		setUp: attribute + "mkdir d; touch f g; attr f user.note 41; attr d user.note 42; attr f system.posix_acl_access $acl", first: attribute + "rm -r f d; attr g user.new 43",
		check: attribute + "attr f user.note | grep 41; attr d user.note | grep 42; attr f system.posix_acl_access | grep $acl; if attr g user.new; then false; fi",
	},
	"an edit of equal size": {setUp: "echo 1 > f; touch -t 202001010000 f", first: "echo 2 > f; touch -t 202001010000 f", check: "grep 1 f"},
	"line ends that git changes": {
		setUp: "echo '* text=auto' > .gitattributes; printf 'a\\r\\n' > f; sleep 0.02; git add .", first: "rm f", check: "test $(wc -c < f) = 3",
	},
	"a filter that keeps the size": {
		setUp: "git config filter.x.clean 'tr a b'; echo 'f filter=x' > .gitattributes; echo a > f; sleep 0.02; git add .", first: "rm f", check: "grep a f",
	},
	"a database with a newer log": {
		setUp: sqlite + "sql 'create table t(a); insert into t values (1)'", first: sqlite + "sql 'delete from t'", since: sqlite + "sql 'insert into t values (2), (3)' crash",
		left: []string{"app.db"}, check: sqlite + "rows 2",
	},
	"that database, with force": {
		setUp: sqlite + "sql 'create table t(a); insert into t values (1)'", first: sqlite + "sql 'delete from t'", since: sqlite + "sql 'insert into t values (2), (3)' crash",
		undoing: force, check: sqlite + "rows 1",
	},
	"a database that changed only in its log": {
		setUp: sqlite + "sql 'create table t(a); insert into t values (1)' crash", first: sqlite + "sql 'delete from t' crash", undoing: Undoing{Paths: []string{"app.db-wal"}}, check: sqlite + "rows 1",
	},
	"a database that is a folder": {
		setUp: "mkdir pg; echo 1 | tee pg/PG_VERSION pg/a pg/b", first: "echo 2 > pg/a", since: "echo 3 > pg/b", left: []string{"pg"}, check: "grep 2 pg/a",
	},
}

var gitAccidents = map[string]accident{
	"commits":                 {setUp: committed, first: "echo 2 > f; git commit -qam second", second: "touch g; git add g; git commit -qm third", check: atStart + isClean},
	"the first commit of all": {setUp: "echo 1 > f", first: "git add f; git commit -qm a", check: `test "$(git status --porcelain)" = '?? f'`},
	"a new branch and a tag":  {setUp: committed, first: "git checkout -qb side; echo 2 > f; git commit -qam b; git tag -am v v1", check: atStart + isClean + "test $(git for-each-ref | wc -l) = 1; git status | grep 'branch main'"},
	"a deleted branch, and gc": {
		setUp: committed + "git checkout -qb side; echo 2 > f; git commit -qam b; git tag -am v v1; git checkout -q main",
		first: "git branch -qD side; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now", check: "git show side:f | grep 2; git show v1; git fsck",
	},
	"a reset of commits": {setUp: "git commit -q --allow-empty -m zero; " + committed, first: "git reset -q --hard HEAD~", check: atStart + isClean},
	"a reset of staged work": {
		setUp: committed + "echo 2 > f; git add f; echo 3 > f; touch g; git add -N g", first: "git reset -q --hard; git gc -q --prune=now", check: "git show :f | grep 2; grep 3 f; git status --porcelain | grep ' A g'",
	},
	"the same, with more staged since": {
		setUp: committed + "echo 2 > f; git add f", first: "git reset -q --hard", since: "touch mine; git add mine", check: "git show :f | grep 2; git show :mine",
	},
	"a cleared stash": {
		setUp: committed + "for n in 2 3; do echo $n > f; git stash -qm number$n; done; git stash list > ../list", first: "git stash clear; git gc -q --prune=now", check: "git stash list | cmp - ../list; git stash pop; grep 3 f",
	},
	"a popped stash":             {setUp: committed + "echo 2 > f; git stash -q", first: "git stash pop", check: isClean + "git stash pop; grep 2 f"},
	"the file of a popped stash": {setUp: committed + "echo 2 > f; git stash -q", first: "git stash pop", undoing: Undoing{Paths: []string{"f"}}, check: "grep 1 f; git stash pop; grep 2 f"},
	"work that was stashed":      {setUp: committed + "echo 2 > f; touch g", first: "git stash -qu", check: `grep 2 f; test -f g -a -z "$(git stash list)"`},
	"a deleted repository":       {setUp: committed + "git gc -q; echo 2 > f; git stash -q; git config a.b c", first: "rm -rf .git", check: atStart + isClean + "git fsck; git stash pop; git config a.b"},
	"a replaced repository":      {setUp: committed, first: "git commit -q --allow-empty -m b", second: "rm -rf f .git; git init -q .", since: "git status", check: atStart + isClean + "git fsck"},
	"a broken repository":        {setUp: committed, first: "rm -rf .git/objects", check: atStart + isClean + "git fsck"},
	"a moved repository":         {setUp: committed, first: "mv .git old", check: atStart + isClean + "git fsck"},
	"a new one that the user has used": {
		setUp: committed, first: "rm -rf .git; git init -q .", since: "git add f; git commit -qm mine", left: []string{".git"}, check: "git log | grep mine",
	},
	"a clone":        {setUp: committed, first: "git clone -q . copy", since: "git -C copy status", check: "test ! -e copy"},
	"a planted hook": {setUp: committed, first: "echo x > .git/hooks/pre-commit; git config core.pager x", check: "test ! -e .git/hooks/pre-commit; if git config core.pager; then false; fi"},
	"a merge that is stuck": {
		setUp: committed + "git checkout -qb side; echo 2 > f; git commit -qam b; git checkout -q main; echo 3 > f; git commit -qam c", first: "git merge side || true", check: isClean + "test ! -e .git/MERGE_HEAD",
	},
	"a pushed commit": {
		setUp: committed + hasRemote, first: "echo 2 > f; touch g; git add .; git commit -qm b; git push -q origin main", left: []string{"the branch main"},
		check: "git log | grep -w b; grep 1 f", afterAdvice: isClean + "git diff --exit-code $(cat ../start)",
	},
	"a push that leaves no trace": {
		setUp: committed + hasRemote, first: "git commit -q --allow-empty -m b; git push -q ../remote main", undoing: Undoing{HasPushed: true}, left: []string{"the branch main"},
	},
	"a pull": {
		setUp: committed + hasRemote + "git clone -q ../remote ../other; cd ../other; echo 2 > f; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qam b; git push -q", first: "git pull -q origin main", check: atStart + isClean,
	},
	"a commit that the user has built on": {
		setUp: committed, first: "echo 2 > f; git commit -qam b", since: "touch mine; git add mine; git commit -qm mine", left: []string{"the branch main"},
		check: "git log | grep mine", afterAdvice: isClean + "grep 1 f; test -f mine",
	},
	"a commit that the user has branched from": {setUp: committed, first: "echo 2 > f; git commit -qam b", since: "git branch mine", left: []string{"the branch main"}},
	"the user's commit between two": {
		setUp: committed, first: "echo 2 > f; git commit -qam b", between: "git commit -q --allow-empty -m mine", second: "touch g; git add g; git commit -qm c",
		left: []string{"the branch main"}, check: "git log -1 | grep mine", afterAdvice: isClean + "grep 1 f",
	},
	"a submodule": {
		setUp: committed + "git -c protocol.file.allow=always submodule -q add $PWD s; git commit -qm s", first: "cd s; echo 2 > f; git commit -qam b", check: isClean + "cd s; " + isClean,
	},
	"a submodule that was removed": {setUp: committed + "git -c protocol.file.allow=always submodule -q add $PWD s; git commit -qm s", first: "rm -rf s", check: isClean + "git -C s fsck; grep 1 s/f"},
	"a worktree that was removed":  {setUp: committed + "git worktree add -q side; echo 2 > side/f", first: "git worktree remove --force side", check: "git -C side status | grep modified"},
	"another worktree's commits":   {setUp: committed + "git worktree add -q ../side", first: "git -C ../side commit -q --allow-empty -m theirs", check: "git log side | grep theirs"},
	"a split index":                {setUp: committed + "git update-index --split-index", first: "git rm -q f", check: isClean},
}

func (a accident) play(t *testing.T, w *world) {
	first := w.turn(a.first)
	w.sh(a.between)
	second := w.turn(a.second)
	w.sh(a.since)
	for _, round := range []string{"first", "second"} {
		if left := w.undo(a.undoing, first, second); !slices.Equal(left, a.left) {
			t.Fatalf("the %s undo left %q, want %q", round, left, a.left)
		}
	}
	w.sh(a.check)
	if a.afterAdvice != "" {
		_, advice, _ := strings.Cut(w.left[len(w.left)-1].Why, "back: ")
		w.sh("export GIT_EDITOR=true; " + advice + "; " + a.afterAdvice)
	}
}

func TestAccidents(t *testing.T) {
	for _, accidents := range []map[string]accident{fileAccidents, gitAccidents} {
		for name, a := range accidents {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				a.play(t, newWorld(t, a.setUp))
			})
		}
	}
}

func TestOtherKindsOfRepository(t *testing.T) {
	const linked = "git commit -q --allow-empty -m zero; cd ..; mv work main; git -C main checkout -q --detach; git -C main worktree add -q ../work main; cd work; "
	for kind, setUp := range map[string]string{
		"SHA-256":  "rm -rf .git; git init -q --object-format=sha256 .; ",
		"reftable": "rm -rf .git; git init -q --ref-format=reftable .; ",
		"worktree": linked,
	} {
		for _, name := range []string{"commits", "a deleted branch, and gc", "a reset of staged work", "a cleared stash", "a deleted repository"} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, "")
				if kind == "reftable" {
					w.bin = testbed.NewGit(t) + ":"
					w.Store = Open(w.stateDir, w.Workspace, w.env())
				}
				a := gitAccidents[name]
				w.sh(setUp + a.setUp)
				a.play(t, w)
			})
		}
	}
	t.Run("the main repository of a worktree", func(t *testing.T) {
		accident{first: "rm -rf ../main/.git", check: atStart + isClean}.play(t, newWorld(t, linked+committed))
	})
}

func TestRulesFromAConditionalIncludeCount(t *testing.T) {
	w := newWorld(t, `printf '[core]\nexcludesFile = ~/rules' > ../included; echo a > ../rules; git config --global "includeIf.gitdir:$PWD/.path" ~/included; touch a b`)
	w.snap()
	if !w.latest.at("a").Ignored || w.latest.at("b").Ignored {
		t.Errorf("%+v", w.latest.Entries)
	}
}

func TestAWriteThroughAMappingIsSeen(t *testing.T) {
	w := newWorld(t, "echo 1111 > f")
	f, err := os.OpenFile(w.Workspace+"/f", os.O_RDWR, 0)
	must(t, err)
	mapped, err := unix.Mmap(int(f.Fd()), 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, errors.Join(err, f.Close()))
	mapped[0] = '2'
	span := w.span(func() { mapped[1] = '3' })
	if left := w.undo(Undoing{}, span); !slices.Equal(left, []string{"f"}) {
		t.Errorf("while it is mapped, left %q", left)
	}
	must(t, unix.Munmap(mapped))
	w.undo(Undoing{}, span)
	w.sh("grep 2111 f")
}

func TestADatabaseThatIsOpenStays(t *testing.T) {
	w := newWorld(t, sqlite+"sql 'create table t(a); insert into t values (1)'")
	span := w.turn(sqlite + "sql 'delete from t'")
	f, err := os.Open(w.Workspace + "/app.db")
	must(t, err)
	if left := w.undo(force, span); !slices.Equal(left, []string{"app.db"}) {
		t.Errorf("left %q", left)
	}
	must(t, f.Close())
	w.undo(Undoing{}, span)
	w.sh(sqlite + "rows 1")
}

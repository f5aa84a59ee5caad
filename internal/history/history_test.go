package history

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNeighboursShareAnyFiles(t *testing.T) {
	at := Place{State: state.Dir(t.TempDir())}
	for i, tree := range []string{"/nowhere/app", "/nowhere", "/nowhere/app", "/nowhere/app/lib", "/nowhere/application"} {
		s := New(fmt.Sprint(i), "run", tree)
		must(t, s.Save(at.State))
	}
	own, err := Choose(at, "0")
	must(t, err)
	want := []string{"1", "2", "3"}
	if got := own.Neighbours("/nowhere/app"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATurnWhoseLastSnapshotFailedEndsAtTheNext(t *testing.T) {
	dir := state.Dir(t.TempDir() + "/state")
	tree := disk.Physical(t.TempDir())
	env := []string{"PATH=" + os.Getenv("PATH")}
	store := snapshot.Open(dir, tree, env)
	addAndTake := func(name string) snapshot.ID {
		must(t, os.WriteFile(filepath.Join(tree, name), nil, 0o600))
		id, err := store.Take(t.Context(), "own")
		must(t, err)
		return id
	}
	s := New("own", "run", tree)
	s.Turns = []Turn{
		{Tree: s.Workspace, Before: addAndTake("older")},
		{Tree: s.Workspace, Before: addAndTake("first turn, or the user"), After: addAndTake("second turn")},
	}
	addAndTake("the user, afterwards")

	works, err := (&Chosen{Summary: s, At: Place{State: dir, Env: env}}).Work(t.Context(), Turns{})
	must(t, err)
	changes := works[0].Changes.Files
	if len(changes) != 2 || !changes[0].Doubtful || changes[1].Doubtful || changes[1].Path != "second turn" {
		t.Errorf("the changes are %+v", changes)
	}
}

func TestSessionsAreFoundWithAndWithoutTheIndex(t *testing.T) {
	at := Place{State: state.Dir(t.TempDir()), Dir: "/nowhere/1", Tree: "/nowhere/1"}
	add := func(n int) {
		s := New(fmt.Sprintf("%04d", n), "claude", fmt.Sprint("/nowhere/", n%2))
		s.Conversations = []string{fmt.Sprint("talk-", n/10)}
		s.End(0, "")
		must(t, s.Save(at.State))
	}
	expect := func(name, want string) {
		t.Helper()
		if got, err := Choose(at, name); got.Session != want {
			t.Errorf("%q is session %q, not %q: %v", name, got.Session, want, err)
		}
	}
	for n := range 41 {
		add(n)
	}
	expect("", "0039")
	expect("TALK-1", "0019")
	expect("talk-9", "")
	expect("003", "")
	add(41)
	expect("", "0041")
	must(t, os.Remove(path(at.State, "0041")))
	must(t, os.Remove(path(at.State, "0039")))
	expect("", "0037")
	indexes, _ := filepath.Glob(at.State.Path(state.Cache, "*"))
	if len(indexes) != 1 {
		t.Fatalf("the indexes are %q", indexes)
	}
	must(t, os.Truncate(indexes[0], 500))
	expect("talk-3", "0038")
}

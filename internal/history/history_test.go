package history

import (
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
	own := New("own", "run", "/nowhere/app")
	all := []Summary{own}
	for _, tree := range []string{"/nowhere", "/nowhere/app", "/nowhere/app/lib", "/nowhere/application"} {
		all = append(all, New(tree, "run", tree))
	}
	for i := range all {
		all[i].Started = own.Started.AddDate(0, 0, -1)
	}
	want := []string{"/nowhere", "/nowhere/app", "/nowhere/app/lib"}
	if got := (&Chosen{Summary: all[0], All: all}).Neighbours("/nowhere/app"); !slices.Equal(got, want) {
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

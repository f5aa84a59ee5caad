package held

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
)

// Store is the folder in which a project's changes are held. No sandbox can write it.
type Store string

// Change is one that was held back.
type Change struct {
	V    int       `json:"v"`
	Path string    `json:"path"`
	Time time.Time `json:"time"`
	// Base is what the session began from. Wanted is what it made of that; a file's Data is at [Change.Kept].
	Base   Version `json:"base"`
	Wanted Version `json:"wanted"`

	folder string
}

const (
	recordFile = "change.json"
	// takenFolder has an empty file for each version that the user has taken, so that a live session leaves it alone.
	takenFolder = "taken"
	takenCounts = time.Minute
)

// Kept returns the file with the contents that the session wanted.
func (c Change) Kept() string { return filepath.Join(c.folder, "contents") }

// String says what the change is, after its path.
func (c Change) String() string {
	switch {
	case !c.Wanted.Exists:
		return "its removal"
	case c.Wanted.isLink():
		return "a link to " + string(c.Wanted.Data)
	}
	return "the contents are in " + c.Kept()
}

func (s Store) folderOf(id string) string { return filepath.Join(string(s), state.Key(id)) }

// Hold keeps a change, in the place of an earlier one with the same id.
func (s Store) Hold(id, path string, base, wanted Version) (Change, error) {
	c := Change{V: 1, Path: path, Time: time.Now(), Base: base, Wanted: wanted, folder: s.folderOf(id)}
	if err := os.MkdirAll(c.folder, 0o700); err != nil {
		return c, err
	}
	if wanted.isFile() {
		c.Wanted.Data = nil
		if err := disk.WriteFile(c.Kept(), wanted.Data); err != nil {
			return c, err
		}
	}
	record, _ := json.Marshal(c)
	return c, disk.WriteFile(filepath.Join(c.folder, recordFile), record)
}

// Changes returns all that are held, the oldest first.
func (s Store) Changes() (changes []Change) {
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		c := Change{folder: filepath.Join(string(s), entry.Name())}
		record, _ := disk.ReadLimited(filepath.Join(c.folder, recordFile), 2*MaxFile)
		if json.Unmarshal(record, &c) == nil && c.V == 1 {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return a.Time.Compare(b.Time) })
	return changes
}

// Take makes the latest change to each file at or below a path, and returns those files. Where
// one has changed meanwhile and the two cannot be joined, what was there is held in its turn.
func (s Store) Take(path string) (taken []Change, err error) {
	for _, c := range slices.Backward(s.Changes()) {
		isOlder := slices.ContainsFunc(taken, func(later Change) bool { return later.Path == c.Path })
		if isOlder || !isWithin(path, c.Path) {
			continue
		}
		if err := s.take(c); err != nil {
			return taken, fmt.Errorf("%s: %w", c.Path, err)
		}
		taken = append(taken, c)
	}
	return taken, nil
}

func (s Store) take(c Change) (err error) {
	wanted := c.Wanted
	if wanted.isFile() {
		if wanted.Data, err = os.ReadFile(c.Kept()); err != nil {
			return err
		}
	}
	now := read(c.Path)
	if now.Exists && !now.equals(c.Base) && !now.equals(wanted) {
		joined, ok := join(c.Path, c.Base, wanted, now, c.folder)
		if ok {
			wanted.Data = joined
		} else if _, err := s.Hold(c.folder+" replaced", c.Path, wanted, now); err != nil {
			return err
		}
	}
	if now.isFile() && wanted.isFile() { // only the right to run it is the session's to choose
		wanted.Mode = now.Mode&^0o111 | wanted.Mode&0o111
	}
	mark := s.takenMark(c.Path, wanted)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(mark), 0o700), os.WriteFile(mark, nil, 0o600)); err != nil {
		return err
	}
	if disk.Physical(filepath.Dir(c.Path)) != filepath.Dir(c.Path) {
		return errors.New("a link has come into its path")
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(c.Path), 0o777), write(c.Path, wanted)); err != nil {
		return err
	}
	return os.RemoveAll(c.folder)
}

// join makes the changes from base to wanted in a file that has changed too.
func join(path string, base, wanted, now Version, scratch string) (joined []byte, ok bool) {
	switch {
	case !wanted.isFile() || !now.isFile():
		return nil, false
	case json.Valid(wanted.Data) && json.Valid(now.Data):
		return MergeJSON(base.Data, now.Data, wanted.Data), true
	case filepath.Base(path) == "config":
		return applyGitChanges(gitrepo.Find(os.Environ(), gitrepo.Root(".")), base.Data, wanted.Data, now.Data, anySetting, scratch)
	}
	return nil, false
}

func (s Store) takenMark(path string, v Version) string {
	return filepath.Join(string(s), takenFolder, state.Key(fmt.Sprint(path, v.Exists, string(v.Data))))
}

func (s Store) wasJustTaken(path string, v Version) bool {
	info, err := os.Stat(s.takenMark(path, v))
	return err == nil && time.Since(info.ModTime()) < takenCounts
}

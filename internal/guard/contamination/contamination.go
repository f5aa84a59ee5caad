// Package contamination keeps the markers that say a harmful kill ran in a
// workspace, and words what follows from them.
package contamination

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
)

// ClassUnreadable is the class given to a marker that cannot be read.
const ClassUnreadable = "unreadable_marker"

const (
	version = 1
	// Folder is the subfolder of the state folder that holds the markers.
	Folder   = "markers"
	maxText  = 4096
	maxFile  = 256 << 10
	attempts = 5 // against another process that is adding or clearing
)

// Marker records one contamination.
type Marker struct {
	V         int       `json:"v"`
	ID        string    `json:"id"`
	Class     string    `json:"class"`
	Command   string    `json:"command"`
	Session   string    `json:"session"`
	Remote    string    `json:"remote"`
	Role      string    `json:"role"`
	Time      time.Time `json:"time"`
	Detail    string    `json:"detail"`
	Workspace string    `json:"workspace"`
	// Unreadable is set on a stand-in for what could not be read; Detail says why.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Store is one workspace's markers. Each is a file of its own, so that
// sessions need no lock and cannot lose each other's.
type Store struct {
	dir       state.Dir
	workspace string
}

// Open returns the store of a workspace, as [gitrepo.Root] names it. It touches nothing.
func Open(dir state.Dir, workspace string) Store { return Store{dir, workspace} }

func (s Store) path() string { return s.dir.Path(Folder, state.Key(s.workspace)) }

// Add stores m durably, redacted, and returns it as stored. It sets V, ID and
// Workspace, and Time and Remote if they are unset. It returns the marker even
// with an error, so that the caller can still hold its own session to it.
func (s Store) Add(m Marker) (Marker, error) {
	m.V = version
	m.ID = strings.ToLower(rand.Text()[:12])
	m.Workspace = s.workspace
	m.Unreadable = false
	if m.Time.IsZero() {
		m.Time = time.Now()
	}
	m.Time = m.Time.UTC()
	if m.Remote == "" {
		m.Remote = gitrepo.Remote(s.workspace)
	}
	for _, text := range []*string{&m.Class, &m.Command, &m.Session, &m.Remote, &m.Role, &m.Detail, &m.Workspace} {
		*text = redact.Clip(strings.ToValidUTF8(redact.String(*text), "\ufffd"), maxText)
	}
	if err := s.write(m); err != nil {
		return m, fmt.Errorf("cannot store the contamination marker: %w", err)
	}
	return m, nil
}

func (s Store) write(m Marker) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	for range attempts {
		if _, err = s.dir.Ensure(Folder, state.Key(s.workspace)); err == nil {
			err = disk.WriteFileDurable(filepath.Join(s.path(), m.ID+".json"), append(data, '\n'))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return err
	}
	// The folders may be new too.
	return errors.Join(disk.SyncFolder(s.dir.Path(Folder)), disk.SyncFolder(s.dir.Path()))
}

// Live returns the workspace's markers, oldest first. Whatever cannot be read
// counts as one, half-written files too: their writer may have been killed.
func (s Store) Live() []Marker {
	var markers []Marker
	for _, e := range s.list() {
		markers = append(markers, e.Marker)
	}
	return markers
}

// Clear removes the markers that are live now and returns those it removed.
// One that is added meanwhile stays.
func (s Store) Clear() ([]Marker, error) {
	entries := s.list()
	if len(entries) == 0 {
		return nil, nil
	}
	if entries[0].path == s.path() {
		// Restoring the folders' modes may make them readable again.
		if _, err := s.dir.Ensure(Folder, state.Key(s.workspace)); err == nil {
			entries = s.list()
		}
	}
	var cleared []Marker
	var errs []error
	for _, e := range entries {
		if err := os.RemoveAll(e.path); err != nil {
			errs = append(errs, fmt.Errorf("cannot clear a marker: %w", err))
		} else {
			cleared = append(cleared, e.Marker)
		}
	}
	_ = syscall.Rmdir(s.path()) // fails, as it should, if a marker has just come
	return cleared, errors.Join(errs...)
}

type entry struct {
	Marker
	path string
}

func (s Store) list() []entry {
	if s.dir == "" {
		return nil
	}
	for attempt := 1; ; attempt++ {
		files, err := os.ReadDir(s.path())
		if errors.Is(err, fs.ErrNotExist) || (errors.Is(err, syscall.ENOTDIR) && !isFolder(s.dir.Path())) {
			return nil // with HOME=/dev/null, say, no marker can ever have been stored
		} else if err != nil {
			return []entry{s.unreadable(s.path(), err)}
		}
		var entries []entry
		settled := true
		for _, f := range files {
			path := filepath.Join(s.path(), f.Name())
			m, err := read(path)
			if err != nil {
				// If it is gone, it was cleared or got its final name: look again.
				settled = settled && !errors.Is(err, fs.ErrNotExist)
				m = s.unreadable(path, err).Marker
			}
			entries = append(entries, entry{m, path})
		}
		if settled || attempt == attempts {
			slices.SortStableFunc(entries, func(a, b entry) int { return a.Time.Compare(b.Time) })
			return entries
		}
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func read(path string) (Marker, error) {
	var m Marker
	data, err := disk.ReadLimited(path, maxFile)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(data, &m)
	if err != nil || m.V != version || m.ID == "" {
		return m, fmt.Errorf("%s is damaged, or from a newer agentrun", path)
	}
	return m, nil
}

func (s Store) unreadable(path string, err error) entry {
	m := Marker{V: version, ID: filepath.Base(path), Class: ClassUnreadable, Detail: err.Error(), Workspace: s.workspace, Unreadable: true}
	if info, err := os.Lstat(path); err == nil {
		m.Time = info.ModTime().UTC()
	}
	return entry{m, path}
}

const (
	howToClear = "`agentrun clear --reason TEXT`"
	maxShown   = 3
)

// Denial tells the model why action, such as "git push", is refused. It has no prefix.
func Denial(action string, markers []Marker) string {
	return fmt.Sprintf("%s is denied while this workspace is contaminated: %s.\n"+
		"Review, merge, close and completion wait until a person has checked the damage and run %s outside any agent session. You cannot clear it.\n"+
		"Commenting and locking stay open: use them to hand over, and tell the user what happened.",
		shown(action), summary(markers), howToClear)
}

// Warning is the one line that a person sees at a later launch, or "" if there are no markers.
func Warning(markers []Marker) string {
	if len(markers) == 0 {
		return ""
	}
	return fmt.Sprintf("this workspace is contaminated: %s; review, merge, close and push are denied until you run %s outside any session",
		summary(markers), howToClear)
}

func shown(s string) string { return redact.Printable(redact.Clip(redact.String(s), 300)) }

// summary describes the newest markers.
func summary(markers []Marker) string {
	earlier := max(0, len(markers)-maxShown)
	var parts []string
	for _, m := range markers[earlier:] {
		parts = append(parts, m.describe())
	}
	if earlier > 0 {
		parts = append(parts, fmt.Sprintf("and %d earlier (see `agentrun status`)", earlier))
	}
	return strings.Join(parts, "; ")
}

func (m Marker) describe() string {
	if m.Unreadable {
		return "a marker that cannot be read (" + shown(m.Detail) + ")"
	}
	s := shown(m.Class)
	if m.Command != "" {
		s += " by `" + shown(m.Command) + "`"
	}
	if !m.Time.IsZero() {
		s += " at " + m.Time.Local().Format("2006-01-02 15:04")
	}
	return s
}

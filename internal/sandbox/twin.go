package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/state"
)

// twin is the private folder that a session has in the place of an agent's own.
type twin struct {
	agent.Folder
	// private is where it is on the host, and kept where the project's part of it is.
	private, kept string
	guard         *held.Guard
	shadow        *held.Shadow
	entries       []mounts.Entry
	mirrors       []Mirror
}

// makeTwin fills the private folder, and returns what must be mounted and mirrored.
func makeTwin(f agent.Folder, guard *held.Guard, project Project) (*twin, error) {
	name := state.Key(f.Dir)
	t := &twin{Folder: f, guard: guard, private: filepath.Join(guard.Session, name), kept: project.path("agents", name)}
	t.entries = []mounts.Entry{{Kind: mounts.Writable, Path: f.Dir, From: t.private}}
	t.shadow = &held.Shadow{
		Path: f.Dir, Copy: t.private, IsFolder: true, Bases: map[string]held.Version{},
		Only: slices.Concat(f.Settings, f.Saved), Ignored: f.Fetched, Preferences: f.Preferences,
	}
	guard.Add(t.shadow)
	if err := cmp.Or(os.MkdirAll(f.Dir, 0o700), os.Mkdir(t.private, 0o700)); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(f.Dir)
	for _, entry := range entries {
		if err := t.copyIn(entry.Name()); err != nil {
			return nil, err
		}
	}
	for _, name := range f.Logins {
		t.mirrors = append(t.mirrors, Mirror{Outer: disk.Physical(filepath.Join(f.Dir, name)), Inner: filepath.Join(t.private, name)})
	}
	for _, name := range f.Kept {
		from := filepath.Join(t.kept, name)
		if err := os.MkdirAll(from, 0o700); err != nil {
			return nil, err
		}
		t.entries = append(t.entries, mounts.Entry{Kind: mounts.Writable, Path: filepath.Join(f.Dir, name), From: from})
	}
	for _, glob := range f.Shared {
		if strings.HasSuffix(glob, "/") {
			_ = os.MkdirAll(filepath.Join(f.Dir, glob), 0o700) // or else it is moved out at the end
		}
		for _, name := range matchesIn(f.Dir, glob) {
			path := filepath.Join(f.Dir, name)
			t.entries = append(t.entries, mounts.Entry{Kind: mounts.Writable, Path: path, From: disk.Physical(path)})
		}
	}
	for _, name := range f.ToolsWrite {
		_ = os.MkdirAll(filepath.Join(t.private, name), 0o700)
	}
	return t, nil
}

func matchesIn(dir, glob string) []string {
	names, _ := fs.Glob(os.DirFS(dir), strings.TrimSuffix(glob, "/"))
	return names
}

// copyIn gives the session one entry of the real folder, if the agent's lists name it.
func (t *twin) copyIn(name string) error {
	isSaved := matchesAny(t.Saved, name)
	isSetting := matchesAny(t.Settings, name)
	if !isSaved && !isSetting && !matchesAny(t.Fetched, name) {
		return nil
	}
	path := filepath.Join(t.Dir, name)
	private := filepath.Join(t.private, name)
	if target, err := os.Readlink(path); err == nil && !isSaved {
		t.shadow.Bases[name] = held.Version{Exists: true, Mode: fs.ModeSymlink | 0o777, Data: []byte(target)}
		return os.Symlink(target, private)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil // a link that leads nowhere
	}
	if info.IsDir() {
		t.entries = append(t.entries, t.layerFor(name, isSetting))
		return nil
	}
	data, err := disk.ReadLimited(path, held.MaxFile)
	if err != nil {
		t.entries = append(t.entries, mounts.Entry{Path: path, From: disk.Physical(path)})
		t.shadow.Ignored = append(t.shadow.Ignored, name)
		return nil
	}
	t.shadow.Bases[name] = held.Version{Exists: true, Mode: info.Mode(), Data: data}
	return os.WriteFile(private, data, info.Mode().Perm())
}

func (t *twin) layerFor(name string, isSetting bool) mounts.Entry {
	path := filepath.Join(t.Dir, name)
	if !isSetting {
		return mounts.Entry{Kind: mounts.Layered, Path: path, Layer: t.private + "-" + name}
	}
	var ignored []string
	for _, fetched := range t.Fetched {
		if inner, ok := strings.CutPrefix(fetched, name+"/"); ok {
			ignored = append(ignored, inner)
		}
	}
	return t.guard.Layer(path, ignored...)
}

// moveOut puts the shared files that the session has made, such as a first history, into the real folder.
func (t *twin) moveOut() error {
	private, err := os.OpenRoot(t.private)
	if err != nil {
		return err
	}
	defer private.Close()
	var failures []error
	for _, glob := range t.Shared {
		names, _ := fs.Glob(private.FS(), strings.TrimSuffix(glob, "/"))
		for _, name := range names {
			failures = append(failures, fs.WalkDir(private.FS(), name, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || !entry.Type().IsRegular() {
					return err
				}
				return appendTo(filepath.Join(t.Dir, path), private, path)
			}))
		}
	}
	return errors.Join(failures...)
}

// appendTo adds to the end, since a neighbour may have begun the same record meanwhile.
func appendTo(path string, from *os.Root, name string) error {
	data, err := from.ReadFile(name)
	if err != nil || len(data) == 0 { // an empty one was only mounted on
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

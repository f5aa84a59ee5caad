package snapshot

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// The permissions that the owner needs.
const (
	toReadFile    Mode = unix.S_IRUSR
	toReadFolder  Mode = unix.S_IRUSR | unix.S_IXUSR
	toWriteFolder Mode = unix.S_IRWXU
)

// access gives the owner, for a while, permissions that files and folders of a workspace lack.
// Without it, a session's `chmod 000` or a read-only folder would stand in the way of an undo.
type access struct {
	workspace string

	mu sync.Mutex
	// original has the mode of each path that has been changed.
	original map[string]Mode
	tried    map[string]bool
}

func newAccess(workspace string) *access {
	return &access{workspace: workspace, original: map[string]Mode{}, tried: map[string]bool{}}
}

// grant adds permissions to a file or a folder, and reports whether that has changed its mode.
func (a *access) grant(path string, needed Mode) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.tried[path] {
		return false
	}
	a.tried[path] = true
	mode := stampAt(a.workspace, path).Mode
	isOfThatKind := mode.IsFolder()
	if needed == toReadFile {
		isOfThatKind = mode.isFile()
	}
	if !isOfThatKind || mode&needed == needed {
		return false
	}
	if err := a.setMode(path, mode|needed); err != nil {
		return false
	}
	a.original[path] = mode
	return true
}

// grantDownTo makes a folder writable, and all those above it in the workspace.
func (a *access) grantDownTo(path string) {
	if a.tried[path] {
		return
	}
	if path != "" && !isAbsolute(path) {
		above, _ := split(path)
		a.grantDownTo(above)
	}
	a.grant(path, toWriteFolder)
}

// revoke puts the original modes back, the deepest first.
func (a *access) revoke() {
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(a.original))) {
		if mode := a.original[path]; stampAt(a.workspace, path).Mode.kind() == mode.kind() {
			_ = a.setMode(path, mode) // the same call has worked before
		}
	}
}

func (a *access) setMode(path string, mode Mode) error {
	dir, name, err := openParent(a.workspace, path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.chmod(name, mode)
}

package held

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentrun/agentrun/internal/seccomp"
)

// The session finds git's configuration as a link to its private copy. A copy of the project gets a
// file in the place of that link, or else `git config` there would change the project's own.

// CopiesOwnLink reports whether a call may copy such a link.
func CopiesOwnLink(c seccomp.FileCall) bool {
	return c.Action == seccomp.Symlink && filepath.Dir(c.Target) == Copies
}

// versionOfLink returns what a link to a target stands for.
func (g *Guard) versionOfLink(target string) Version {
	for _, s := range g.shadows {
		if s.cover.With != target+linkSuffix {
			continue
		}
		if v := read(s.Copy); v.isFile() && !v.isCut {
			return v
		}
	}
	return Version{Exists: true, Mode: os.ModeSymlink | 0o777, Data: []byte(target)}
}

// CopyElsewhere answers such a call for a place that is not guarded, and that the caller may write.
func (g *Guard) CopyElsewhere(c seccomp.FileCall) seccomp.FileAnswer {
	var v Version
	g.locked(func() { v = g.versionOfLink(c.Target) })
	if !v.isFile() || c.To.IsFolderReadOnly {
		return seccomp.FileAnswer{}
	}
	file, errno := openInView(g.View(), c.To.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, v.Mode.Perm())
	if errno != 0 {
		return failure(errno)
	}
	defer file.Close()
	if _, err := file.Write(v.Data); err != nil {
		return failure(syscall.EIO)
	}
	return seccomp.FileAnswer{IsDone: true}
}

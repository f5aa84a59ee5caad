package launcher

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/state"
)

// sessionBase returns where the session's own folder goes; "" if nowhere. On a
// read-only root, the one writable volume may be all there is.
func (l *Launch) sessionBase() string {
	spec := &l.spec
	places := []string{spec.getenv("XDG_RUNTIME_DIR"), spec.getenv("TMPDIR"), "/tmp", "/dev/shm", spec.getenv("HOME"), spec.getenv("XDG_STATE_HOME"), l.Plan.Dir}
	if spec.Sandbox == "off" {
		return writable(places...)
	}
	// The folder holds the hook's socket and settings, which the sandbox should not write.
	open := []string{l.workspace}
	for _, path := range spec.AllowWrite {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(spec.getenv("HOME"), rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(l.Plan.Dir, path)
		}
		open = append(open, state.Physical(path))
	}
	closed := slices.DeleteFunc(slices.Clone(places), func(place string) bool {
		place = state.Physical(place) + "/"
		return slices.ContainsFunc(open, func(dir string) bool { return strings.HasPrefix(place, dir+"/") })
	})
	return cmp.Or(writable(closed...), writable(places...))
}

// keepsStatus reports whether a program's own exit status stands although a signal
// of ours ended it. A container's first process keeps it, as any init does. The
// exception is an agent's 0, with which claude answers SIGINT: the task is not done.
func (l *Launch) keepsStatus(status syscall.WaitStatus) bool {
	return os.Getpid() == 1 && status.Exited() && (l.spec.Plain || status.ExitStatus() != 0)
}

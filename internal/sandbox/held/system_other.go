//go:build !linux

package held

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// openInView and mayStillChange are never reached: this system has no views.
func openInView(string, string, int, fs.FileMode) (*os.File, syscall.Errno) {
	return nil, syscall.ENOSYS
}
func mayStillChange(string, string) bool { return true }

func reachFolder[T any](dir string, _ rights, open func(string) (T, error)) (T, error) {
	return open(dir)
}

func openToList(dir string, _ rights) (*os.File, error) { return os.Open(dir) }

// watcher stands for inotify, which this system lacks.
type watcher struct{}

func newWatcher() (*watcher, error)    { return nil, errors.ErrUnsupported }
func (*watcher) add(string) error      { return errors.ErrUnsupported }
func (*watcher) wait() bool            { return false }
func (*watcher) take() ([]event, bool) { return nil, false }
func (*watcher) close()                {}

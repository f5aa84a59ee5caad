package runner

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const scratchPrefix = "agentrun-batch-"

// makeScratch makes the agent's working directory, and returns it open and
// locked. It removes those that killed runs have left, whose locks are free.
func makeScratch() (*os.File, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), scratchPrefix) {
			removeIfAbandoned(filepath.Join(parent, entry.Name()))
		}
	}
	path, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err == nil {
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_SH) // where there are no locks, nothing is removed
	}
	return dir, err
}

func removeIfAbandoned(path string) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer dir.Close()
	// A young folder may be one whose owner is about to lock it.
	info, err := dir.Stat()
	if err != nil || time.Since(info.ModTime()) < time.Minute {
		return
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	isOurs := ok && int(stat.Uid) == os.Getuid()
	namedByMkdirTemp := strings.Trim(strings.TrimPrefix(filepath.Base(path), scratchPrefix), "0123456789") == ""
	if !isOurs || !namedByMkdirTemp {
		return
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		os.RemoveAll(path)
	}
}

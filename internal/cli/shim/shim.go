// Package shim manages the links, named as the agents are, through which programs
// that start an agent start agentrun instead.
package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/agent/registry"
)

// ours reports whether path is a link to self or to some other agentrun.
func ours(path, self string) bool {
	target, err := os.Readlink(path)
	return err == nil && (target == self || filepath.Base(target) == "agentrun")
}

// Install makes the links in dir, and returns them. It makes none if either
// name is taken by anything but an earlier link of ours.
func Install(dir, self string) ([]string, error) {
	var links []string
	for _, a := range registry.All() {
		link := filepath.Join(dir, a.Name())
		if _, err := os.Lstat(link); err == nil && !ours(link, self) {
			return nil, fmt.Errorf("%s exists and is not a link to agentrun; choose a folder of its own that comes earlier on PATH", link)
		}
		links = append(links, link)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, link := range links {
		if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err := os.Symlink(self, link); err != nil {
			return nil, err
		}
	}
	return links, nil
}

// Remove removes our links from dir, and nothing else. It returns those it removed.
func Remove(dir, self string) ([]string, error) {
	var removed []string
	for _, a := range registry.All() {
		if link := filepath.Join(dir, a.Name()); ours(link, self) {
			if err := os.Remove(link); err != nil {
				return removed, err
			}
			removed = append(removed, link)
		}
	}
	return removed, nil
}

package mounts

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A workspace, a home or a socket may lie below /tmp, and must stay in view. Landlock's
// rule for the private /tmp also covers whatever is mounted below it. So only the open
// paths are mounted there, read-only unless they are writable, in a read-only frame of
// the folders that lead to them.

const (
	// closedPrefix makes a path one that no confined process can follow. In a frame, a link
	// with it stands for a closed neighbour, which then gives "permission denied" as it would elsewhere.
	closedPrefix = "/proc/1/root"
	// maxNeighbours bounds the entries of one folder that get such a link.
	maxNeighbours = 1024
)

// frame is what must be rebuilt below the private folders, read from the host beforehand.
type frame struct {
	// folders lead to the open paths, and links are their other entries, with their targets.
	folders map[string]bool
	links   map[string]string
	trees   []openTree
}

type openTree struct {
	path  string
	mount int
	isDir bool
}

func isBelow(dir, path string) bool { return strings.HasPrefix(path, dir+"/") }

func (l *Layout) isPrivate(path string) bool {
	return slices.ContainsFunc(l.Private, func(dir string) bool { return isBelow(dir, path) })
}

func (l *Layout) makePrivate(kept []Kept) error {
	f, err := l.readFrame(kept)
	if err != nil {
		return err
	}
	// Temp may lie in /dev/shm, so /tmp comes first.
	if slices.Contains(l.Private, Tmp) {
		if err := bind(l.Temp, Tmp, 0); err != nil {
			return err
		}
	}
	if slices.Contains(l.Private, Shm) {
		if err := attachEmpty(Shm, "1777", 0); err != nil {
			return err
		}
	}
	return l.build(f)
}

func (l *Layout) readFrame(kept []Kept) (*frame, error) {
	f := &frame{folders: map[string]bool{}, links: map[string]string{}}
	kept = slices.DeleteFunc(slices.Clone(kept), func(k Kept) bool { return !l.isPrivate(k.Path) })
	slices.SortStableFunc(kept, func(a, b Kept) int { return strings.Compare(a.Path, b.Path) })
	isInView := func(path string, writable bool) bool {
		return slices.ContainsFunc(kept, func(k Kept) bool { return isBelow(k.Path, path) && (k.Writable || !writable) })
	}
	leadTo := func(path string) {
		for dir := filepath.Dir(path); l.isPrivate(dir) && !isInView(path, false); dir = filepath.Dir(dir) {
			f.folders[dir] = true
		}
	}
	for _, k := range kept {
		info, err := os.Lstat(k.Path)
		if err != nil || info.Mode()&fs.ModeSymlink != 0 || isInView(k.Path, k.Writable) {
			continue
		}
		attributes := uint64(unix.MOUNT_ATTR_RDONLY)
		if k.Writable || slices.Contains(kept, Kept{Path: k.Path, Writable: true}) {
			attributes = 0
		}
		mount, err := detach(k.Path, attributes)
		if err == unix.ELOOP {
			continue // a link has come into the path since it was planned, so it stays closed
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.Path, err)
		}
		f.trees = append(f.trees, openTree{path: k.Path, mount: mount, isDir: info.IsDir()})
		leadTo(k.Path)
	}
	for _, link := range l.Links {
		if target, err := os.Readlink(link); err == nil && !isInView(link, false) {
			f.links[link] = target
			leadTo(link)
		}
	}
	for dir := range f.folders {
		f.addNeighbours(dir)
	}
	return f, nil
}

func (f *frame) addNeighbours(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries[:min(len(entries), maxNeighbours)] {
		path := filepath.Join(dir, entry.Name())
		if f.folders[path] || slices.ContainsFunc(f.trees, func(t openTree) bool { return t.path == path }) {
			continue
		}
		f.links[path] = closedPrefix + path
		if entry.Type()&fs.ModeSymlink != 0 {
			f.links[path], _ = os.Readlink(path)
		}
	}
}

// build makes the frame. Another process of the session may have made the entries
// of /tmp itself already, so a failure to make one shows only when it is mounted on.
func (l *Layout) build(f *frame) error {
	folders := slices.Sorted(maps.Keys(f.folders))
	var tops []string
	for _, dir := range folders {
		_ = os.Mkdir(dir, 0o700)
		if l.isPrivate(filepath.Dir(dir)) {
			continue
		}
		tops = append(tops, dir)
		if err := attachEmpty(dir, "700", 0); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	for link, target := range f.links {
		_ = os.Symlink(target, link)
	}
	for _, tree := range f.trees {
		if tree.isDir {
			_ = os.Mkdir(tree.path, 0o700)
		} else {
			_ = unix.Mknod(tree.path, unix.S_IFREG|0o600, 0)
		}
		if err := attach(tree.mount, tree.path); err != nil {
			return fmt.Errorf("%s: %w", tree.path, err)
		}
	}
	for _, dir := range folders {
		_ = os.Chmod(dir, 0o100) // it can be passed through, but not listed
	}
	for _, dir := range tops {
		if err := unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_SYMLINK_NOFOLLOW, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	return nil
}

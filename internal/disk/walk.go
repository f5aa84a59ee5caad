package disk

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
)

// maxWalked bounds the entries that a [Walker] visits, unless it has a limit of its own.
const maxWalked = 100_000

// Walker walks a folder as the agents walk their configuration, in which dotfile managers
// put links anywhere: at the top, to subfolders and to files. Its zero value is ready for use.
type Walker struct {
	Limit int // on the entries that are visited
	// ReadDir and Physical stand in for [os.ReadDir] and [Physical].
	ReadDir  func(path string) ([]fs.DirEntry, error)
	Physical func(path string) string
}

// Entry is a file, folder or link that a [Walker] has come to.
type Entry struct {
	fs.DirEntry
	Path  string // through the root and the links that led here
	Depth int    // 1 for what is in the root
}

// Walk visits what is below root, the nearest first. Where visit returns true for a folder, or a
// link to one, it goes on into that, unless it has been there by another way. So a loop ends.
// It reports false if it stopped at its limit.
func (w Walker) Walk(root string, visit func(Entry) (enter bool)) (complete bool) {
	if w.ReadDir == nil {
		w.ReadDir = os.ReadDir
		w.Physical = Physical
	}
	left := cmp.Or(w.Limit, maxWalked)
	entered := map[string]bool{}
	for queue := []Entry{{Path: root}}; len(queue) > 0; queue = queue[1:] {
		folder := queue[0]
		physical := w.Physical(folder.Path)
		if entered[physical] {
			continue
		}
		entered[physical] = true
		children, _ := w.ReadDir(physical) // a link to anything but a folder has none
		for _, child := range children {
			if left == 0 {
				return false
			}
			left--
			entry := Entry{child, filepath.Join(folder.Path, child.Name()), folder.Depth + 1}
			enter := visit(entry)
			if enter && !child.Type().IsRegular() {
				queue = append(queue, entry)
			}
		}
	}
	return true
}

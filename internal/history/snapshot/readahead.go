package snapshot

import (
	"slices"
	"sync"
)

// stamped is one name in a folder.
type stamped struct {
	name, path string
	stamp      stamp
	err        error
}

// stampAll returns what is in a folder, by name. dirPath is the folder's path in the workspace.
func (f folder) stampAll(dirPath string) ([]stamped, error) {
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	all := make([]stamped, len(names))
	for i, name := range names {
		all[i].name = name
		all[i].path = join(dirPath, name)
		all[i].stamp, all[i].err = f.stamp(name)
	}
	return all, err
}

// mostHelpers is how many goroutines read folders beside the first.
const mostHelpers = 3

// readAhead reads folders while git lists the files, which takes about as long.
type readAhead struct {
	held    map[string]Mode // names the folders to read
	readers sync.WaitGroup
	helpers chan struct{} // has an element for each

	mu      sync.Mutex
	content map[string][]stamped // by the folder's path
}

// startReadingAhead reads the folders that the Store's latest snapshot holds. The caller must wait for the readers.
func (s *Store) startReadingAhead() *readAhead {
	ahead := &readAhead{helpers: make(chan struct{}, mostHelpers), content: map[string][]stamped{}}
	if s.latest == nil {
		return ahead
	}
	ahead.held = s.latest.Extras.Modes
	if root, err := openFolder(s.Workspace, "", false); err == nil {
		ahead.readers.Go(func() { ahead.read(root, "") })
	}
	return ahead
}

// read takes in a folder and those below it that are held, and closes it. It leaves out one
// that it cannot read, and the scanner then meets the fault itself.
func (ahead *readAhead) read(dir folder, path string) {
	defer dir.Close()
	content, err := dir.stampAll(path)
	if err != nil {
		return
	}
	ahead.mu.Lock()
	ahead.content[path] = content
	ahead.mu.Unlock()
	for _, inner := range content {
		if !inner.stamp.Mode.IsFolder() || !ahead.held[inner.path].IsFolder() {
			continue
		}
		below, err := dir.enter(inner.name)
		if err != nil {
			continue
		}
		select {
		case ahead.helpers <- struct{}{}:
			ahead.readers.Go(func() {
				ahead.read(below, inner.path)
				<-ahead.helpers
			})
		default:
			ahead.read(below, inner.path)
		}
	}
}

// contentOf returns what is in a folder of the workspace, which it reads now unless it has before.
func (ahead *readAhead) contentOf(workspace, path string) ([]stamped, error) {
	if content, wasRead := ahead.content[path]; wasRead {
		return content, nil
	}
	dir, err := openFolder(workspace, path, false)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.stampAll(path)
}

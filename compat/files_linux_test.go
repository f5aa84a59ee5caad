package compat

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A listing is a folder as text, with a line for each entry: its mode, its name, and its bytes
// or its target. It holds what a git checkout would lose: modes, empty folders and .git.
type listing map[string]entry

type entry struct {
	mode fs.FileMode
	data string
}

const listingLine = "%o %q %q\n"

func list(t *testing.T, root string) listing {
	t.Helper()
	l := listing{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		e := entry{mode: info.Mode()}
		switch e.mode.Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			e.data, err = os.Readlink(path)
		default:
			e.data = readFile(t, path)
		}
		l[strings.TrimPrefix(path, root+"/")] = e
		return err
	}))
	return l
}

func parseListing(t *testing.T, text string) listing {
	t.Helper()
	l := listing{}
	for line := range strings.Lines(text) {
		var name string
		var e entry
		_, err := fmt.Sscanf(line, listingLine, &e.mode, &name, &e.data)
		must(t, err)
		l[name] = e
	}
	return l
}

func (l listing) names() []string { return slices.Sorted(maps.Keys(l)) }

// create makes the entries below root.
func (l listing) create(t *testing.T, root string) {
	t.Helper()
	for _, name := range l.names() {
		path := filepath.Join(root, name)
		e := l[name]
		switch e.mode.Type() {
		case fs.ModeSymlink:
			must(t, os.Symlink(e.data, path))
			continue
		case fs.ModeDir:
			must(t, os.MkdirAll(path, 0o700))
		default:
			writeFile(t, path, e.data)
		}
		must(t, os.Chmod(path, e.mode))
	}
}

func (l listing) withoutGit() listing {
	rest := maps.Clone(l)
	maps.DeleteFunc(rest, func(name string, _ entry) bool { return slices.Contains(strings.Split(name, "/"), ".git") })
	return rest
}

// differences has a line for each entry that is not as in want.
func (l listing) differences(want listing) (lines []string) {
	all := maps.Clone(l)
	maps.Copy(all, want)
	for _, name := range all.names() {
		if l[name] != want[name] {
			lines = append(lines, fmt.Sprintf("%q is %s, and should be %s", name, l.describe(name), want.describe(name)))
		}
	}
	return lines
}

func (l listing) describe(name string) string {
	e, exists := l[name]
	if !exists {
		return "missing"
	}
	return fmt.Sprintf("%v %q", e.mode, e.data)
}

package input

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentrun/agentrun/internal/disk"
)

// finder lists files, each once however often it is named.
type finder struct {
	paths  []string
	seen   map[string]bool
	own    []fs.FileInfo
	hidden int
	links  int
}

func (s *Source) findFiles(args, skip []string) error {
	f := finder{seen: map[string]bool{}}
	for _, path := range skip {
		if info, err := os.Stat(path); err == nil {
			f.own = append(f.own, info)
		}
	}
	for _, arg := range args {
		if err := f.argument(arg); err != nil {
			return err
		}
	}
	if f.hidden > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("left out %d hidden files or folders; name one to include it", f.hidden))
	}
	if f.links > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("did not follow %d links to folders; name one to include it", f.links))
	}
	if len(f.paths) == 0 {
		return fmt.Errorf("no files in %s", strings.Join(args, ", "))
	}
	s.paths = f.paths
	return nil
}

func (f *finder) argument(arg string) error {
	if arg == "-" {
		return errors.New("- cannot be mixed with other inputs")
	}
	_, err := os.Lstat(arg)
	if err == nil {
		return f.named(arg)
	}
	if !strings.ContainsAny(arg, "*?[{") {
		return fmt.Errorf("input %s: %w", arg, disk.Reason(err))
	}
	matches, err := doublestar.FilepathGlob(arg, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow(), doublestar.WithNoHidden())
	if err != nil {
		return fmt.Errorf("input %s: %w", arg, err)
	}
	if len(matches) == 0 {
		return fmt.Errorf("no file matches %s", arg)
	}
	slices.Sort(matches)
	for _, match := range matches {
		if err := f.named(match); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) named(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return f.add(filepath.Clean(path), info)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("input %s: %w", path, disk.Reason(err))
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			if info, err := entry.Info(); err != nil || !f.isOwn(info) {
				f.hidden++
			}
			continue
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			if target, err := os.Stat(child); err == nil && target.IsDir() {
				f.links++
				continue
			}
		}
		if err := f.named(child); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) isOwn(info fs.FileInfo) bool {
	return slices.ContainsFunc(f.own, func(own fs.FileInfo) bool { return os.SameFile(own, info) })
}

// add lists a file. One without info, such as a broken link, fails alone when it is read.
func (f *finder) add(path string, info fs.FileInfo) error {
	if !utf8.ValidString(path) {
		return fmt.Errorf("the name %q is not UTF-8, so it cannot be an id; rename the file", path)
	}
	own := info != nil && f.isOwn(info)
	if !own && !f.seen[path] {
		f.seen[path] = true
		f.paths = append(f.paths, path)
	}
	return nil
}

package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/history"
)

// addWorks adds what the session changed. Paths are relative to the tree here or, if it changed nothing there, to its last.
func (r *Report) addWorks(s history.Chosen, works []history.Work) {
	if len(works) > 0 {
		r.Workspace = history.Nearest(works, s.At.Tree).Store.Workspace
	}
	isKnownQuiet := s.NoSnapshot == ""
	var unseen []string
	for _, work := range works {
		shown := func(path string) string {
			return strings.TrimPrefix(filepath.Join(work.Store.Workspace, path), r.Workspace+"/")
		}
		changes := work.Changes
		for _, c := range changes.Lost() {
			r.NotHeld = append(r.NotHeld, File{shown(c.Path), c.Kind(), c.Before.Why})
		}
		for _, c := range changes.Files {
			if c.IsOfFile() && !c.IsGits() {
				r.Files = append(r.Files, File{Path: shown(c.Path), Change: c.Kind()})
			}
		}
		for _, e := range changes.Unseen {
			unseen = append(unseen, shown(e.Path))
		}
		r.Git = append(r.Git, changes.DescribeGit()...)
		r.Notes = append(r.Notes, Caveats(s, work)...)
		isKnownQuiet = isKnownQuiet && len(changes.Files) == 0 && changes.IsEmpty()
	}
	if len(works) == 0 && s.NoSnapshot != "" {
		r.Notes = append(r.Notes, "the files that changed are not known: "+s.NoSnapshot)
	}
	switch {
	case isKnownQuiet && len(unseen) > 0:
		r.quiet = "no file changed outside " + firstFew(unseen) + ", which agentrun does not look into"
	case isKnownQuiet:
		r.quiet = "no file changed"
	}
}

// SharedWith words the caveat about these other sessions.
func SharedWith(others []string) string {
	return "another session (" + strings.Join(others, ", ") + ") shared this workspace meanwhile, and agentrun cannot tell their work apart"
}

// Caveats returns what a reader of the work's changes should know besides.
func Caveats(s history.Chosen, work history.Work) (lines []string) {
	if others := s.Neighbours(work.Tree); len(others) > 0 {
		lines = append(lines, SharedWith(others))
	}
	if work.IsLate {
		lines = append(lines, "a snapshot was taken only after its turn was over, so it may hold later changes of yours")
	}
	if s.NoSnapshot != "" {
		lines = append(lines, "a snapshot failed, so a turn may be missing: "+s.NoSnapshot)
	}
	var rebuilt, folders, doubtful, unseen []string
	files := work.Changes.Files
	for i, c := range files {
		hasChangeInside := i+1 < len(files) && strings.HasPrefix(files[i+1].Path, c.Path+"/")
		switch {
		case c.IsGits():
		case c.IsRebuilt():
			rebuilt = append(rebuilt, c.Path)
		case !c.IsOfFile() && !hasChangeInside:
			folders = append(folders, c.Path+"/")
		case c.Doubtful:
			doubtful = append(doubtful, c.Path)
		}
	}
	for _, e := range work.Changes.Unseen {
		if !e.IsRebuilt() {
			unseen = append(unseen, e.Path+" ("+e.Why+")")
		}
	}
	for heading, paths := range map[string][]string{
		"changed, and left for their tools to build anew: ": rebuilt, "folders that changed: ": folders,
		"changed when you may have been at work too: ": doubtful, "not looked into: ": unseen,
	} {
		if len(paths) > 0 {
			lines = append(lines, heading+firstFew(paths))
		}
	}
	slices.Sort(lines)
	return lines
}

func firstFew(paths []string) string {
	const most = 5
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprint(strings.Join(paths[:most], ", "), ", and ", len(paths)-most, " more")
}

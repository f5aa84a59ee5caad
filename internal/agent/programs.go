package agent

import (
	"path/filepath"
	"strings"
)

// This file reads the command lines of the programs that an agent starts for itself.

// Bubblewrap is the program with which both agents make a sandbox of their own.
const Bubblewrap = "bwrap"

// ShellSandbox is an [Agent] whose own sandbox starts in the shell of each command, and not the other way round.
type ShellSandbox interface {
	// StartsSandbox reports whether a shell with these arguments starts that sandbox first.
	StartsSandbox(argv []string) bool
	// IsSandboxStep reports whether a script for a shell, at this path, only sets that sandbox up.
	IsSandboxStep(script, shell string) bool
}

// EditedInstructions returns the user's own instructions, if a program with these arguments may be an editor of those; "" otherwise.
func (f Folder) EditedInstructions(argv []string) string {
	if len(argv) < 2 {
		return ""
	}
	file := argv[len(argv)-1]
	if filepath.Dir(file) != f.Dir || filepath.Ext(file) != ".md" {
		return ""
	}
	return file
}

// FetchedByGit returns one of the Fetched folders, if git is started in dir to install or update something
// there, and the folder in it that git works on. Otherwise both are "".
func (f Folder) FetchedByGit(dir string, argv []string) (fetched, repository string) {
	const option = 2 // a name and its value
	enter := func(path string) {
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		dir = path
	}
	args := argv[min(1, len(argv)):]
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if len(args) < option || (args[0] != "-c" && args[0] != "-C") {
			args = args[1:]
			continue
		}
		if args[0] == "-C" {
			enter(args[1])
		}
		args = args[option:]
	}
	if len(args) > 0 && args[0] == "clone" {
		enter(args[len(args)-1])
	}
	for _, name := range f.Fetched {
		fetched = filepath.Join(f.Dir, name)
		if filepath.Clean(dir) == dir && strings.HasPrefix(dir+"/", fetched+"/") {
			return fetched, dir
		}
	}
	return "", ""
}

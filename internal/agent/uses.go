package agent

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/disk"
)

// Use is a path that an agent's configuration or command line has it load, run or write.
// A sandbox opens it, or else refuses the launch.
type Use struct {
	What string // as in "What cannot be read"
	Path string // absolute
	How  UseKind
	// Sources are the files that name the path. There are none for a path that the
	// agent looks at of its own accord.
	Sources []string
	// Given says that the user has given the path, in an argument or a variable.
	Given bool
	// Untrusted says that a project names it, which the user has not trusted.
	Untrusted bool
	// IsLogin says that it gives what pays for the model, and so is not for the agent's tools.
	IsLogin bool
}

// UseKind is what is done with the path of a [Use].
type UseKind int

// The kinds of use.
const (
	// Loads reads a file, or what is in a folder.
	Loads UseKind = iota
	// LoadsTree is Loads for a folder whose links the agent follows.
	LoadsTree
	// Runs executes a program, which needs its installation too.
	Runs
	Writes
	// Logs is a script's redirection of its output to a file.
	Logs
)

// At returns the same use of another path.
func (u Use) At(path string, how UseKind) Use {
	u.Path = path
	u.How = how
	return u
}

// Each returns the same use of each of the space-separated names in a folder.
func (u Use) Each(dir, names string, how UseKind) (uses []Use) {
	for name := range strings.FieldsSeq(names) {
		uses = append(uses, u.At(filepath.Join(dir, name), how))
	}
	return uses
}

// Path makes a path that a person wrote in a setting absolute.
func (site Site) Path(dir, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(HomeOf(site.Getenv), path[1:])
	}
	return disk.Absolute(dir, path)
}

// GivenUses returns the uses of the paths that these flags give.
func (site Site) GivenUses(line cmdline.Line, flags string, how UseKind) (uses []Use) {
	for flag := range strings.FieldsSeq(flags) {
		for _, path := range line.Values(flag) {
			uses = append(uses, Use{What: "the value of " + flag, Path: disk.Absolute(site.Dir, path), How: how, Given: true})
		}
	}
	return uses
}

// HookUses returns what hooks need to run.
func (site Site) HookUses(hooks []OtherHook) (uses []Use) {
	for _, h := range hooks {
		from := Use{What: "a file of your " + h.Event + " hook", Sources: []string{h.source}, Untrusted: h.Untrusted}
		uses = append(uses, site.CommandUses(from, h.command)...)
	}
	return uses
}

// ServerUses returns what a stdio MCP server needs to run, in env.
func (site Site) ServerUses(s Server, env []string) []Use {
	program := s.Program(site.Dir, env)
	if s.Command == "" || program == "" {
		return nil
	}
	from := Use{What: fmt.Sprintf("a file of the MCP server %q", s.Name), Sources: []string{s.Source}, Untrusted: !s.Trusted}
	args := s.Expanded(env).Args
	uses := site.ArgvUses(from, append([]string{program}, args...))
	for _, arg := range append(args, s.Dir) {
		if _, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(arg, "-") {
			arg = value
		}
		if filepath.IsAbs(arg) || strings.HasPrefix(arg, "~/") {
			uses = append(uses, from.At(site.Path(site.Dir, arg), Loads))
		}
	}
	return uses
}

// Mirror is an agent's state file. A sandbox cannot let it be replaced or locked outside the agent's
// own folder. With Variable set to that folder, the agent keeps the file inside.
type Mirror struct {
	Variable string
	File     string // a JSON object
	// Risky are the keys in it, at any depth, that say what runs.
	Risky []string
}

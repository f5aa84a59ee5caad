package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// The agent's file tools run in its own process, so each of their calls is judged here before it runs.

// ForbidsTool says why the agent may not call one of its own tools at all; "" if it may.
func (b *Box) ForbidsTool(tool string) string {
	invokes := slices.ContainsFunc(b.policy.Agents, func(f agent.Folder) bool { return slices.Contains(f.Invokers, tool) })
	if path := b.guard.RiskyDefinition(); invokes && path != "" {
		return "this session has changed " + path + " so that it may start hooks or servers, which would get the agent's login. " +
			"No skill or subagent starts until the next session; the user can take the change with `agentrun allow --path`"
	}
	return ""
}

// fileToolCall is a call of one of the agent's file tools.
type fileToolCall struct {
	// paths are absolute.
	paths  []string
	writes bool
	// names has each name on the way to the paths, as a key.
	names sync.Map
}

// mostFileCalls is more than an agent has under way at one time.
const mostFileCalls = 32

// Forbids returns a path that one of the agent's own file tools may not use, and why; "" if it may use them all.
// A job could lead a path elsewhere before the agent opens it, so the call is remembered for [Box.divertsFileTool].
func (b *Box) Forbids(paths []string, dir string, writes bool) (path, why string) {
	if len(paths) == 0 {
		return "", ""
	}
	call := &fileToolCall{writes: writes}
	for _, path := range paths {
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = below(b.policy.Home, rest)
		}
		call.paths = append(call.paths, against(dir, path))
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	if path, why = b.judgeFileCall(call, seccomp.FileCall{}); why == "" {
		calls := append(slices.Clone(b.latestFileCalls()), call)
		b.fileCalls.Store(new(calls[max(len(calls)-mostFileCalls, 0):]))
	}
	return path, why
}

func (b *Box) latestFileCalls() []*fileToolCall {
	if calls := b.fileCalls.Load(); calls != nil {
		return *calls
	}
	return nil
}

func (call *fileToolCall) mayBeDivertedBy(change seccomp.FileCall) bool {
	_, passesTo := call.names.Load(filepath.Base(change.To.Path))
	_, passesFrom := call.names.Load(filepath.Base(change.From.Path))
	makesName := slices.Contains([]seccomp.FileAction{seccomp.Symlink, seccomp.Rename, seccomp.HardLink}, change.Action)
	return makesName && (passesTo || passesFrom)
}

// mayDivertFileTool is the quick look that comes before divertsFileTool.
func (b *Box) mayDivertFileTool(change seccomp.FileCall) bool {
	return slices.ContainsFunc(b.latestFileCalls(), func(call *fileToolCall) bool { return call.mayBeDivertedBy(change) })
}

// divertsFileTool reports whether a change would lead a call that has been let through to what it may not use.
func (b *Box) divertsFileTool(change seccomp.FileCall) bool {
	return slices.ContainsFunc(b.latestFileCalls(), func(call *fileToolCall) bool {
		if !call.mayBeDivertedBy(change) {
			return false
		}
		_, why := b.judgeFileCall(call, change)
		return why != ""
	})
}

// judgeFileCall is Forbids, for the files as they will be after a change.
func (b *Box) judgeFileCall(call *fileToolCall, change seccomp.FileCall) (path, why string) {
	files := &changedFiles{realFiles: realFiles{root: b.Root()}, change: change, names: &call.names}
	links := resolver{files, map[string]place{}}
	for _, path := range call.paths {
		why := b.policy.whyClosedToFileTools(links.resolve(filepath.Clean(path)), links.resolve(path), call.writes)
		if files.metClosedFolder { // which could hide a link, and be opened again
			why = cmp.Or(why, "a folder on the way to "+path+" cannot be entered")
		}
		if why != "" {
			return path, why
		}
	}
	return "", ""
}

// changedFiles shows the files as they will be after a change, and notes the names that it is asked about.
type changedFiles struct {
	realFiles
	change          seccomp.FileCall
	names           *sync.Map
	metClosedFolder bool
}

// linkInfo describes a link that has yet to be made.
type linkInfo struct{ fs.FileInfo }

func (linkInfo) Mode() fs.FileMode { return fs.ModeSymlink }

func (f *changedFiles) isNewLink(path string) bool {
	return f.change.Action == seccomp.Symlink && path == f.change.To.Path
}

// before returns where the file is now that will be at a path.
func (f *changedFiles) before(path string) string {
	from := f.change.From.Path
	to := f.change.To.Path
	swaps := f.change.Action == seccomp.Rename && f.change.Flags&seccomp.RenameExchange != 0
	switch {
	case from != "" && holds(to, path):
		return from + path[len(to):]
	case swaps && holds(from, path):
		return to + path[len(from):]
	}
	return path
}

func (f *changedFiles) Lstat(path string) (fs.FileInfo, error) {
	f.names.Store(filepath.Base(path), true)
	if f.isNewLink(path) {
		return linkInfo{}, nil
	}
	info, err := f.realFiles.Lstat(f.before(path))
	f.metClosedFolder = f.metClosedFolder || errors.Is(err, fs.ErrPermission)
	return info, err
}

func (f *changedFiles) Readlink(path string) (string, error) {
	if f.isNewLink(path) {
		return f.change.Target, nil
	}
	target, err := f.realFiles.Readlink(f.before(path))
	f.metClosedFolder = f.metClosedFolder || errors.Is(err, fs.ErrPermission)
	return target, err
}

// whyClosedToFileTools judges a path as an agent reads it, which is cleaned first, and as the kernel does.
func (p Policy) whyClosedToFileTools(at, asTheKernelSees place, writes bool) string {
	for _, path := range slices.Concat([]string{at.path, asTheKernelSees.path}, at.links, asTheKernelSees.links) {
		process, _, _ := strings.Cut(strings.TrimPrefix(path, "/proc/"), "/")
		if strings.HasPrefix(path, "/proc/") && (strings.HasSuffix(process, "self") || strings.Trim(process, "0123456789") == "") {
			return "a process's files in /proc are closed to the agent's own tools; read them with a command"
		}
	}
	for _, path := range []string{at.path, asTheKernelSees.path} {
		// With mounts, a change to the instructions goes to the private folder, and is held back. A hook's script, or a
		// plugin, would run there with the agent's login.
		isInstruction := filepath.Ext(path) == ".md" && !p.isFetched(path)
		mayChange := func(r landlock.Rule) bool { return r.Access.Writes() || (p.HasMounts() && isInstruction) }
		isOpen := slices.ContainsFunc(p.Tools.Within, func(r landlock.Rule) bool { return holds(r.Path, path) && (!writes || mayChange(r)) })
		// A search of a folder reaches all below it.
		reachesClosed := slices.ContainsFunc(p.Tools.Closed, func(closed string) bool { return holds(closed, path) || holds(path, closed) })
		if reachesClosed && !isOpen {
			return path + " holds the agent's login, its settings or other projects' work, which are closed to its tools"
		}
	}
	return ""
}

func (p Policy) isFetched(path string) bool {
	return slices.ContainsFunc(p.Agents, func(f agent.Folder) bool {
		inner, isInside := strings.CutPrefix(path, f.Dir+"/")
		return isInside && matchesAny(f.Fetched, inner)
	})
}

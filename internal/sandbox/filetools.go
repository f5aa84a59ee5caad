package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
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

// Forbids says why one of the agent's own file tools, which run in its process, may not use a path; "" if it may.
func (b *Box) Forbids(path, dir string, writes bool) string {
	p := b.policy
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = below(p.Home, rest)
	}
	at := resolver{realFiles{root: b.Root()}, map[string]place{}}.resolve(filepath.Clean(against(dir, path)))
	asTheKernelSees := resolver{realFiles{root: b.Root()}, map[string]place{}}.resolve(against(dir, path))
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

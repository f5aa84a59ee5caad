// Package registry lists the agents, and tells which of them a name, a path or a process is.
package registry

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/codex"
)

// agents has a line for each agent. The first is the one that a batch uses unless it is told otherwise.
var agents = []agent.Agent{
	claude.Agent{},
	codex.Agent{},
}

// All returns the agents. The caller must not change the list.
func All() []agent.Agent { return agents }

// Default returns the agent to use where none is named.
func Default() agent.Agent { return agents[0] }

// Names returns the agents' names with sep between them.
func Names(sep string) string {
	var names []string
	for _, a := range agents {
		names = append(names, a.Name())
	}
	return strings.Join(names, sep)
}

// Named returns the agent with exactly this name, or nil.
func Named(name string) agent.Agent {
	for _, a := range agents {
		if a.Name() == name {
			return a
		}
	}
	return nil
}

// Identify returns the agent that a name or path stands for, or nil. It goes
// by the file's name, and then by the folders that the installers use.
func Identify(path string) agent.Agent {
	if !strings.Contains(path, "/") {
		return Named(path)
	}
	target, _ := filepath.EvalSymlinks(path)
	for _, candidate := range []string{path, target} {
		for _, a := range agents {
			if strings.Contains(filepath.Base(candidate), a.Name()) {
				return a
			}
		}
		for _, a := range agents {
			folder := a.Traits().InstallFolder
			if isScriptOf(a, candidate) || (folder != "" && strings.Contains(candidate, folder)) {
				return a
			}
		}
	}
	return nil
}

func isScriptOf(a agent.Agent, path string) bool {
	script := a.Traits().Script
	return script != "" && strings.HasSuffix(path, script)
}

// Running returns the agent that a process with this kernel name and command
// line is, or nil. npm's wrappers count.
func Running(name string, argv []string) agent.Agent {
	names := []string{name}
	if len(argv) > 0 {
		names = append(names, filepath.Base(argv[0]))
	}
	if len(argv) > 1 && (names[1] == "node" || names[1] == "bun") {
		for _, a := range agents {
			if isScriptOf(a, argv[1]) {
				return a
			}
		}
		names = append(names, filepath.Base(argv[1]))
	}
	for _, n := range names {
		if a := Named(strings.TrimSuffix(strings.TrimSuffix(n, ".exe"), ".js")); a != nil {
			return a
		}
	}
	return nil
}

// OfProgram returns the agent whose own program is at a path that has no link in it, or nil. argv is asked for if that is an interpreter.
func OfProgram(path string, argv func() []string) agent.Agent {
	name := filepath.Base(path)
	if name == "node" || name == "bun" {
		return runningScript(argv())
	}
	// Nix keeps a program as .NAME-wrapped, and a release's own file has the platform after the name.
	name, _, _ = strings.Cut(strings.TrimPrefix(name, "."), ".")
	for _, a := range agents {
		rest, hasName := strings.CutPrefix(name, a.Name())
		isBuild := slices.Contains([]string{"", "-wrapped", "-unwrapped", "-raw"}, rest) || strings.Contains(rest, "-linux")
		if folder := a.Traits().InstallFolder; (hasName && isBuild) || (folder != "" && strings.Contains(path, folder)) {
			return a
		}
	}
	return nil
}

// runningScript returns the agent that an interpreter with this command line runs, also once that has set its title.
func runningScript(argv []string) agent.Agent {
	for _, a := range agents {
		hasTitle := len(argv) > 0 && argv[0] == a.Name()
		if hasTitle || slices.ContainsFunc(argv, func(word string) bool { return isScriptOf(a, word) }) {
			return a
		}
	}
	return nil
}

// IsHelper reports whether a child of an agent with this kernel name is a part of
// the agent itself.
func IsHelper(name string) bool {
	return slices.ContainsFunc(agents, func(a agent.Agent) bool {
		prefix := a.Traits().HelperPrefix
		return prefix != "" && strings.HasPrefix(name, prefix)
	})
}

// IsTurnEndProgram reports whether a process is a program of the user's that an agent
// starts at the end of a turn, and does not wait for.
func IsTurnEndProgram(argv []string) bool {
	return len(argv) > 1 && slices.ContainsFunc(agents, func(a agent.Agent) bool {
		text := a.Traits().TurnEndText
		return text != "" && strings.Contains(argv[len(argv)-1], text)
	})
}

// ParentSessionVariables returns the variables that no program may get from a parent
// session of any agent but except, which may be nil.
func ParentSessionVariables(except agent.Agent) []string {
	var never []string
	for _, a := range agents {
		if a != except {
			never = append(never, a.Variables(nil, nil).Never...)
		}
	}
	return never
}

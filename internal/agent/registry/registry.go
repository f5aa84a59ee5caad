// Package registry lists the agents, and tells which of them a name, a path or a process is.
package registry

import (
	"cmp"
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

// first returns the first agent that passes a test, or nil.
func first(test func(agent.Agent) bool) agent.Agent {
	if i := slices.IndexFunc(agents, test); i >= 0 {
		return agents[i]
	}
	return nil
}

// Named returns the agent with exactly this name, or nil.
func Named(name string) agent.Agent {
	return first(func(a agent.Agent) bool { return a.Name() == name })
}

// Identify returns the agent that a name or path of the user's stands for, or nil. It goes by
// the file's name, which may be a wrapper's, and then by the places that the installers use.
func Identify(path string) agent.Agent {
	if !strings.Contains(path, "/") {
		return Named(path)
	}
	target, _ := filepath.EvalSymlinks(path)
	for _, candidate := range []string{path, target} {
		byName := first(func(a agent.Agent) bool { return strings.Contains(filepath.Base(candidate), a.Name()) })
		if a := cmp.Or(byName, ofScript(candidate), ofInstallFolder(candidate)); a != nil {
			return a
		}
	}
	return nil
}

// Running returns the agent that a process with this kernel name and command
// line is, or nil. npm's wrappers count.
func Running(name string, argv []string) agent.Agent {
	named := func(path string) agent.Agent {
		return Named(strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), ".exe"), ".js"))
	}
	switch {
	case len(argv) == 0:
		return named(name)
	case len(argv) > 1 && isInterpreter(argv[0]):
		return cmp.Or(ofScript(argv[1]), named(name), named(argv[1]))
	}
	return cmp.Or(named(name), named(argv[0]))
}

// OfProgram returns the agent whose own program, and no wrapper, is at a path that has no link in it, or nil.
// argv is asked for if that is an interpreter.
func OfProgram(path string, argv func() []string) agent.Agent {
	if isInterpreter(path) {
		words := argv()
		if len(words) == 0 {
			return nil
		}
		return cmp.Or(Named(words[0]), ofScript(words...)) // it may have set its title
	}
	// Nix keeps a program as .NAME-wrapped, and a release's own file has the platform after the name.
	name, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(path), "."), ".")
	byName := first(func(a agent.Agent) bool {
		rest, hasName := strings.CutPrefix(name, a.Name())
		isBuild := slices.Contains([]string{"", "-wrapped", "-unwrapped", "-raw"}, rest) || strings.Contains(rest, "-linux")
		return hasName && isBuild
	})
	return cmp.Or(byName, ofInstallFolder(path))
}

func isInterpreter(path string) bool { return agent.InList("node bun", filepath.Base(path)) }

// ofScript returns the agent whose script is one of the paths.
func ofScript(paths ...string) agent.Agent {
	return first(func(a agent.Agent) bool {
		script := a.Traits().Script
		return script != "" && slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, script) })
	})
}

func ofInstallFolder(path string) agent.Agent {
	return first(func(a agent.Agent) bool {
		folder := a.Traits().InstallFolder
		return folder != "" && strings.Contains(path, folder)
	})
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

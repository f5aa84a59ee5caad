package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/seccomp"
)

// An agent's commands are sent to a link into the tools' view by its settings. But it also starts hooks, MCP servers, git and
// other programs, each of which may run what a tool has written. So the shield shows us every program that the agent's process
// starts, and runs a link in its place.

// execJudge returns the judge of the programs that the agent starts; nil if none is needed.
func (b *Box) execJudge() *seccomp.ExecJudge {
	if !b.policy.SeesCalls || !b.policy.Tools.isOn() {
		return nil
	}
	return &seccomp.ExecJudge{
		Minds:  func(thread int) bool { return b.guard.HasDrafts() || b.isAgentsProcess(thread) },
		Answer: b.answerExec,
		Failed: func(err error) {
			b.observer.warn("the agent could not start a program, since that could not be kept from its login: %v", err)
		},
	}
}

// isAgentsProcess reports whether a process runs the agent's program, and no tool has started it.
func (b *Box) isAgentsProcess(pid int) bool {
	return b.isAgentsProgram(linkOfProcess(pid, "exe"), func() []string { return proc.Argv(pid) }) && !isTool(strconv.Itoa(pid))
}

// linkOfProcess returns the path that one of a process's links in /proc has, or had.
func linkOfProcess(pid int, name string) string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/" + name)
	return strings.TrimSuffix(path, " (deleted)")
}

func (b *Box) isAgentsProgram(path string, argv func() []string) bool {
	known := registry.OfProgram(path, argv)
	return known != nil && known.Name() == b.policy.Tools.Agent
}

func (b *Box) answerExec(c seccomp.ExecCall) seccomp.ExecAnswer {
	b.guard.SettleClosedDrafts()
	if b.policy.leadsToOwnBinary(c.Path) || !b.isAgentsProcess(c.Thread) {
		return seccomp.ExecAnswer{}
	}
	s := b.policy.readStart(c)
	switch {
	case b.isPartOfAgent(s):
		return seccomp.ExecAnswer{}
	// A search of PATH goes on after these. The kernel could find a file that a tool has made since.
	case !s.at.exists:
		return seccomp.ExecAnswer{Errno: syscall.ENOENT}
	case !s.at.isFile() || s.at.mode&0o111 == 0:
		return seccomp.ExecAnswer{Errno: syscall.EACCES}
	}
	link, err := b.linkTo(toolProgram{Path: c.Path, Keys: b.policy.Tools.keysFor(c.Argv), Transcripts: b.openTranscripts(c.Thread), Writes: b.policy.changedBy(s)})
	if err != nil {
		return seccomp.ExecAnswer{Errno: syscall.EIO}
	}
	return seccomp.ExecAnswer{Instead: link}
}

// start is a program that the agent's process asks for.
type start struct {
	seccomp.ExecCall
	// dir is the caller's working directory, and name the last part of the path that it gives.
	dir, name string
	at        place
	// isCallersOwn says that it is the program that the caller runs.
	isCallersOwn bool
	// mayBePlanted says that a tool could have decided what the path leads to.
	mayBePlanted bool
}

func (p Policy) readStart(c seccomp.ExecCall) start {
	s := start{ExecCall: c, dir: linkOfProcess(c.Thread, "cwd")}
	path := against(s.dir, c.Path)
	if own, isOwnLink := strings.CutPrefix(path, "/proc/self/"); isOwnLink {
		path = linkOfProcess(c.Thread, own)
	}
	s.name = filepath.Base(path)
	s.at = resolver{realFiles{root: "/proc/" + strconv.Itoa(c.Thread) + "/root"}, map[string]place{}}.resolve(path)
	s.isCallersOwn = s.at.path == linkOfProcess(c.Thread, "exe")
	s.mayBePlanted = slices.ContainsFunc(s.at.links, p.toolsMayWrite) || (!s.isCallersOwn && p.toolsMayWrite(s.at.path))
	return s
}

// leadsToOwnBinary reports whether a path is a link into the tools' view, or the one by which the agent runs agentrun's hook and tool.
func (p Policy) leadsToOwnBinary(path string) bool {
	isInRuntime := holds(p.Runtime, path) && filepath.Clean(path) == path
	return isInRuntime && (isToolLink(path) || filepath.Base(path) == "agentrun")
}

// isPartOfAgent reports whether a program keeps all that the agent has.
func (b *Box) isPartOfAgent(s start) bool {
	p := b.policy
	isAgent := b.isAgentsProgram(s.at.path, func() []string { return s.Argv })
	switch {
	case s.mayBePlanted:
		return false
	case isAgent || s.isCallersOwn:
		return isAgent
	case registry.IsHelper(s.name), p.Nests && s.name == agent.Bubblewrap:
		return true
	case s.name == "sh" && p.Tools.StartsSandbox && shellSandboxOf(p.Tools.Agent).StartsSandbox(s.Argv):
		return true
	case isToolShell(s.name) && p.leadsToTools(s.name, s.Env): // its start-up file leads it to a link
		return true
	}
	runsScript := len(s.Argv) > 2 && strings.HasSuffix(s.Argv[1], "c")
	return runsScript && slices.Contains(p.Tools.OwnScripts, s.Argv[2])
}

// shellSandboxOf returns nil for an agent that has no such sandbox.
func shellSandboxOf(name string) agent.ShellSandbox {
	own, _ := registry.Named(name).(agent.ShellSandbox)
	return own
}

// toolsMayWrite reports whether a tool could have put a file at a path.
func (p Policy) toolsMayWrite(path string) bool {
	isHostsFile := heldBy(p.View.Private, path) == "" || p.Reads(path)
	return !isHostsFile || holds(held.Copies, path) || holds(p.privateCaches(), path) || p.toolsAccessTo(path).Writable
}

// leadsToTools reports whether an environment has a shell read one of our start-up files.
func (p Policy) leadsToTools(shell string, env []string) bool {
	variable := map[string]string{"bash": "BASH_ENV", "zsh": "ZDOTDIR"}[shell]
	return holds(filepath.Join(p.Runtime, agent.StartUpFolder), environ.Get(env, variable))
}

// changedBy returns what a program is started to change in the agent's folder: plugins, or instructions, whose change is held back.
func (p Policy) changedBy(s start) []string {
	folder := p.Agents[0]
	if s.name == "git" && !s.mayBePlanted {
		// It must read no configuration that a tool could have written.
		if fetched, repository := folder.FetchedByGit(s.dir, s.Argv); fetched != "" && !p.toolsMayWrite(repository) {
			return []string{fetched}
		}
		return nil
	}
	if file := folder.EditedInstructions(s.Argv); file != "" && p.HasMounts() {
		return []string{file}
	}
	return nil
}

// keysFor returns the keys that a program with these arguments keeps.
func (v ToolView) keysFor(argv []string) []string {
	for _, server := range v.Servers {
		if len(argv) > 0 && filepath.Base(argv[0]) == filepath.Base(server.Argv[0]) && slices.Equal(argv[1:], server.Argv[1:]) {
			return server.Keys
		}
	}
	return nil
}

// openTranscripts returns the transcripts that the parent of a process is writing. A hook is given the path of one.
func (b *Box) openTranscripts(pid int) (paths []string) {
	folder := b.policy.Agents[0]
	if folder.OpenTranscripts == "" {
		return nil
	}
	child, _ := proc.Read(pid)
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(child.PPID) + "/fd")
	for _, entry := range entries {
		path := linkOfProcess(child.PPID, "fd/"+entry.Name())
		if holds(filepath.Join(folder.Dir, folder.OpenTranscripts), path) && filepath.Ext(path) == ".jsonl" {
			paths = append(paths, path)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

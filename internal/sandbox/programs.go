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

// bubblewrap is the program with which both agents make a sandbox of their own.
const bubblewrap = "bwrap"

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
	dir := linkOfProcess(c.Thread, "cwd")
	path := against(dir, c.Path)
	if own, isOwnLink := strings.CutPrefix(path, "/proc/self/"); isOwnLink {
		path = linkOfProcess(c.Thread, own)
	}
	at := resolver{realFiles{root: "/proc/" + strconv.Itoa(c.Thread) + "/root"}, map[string]place{}}.resolve(path)
	switch {
	case b.isPartOfAgent(c, filepath.Base(path), at):
		return seccomp.ExecAnswer{}
	// A search of PATH goes on after these. The kernel could find a file that a tool has made since.
	case !at.exists:
		return seccomp.ExecAnswer{Errno: syscall.ENOENT}
	case !at.isFile() || at.mode&0o111 == 0:
		return seccomp.ExecAnswer{Errno: syscall.EACCES}
	}
	program := toolProgram{Path: c.Path, Keys: b.policy.Tools.keysFor(c.Argv), Transcripts: b.openTranscripts(c.Thread)}
	program.Writes = b.policy.editedInstructions(c.Argv)
	mayBeToolsOwn := b.policy.toolsMayWrite(at.path) || slices.ContainsFunc(at.links, b.policy.toolsMayWrite)
	if filepath.Base(path) == "git" && !mayBeToolsOwn {
		program.Writes = b.policy.fetchedByGit(dir, c.Argv)
	}
	link, err := b.linkTo(program)
	if err != nil {
		return seccomp.ExecAnswer{Errno: syscall.EIO}
	}
	return seccomp.ExecAnswer{Instead: link}
}

// leadsToOwnBinary reports whether a path is a link into the tools' view, or the one by which the agent runs agentrun's hook and tool.
func (p Policy) leadsToOwnBinary(path string) bool {
	isInRuntime := holds(p.Runtime, path) && filepath.Clean(path) == path
	return isInRuntime && (isToolLink(path) || filepath.Base(path) == "agentrun")
}

// isPartOfAgent reports whether a program, which is asked for by a name, keeps all that the agent has.
func (b *Box) isPartOfAgent(c seccomp.ExecCall, name string, at place) bool {
	p := b.policy
	if slices.ContainsFunc(at.links, p.toolsMayWrite) {
		return false
	}
	if at.path == linkOfProcess(c.Thread, "exe") {
		return b.isAgentsProgram(at.path, func() []string { return c.Argv })
	}
	if p.toolsMayWrite(at.path) {
		return false
	}
	runsOwnScript := len(c.Argv) > 2 && strings.HasSuffix(c.Argv[1], "c") && slices.Contains(p.Tools.OwnScripts, c.Argv[2])
	startsSandbox := name == "sh" && p.Tools.StartsSandbox && startsBubblewrap(c.Argv)
	isOwnSandbox := startsSandbox || (p.Nests && name == bubblewrap)
	// Its start-up file leads such a shell to a link.
	isOnItsWay := isToolShell(name) && p.leadsToTools(name, c.Env)
	isHelper := registry.IsHelper(name) || b.isAgentsProgram(at.path, func() []string { return c.Argv })
	return slices.Contains([]bool{runsOwnScript, isOwnSandbox, isOnItsWay, isHelper}, true)
}

// startsBubblewrap reports whether the arguments of a shell have it start that program first.
func startsBubblewrap(argv []string) bool {
	return slices.ContainsFunc(argv, func(script string) bool {
		program, _, hasOptions := strings.Cut(script, " --")
		return hasOptions && !strings.Contains(program, " ") && filepath.Base(program) == bubblewrap
	})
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

// editedInstructions returns the user's own instructions, if the agent opens them in an editor. The change is held back.
func (p Policy) editedInstructions(argv []string) []string {
	if len(argv) < 2 || !p.HasMounts() {
		return nil
	}
	file := argv[len(argv)-1]
	if filepath.Dir(file) != p.Agents[0].Dir || filepath.Ext(file) != ".md" {
		return nil
	}
	return []string{file}
}

// fetchedByGit returns the agent's folder of plugins, if it starts git in dir to install or update one.
// Such a git reads no configuration that a tool could have written.
func (p Policy) fetchedByGit(dir string, argv []string) []string {
	const option = 2 // a name and its value
	args := argv[min(1, len(argv)):]
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if len(args) < option || (args[0] != "-c" && args[0] != "-C") {
			args = args[1:]
			continue
		}
		if args[0] == "-C" {
			dir = against(dir, args[1])
		}
		args = args[option:]
	}
	if len(args) > 0 && args[0] == "clone" {
		dir = against(dir, args[len(args)-1])
	}
	folder := p.Agents[0]
	if filepath.Clean(dir) != dir || p.toolsMayWrite(dir) {
		return nil
	}
	for _, name := range folder.Fetched {
		if fetched := filepath.Join(folder.Dir, name); holds(fetched, dir) {
			return []string{fetched}
		}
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

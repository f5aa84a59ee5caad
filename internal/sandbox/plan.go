package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/config/mode"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
)

type planner struct {
	resolver
	req     Request
	plan    Plan
	home    place
	own     []place
	secrets []string
}

// Decide works out the sandbox for a request. It only reads, and only through files.
func Decide(req Request, kernel landlock.Kernel, files Files) Plan {
	p := &planner{resolver: resolver{files, map[string]place{}}, req: req}
	p.req.Dir = cmp.Or(req.Dir, req.Workspace)
	if !p.wellFormed() {
		return p.plan
	}
	if filepath.IsAbs(req.Home) {
		p.home = p.resolve(req.Home)
	}
	for _, path := range req.Own {
		p.own = append(p.own, p.resolve(path))
	}
	p.findSecrets()

	// Writable paths come first: what lies in them is never taken as a reason to open more.
	p.grantAsked()
	p.grantRepository()
	p.grantCaches()
	p.grantSystem()
	p.grantToolchains()
	p.grantGitConfig()
	for _, path := range req.Offers {
		p.offer(landlock.Read, path)
	}
	p.noteClosedLinks()

	p.plan.Temp = req.Temp
	p.plan.tempRule = p.resolve(req.Temp).path
	p.plan.runtimeRule = p.resolve(req.Runtime).path
	p.plan.TempVariables = []string{"TMPDIR", "TMP", "TEMP"}
	if p.getenv("XDG_RUNTIME_DIR") != "" { // the user's own is closed
		p.plan.TempVariables = append(p.plan.TempVariables, "XDG_RUNTIME_DIR")
	}
	if p.getenv("SHLVL") == "" {
		// A first-level bash with a socket for input reads ~/.bashrc, which is
		// closed, and would say so in every tool's output.
		p.plan.SetEnv = append(p.plan.SetEnv, "SHLVL=1")
	}
	p.plan.DropEnv = []string{"SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS"}
	p.plan.Policy.Landlock = min(kernel.Landlock, landlock.ABIUnix)
	p.judgeKernel(kernel)
	p.planNetwork(kernel)
	p.explainWants()
	return p.plan
}

func (p *planner) problem(fix, format string, args ...any) {
	p.plan.Problems = append(p.plan.Problems, diag.Problem{Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (p *planner) wellFormed() bool {
	r := p.req
	if r.Mode != mode.SandboxOn && r.Mode != mode.SandboxBestEffort {
		p.problem("use --sandbox or --sandbox=best-effort", "%q is not a sandbox mode", r.Mode)
	}
	if r.Net != "" && r.Net != mode.NetOpen && r.Net != mode.NetAllowlist {
		p.problem("use --net=open or --net=allowlist", "%q is not a network mode", r.Net)
	}
	if max(len(r.AllowRead), len(r.AllowWrite), len(r.AllowHosts), len(r.AllowPorts)) > maxEntries {
		p.problem("allow a common directory or a wildcard instead", "an --allow option is given more than %d times", maxEntries)
	}
	for _, path := range slices.Concat([]string{r.Workspace, r.Dir, r.Helper, r.Temp, r.Runtime}, r.Own, r.StateDirs, r.StateFiles) {
		if !filepath.IsAbs(path) {
			p.problem("give HOME, TMPDIR and the XDG variables absolute paths", "the sandbox needs an absolute path, and was given %q", path)
		}
	}
	return len(p.plan.Problems) == 0
}

// getenv returns the first of these variables that has a value.
func (p *planner) getenv(names ...string) string {
	for _, name := range names {
		if value := environ.Get(p.req.Env, name); value != "" {
			return value
		}
	}
	return ""
}

// expand makes a path that a person wrote absolute.
func (p *planner) expand(dir, path string) string {
	if p.home.path != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return p.home.path + path[1:]
	}
	return against(dir, path)
}

// add records a rule, unless an earlier one already grants as much.
func (p *planner) add(access landlock.Access, path string) {
	for _, r := range p.plan.Policy.Rules {
		if (access == landlock.Read || r.Access == access || r.Access.Writes()) && holds(r.Path, path) {
			return
		}
	}
	p.plan.Policy.Rules = append(p.plan.Policy.Rules, landlock.Rule{Access: access, Path: path})
}

func (p *planner) writable(path string) bool {
	return slices.ContainsFunc(p.plan.Policy.Rules, func(r landlock.Rule) bool { return r.Access.Writes() && holds(r.Path, path) })
}

// exposes names what a writable path would wrongly hand over, or is empty.
func (p *planner) exposes(path string) string {
	if holds(path, p.home.path) {
		return "holds your home directory, " + p.home.path
	}
	for _, own := range p.own {
		if holds(path, own.path) {
			return "holds agentrun's own " + own.path
		}
		if holds(own.path, path) && path != p.resolve(p.req.Temp).path {
			return "lies in agentrun's own " + own.path
		}
		for _, link := range own.links {
			if holds(path, link) {
				return "holds " + link + ", a link on the way to agentrun's own " + own.path
			}
		}
	}
	return ""
}

func (p *planner) grantAsked() {
	write := func(access landlock.Access, what, path, fix string) {
		at := p.resolve(path)
		if why := p.exposes(at.path); why != "" {
			p.problem(fix, "%s %s %s, and the sandbox cannot leave out part of a writable directory", what, path, why)
			return
		}
		p.add(access, at.path)
	}
	const apart = ", or move HOME, XDG_CONFIG_HOME and XDG_STATE_HOME out of it"
	write(landlock.Write, "the workspace", p.req.Workspace, "start in a project's own directory"+apart)
	write(landlock.Write, "the temporary directory", p.req.Temp, "set TMPDIR to another directory")
	for _, dir := range p.req.StateDirs {
		write(landlock.Create, "the agent's state directory", dir, "give the agent a directory of its own"+apart)
	}
	for _, file := range p.req.StateFiles {
		if p.resolve(file).isFile() {
			write(landlock.Write, "the agent's file", file, "give the agent a directory of its own"+apart)
		}
	}
	named := func(flag, path string) (string, bool) {
		full := p.expand(p.req.Dir, path)
		ok := path != "" && p.resolve(full).exists
		if !ok {
			p.problem("create it first, or correct the path", "%s %q: no such file or directory", flag, path)
		}
		return full, ok
	}
	for _, path := range p.req.AllowWrite {
		if full, ok := named("--allow-write", path); ok {
			write(landlock.Write, "--allow-write", full, "name only the subdirectories that must be written")
		}
	}
	for _, path := range p.req.AllowRead {
		if full, ok := named("--allow-read", path); ok {
			p.add(landlock.Read, p.resolve(full).path)
		}
	}
	runtime, helper := p.resolve(p.req.Runtime).path, p.resolve(p.req.Helper).path
	for _, path := range []string{runtime, helper} {
		if p.writable(path) {
			p.plan.Open = append(p.plan.Open, "agentrun's "+path+" lies in a writable directory, so the agent can replace it")
		}
	}
	p.add(landlock.Socket, runtime)
	p.add(landlock.Read, helper)
	// `agentrun gate` and `agentrun ci` read these from inside.
	for _, own := range p.own {
		if !holds(own.path, p.home.path) {
			p.add(landlock.Read, own.path)
		}
	}
}

// noteClosedLinks names the agent's settings that are links to elsewhere, as
// dotfile managers make them. The agent can make such a link too, so none is followed.
func (p *planner) noteClosedLinks() {
	for _, dir := range p.req.StateDirs {
		entries, _ := p.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink == 0 {
				continue
			}
			link := filepath.Join(dir, entry.Name())
			if at := p.resolve(link); at.exists && !p.readable(at.path) {
				p.plan.Open = append(p.plan.Open, link+" cannot be read, as it leads out of the sandbox; if the link is yours, add --allow-read "+at.path)
			}
		}
	}
}

// lacks handles something asked for that the kernel cannot do.
func (p *planner) lacks(what string) {
	if p.req.Mode == mode.SandboxBestEffort {
		p.plan.Missing = append(p.plan.Missing, what)
		return
	}
	p.problem("run without that protection with --sandbox=best-effort", "%s", what)
}

func (p *planner) enforced(line string) { p.plan.Enforced = append(p.plan.Enforced, line) }

func (p *planner) judgeKernel(k landlock.Kernel) {
	if k.Landlock == 0 {
		p.lacks("files and signals cannot be confined: " + k.WhyNot)
		return
	}
	var writes []string
	for _, r := range p.plan.Policy.Rules {
		if r.Access.Writes() {
			writes = append(writes, r.Path)
		}
	}
	p.enforced(fmt.Sprintf("writes (Landlock ABI %d): only terminals and %s", k.Landlock, strings.Join(writes, ", ")))
	p.enforced("reads: those, and " + strings.Join(append([]string{"the system", "agentrun's files", "toolchains", "git config"}, p.req.AllowRead...), ", "))
	if k.Landlock < landlock.ABITruncate {
		p.lacks(fmt.Sprintf("files outside the sandbox can be truncated: that needs Landlock ABI 3 (Linux 6.2), and this is ABI %d", k.Landlock))
	}
	if k.Landlock < landlock.ABIScope {
		p.lacks(fmt.Sprintf("signals can leave the sandbox: that needs Landlock ABI 6 (Linux 6.12), and this is ABI %d", k.Landlock))
	} else {
		p.enforced("signals: none leaves the sandbox")
	}
	if k.Landlock < landlock.ABIUnix {
		p.plan.Open = append(p.plan.Open, "unix sockets outside the sandbox, such as Docker's or an SSH agent's, can be reached by path: closing them needs Landlock ABI 9")
	} else {
		p.enforced("unix sockets: only the session's own, the user database's, and those in writable directories")
	}
}

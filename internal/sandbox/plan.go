package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/launcher/mode"
)

type planner struct {
	resolver
	req     Request
	plan    Plan
	home    place
	own     []place
	secrets []string
	// workspace has no links.
	workspace string
	// gitPaths are the hooks and includes that the repository's configuration names, and remotes its remotes' URLs.
	gitPaths, remotes []string
	// repositorySettings waits until git has read that configuration.
	repositorySettings func() gitrepo.Config
	// authorityFiles are the files of certificates that the settings of git and npm name.
	authorityFiles []string
	// why says what the paths are that are being granted.
	why string
}

// Decide works out the sandbox for a request. It only reads, and only through files.
func Decide(req Request, kernel landlock.Kernel, files Files) Plan {
	p := &planner{req: req, resolver: resolver{files, map[string]place{}}}
	p.req.Dir = cmp.Or(req.Dir, req.Workspace)
	p.checkRequest()
	if len(p.plan.Problems) > 0 {
		return p.plan
	}
	if filepath.IsAbs(req.Home) {
		p.home = p.resolve(req.Home)
	}
	for _, path := range req.Own {
		p.own = append(p.own, p.resolve(path))
	}
	p.workspace = p.resolve(req.Workspace).path
	p.findSecrets()

	p.beginPlan(kernel)

	// Writable paths come first: what lies in them is never taken as a reason to open more.
	for _, step := range []struct {
		why   string
		grant func()
	}{
		{"", p.grantAsked},
		{whyRepository, p.grantRepository},
		{"", p.beginReadingRepository},
		{whyCache, p.grantCaches},
		{"the system", p.grantSystem},
		{"a toolchain or an installed program", p.grantToolchains},
		{"git's configuration", p.grantGit},
		{"a tool's settings, without their tokens", p.grantToolSettings},
		{"a file that the agent reads", p.grantOffers},
		{"", p.grantUses},
	} {
		p.why = step.why
		step.grant()
	}
	p.planMounts(kernel)
	p.planEnvironment()
	p.planSecrets(kernel)
	p.planNetwork(kernel)
	p.judgeKernel(kernel)
	p.planTools(kernel)
	p.planGuard(kernel)
	p.refuseClosedUses()
	p.noteClosedLinks()
	p.explainWants()
	p.plan.Briefing = p.briefing()
	if p.plan.Briefing != "" {
		p.enforced("no program gains privileges, so sudo does not work; /proc is read-only; an agent's model is told what is open, and what has been refused")
	}
	return p.plan
}

// beginPlan settles all that comes before the rules.
func (p *planner) beginPlan(k landlock.Kernel) {
	p.plan = Plan{
		Temp: p.req.Temp, FileVariables: map[string]string{}, FixedVariables: map[string]string{}, cacheVariables: map[string]string{},
		DropEnv: []string{"SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS"},
	}
	policy := &p.plan.Policy
	*policy = Policy{
		Namespace: k.Namespace, Landlock: min(k.Landlock, landlock.ABIUnix), Nests: p.req.Agent.Chosen.IsOn && k.Namespace == mounts.User,
		Home: p.home.path, Runtime: p.resolve(p.req.Runtime).path, Helper: p.req.Helper,
		View: View{Temp: p.resolve(p.req.Temp).path, Links: slices.Clone(p.home.links)}, Files: map[string][]byte{}, Fixed: map[string][]byte{},
	}
	if p.req.State != "" {
		policy.Sealed = p.resolve(string(p.req.State)).path
	}
	if p.req.Project != "" {
		policy.Project = Project(p.resolve(string(p.req.Project)).path)
	}
	policy.SeesCalls = k.WhyNoBroker == "" && k.Seccomp && policy.ConfinesFiles()
	policy.Brokers = policy.SeesCalls && policy.Landlock > 0 && !p.req.NoTools
	if k.Seccomp {
		policy.Filters = []landlock.Filter{landlock.Always}
	}
}

func (p *planner) grantOffers() {
	for _, path := range p.req.Offers {
		p.offer(landlock.Read, path)
	}
}

func (p *planner) planEnvironment() {
	p.plan.TempVariables = append(p.plan.TempVariables, "TMPDIR", "TMP", "TEMP")
	if p.getenv("XDG_RUNTIME_DIR") != "" { // the user's own is closed
		p.plan.TempVariables = append(p.plan.TempVariables, "XDG_RUNTIME_DIR")
	}
	if level := p.getenv("SHLVL"); level == "" || level == "0" {
		// A first-level bash with a socket for input reads ~/.bashrc, which is
		// closed, and would say so in every tool's output.
		p.plan.SetEnv = append(p.plan.SetEnv, "SHLVL=1")
	}
	if file := p.getenv("BASH_ENV"); file == "" || !p.plan.Policy.Reads(p.resolve(p.expand(p.req.Dir, file)).path) {
		// A login shell reads this file after the system's profile, which has reset PATH.
		p.plan.Policy.Fixed["path.sh"] = []byte("if shopt -q login_shell; then PATH=" + proc.ShellQuote(p.getenv("PATH")) + "; fi\n")
		p.plan.FixedVariables["BASH_ENV"] = "path.sh"
	}
	p.plan.Policy.Shims = agent.SortedKeys(p.req.Agent.Guests)
}

func (p *planner) problem(fix, format string, args ...any) {
	p.plan.Problems = append(p.plan.Problems, diag.Problem{Message: fmt.Sprintf(format, args...), Fix: fix})
}

func (p *planner) checkRequest() {
	r := p.req
	if r.Spec.Sandbox != mode.SandboxOn && r.Spec.Sandbox != mode.SandboxBestEffort {
		p.problem("use --sandbox or --sandbox=best-effort", "%q is not a sandbox mode", r.Spec.Sandbox)
	}
	if r.Spec.Net != "" && !slices.Contains(r.Spec.Net.Scale().Values, string(r.Spec.Net)) {
		p.problem("use --net=open or --net=allowlist", "%q is not a network mode", r.Spec.Net)
	}
	if max(len(r.Spec.AllowRead), len(r.Spec.AllowWrite), len(r.Spec.AllowHosts), len(r.Spec.AllowPorts), len(r.Secrets), len(r.Spec.DenyRead), len(r.Spec.DenyWrite)) > maxEntries {
		p.problem("allow a common directory or a wildcard instead", "an --allow or --deny option is given more than %d times", maxEntries)
	}
	for _, path := range slices.Concat([]string{r.Workspace, r.Dir, r.Helper, r.Temp, r.Runtime}, r.Own, r.Agent.StateFiles) {
		if !filepath.IsAbs(path) {
			p.problem("give HOME, TMPDIR and the XDG variables absolute paths", "the sandbox needs an absolute path, and was given %q", path)
		}
	}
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
func (p *planner) add(access landlock.Access, at place) {
	path := at.path
	p.plan.Policy.View.Links = append(p.plan.Policy.View.Links, at.links...)
	for _, r := range p.plan.Policy.Rules {
		grantsAsMuch := access == landlock.Read || r.Access == access || r.Access.Writes()
		isApart := p.why == whyAgent && r.Path != path // it may get a private folder in its place
		opensSocket := at.mode&fs.ModeSocket != 0 && r.Path != path && access != landlock.Read
		needsOwnRule := isApart || opensSocket
		if grantsAsMuch && holds(r.Path, path) && !needsOwnRule {
			return
		}
	}
	isOwnFolder := path == p.plan.Policy.View.Temp || path == p.plan.Policy.Runtime
	if !holds(p.plan.Policy.Sealed, path) || isOwnFolder {
		p.plan.Policy.Rules = append(p.plan.Policy.Rules, landlock.Rule{Access: access, Path: path, Why: p.why})
	}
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

// grantNamed opens a path that the user or the launch itself has chosen. fix is for one that cannot be made writable.
func (p *planner) grantNamed(access landlock.Access, what, path, fix string) {
	at := p.resolve(path)
	link := p.doubtedLink(at)
	isOpen := p.writable(at.path) || (!access.Writes() && p.readable(at.path))
	if link != "" && !isOpen {
		p.problem("if you mean that, give the path as "+proc.ShellQuote(at.path), "%s %s leads to %s through %s, a link that a sandboxed agent could have made", what, path, at.path, link)
		return
	}
	if why := p.exposes(at.path); access.Writes() && why != "" {
		p.problem(fix, "%s %s %s, and the sandbox cannot leave out part of a writable directory", what, path, why)
		return
	}
	p.why = what
	p.add(access, at)
}

// What a rule is for, where a later step asks.
const (
	whyAllowWrite = "--allow-write"
	whyCache      = "a build cache"
	whyAgent      = "the agent's folder"
	whyRepository = "the workspace's repository"
)

// The fixes for a path that cannot be made writable.
const (
	fewerFolders = "name only the subdirectories that must be written"
	moveApart    = ", or move HOME, XDG_CONFIG_HOME and XDG_STATE_HOME out of it"
)

func (p *planner) grantAsked() {
	needs := p.req.Agent
	p.grantNamed(landlock.Write, "the workspace", p.req.Workspace, "start in a project's own directory"+moveApart)
	if needs.Chosen.IsReadOnly && !p.plan.Policy.Nests && len(p.plan.Policy.Rules) > 0 {
		p.plan.Policy.Rules[0].Access = landlock.Read
		p.plan.Policy.Rules[0].Why = "the workspace, which you chose to have read-only"
	}
	p.grantNamed(landlock.Write, "the temporary directory", p.req.Temp, "set TMPDIR to another directory")
	if needs.Folder.Dir != "" {
		p.planAgentFolder(needs.Folder, false)
	}
	for _, name := range agent.SortedKeys(needs.Guests) {
		p.planAgentFolder(needs.Guests[name], true)
	}
	p.planMirror()
	for _, file := range needs.StateFiles {
		if at := p.resolve(file); at.isFile() && p.plan.Policy.Mirror == nil {
			p.grantNamed(landlock.Write, "the agent's file", file, "give the agent a directory of its own"+moveApart)
			p.plan.Policy.Tools.Closed = append(p.plan.Policy.Tools.Closed, at.path)
		}
	}
	allow := func(access landlock.Access, flag string, paths []string) {
		for _, path := range paths {
			full := p.expand(p.req.Dir, path)
			if path == "" || !p.resolve(full).exists {
				p.problem("create it first, or correct the path", "%s %q: no such file or directory", flag, path)
				continue
			}
			p.grantNamed(access, flag, full, fewerFolders)
			at := p.resolve(full)
			use := agent.Use{What: flag}
			if access.Writes() {
				use.How = agent.Writes
			}
			p.grantInAgentsFolder(use, at)
			if access.Writes() && at.path != p.workspace && holds(p.workspace, at.path) {
				p.plan.Policy.Guarded.Exempt = append(p.plan.Policy.Guarded.Exempt, at.path)
			}
		}
	}
	allow(landlock.Write, whyAllowWrite, p.req.Spec.AllowWrite)
	allow(landlock.Read, "--allow-read", p.req.Spec.AllowRead)
	p.grantGivenUses()
	p.grantOwn()
}

// grantOwn opens what agentrun's own commands need inside.
func (p *planner) grantOwn() {
	p.why = "agentrun's own"
	runtime := p.resolve(p.req.Runtime)
	helper := p.resolve(p.req.Helper)
	for _, at := range []place{runtime, helper} {
		if p.writable(at.path) {
			p.plan.Open = append(p.plan.Open, "agentrun's "+at.path+" lies in a writable directory, so the agent can replace it")
		}
	}
	p.add(landlock.Socket, runtime)
	p.add(landlock.Read, helper)
	// `agentrun gate` and `agentrun ci` read these from inside.
	for _, own := range p.own {
		if !holds(own.path, p.home.path) {
			p.add(landlock.Read, own)
		}
	}
}

// noteClosedLinks names the links in the agent's folder that lead out of the sandbox.
// The agent is not known to load them.
func (p *planner) noteClosedLinks() {
	for _, f := range p.plan.Policy.Agents {
		dir := f.Dir
		entries, _ := p.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink == 0 {
				continue
			}
			link := filepath.Join(dir, entry.Name())
			if at := p.resolve(link); at.exists && !p.readable(at.path) && !matchesAny(slices.Concat(f.Logins, f.Shared), entry.Name()) {
				p.plan.Open = append(p.plan.Open, link+" cannot be read, as it leads out of the sandbox; if the link is yours, add --allow-read "+at.path)
			}
		}
	}
}

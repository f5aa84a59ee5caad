package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/state"
)

// A launch opens what the user's links and settings lead to. So it must not take for the user's
// anything that a sandboxed session can have written.

// toolsCanPlant reports whether what a tool writes at a path is still there for the next launch.
func (p *planner) toolsCanPlant(path string) bool {
	return p.writable(path) && !slices.ContainsFunc(p.plan.Policy.Agents, func(f agent.Folder) bool { return holds(f.Dir, path) })
}

// wasPlanted reports whether a session of release 0.2.0 may have put text, a link or a setting, at a path.
func (p *planner) wasPlanted(text, path string) bool {
	past := p.req.Past
	if heldBy(past.Writable, path) == "" || slices.Contains(past.UsersOwn, state.Key(text)) {
		return false
	}
	return past.Until.IsZero() || !p.Changed(path).After(past.Until)
}

// doubtedLink returns a link on the way to a place that the user may not have made; "" if there is none.
func (p *planner) doubtedLink(at place) string {
	for _, link := range at.links {
		target, _ := p.Readlink(link)
		if p.toolsCanPlant(link) || p.wasPlanted(link+" -> "+target, link) {
			return link
		}
	}
	return ""
}

// isUsersOwn reports whether it is the user's own configuration that names a path. A file
// in the workspace counts, since changes to it are held back.
func (p *planner) isUsersOwn(u agent.Use) bool {
	return !u.Untrusted && !slices.ContainsFunc(u.Sources, func(source string) bool {
		at := p.resolve(source)
		if !filepath.IsAbs(source) || !at.exists {
			return false
		}
		isUnguarded := p.toolsCanPlant(at.path) && !holds(p.workspace, at.path)
		return isUnguarded || p.wasPlanted(fmt.Sprint("use ", u.How, " ", u.Path), at.path)
	})
}

// projectFiles are those, beside the agents' own and git's, that run or steer something when the user next enters a folder.
const projectFiles = ".agentrun.toml .mcp.json .envrc .vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json " +
	".zed/tasks.json .zed/settings.json .idea/runConfigurations .idea/startup.xml .cursor/mcp.json .cursor/hooks.json .devcontainer"

// planGuard says which changes are held back. It comes when all that is writable is known.
func (p *planner) planGuard(k landlock.Kernel) {
	if p.req.NoTools || !p.plan.Policy.ConfinesFiles() {
		return
	}
	policy := &p.plan.Policy
	g := &policy.Guarded
	g.Anywhere = slices.Concat(strings.Fields(projectFiles), p.req.Agent.ProjectFiles)
	g.Saved = p.req.Agent.SavedProjectFiles
	g.Definitions = p.req.Agent.Folder.Definitions
	if policy.SeesCalls {
		g.Loaded = p.req.Agent.Folder.Loaded
		g.Choices = p.req.Agent.Folder.Choices
	}
	g.Exempt = slices.Concat(g.Exempt, policy.View.Hidden, policy.View.Frozen)
	for _, r := range policy.Rules {
		isProject := r.Path == p.workspace || r.Why == whyRepository || p.hasAny(r.Path, ".git")
		if r.Access == landlock.Write && isProject && heldBy(g.Roots, r.Path) == "" {
			g.Roots = append(g.Roots, r.Path)
		}
	}
	if !policy.Brokers && len(g.Roots) > 0 && !p.req.IsInSandbox {
		p.lacks("a program could put a hook or a setting in force outside for a moment: " + cmp.Or(k.WhyNoBroker, k.WhyNot, "seccomp filters are not available"))
	}
	g.Tops = slices.Clone(g.Roots)
	for dir := p.resolve(p.req.Dir).path; dir != p.workspace && holds(p.workspace, dir); dir = filepath.Dir(dir) {
		g.Tops = append(g.Tops, dir)
	}
	sources := slices.Concat(p.req.Agent.Settings, p.gitPaths)
	for _, u := range p.req.Agent.Uses {
		sources = append(sources, u.Sources...)
	}
	for _, source := range sources {
		if path := p.resolve(source).path; filepath.IsAbs(source) && heldBy(g.Roots, path) != "" && !g.Guards(path) {
			g.Paths = append(g.Paths, path)
		}
	}
	p.enforced("changes to git's configuration and hooks, the agents' settings and instructions, and their like are held back; `agentrun allow --path` takes them")
}

package sandbox

import (
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/gitrepo"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
)

// grantRepository opens the git directory of a workspace that keeps it
// elsewhere. The agent can edit the workspace's .git file, so the other side
// must point back, as that of a real worktree or submodule does.
func (p *planner) grantRepository() {
	workspace := p.resolve(p.req.Workspace).path
	dotGit := filepath.Join(workspace, ".git")
	target, ok := strings.CutPrefix(p.firstLine(dotGit), "gitdir: ")
	if !ok {
		return
	}
	gitDir := p.resolve(against(workspace, target)).path
	if p.writable(gitDir) {
		return
	}
	back := p.firstLine(gitDir + "/gitdir")
	if back != "" && filepath.Base(filepath.Dir(gitDir)) == "worktrees" && p.resolve(against(gitDir, back)).path == dotGit {
		p.offer(landlock.Write, filepath.Dir(filepath.Dir(gitDir)))
		return
	}
	for _, s := range gitrepo.Settings(p.trustedText(gitDir + "/config")) {
		if s.Key == "core.worktree" && p.resolve(against(gitDir, s.Value)).path == workspace {
			p.offer(landlock.Write, gitDir)
			return
		}
	}
	p.plan.Open = append(p.plan.Open, "git will fail: "+gitDir+" does not name this workspace as its own; run `git worktree repair`, or pass it to --allow-write")
}

func (p *planner) firstLine(path string) string {
	at := p.resolve(path)
	if !at.isFile() {
		return ""
	}
	line, _, _ := strings.Cut(p.Head(at.path, 4096), "\n")
	return strings.TrimSuffix(line, "\r")
}

func (p *planner) grantGitConfig() {
	p.offerAll(landlock.Read, p.configDir(), "git/ignore git/attributes")
	seen := map[string]bool{}
	// git dies on an include that it cannot read.
	queue := []string{p.inHome(".gitconfig"), below(p.configDir(), "git/config"), p.getenv("GIT_CONFIG_GLOBAL"), p.getenv("GIT_CONFIG_SYSTEM")}
	for ; len(queue) > 0 && len(seen) < maxEntries; queue = queue[1:] {
		file := queue[0]
		if !filepath.IsAbs(file) {
			continue
		}
		at := p.resolve(file)
		if seen[at.path] || !at.isFile() || !p.offer(landlock.Read, file) {
			continue
		}
		seen[at.path] = true
		for _, s := range gitrepo.Settings(p.trustedText(file)) {
			switch s.Key {
			case "include.path", "includeif.path":
				queue = append(queue, p.expand(filepath.Dir(file), s.Value))
			case "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir":
				p.offer(landlock.Read, p.expand(p.req.Workspace, s.Value))
			}
		}
	}
}

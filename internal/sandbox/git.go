package sandbox

import (
	"cmp"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
)

// The settings of git's that bear on the sandbox.
const (
	gitSigningKeys = "commit.gpgsign gpg.format user.signingkey "
	gitPathKeys    = `include.path includeif.path core.excludesfile core.attributesfile core.hookspath commit.template
		init.templatedir http.sslcainfo gpg.allowedsignersfile `
)

// gitSettings has git read these keys from the text of one file. The planner follows
// includes itself, since it must not trust one that a sandbox could have written.
func (p *planner) gitSettings(text, keys string) gitrepo.Config {
	return gitrepo.Parse(os.Environ(), p.req.Workspace, text, strings.Fields(keys))
}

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
	access := landlock.Read
	if p.writable(workspace) {
		access = landlock.Write
	}
	back := p.firstLine(gitDir + "/gitdir")
	if back != "" && filepath.Base(filepath.Dir(gitDir)) == "worktrees" && p.resolve(against(gitDir, back)).path == dotGit {
		common := filepath.Dir(filepath.Dir(gitDir))
		p.offer(access, common)
		p.why = "the main checkout's packages"
		p.offer(landlock.Read, filepath.Dir(common)+"/node_modules")
		return
	}
	for _, s := range p.gitSettings(p.trustedText(gitDir+"/config"), "core.worktree") {
		if p.resolve(against(gitDir, s.Value)).path == workspace {
			p.offer(access, gitDir)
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

// grantGit opens git's configuration, and sees to signed commits.
func (p *planner) grantGit() {
	p.offerAll(landlock.Read, p.configDir(), "git/ignore git/attributes")
	settings := map[string]string{}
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
		for _, s := range p.gitSettings(p.trustedText(file), gitSigningKeys+gitPathKeys) {
			settings[s.Key] = s.Value
			queue = append(queue, p.grantGitSetting(s, file)...)
		}
	}
	p.readRepository(settings)
	hasSSHAgent := p.grantSSHAgent()
	p.warnOfSigning(settings, hasSSHAgent)
}

// beginReadingRepository has git read the repository's own settings, while the planning goes on.
func (p *planner) beginReadingRepository() {
	text := p.Head(p.repositoryConfig(), maxConfig)
	p.repositorySettings = sync.OnceValue(func() gitrepo.Config {
		return p.gitSettings(text, gitSigningKeys+"remote.url remote.pushurl core.hookspath include.path includeif.path")
	})
	go p.repositorySettings()
}

func (p *planner) repositoryConfig() string { return p.resolve(p.commonDir() + "/config").path }

// readRepository adds the repository's own settings to the user's, and notes its remotes and the files that it runs.
func (p *planner) readRepository(settings map[string]string) {
	file := p.repositoryConfig()
	for _, s := range p.repositorySettings() {
		settings[s.Key] = s.Value
		if s.IsInclude() {
			p.gitPaths = append(p.gitPaths, p.expand(filepath.Dir(file), s.Value))
		} else if strings.HasPrefix(s.Key, "remote.") {
			p.remotes = append(p.remotes, s.Value)
		}
	}
	if hooks := settings["core.hookspath"]; hooks != "" {
		// husky names .husky/_, whose scripts run those of the same names in .husky.
		p.gitPaths = append(p.gitPaths, strings.TrimSuffix(p.expand(p.workspace, hooks), "/_"))
	}
}

// commonDir returns the git directory that has the workspace's configuration.
func (p *planner) commonDir() string {
	for _, r := range p.plan.Policy.Rules {
		if r.Why == whyRepository {
			return r.Path
		}
	}
	return p.workspace + "/.git"
}

// remoteHost returns the host and port of a git remote; "" for one on this machine's disk.
func remoteHost(remote string) string {
	if !strings.Contains(remote, "://") {
		host, _, isSSH := strings.Cut(remote, ":")
		if !isSSH || strings.Contains(host, "/") {
			return ""
		}
		remote = "ssh://" + host
	}
	u, err := url.Parse(remote)
	if err != nil || u.Hostname() == "" {
		return ""
	}
	usual := map[string]string{"http": "80", "https": "443", "git": "9418"}[u.Scheme]
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usual, "22"))
}

// grantGitSetting opens the path that a setting in file names. It returns an include, which is still to be read.
func (p *planner) grantGitSetting(s gitrepo.Setting, file string) (includes []string) {
	path := p.expand(p.req.Workspace, s.Value)
	switch s.Key {
	case "include.path", "includeif.path":
		return []string{p.expand(filepath.Dir(file), s.Value)}
	case "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir":
		p.offer(landlock.Read, path)
	case "http.sslcainfo":
		p.offer(landlock.Read, path)
		p.authorityFiles = append(p.authorityFiles, path)
	case "user.signingkey", "gpg.allowedsignersfile":
		// Given the public half, ssh-keygen has the SSH agent sign.
		p.offerPublicKeys(path)
		p.offerPublicKeys(path + ".pub")
	}
	return nil
}

// offerPublicKeys opens a file that lists public keys, even one among the private ones.
func (p *planner) offerPublicKeys(path string) {
	at := p.resolve(path)
	if !at.isFile() || p.doubtedLink(at) != "" {
		return
	}
	head := p.Head(at.path, 4096)
	isPrivate := strings.Contains(head, "PRIVATE") || strings.Contains(head, "Private-Lines")
	if (strings.Contains(head, "ssh-") || strings.Contains(head, "ecdsa-")) && !isPrivate {
		p.add(landlock.Read, at)
	}
}

// grantSSHAgent opens the SSH agent's socket if the user has asked for that, and reports whether it did.
func (p *planner) grantSSHAgent() bool {
	const variable = "SSH_AUTH_SOCK"
	socket := p.getenv(variable)
	if !environ.MatchesAny(p.req.Spec.EnvAllow, variable) || !filepath.IsAbs(socket) {
		return false
	}
	p.plan.DropEnv = slices.DeleteFunc(p.plan.DropEnv, func(name string) bool { return name == variable })
	p.why = "the SSH agent, by --env-allow " + variable
	if at := p.resolve(socket); at.mode&fs.ModeSocket != 0 && p.doubtedLink(at) == "" {
		p.add(landlock.Socket, at)
	}
	p.offerPublicKeys(p.inHome(".ssh/known_hosts"))
	return true
}

func (p *planner) warnOfSigning(settings map[string]string, hasSSHAgent bool) {
	signs := slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(settings["commit.gpgsign"]))
	if !signs || p.req.NoTools || !p.plan.Policy.ConfinesFiles() {
		return
	}
	const message = "your commits are signed, and the sandbox closes %s, so `git commit` will fail"
	if settings["gpg.format"] != "ssh" {
		if keys := p.dirOf("GNUPGHOME", p.inHome(".gnupg")); !p.writable(p.resolve(keys).path) {
			p.warn("sign with an SSH agent, or have the agent commit with --no-gpg-sign", message, "your GPG keys")
		}
		return
	}
	key := p.resolve(p.expand(p.req.Workspace, strings.TrimSuffix(settings["user.signingkey"], ".pub")))
	if !hasSSHAgent && (!key.isFile() || !p.readable(key.path)) {
		p.warn("add the key to your SSH agent, and let the session use that: --env-allow SSH_AUTH_SOCK", message, "your SSH key")
	}
}

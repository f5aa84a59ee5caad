package sandbox

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/launcher/mode"
)

// inHome returns a path below HOME, or "" when there is no HOME.
func (p *planner) inHome(rel string) string {
	if p.home.path == "" {
		return ""
	}
	return filepath.Join(p.home.path, rel)
}

// dirOf returns the directory that a variable names, or else fallback.
func (p *planner) dirOf(variable, fallback string) string {
	if dir := p.getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return fallback
}

func below(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return dir + "/" + rel
}

func (p *planner) configDir() string { return p.dirOf("XDG_CONFIG_HOME", p.inHome(".config")) }
func (p *planner) cargoDir() string  { return p.dirOf("CARGO_HOME", p.inHome(".cargo")) }
func (p *planner) dataDir() string   { return p.dirOf("XDG_DATA_HOME", p.inHome(".local/share")) }

func (p *planner) findSecrets() {
	note := func(dir, names string) {
		for name := range strings.FieldsSeq(names) {
			if dir != "" {
				p.secrets = append(p.secrets, p.resolve(below(dir, name)).path)
			}
		}
	}
	note(p.home.path, `.ssh .aws .azure .gnupg .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store
		.m2/settings.xml .gradle/gradle.properties .gem/credentials .cache/huggingface/token`)
	note(p.configDir(), "gh gcloud git/credentials")
	note(p.cargoDir(), "credentials credentials.toml")
	note(p.dataDir(), "keyrings uv/credentials")
}

// offer grants what nobody asked for by name, and so only what is harmless: not
// HOME, not a secret, and not the target of a link that the agent can have made.
func (p *planner) offer(access landlock.Access, path string) bool {
	if !p.isHarmless(access, path) {
		return false
	}
	p.add(access, p.resolve(path))
	return true
}

func (p *planner) isHarmless(access landlock.Access, path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	at := p.resolve(path)
	switch {
	case !at.exists && access != landlock.Create && access != landlock.CreateFile,
		at.path == "/" || holds(at.path, p.home.path),
		access.Writes() && p.exposes(at.path) != "",
		p.isSecret(at.path), p.doubtedLink(at) != "":
		return false
	}
	return true
}

func (p *planner) isSecret(path string) bool {
	return slices.ContainsFunc(p.secrets, func(secret string) bool { return holds(path, secret) || holds(secret, path) })
}

func (p *planner) offerAll(access landlock.Access, dir, names string) {
	for name := range strings.FieldsSeq(names) {
		p.offer(access, below(dir, name))
	}
}

func (p *planner) grantSystem() {
	for dir := range strings.FieldsSeq("/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /proc /sys /nix /gnu /snap /run/current-system /home/linuxbrew/.linuxbrew /var/lib/dpkg /var/lib/ca-certificates /var/cache/fontconfig") {
		p.offerAround(dir)
	}
	// These are often links that lead out of /etc.
	p.offerAll(landlock.Read, "/etc", "resolv.conf hosts localtime")
	p.offerAll(landlock.Device, "/dev", "null zero full random urandom tty ptmx")
	if !p.plan.Policy.HasMounts() {
		p.offerAll(landlock.Device, "/dev", "pts")
	}
	p.offerAll(landlock.Socket, "/", "run/systemd/userdb var/lib/sss/pipes/nss var/lib/sss/mc")
	if p.req.Spec.Net == mode.NetOpen { // a resolver would carry names out
		p.offerAll(landlock.Socket, "/", "run/systemd/resolve run/nscd")
	}
	for name := range strings.FieldsSeq("SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO AWS_CA_BUNDLE TERMINFO") {
		p.offer(landlock.Read, p.getenv(name))
	}
}

// offerAround makes a system directory readable but for a HOME that lies in it.
func (p *planner) offerAround(dir string) {
	at := p.resolve(dir)
	if !holds(at.path, p.home.path) {
		p.offer(landlock.Read, dir)
	} else if at.path != p.home.path && len(at.links) == 0 {
		entries, _ := p.ReadDir(at.path)
		for _, entry := range entries {
			p.offerAround(filepath.Join(at.path, entry.Name()))
		}
	}
}

// isInstalled reports whether a tool is on PATH. Node comes with stand-ins for pnpm and
// yarn, which count only where a project has chosen one.
func (p *planner) isInstalled(tool string) bool {
	at := p.resolve(p.lookPath(tool))
	if strings.Contains(at.path, "/corepack/") {
		return p.hasAny(p.req.Workspace, tool+".lock "+tool+"-lock.yaml")
	}
	return at.isFile() && at.mode&0o111 != 0
}

// goSetting reads a setting as the go command does: the environment, then `go env -w`.
func (p *planner) goSetting(name, fallback string) string {
	if value := p.getenv(name); value != "" {
		return value
	}
	file := below(p.configDir(), "go/env")
	for line := range strings.Lines(p.trustedText(file)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			return value
		}
	}
	return fallback
}

// maxConfig bounds what is read of a tool's configuration.
const maxConfig = 256 << 10

// trustedText returns a file's text, unless this session can write it.
func (p *planner) trustedText(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	at := p.resolve(path)
	if !at.isFile() || p.writable(at.path) || slices.ContainsFunc(at.links, p.writable) {
		return ""
	}
	return p.Head(at.path, maxConfig)
}

func (p *planner) grantToolchains() {
	p.offerAll(landlock.Read, p.home.path, `.nvm .fnm .volta .nodenv .pyenv .rbenv .rvm .goenv .asdf .rustup .ghcup .opam .sdkman/candidates
		.bun/bin .bun/install/global .deno/bin .local/lib .local/pipx/venvs .tool-versions .terminfo`)
	p.offerAll(landlock.Read, p.dataDir(), "mise/installs mise/shims fnm pnpm pipx/venvs uv/python uv/tools")
	p.offerAll(landlock.Read, p.configDir(), "mise/config.toml")
	p.offerAll(landlock.Read, p.cargoDir(), "bin env")
	for name := range strings.FieldsSeq("GOROOT JAVA_HOME RUSTUP_HOME NVM_DIR PYENV_ROOT VOLTA_HOME VIRTUAL_ENV CONDA_PREFIX") {
		p.offer(landlock.Read, p.getenv(name))
	}
	for _, dir := range filepath.SplitList(p.getenv("PATH")) {
		p.grantPathEntry(dir)
	}
	if program := p.req.Program; strings.Contains(program, "/") {
		p.grantProgram(p.expand(p.req.Dir, program), true)
	} else {
		p.grantProgram(p.lookPath(program), true)
	}
}

func (p *planner) lookPath(name string) string {
	for _, dir := range filepath.SplitList(p.getenv("PATH")) {
		if path := below(dir, name); filepath.IsAbs(path) && p.resolve(path).isFile() {
			return path
		}
	}
	return ""
}

func (p *planner) readable(path string) bool {
	_, found := p.plan.Policy.rule(path)
	return found
}

func (p *planner) grantPathEntry(dir string) {
	if !filepath.IsAbs(dir) {
		return
	}
	at := p.resolve(dir)
	known := p.readable(at.path)
	if !at.isDir() || !p.offer(landlock.Read, dir) || p.writable(at.path) {
		return
	}
	p.grantInstall(at.path)
	if known {
		return
	}
	// A directory such as ~/.local/bin is mostly links to installs elsewhere.
	entries, _ := p.ReadDir(at.path)
	for _, entry := range entries[:min(len(entries), maxEntries)] {
		if entry.Type()&fs.ModeSymlink != 0 {
			p.grantProgram(filepath.Join(at.path, entry.Name()), false)
		}
	}
}

// grantProgram makes a program readable with its install. One that the session
// is known to run also gets its interpreter and the source tree it stands in.
func (p *planner) grantProgram(path string, runs bool) {
	if path == "" {
		return
	}
	at := p.resolve(path)
	if !at.isFile() || p.writable(at.path) || !p.offer(landlock.Read, path) {
		return
	}
	dir := filepath.Dir(at.path)
	p.grantInstall(dir)
	if !runs {
		return
	}
	// A virtual environment's python is a link, and finds its libraries beside the link.
	if named := p.resolve(filepath.Dir(path)).path; !p.writable(named) {
		p.grantInstall(named)
	}
	for _, root := range []string{dir, filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		if p.hasAny(root, "package.json pyproject.toml") {
			p.offer(landlock.Read, root)
			break
		}
	}
	if line, ok := strings.CutPrefix(p.Head(at.path, 256), "#!"); ok {
		if words := strings.Fields(line); len(words) > 0 && filepath.IsAbs(words[0]) {
			p.grantProgram(words[0], false)
			p.grantInstall(p.resolve(filepath.Dir(words[0])).path)
		}
	}
}

func (p *planner) hasAny(dir, names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return p.resolve(below(dir, name)).exists })
}

// grantInstall makes readable what the programs in dir need beside themselves.
func (p *planner) grantInstall(dir string) {
	if outer, _, ok := strings.Cut(dir+"/", "/node_modules/"); ok {
		p.offer(landlock.Read, outer+"/node_modules")
		return
	}
	prefix := filepath.Dir(dir)
	if filepath.Base(dir) != "bin" || prefix == p.home.path || p.readable(prefix) {
		return
	}
	// A venv, conda, Go or a JDK is nothing but an install. Any other parent of a
	// bin may be somebody's project, or hold a password.
	if !p.hasAny(prefix, "pyvenv.cfg conda-meta pkg/tool lib/modules") || !p.offer(landlock.Read, prefix) {
		p.offerAll(landlock.Read, prefix, "bin lib lib64 libexec include share/git-core")
	}
}

package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
)

const (
	// bundleFile holds the session's authority and all the usual ones, in the settingsFolder.
	bundleFile = "authorities.pem"
	// bundleVariables each name a file of authorities to some programs.
	bundleVariables = "SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO " +
		"npm_config_cafile PIP_CERT AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT NIX_SSL_CERT_FILE"
	// maxBundle bounds one file of authorities, and one that is searched for a secret's value.
	maxBundle = 4 << 20
	// gitSettings is the variable by which `git -c` passes settings on.
	gitSettings = "GIT_CONFIG_PARAMETERS"
)

// Secrets is the part of a Policy with the real values. It must never reach the session.
type Secrets struct {
	List []secret.Secret
	// Roots holds, in PEM, the authorities that the user's own settings name.
	Roots []byte
	// Variables name the session's bundle of authorities.
	Variables []string
	// OpenNetwork is the user's own proxy, for a network with no allowlist.
	OpenNetwork *proxy.Network
}

// planSecrets comes after all paths are granted, and before the network is planned.
func (p *planner) planSecrets(k landlock.Kernel) {
	if len(p.req.Secrets) == 0 {
		return
	}
	if !p.plan.Policy.ConfinesFiles() {
		p.problem("leave --secret out, or use a kernel with Landlock", "--secret needs Landlock or namespaces, or the session could read the value from your shell: %s", k.WhyNot)
		return
	}
	secrets := &Secrets{Variables: append(strings.Fields(bundleVariables), p.req.Agent.CertificateVariables...)}
	secrets.Roots = p.usersAuthorities(secrets.Variables)
	for _, name := range secrets.Variables {
		p.plan.FileVariables[name] = bundleFile
	}
	for _, s := range p.req.Secrets {
		p.checkSecretHosts(s, k)
		p.warnOfCopies(s)
		s.Source = p.safeSource(s)
		secrets.List = append(secrets.List, s)
		p.enforced(fmt.Sprintf("secret %s: the session gets a stand-in, and only %s the value", s.Name, strings.Join(s.Hosts, ", ")))
	}
	p.plan.Policy.Secrets = secrets
	p.planGitLogins()
}

func (p *planner) checkSecretHosts(s secret.Secret, k landlock.Kernel) {
	for _, text := range s.Hosts {
		pattern, err := proxy.ParsePattern(text)
		isLocal := len(proxy.LocalAddrs(pattern.Name)) > 0
		switch {
		case err != nil:
			p.problem("write it as example.com, '*.example.com' or example.com:8443", "--secret %s: the host %q: %v", s.Name, text, err)
		case pattern.Name == "*":
			p.problem("name the hosts that need it", "--secret %s: with * the agent could send the value to a host of its own", s.Name)
		case isLocal && pattern.Port == 0:
			p.problem("give its port, as in localhost:8443", "--secret %s: %s would be every local service", s.Name, text)
		case isLocal && k.WhyNoBroker != "" && !p.hasOwnNetwork():
			p.problem("give the service a name of its own", "--secret %s: connections to %s cannot be led through the proxy: %s", s.Name, text, k.WhyNoBroker)
		}
	}
}

// usersAuthorities returns the certificates that the user has told their tools to trust.
func (p *planner) usersAuthorities(variables []string) (bundle []byte) {
	files := slices.Clone(p.authorityFiles)
	for _, name := range variables {
		files = append(files, p.getenv(name), p.getenv(strings.ToUpper(name)))
	}
	for _, dir := range filepath.SplitList(p.getenv("SSL_CERT_DIR")) {
		entries, _ := p.ReadDir(dir)
		for _, entry := range entries[:min(len(entries), maxEntries)] {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	seen := map[string]bool{}
	for _, file := range files {
		at := p.resolve(against(p.req.Dir, file))
		if at.isFile() && !seen[at.path] && p.doubtedLink(at) == "" {
			seen[at.path] = true
			bundle = append(bundle, certificatesIn([]byte(p.Head(at.path, maxBundle)))...)
		}
	}
	return bundle
}

// warnOfCopies looks for a value in the open files where tokens are usually kept.
func (p *planner) warnOfCopies(s secret.Secret) {
	if len(s.Value) < secret.MinDistinct {
		return
	}
	files := slices.Concat(p.req.Agent.StateFiles, p.req.Agent.Settings, []string{p.inHome(".gitconfig"), below(p.configDir(), "git/config")})
	for _, name := range p.req.Agent.Folder.Logins {
		files = append(files, below(p.req.Agent.Folder.Dir, name))
	}
	for name := range strings.FieldsSeq(".env .env.local .envrc .npmrc .mcp.json .git/config") {
		files = append(files, below(p.req.Workspace, name), below(p.req.Dir, name))
	}
	for _, file := range files {
		at := p.resolve(file)
		isOpen := p.plan.Policy.Reads(at.path) || slices.Contains(p.req.Agent.StateFiles, file)
		if at.isFile() && isOpen && strings.Contains(p.Head(at.path, maxBundle), s.Value) {
			p.warn("take it out of that file, or hide the file with --deny-read", "the value of the secret %s is also in %s, which the session can read", s.Name, file)
		}
	}
}

// safeSource returns a secret's command as it may run while the session does. It runs outside
// the sandbox, and the session can bring that about, so it must run nothing that the session can write.
func (p *planner) safeSource(s secret.Secret) *secret.Source {
	if s.Source == nil {
		return nil
	}
	isUnsafe := func(path string) bool { return !filepath.IsAbs(path) || p.writable(p.resolve(path).path) }
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\n;|&<>()'\"`=", r) }
	for _, word := range slices.Concat(s.Source.Argv, strings.FieldsFunc(strings.Join(s.Source.Argv, " "), isSeparator)) {
		at := p.resolve(p.expand(s.Source.Dir, strings.Replace(word, "$HOME/", "~/", 1)))
		if at.isFile() && isUnsafe(at.path) {
			p.problem("move it out of the folders that the sandbox can write", "the command of the secret %s runs outside the sandbox, and names %s, which the session could change", s.Name, at.path)
			break
		}
	}
	source := *s.Source
	path := slices.DeleteFunc(filepath.SplitList(environ.Get(source.Env, "PATH")), isUnsafe)
	source.Env = environ.With(source.Env, "PATH="+strings.Join(path, ":"))
	return &source
}

// planGitLogins has git send a secret's stand-in when one of its hosts asks for a password.
func (p *planner) planGitLogins() {
	var forgetHelpers, helpers []string
	for _, s := range p.req.Secrets {
		var globs []string
		for _, text := range s.Hosts {
			pattern, err := proxy.ParsePattern(text)
			if err != nil || s.IsModelKey {
				continue
			}
			name := strings.TrimSuffix(proxy.JoinHostPort(pattern.Name, 0), ":0")
			glob := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(name)
			if pattern.Port == 0 {
				globs = append(globs, glob, glob+":*")
			} else {
				name = proxy.JoinHostPort(pattern.Name, pattern.Port)
				globs = append(globs, fmt.Sprint(glob, ":", pattern.Port))
			}
			if pattern.Port == 443 {
				globs = append(globs, glob)
			}
			// The user's own helpers would look in closed files, and try to store the stand-in.
			forgetHelpers = append(forgetHelpers, "credential.https://"+name+".helper=")
		}
		if globs != nil {
			helpers = append(helpers, "credential.helper=!"+gitHelper(globs, s.StandIn))
		}
	}
	settings := p.getenv(gitSettings)
	for _, setting := range slices.Concat(forgetHelpers, helpers) {
		settings += " '" + setting + "'"
	}
	if helpers != nil {
		p.plan.SetEnv = append(p.plan.SetEnv, gitSettings+"="+strings.TrimSpace(settings))
	}
}

// gitHelper returns a credential helper, in shell, that knows one password for the hosts that match a glob.
func gitHelper(globs []string, password string) string {
	return `f() { test "$1" = get || return 0; user=x-access-token; ` +
		`while IFS== read -r key value; do case $key in host) host=$value;; username) user=$value;; esac; done; ` +
		`case $host in ` + strings.Join(globs, "|") + `) printf "username=%s\npassword=%s\n" "$user" ` + password + `;; esac; }; f`
}

// secretsBriefing tells the model of the stand-ins.
func (p *planner) secretsBriefing() (text string) {
	for _, s := range p.req.Secrets {
		text += fmt.Sprintf(" $%s is a stand-in that works for %s: use it as usual in a request's headers, not in a URL or a body, and the proxy puts the real value in its place.",
			s.Name, strings.Join(s.Hosts, ", "))
	}
	return text
}

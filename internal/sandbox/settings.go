package sandbox

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
)

// toolSettings is a tool's own settings file, which may hold its tokens too.
type toolSettings struct {
	path string
	// variable tells the tool of another file; "" if it has none.
	variable string
}

// grantToolSettings gives package managers and gh their settings, without their tokens.
// Otherwise they would fall back to the public registry, and run install scripts again.
func (p *planner) grantToolSettings() {
	if p.req.NoTools || !p.plan.Policy.ConfinesFiles() {
		return
	}
	config := p.configDir()
	for _, s := range []toolSettings{
		{p.npmrc(), "npm_config_userconfig"},
		{below(config, "pnpm/rc"), ""}, {p.inHome(".yarnrc"), ""}, {p.inHome(".yarnrc.yml"), ""}, {p.inHome(".bunfig.toml"), ""},
		{p.inHome(".pip/pip.conf"), "PIP_CONFIG_FILE"},
		{p.dirOf("PIP_CONFIG_FILE", below(config, "pip/pip.conf")), "PIP_CONFIG_FILE"},
		{p.dirOf("UV_CONFIG_FILE", below(config, "uv/uv.toml")), "UV_CONFIG_FILE"},
		{below(config, "pypoetry/config.toml"), ""}, {p.inHome(".condarc"), "CONDARC"},
		{p.dirOf("GOENV", below(config, "go/env")), "GOENV"},
		{below(p.cargoDir(), "config.toml"), ""}, {p.inHome(".gemrc"), "GEMRC"}, {p.inHome(".bundle/config"), "BUNDLE_USER_CONFIG"},
		{p.inHome(".m2/settings.xml"), ""}, {p.inHome(".gradle/gradle.properties"), ""},
	} {
		p.grantSettings(s)
	}
	if file := p.npmPath("cafile", ""); file != "" {
		p.offer(landlock.Read, file)
		p.authorityFiles = append(p.authorityFiles, file)
	}
	// gh writes to its folder as it starts, so it gets a whole one.
	for _, name := range []string{"config.yml", "hosts.yml"} {
		if at, text, closed := p.closedSettings(below(p.dirOf("GH_CONFIG_DIR", below(config, "gh")), name)); closed && at.isFile() {
			p.plan.Policy.Files["gh/"+name] = []byte(p.withoutTokens(text))
			p.plan.FileVariables["GH_CONFIG_DIR"] = "gh"
		}
	}
	p.ownSSHIncludes()
}

// closedSettings reads a settings file of the user's, if no rule opens it.
func (p *planner) closedSettings(path string) (at place, text string, closed bool) {
	at = p.resolve(path)
	if !at.isFile() || p.readable(at.path) || p.doubtedLink(at) != "" {
		return at, "", false
	}
	return at, p.Head(at.path, maxConfig), true
}

func (p *planner) grantSettings(s toolSettings) {
	at, text, closed := p.closedSettings(s.path)
	if !closed {
		return
	}
	clean := p.withoutTokens(text)
	switch {
	case p.plan.Policy.HasMounts():
		p.replace(at, clean)
	case s.variable != "":
		name := filepath.Join(s.variable, filepath.Base(s.path))
		p.plan.Policy.Files[name] = []byte(clean)
		p.plan.FileVariables[s.variable] = name
	case clean == text && len(text) < maxConfig:
		p.add(landlock.Read, at)
	default:
		p.warn("move the token out of it; or, if the agent may have that too, add --allow-read "+proc.ShellQuote(at.path),
			"%s holds a token and stays closed, so its tool will do without these settings", s.path)
	}
}

// replace has a file show other text.
func (p *planner) replace(at place, text string) {
	layout := &p.plan.Policy.View
	p.plan.Policy.Fixed[replacementName(len(layout.Replaced))] = []byte(text)
	layout.Replaced = append(layout.Replaced, at.path)
	p.add(landlock.Read, at)
}

func (p *planner) npmrc() string {
	return p.dirOf("npm_config_userconfig", p.dirOf("NPM_CONFIG_USERCONFIG", p.inHome(".npmrc")))
}

// ownSSHIncludes keeps ssh working in a user namespace. There root's files belong to
// nobody, and ssh refuses to include a file that is neither root's nor the user's.
func (p *planner) ownSSHIncludes() {
	const includes = "/etc/ssh/ssh_config.d"
	if p.plan.Policy.Namespace != mounts.User {
		return
	}
	entries, _ := p.ReadDir(includes)
	paths := []string{"/etc/crypto-policies/back-ends/openssh.config"}
	for _, entry := range entries {
		paths = append(paths, filepath.Join(includes, entry.Name()))
	}
	for _, path := range paths {
		if at := p.resolve(path); at.isFile() && p.readable(at.path) && at.mode&0o004 != 0 {
			p.replace(at, p.Head(at.path, maxConfig))
		}
	}
}

// tokenPatterns find the secrets in INI, TOML, YAML and XML files.
var tokenPatterns = sync.OnceValue(func() (patterns struct{ login, element, inline, key, reference, word *regexp.Regexp }) {
	patterns.login = regexp.MustCompile(`(://)[^\s"'/]*@|(://)[^\s"'/:]*:[^\s"']*@`)
	patterns.element = regexp.MustCompile(`(?is)(<(?:[\w.-]*(?:password|passphrase|token|secret)[\w.-]*|privateKey|value)>).*?(</)`)
	patterns.inline = regexp.MustCompile(`(?i)([{,]\s*"?(?:token|password|npmAuthToken|npmAuthIdent)"?\s*[=:]\s*)("[^"]*"|'[^']*'|[^,}\s]+)`)
	patterns.key = regexp.MustCompile(`(?i)token|passw|passphrase|secret|credentials?$|(^|[^y])pass$|pwd?$|(^|[._-])pat$|_auth$|authident|api[_.-]?key|(^|[.:])\w*key$|^BUNDLE_\w+__(COM|ORG|NET|IO|DEV|[A-Z][A-Z]|TEST|LOCAL|INTERNAL)$`)
	patterns.reference = regexp.MustCompile(`^["']?\$\{?(\w+)\}?["']?$`)
	// A long word or a UUID, or else a host, a file's path or a UUID in a URL's path, which are no tokens however random.
	const uuid = `[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`
	patterns.word = regexp.MustCompile(`://[^\s"'/]*|[\s=>"']~?/[^\s"'<]*|/` + uuid + `|` + uuid + `|[[:alnum:]]{16,}`)
	return patterns
})

// withoutTokens removes the secrets from a settings file. One that only refers to a
// variable which the session has is no secret, and one of the session's own secrets becomes its stand-in.
func (p *planner) withoutTokens(text string) string {
	patterns := tokenPatterns()
	text = secret.Disguise(text, p.req.Secrets)
	text = patterns.login.ReplaceAllString(text, "$1$2")
	text = patterns.element.ReplaceAllString(text, "$1$2")
	text = patterns.inline.ReplaceAllString(text, `$1""`)
	var clean strings.Builder
	for line := range strings.Lines(text) {
		setting := strings.TrimLeft(strings.TrimSpace(line), "#; ") // a token that is commented out may still work
		key := setting
		value := ""
		if at := strings.IndexAny(setting, "= \t"); at >= 0 {
			key = setting[:at]
			value = strings.TrimLeft(setting[at:], "= \t")
		}
		isSecret := value != "" && !strings.HasPrefix(key, "<") && patterns.key.MatchString(strings.Trim(key, `"':`))
		reference := patterns.reference.FindStringSubmatch(value)
		switch {
		case reference != nil && p.getenv(reference[1]) != "", p.isStandIn(strings.Trim(value, `"'`)):
			clean.WriteString(line)
		case !isSecret && redact.String(value) == value:
			clean.WriteString(p.withoutRandomWords(line))
		}
	}
	return clean.String()
}

// withoutRandomWords replaces what looks like a token, whatever its name. The setting stays, so
// that a registry with a token in its URL refuses the tool, and the public one is not asked instead.
func (p *planner) withoutRandomWords(line string) string {
	if strings.HasPrefix(line, "GOSUMDB=") || strings.Contains(line, "BEGIN CERTIFICATE") { // public keys
		return line
	}
	return tokenPatterns().word.ReplaceAllStringFunc(line, func(word string) string {
		isPlace := strings.Contains(word, "/")
		isOfStandIn := slices.ContainsFunc(p.req.Secrets, func(s secret.Secret) bool { return strings.Contains(s.StandIn, word) })
		if isPlace || isOfStandIn || !looksRandom(word) {
			return word
		}
		return "withheld"
	})
}

// looksRandom reports whether a word changes between digits, capitals and small letters more often than names do.
func looksRandom(word string) bool {
	changes := 0
	for i := 1; i < len(word); i++ {
		before := rune(word[i-1])
		now := rune(word[i])
		if unicode.IsDigit(before) != unicode.IsDigit(now) || (unicode.IsLower(before) && unicode.IsUpper(now)) {
			changes++
		}
	}
	const shortestUsualPart = 4
	return changes*shortestUsualPart >= len(word)
}

func (p *planner) isStandIn(text string) bool {
	return slices.ContainsFunc(p.req.Secrets, func(s secret.Secret) bool { return s.StandIn == text })
}

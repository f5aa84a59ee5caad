package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/shell/startup"
)

type codex struct{}

func (codex) Name() string { return "codex" }

func (codex) DaemonMark() string { return "" }

// Origin goes by the whole environment, which a hook gets and an MCP server does not.
func (codex) Origin(env, own []string) Origin {
	if environ.Has(env, "CODEX_THREAD_ID") {
		return ToolOrigin
	}
	for _, pair := range own {
		if name, _, _ := strings.Cut(pair, "="); !environ.Has(env, name) && !listed("_ OLDPWD", name) {
			return OtherOrigin
		}
	}
	return HookOrigin
}

// Disarms is never true: flags beat codex's files, even files edited mid-session.
func (codex) Disarms([]byte) bool { return false }

// Install goes round npm's node wrapper, which costs time and memory, exits 0
// on SIGTERM and leaves codex running when it is killed. That is safe where the
// wrapper is the package's own and the native program is of the same release.
func (codex) Install(path string) Install {
	install := Install{Binary: path}
	target, _ := filepath.EvalSymlinks(path)
	root := filepath.Dir(filepath.Dir(target))
	if layout, _, _ := readObject(filepath.Join(root, "codex-package.json"), maxConfig); layout != nil {
		install.Version = field[string](layout, "version")
		return install
	}
	pkg, _, _ := readObject(filepath.Join(root, "package.json"), maxConfig)
	if filepath.Base(target) != "codex.js" || field[string](pkg, "name") != "@openai/codex" {
		return install
	}
	install.Version = field[string](pkg, "version")

	platform, triple := "x64", "x86_64"
	if runtime.GOARCH == "arm64" {
		platform, triple = "arm64", "aarch64"
	}
	if platform = "codex-" + runtime.GOOS + "-" + platform; runtime.GOOS == "darwin" {
		triple += "-apple-darwin"
	} else {
		triple += "-unknown-linux-musl"
	}
	for _, dir := range []string{filepath.Join(root, "node_modules", "@openai", platform), filepath.Join(root, "..", platform), root} {
		vendor := filepath.Join(dir, "vendor", triple)
		layout, _, _ := readObject(filepath.Join(vendor, "codex-package.json"), maxConfig)
		native := filepath.Join(vendor, field[string](layout, "entrypoint"))
		if info, err := os.Stat(native); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 &&
			field[int](layout, "layoutVersion") == 1 && field[string](layout, "version") == install.Version {
			manager := "NPM"
			if strings.Contains(root, "/.bun/") {
				manager = "BUN"
			} else if strings.Contains(root, "/.pnpm/") {
				manager = "PNPM"
			}
			install.Binary = native
			install.SetEnv = []string{"CODEX_MANAGED_BY_" + manager + "=1", "CODEX_MANAGED_PACKAGE_ROOT=" + root}
			break
		}
	}
	return install
}

const (
	codexOneValue = `--add-dir --ask-for-approval --base --cd --cloud-skills-snapshot --code-mode-host --color --commit --config
		--cyber-access-program --disable --enable --env --listen --local-provider --model --output-last-message
		--output-schema --profile --remote --remote-auth-token-env --sandbox --startup-client-info --thread-source --title
		--ws-audience --ws-auth --ws-issuer --ws-max-clock-skew-seconds --ws-shared-secret-file --ws-token-file --ws-token-sha256`
	codexNoValue = `--all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust
		--ephemeral --full-auto --help --ignore-rules --ignore-user-config --include-non-interactive --json --last
		--no-alt-screen --no-daemon --oss --search --skip-git-repo-check --strict-config --trust --version --worktree`
	codexSessions = "exec e review resume fork app-server mcp-server"
	codexHosts    = "sandbox exec-server"
	codexCommands = `app archive completion debug delete doctor execpolicy features help login logout mcp plugin
		remote-control unarchive update`
	// To other versions, these are a prompt.
	codexNewCommands, codexNew = "agents migrate-nfs-db migrate-rollouts queue", "0.177.3"
	codexOldCommands, codexOld = "a apply cloud cloud-tasks", "0.147.0"
)

func codexGrammar(flag string) (string, arity) {
	const short, long = "acCihmopsV", "--ask-for-approval --config --cd --image --help --model --output-last-message --profile --sandbox --version"
	if at := strings.Index(short, flag[1:]); len(flag) == 2 && at >= 0 {
		flag = strings.Fields(long)[at]
	}
	switch {
	case flag == "--yolo":
		return codexFullAccess, noValue
	case flag == "--image":
		return flag, manyValues
	case listed(codexOneValue, flag):
		return flag, oneValue
	case listed(codexNoValue, flag):
		return flag, noValue
	}
	return flag, unknown
}

const codexFullAccess = "--dangerously-bypass-approvals-and-sandbox"

// codexCommand returns the subcommands of a line, and the place just after them.
func codexCommand(l line) (path []string, end int) {
	for i, w := range l {
		if w.flag != "" {
			continue
		}
		next := codexSessions + " " + codexHosts + " " + codexCommands
		switch strings.Join(path, " ") {
		case "":
		case "exec":
			next = "resume fork review help"
		case "app-server":
			next = w.value()
		default:
			return path, end
		}
		doubtful := l.mayBeValue(i) && !listed(codexSessions, w.value())
		if w.literal || doubtful || !listed(next, w.value()) {
			break
		}
		if path, end = append(path, w.value()), i+1; w.value() == "e" {
			path[len(path)-1] = "exec"
		}
	}
	return path, end
}

func (codex) Purpose(args []string, version string) Purpose {
	l := parseLine(args, codexGrammar)
	path, _ := codexCommand(l)
	first := l.subcommand()
	switch {
	case listed(codexHosts, first): // what follows may be another program's flags
		return Hosting
	case l.surelyHas("--help", "--version"), slices.Contains(path, "help"), len(path) > 1 && first == "app-server",
		listed(codexCommands, first),
		listed(codexNewCommands, first) && atLeast(version, codexNew),
		listed(codexOldCommands, first) && version != "" && atLeast(codexOld, version):
		return Management
	}
	return Session
}

func (codex) Variables(_, _ []string) Variables {
	return Variables{
		Own: []string{"CODEX_*", "OPENAI_*", "OTEL_*", "TRACEPARENT", "TRACESTATE", "RUST_LOG", "RUST_BACKTRACE"},
		Never: strings.Fields(`CODEX_THREAD_ID CODEX_SESSION_ID CODEX_TOOL_CALL_ID CODEX_CI CODEX_VERSION CODEX_SANDBOX
			CODEX_SANDBOX_NETWORK_DISABLED CODEX_MANAGED_*`),
		ConfigDir: "CODEX_HOME",
		APIKeys:   []string{"CODEX_API_KEY", "OPENAI_API_KEY"},
	}
}

// codexSetup is codex's arguments and configuration.
type codexSetup struct {
	reading
	line    line
	command []string
	home    string // CODEX_HOME
	dir     string // the working root, after --cd
	layers  []codexLayer
	config  codexConfig // the layers that codex reads, merged
	hooks   []otherHook
	// inputs is every file that was looked at, with its contents.
	inputs []byte
}

func (codex) Read(site Site) Setup {
	s := &codexSetup{reading: reading{site: site}, line: parseLine(site.Args, codexGrammar)}
	s.command, _ = codexCommand(s.line)
	s.facts.Headless = len(s.command) > 0 && s.command[0] != "resume" && s.command[0] != "fork"
	s.facts.Converses = s.is("app-server", "mcp-server")
	s.dir = absolute(site.Dir, s.line.last("--cd"))
	if physical, err := filepath.EvalSymlinks(s.dir); err == nil {
		s.dir = physical
	}

	home, problems := configDir(site, "CODEX_HOME", ".codex")
	if s.home = home; len(problems) == 0 && environ.Get(site.Env, "CODEX_HOME") != "" && !exists(home) {
		problems = []Problem{{Check: CheckConfigDir, Level: Error, Path: home, Message: "CODEX_HOME does not exist, and codex will not create it", Fix: "create the folder, or unset CODEX_HOME"}}
	}
	s.report(problems...)
	s.readLayers()
	s.settleMCP(cmp.Or(hookOnServer(s.hooks), s.pluginWithHooks()))
	s.readServers()

	id, provider := s.provider()
	s.facts.Needs = append(s.facts.Needs, provider.variables(id)...)
	for _, h := range s.hooks {
		s.facts.Needs = append(s.facts.Needs, h.variables...)
	}
	s.facts.Strays = s.strays()
	s.facts.EndHooks = len(s.config.Notify) > 0 || s.pluginWithHooks() != "" ||
		slices.ContainsFunc(slices.Concat(s.hooks, s.flagHooks()), func(h otherHook) bool { return h.event == Stop || h.event == "SessionEnd" })
	if s.facts.Headless && !s.facts.Converses { // otherwise codex calls no hook before the first prompt
		s.facts.Transcripts = filepath.Join(s.home, "sessions", time.Now().Format("2006/01/02"))
	}
	s.facts.StartUpFiles = startup.Files(cmp.Or(startup.UsersShell(), environ.Get(site.Env, "SHELL")), startup.LoginAndRC, site.Env)
	s.facts.StateDirs = []string{s.home}
	for _, path := range slices.Concat(s.line.values("--image"), s.line.values("--output-schema"), s.line.values("--add-dir")) {
		s.facts.Reads = append(s.facts.Reads, absolute(site.Dir, path))
	}
	for _, path := range slices.Concat(s.line.values("--cd"), s.line.values("--add-dir"), s.line.values("--output-last-message")) {
		s.facts.Writes = append(s.facts.Writes, absolute(site.Dir, path))
	}
	s.facts.Instructions = []string{filepath.Join(homeOf(site.Env), ".agents", "skills")}
	if s.line.has("--remote") {
		s.report(Problem{
			Check: CheckSession, Level: Error, Fix: "leave it out, and start that server with `agentrun codex app-server`",
			Message: "--remote runs the session in another codex process, where agentrun can neither guard it nor clean up after it",
		})
	}
	if s.line.has("--cloud") {
		s.report(Problem{Check: CheckSession, Level: Note, Message: "--cloud runs the session's tools on another machine, outside agentrun's supervision"})
	}
	return s
}

// strays adds a --sandbox with none of codex's modes to the unknown flags.
func (s *codexSetup) strays() []Stray {
	strays := s.line.strays()
	for _, w := range s.line {
		if w.flag == "--sandbox" && strings.HasPrefix(w.raw[0], "--") && !listed("read-only workspace-write danger-full-access", w.value()) {
			strays = append(strays, Stray{Flag: w.flag, Typed: w.raw[0]})
		}
	}
	return strays
}

// codexCloud returns the cloud of a built-in provider; the zero cloud for any other.
func codexCloud(id string) cloud {
	switch id {
	case "amazon-bedrock", "amazon-bedrock-runtime":
		return amazon
	case "gcp":
		return google
	}
	return cloud{}
}

// provider returns the model provider in use. The built-in ones have no entry.
func (s *codexSetup) provider() (string, codexProvider) {
	id := cmp.Or(s.config.Provider, "openai")
	if s.line.has("--oss") {
		id = cmp.Or(s.line.last("--local-provider"), "ollama")
	}
	return id, s.config.Providers[id]
}

func (p codexProvider) variables(id string) []string {
	var refs Server
	refs.refer(p.EnvKey, false)
	for _, header := range sortedKeys(p.EnvHeaders) {
		refs.refer(p.EnvHeaders[header], false)
	}
	return append(refs.Refs, strings.Fields(codexCloud(id).variables)...)
}

func (s *codexSetup) credential(d *draft) Credential {
	stored, _, _ := readObject(filepath.Join(s.home, "auth.json"), maxConfig)
	login := field[object](stored, "tokens") != nil || environ.Get(d.Env, "CODEX_ACCESS_TOKEN") != ""
	id, provider := s.provider()
	switch {
	case provider.EnvKey != "" && environ.Get(d.Env, provider.EnvKey) == "":
		d.report(Problem{
			Check: CheckAuth, Level: Error, Message: "codex's provider \"" + id + "\" takes its key from " + provider.EnvKey + ", which is unset or withheld",
			Fix: "set " + provider.EnvKey + ", and see that --auth, --env and --env-deny let it through",
		})
		return Credential{}
	case provider.EnvKey != "":
		return Credential{Kind: APIKey, Name: "the API key in " + provider.EnvKey + ", for the provider \"" + id + "\""}
	case id != "openai" && !provider.UsesLogin:
		return Credential{Kind: Provider, Name: "your provider \"" + id + "\""}
	case s.is("exec", "review") && environ.Get(d.Env, "CODEX_API_KEY") != "":
		return Credential{Kind: APIKey, Name: "the API key in CODEX_API_KEY", Shadows: login}
	case login && field[string](stored, "auth_mode") != "apikey":
		return Credential{Kind: Login, Name: "your ChatGPT login"}
	case field[string](stored, "OPENAI_API_KEY") != "":
		return Credential{Kind: APIKey, Name: "the API key stored in " + filepath.Join(s.home, "auth.json")}
	case listed("keyring auto", s.config.CredentialStore) && d.Confined:
		d.report(Problem{
			Check: CheckAuth, Level: Warning, Message: "the sandbox closes the session bus, so codex cannot read a login in your keyring",
			Fix: `set cli_auth_credentials_store = "file" in codex's config.toml, and log in again`,
		})
	case listed("keyring auto", s.config.CredentialStore):
		return Credential{Kind: Login, Name: "the login in your keyring, if there is one"}
	}
	return Credential{}
}

func (s *codexSetup) endpoints(env []string) []string {
	id, provider := s.provider()
	// The last renews a login, whatever the base URL.
	login := []string{cmp.Or(s.config.ChatGPTURL, "https://chatgpt.com"), "https://auth.openai.com"}
	switch {
	case codexCloud(id) != cloud{}:
		return codexCloud(id).endpoints(provider.BaseURL, func(name string) string { return environ.Get(env, name) })
	case provider.BaseURL != "" && provider.UsesLogin:
		return append([]string{provider.BaseURL}, login...)
	case provider.BaseURL != "":
		return []string{provider.BaseURL}
	case id == "ollama":
		return []string{cmp.Or(environ.Get(env, "CODEX_OSS_BASE_URL"), "http://localhost:11434")}
	case id == "lmstudio":
		return []string{cmp.Or(environ.Get(env, "CODEX_OSS_BASE_URL"), "http://localhost:1234")}
	}
	return append([]string{cmp.Or(s.config.BaseURL, "https://api.openai.com")}, login...)
}

// is reports whether the first subcommand is one of names.
func (s *codexSetup) is(names ...string) bool {
	return len(s.command) > 0 && slices.Contains(names, s.command[0])
}

// Package codex is all that agentrun knows of OpenAI's Codex CLI.
package codex

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/environ"
)

// Name is the agent's command.
const Name = "codex"

// codex has taken over Claude Code's variables along with the formats that use them.
var dialect = agent.Dialect{AgentName: Name, ProjectVariable: "CLAUDE_PROJECT_DIR", PluginPrefix: "CLAUDE_PLUGIN_"}

// Agent implements [agent.Agent].
type Agent struct{}

// Name implements [agent.Agent].
func (Agent) Name() string { return Name }

// Traits implements [agent.Agent].
func (Agent) Traits() agent.Traits {
	return agent.Traits{
		HelperPrefix: "codex-code-mode", TurnEndText: `"agent-turn-complete"`,
		Tools: tools, ShellTool: shellTool, ShellToolMisnomers: "shell exec_command shell_command",
		ToolAliases: "apply_patch=Edit apply_patch=Write", // a patch is how codex edits and writes files
		// For a model that it does not know, codex cuts the middle out of a result of
		// more than 12,000 bytes, wrappers and all.
		MaxToolResult:       11_500,
		CertificateVariable: "CODEX_CA_CERTIFICATE", OneTurn: "exec", HookNeedsFolder: true,
		HasUnhookedCalls: true, VaryingText: varyingText, Permissions: byPermissions,
		ProjectFiles: "AGENTS.md AGENTS.override.md .codex .agents/skills .agents/plugins", WritingTools: "apply_patch", ResumeArgs: "resume",
		ProjectSettings: ".codex/config.toml .codex/hooks.json .codex/hooks .codex/rules", UserSettings: "config.toml hooks.json hooks",
		Preferences: "model model_reasoning_effort personality service_tier notice tui projects",
	}
}

// SetVariables has nothing to do: codex's variables are in no file of ours.
func (Agent) SetVariables(data []byte, _, _ []string) []byte { return data }

// Origin goes by the whole environment, which a hook gets and an MCP server does not.
func (Agent) Origin(env, own []string) agent.Origin {
	if environ.Has(env, "CODEX_THREAD_ID") {
		return agent.ToolOrigin
	}
	for _, pair := range own {
		if name := environ.Name(pair); !environ.Has(env, name) && !agent.InList("_ OLDPWD", name) {
			return agent.OtherOrigin
		}
	}
	return agent.HookOrigin
}

// Disarms is never true: flags beat codex's files, even files edited mid-session.
func (Agent) Disarms([]byte) bool { return false }

// Install goes round npm's node wrapper, which costs time and memory, exits 0
// on SIGTERM and leaves codex running when it is killed. That is safe where the
// wrapper is the package's own and the native program is of the same release.
func (Agent) Install(path string) agent.Install {
	install := agent.Install{Binary: path}
	target, _ := filepath.EvalSymlinks(path)
	root := filepath.Dir(filepath.Dir(target))
	if layout, _, _ := configfile.ReadObject(filepath.Join(root, "codex-package.json"), configfile.MaxSize); layout != nil {
		install.Version = configfile.Field[string](layout, "version")
		return install
	}
	pkg, _, _ := configfile.ReadObject(filepath.Join(root, "package.json"), configfile.MaxSize)
	if filepath.Base(target) != "codex.js" || configfile.Field[string](pkg, "name") != "@openai/codex" {
		return install
	}
	install.Version = configfile.Field[string](pkg, "version")

	platform := "codex-" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	processor := strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH)
	triple := processor + "-unknown-linux-musl"
	if runtime.GOOS == "darwin" {
		triple = processor + "-apple-darwin"
	}
	for _, dir := range []string{filepath.Join(root, "node_modules", "@openai", platform), filepath.Join(root, "..", platform), root} {
		vendor := filepath.Join(dir, "vendor", triple)
		layout, _, _ := configfile.ReadObject(filepath.Join(vendor, "codex-package.json"), configfile.MaxSize)
		native := filepath.Join(vendor, configfile.Field[string](layout, "entrypoint"))
		isSameRelease := configfile.Field[int](layout, "layoutVersion") == 1 && configfile.Field[string](layout, "version") == install.Version
		if isSameRelease && agent.IsProgram(native) {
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

var flags = cmdline.Flags{
	Aliases: `-a=--ask-for-approval -c=--config -C=--cd -i=--image -h=--help -m=--model -o=--output-last-message
		-p=--profile -s=--sandbox -V=--version --yolo=` + FullAccessFlag,
	ManyValues: "--image",
	OneValue: `--add-dir --ask-for-approval --base --cd --cloud-skills-snapshot --code-mode-host --color --commit --config
		--cyber-access-program --disable --enable --env --listen --local-provider --model --output-last-message
		--output-schema --profile --remote --remote-auth-token-env --sandbox --startup-client-info --thread-source --title
		--ws-audience --ws-auth --ws-issuer --ws-max-clock-skew-seconds --ws-shared-secret-file --ws-token-file --ws-token-sha256`,
	NoValue: `--all --approve-for-me --cloud --dangerously-bypass-approvals-and-sandbox --dangerously-bypass-hook-trust
		--ephemeral --experimental-json --full-auto --help --ignore-rules --ignore-user-config --include-non-interactive --json --last
		--no-alt-screen --no-daemon --oss --search --skip-git-repo-check --strict-config --trust --version --worktree`,
}

const (
	sessionCommands    = "exec e review resume fork app-server mcp-server"
	hostingCommands    = "sandbox exec-server"
	managementCommands = `app archive completion debug delete doctor execpolicy features help login logout mcp plugin
		remote-control unarchive update`
	// To other versions, these are a prompt.
	newCommands, newVersion = "agents migrate-nfs-db migrate-rollouts queue", "0.177.3"
	oldCommands, oldVersion = "a apply cloud cloud-tasks", "0.147.0"
)

// Grammar returns the long name of a flag, and how many values it takes.
func Grammar(flag string) (string, cmdline.Arity) { return flags.Lookup(flag) }

// FullAccessFlag switches off both approvals and codex's own sandbox.
const FullAccessFlag = "--dangerously-bypass-approvals-and-sandbox"

// subcommands returns the subcommands of a line, and the place just after them.
func subcommands(l cmdline.Line) (path []string, end int) {
	for i, w := range l {
		if w.Flag != "" {
			continue
		}
		next := sessionCommands + " " + hostingCommands + " " + managementCommands
		switch strings.Join(path, " ") {
		case "":
		case "exec":
			next = "resume fork review help"
		case "app-server":
			next = w.Value()
		default:
			return path, end
		}
		doubtful := l.MayBeValue(i) && !agent.InList(sessionCommands, w.Value())
		if w.Literal || doubtful || !agent.InList(next, w.Value()) {
			break
		}
		path = append(path, w.Value())
		end = i + 1
		if w.Value() == "e" {
			path[len(path)-1] = "exec"
		}
	}
	return path, end
}

// Purpose implements [agent.Agent].
func (Agent) Purpose(args []string, version string) agent.Purpose {
	l := cmdline.Parse(args, Grammar)
	path, _ := subcommands(l)
	first := l.Subcommand()
	switch {
	case agent.InList(hostingCommands, first): // what follows may be another program's flags
		return agent.Hosting
	case l.SurelyHas("--help", "--version"), slices.Contains(path, "help"):
		return agent.Management
	case len(path) > 1 && first == "app-server",
		agent.InList(managementCommands, first),
		agent.InList(newCommands, first) && agent.VersionAtLeast(version, newVersion),
		agent.InList(oldCommands, first) && version != "" && agent.VersionAtLeast(oldVersion, version):
		return managementOrDetaching(first, args)
	}
	return agent.Session
}

// managementOrDetaching tells apart the commands that can start work in codex's shared daemon, its desktop app or its cloud.
func managementOrDetaching(command string, args []string) agent.Purpose {
	onlyAsks := slices.ContainsFunc(args, func(arg string) bool {
		return agent.InList("stop status version list diff apply", arg) || strings.HasPrefix(arg, "generate-")
	})
	if agent.InList("agents app app-server cloud cloud-tasks queue remote-control", command) && !onlyAsks {
		return agent.Detaching
	}
	return agent.Management
}

// Variables implements [agent.Agent].
func (Agent) Variables(_, _ []string) agent.Variables {
	return agent.Variables{
		Own: []string{"CODEX_*", "OPENAI_*", "OTEL_*", "TRACEPARENT", "TRACESTATE", "RUST_LOG", "RUST_BACKTRACE"},
		Never: strings.Fields(`CODEX_THREAD_ID CODEX_SESSION_ID CODEX_TOOL_CALL_ID CODEX_CI CODEX_VERSION CODEX_SANDBOX
			CODEX_SANDBOX_NETWORK_DISABLED CODEX_MANAGED_*`),
		ConfigDir: "CODEX_HOME",
		APIKeys:   []string{"CODEX_API_KEY", "OPENAI_API_KEY"},
	}
}

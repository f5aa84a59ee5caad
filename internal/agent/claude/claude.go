// Package claude is all that agentrun knows of Claude Code.
package claude

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/environ"
)

// Name is the agent's command.
const Name = "claude"

// ProjectVariable gives a hook or an MCP server the project's folder.
const ProjectVariable = "CLAUDE_PROJECT_DIR"

var dialect = agent.Dialect{AgentName: Name, ProjectVariable: ProjectVariable, PluginPrefix: "CLAUDE_PLUGIN_", InternalTransports: "sdk sse-ide ws-ide claudeai-proxy"}

// Agent implements [agent.Agent].
type Agent struct{}

// Name implements [agent.Agent].
func (Agent) Name() string { return Name }

// Traits implements [agent.Agent].
func (Agent) Traits() agent.Traits {
	return agent.Traits{
		InstallFolder: "/claude/versions/", Script: "/claude-code/cli.js", DaemonVariable: ProjectVariable,
		Tools: tools, ShellTool: shellTool, OtherShellTools: otherShellTools, ToolAliases: toolAliases,
		SettingsFlag: "--settings", OneTurn: "-p", ResultSizeKey: "anthropic/maxResultSizeChars",
		DelegatingTools: "Agent Task Workflow", StateFile: ".claude.json", HasFailureHook: true, Permissions: byPermissions,
		ProjectSettings: ".claude/settings.json .claude/settings.local.json .claude/hooks", UserSettings: "settings.json hooks",
		ProjectFiles: `CLAUDE.md CLAUDE.local.md .claude/settings.json .claude/settings.local.json .claude/hooks .claude/rules .claude/skills
			.claude/agents .claude/commands .claude/output-styles .claude/workflows .claude/scheduled_tasks.json`,
		SavedProjectFiles: ".claude/settings.local.json", WritingTools: "Write Edit MultiEdit NotebookEdit", ResumeArgs: "--resume",
		Preferences: "model effortLevel theme tui fastMode alwaysThinkingEnabled feedbackSurveyState skipDangerousModePermissionPrompt skipAutoPermissionPrompt",
	}
}

// Origin implements [agent.Agent].
func (Agent) Origin(env, _ []string) agent.Origin {
	switch {
	case !environ.Has(env, "CLAUDE_CODE_CHILD_SESSION"):
		return agent.OtherOrigin
	case !environ.Has(env, ProjectVariable):
		return agent.ToolOrigin
	case environ.Has(env, envFileVariable) && filepath.Base(environ.Get(env, envFileVariable)) != withholdingFile:
		// A SessionStart hook gets a file of its own.
		return agent.OtherOrigin
	}
	return agent.HookOrigin
}

// Install implements [agent.Agent].
func (Agent) Install(path string) agent.Install {
	install := agent.Install{Binary: path}
	target, _ := filepath.EvalSymlinks(path)
	dir := filepath.Dir(target)
	if filepath.Base(dir) == "versions" {
		install.Version = filepath.Base(target)
	}
	for _, root := range []string{dir, filepath.Dir(dir)} {
		pkg, _, _ := configfile.ReadObject(filepath.Join(root, "package.json"), configfile.MaxSize)
		if strings.HasPrefix(configfile.Field[string](pkg, "name"), "@anthropic-ai/claude-code") {
			install.Version = configfile.Field[string](pkg, "version")
		}
	}
	return install
}

var flags = cmdline.Flags{
	Aliases: "-p=--print -c=--continue -h=--help -v=--version -V=--version -d=--debug -n=--name -r=--resume -w=--worktree",
	OneValue: `--advisor --agent --agent-color --agent-id --agent-name --agent-type --agents
		--append-subagent-system-prompt --append-subagent-system-prompt-file --append-system-prompt
		--append-system-prompt-file --autocompact --debug-file --effort --environment --fallback-model --fast-mode
		--initialize-fields --input-format --instruction-dirs --json-schema --managed-settings --max-budget-usd
		--max-thinking-tokens --max-turns --messaging-socket-path --model --name --output-format --parent-session-id
		--permission-mode --permission-prompt-tool --permission-prompts --plan-mode-instructions --plugin-dir
		--plugin-dir-no-mcp --plugin-url --prefill --project-config-root --remote-control-session-name-prefix
		--resume-session-at --rewind-files --sdk-url --session-id --setting-sources --settings --system-prompt
		--system-prompt-file --system-prompt-snapshot --task-budget --team-name --teammate-mode --thinking
		--thinking-display --workload --proactivity --resume-drops-turn --inherit-permission-mode --client-data-url
		--on-branch --watch-artifact --tree-ready-file`,
	NoValue: `--allow-account-switch --allow-dangerously-skip-permissions --await-initialize --ax-screen-reader
		--background --bare --bg --brief --chrome --continue --dangerously-skip-permissions --desktop
		--disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text --help
		--ide --include-hook-events --include-partial-messages --mcp-debug --no-chrome --no-session-persistence --print
		--replay-user-messages --restricted --safe-mode --strict-mcp-config --tmux --verbose --version`,
	OptionalValue: `--cloud --debug --from-pr --prompt-suggestions --rc --remote --remote-control --resume --teleport --worktree`,
	ManyValues: `--add-dir --allowedTools --allowed-tools --betas --channels --dangerously-load-development-channels
		--disallowedTools --disallowed-tools --file --mcp-config --tools`,
}

const (
	managementCommands = "agents auth auto-mode doctor install mcp plugin plugins setup-token update upgrade"
	// After any flag, these are the first word of a prompt.
	leadingCommands = "attach daemon kill logs respawn rm stop"
	// To other versions, so are these.
	newCommands, newVersion = "accept-program gateway import purge", "2.1.358"
	oldCommands, oldVersion = "project", "2.1.177"
)

// Grammar returns the long name of a flag, and how many values it takes.
func Grammar(flag string) (string, cmdline.Arity) { return flags.Lookup(flag) }

// Purpose implements [agent.Agent].
func (Agent) Purpose(args []string, version string) agent.Purpose {
	l := cmdline.Parse(args, Grammar)
	if l.SurelyHas("--help", "--version") {
		return agent.Management
	}
	if l.Has("--bg", "--background") {
		return agent.Dispatching
	}
	if l.Has("--tmux", "--desktop") {
		return agent.Detaching
	}
	// After --print, "doctor" is a prompt.
	if l.Subcommand() == "" || l.Has("--print") {
		return agent.Session
	}
	onlyAsks := slices.Contains(args, "--json") || slices.Contains(args, "status") || slices.Contains(args, "stop")
	switch operands := l.Values(""); {
	case (operands[0] == "agents" || agent.InList("attach daemon respawn", args[0])) && !onlyAsks:
		return agent.Dispatching
	case operands[0] == "ultrareview":
		return agent.Detaching
	case operands[0] == "remote-control", len(operands) > 1 && operands[0] == "mcp" && operands[1] == "serve":
		return agent.Hosting
	case agent.InList(managementCommands, operands[0]),
		agent.InList(leadingCommands, args[0]),
		agent.InList(newCommands, operands[0]) && agent.VersionAtLeast(version, newVersion),
		agent.InList(oldCommands, operands[0]) && version != "" && agent.VersionAtLeast(oldVersion, version):
		return agent.Management
	}
	return agent.Session
}

// Resumes implements [agent.Agent].
func (Agent) Resumes(args []string) bool {
	return cmdline.Parse(args, Grammar).Has("--resume", "--continue", "--from-pr")
}

// The variables that switch hooks off, whatever the settings say.
const disarmingVariables = "CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE"

// Variables implements [agent.Agent].
func (Agent) Variables(args, env []string) agent.Variables {
	v := agent.Variables{
		Own: strings.Fields(`ANTHROPIC_* CLAUDE_CODE_* CLAUDE_CONFIG_DIR CLAUDE_AGENT_SDK_* CLAUDE_BASH_* CLAUDE_AUTOCOMPACT_*
			CLAUDE_ENABLE_* CLAUDE_STREAM_* CLAUDE_ENV_FILE API_TIMEOUT_MS BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS
			BASH_MAX_OUTPUT_LENGTH MCP_TIMEOUT MCP_TOOL_TIMEOUT MCP_CONNECTION_NONBLOCKING MCP_OAUTH_CALLBACK_PORT
			MAX_MCP_OUTPUT_TOKENS MAX_THINKING_TOKENS MAX_STRUCTURED_OUTPUT_RETRIES ENABLE_TOOL_SEARCH ENABLE_IDE_INTEGRATION
			ENABLE_CLAUDEAI_MCP_SERVERS ENABLE_PROMPT_CACHING_* DISABLE_AUTOUPDATER DISABLE_UPDATES DISABLE_AUTO_COMPACT
			DISABLE_COMPACT DISABLE_*_COMMAND DISABLE_COST_WARNINGS DISABLE_ERROR_REPORTING DISABLE_INSTALLATION_CHECKS
			DISABLE_INTERLEAVED_THINKING DISABLE_NON_ESSENTIAL_MODEL_CALLS DISABLE_PROMPT_CACHING* DISABLE_TELEMETRY
			DO_NOT_TRACK FORCE_AUTOUPDATE_PLUGINS SLASH_COMMAND_TOOL_CHAR_BUDGET USE_BUILTIN_RIPGREP IS_SANDBOX IS_DEMO
			API_FORCE_IDLE_TIMEOUT FORCE_PROMPT_CACHING_* TRACEPARENT TRACESTATE FORCE_HYPERLINK MCP_CONNECT_TIMEOUT_MS
			TASK_MAX_OUTPUT_LENGTH DISABLE_GROWTHBOOK FALLBACK_FOR_ALL_PRIMARY_MODELS CLAUDE_AUTO_BACKGROUND_TASKS
			BASH_DEFAULT_BACKGROUND_TIMEOUT_MS`),
		Never: strings.Fields(disarmingVariables + ` CLAUDECODE CLAUDE_PID CLAUDE_PROJECT_DIR AI_AGENT CLAUDE_CODE_CHILD_SESSION
			CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SESSION_KIND CLAUDE_CODE_SESSION_ATTENDED CLAUDE_CODE_EXECPATH
			CLAUDE_CODE_MESSAGING_* CLAUDE_BG_* __CLAUDE_CC_*`),
		ConfigDir: "CLAUDE_CONFIG_DIR",
		APIKeys:   []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "ANTHROPIC_PROFILE"},
	}
	// The entry point is a parent session's, unless the SDK or an editor set it for this one.
	fromSDK := cmdline.Parse(args, Grammar).Last("--input-format") == "stream-json" ||
		(environ.Get(env, "CLAUDE_AGENT_SDK_VERSION") != "" && environ.Get(env, "CLAUDECODE") == "")
	if !fromSDK {
		v.Never = append(v.Never, "CLAUDE_CODE_ENTRYPOINT")
	}
	return v
}

// HowToInstall is the command that installs claude.
const HowToInstall = "npm install -g @anthropic-ai/claude-code"

// DemoTurn returns the arguments and the variables for one headless turn that may run
// shell commands, needs no account, and asks only the model at modelURL.
func DemoTurn(prompt, modelURL string) (args, env []string) {
	args = []string{"-p", prompt, "--allowedTools=" + shellTool}
	env = []string{"ANTHROPIC_API_KEY=made-up-key", "ANTHROPIC_BASE_URL=" + modelURL, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	return args, env
}

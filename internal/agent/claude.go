package agent

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/shell/startup"
)

type claude struct{}

func (claude) Name() string { return "claude" }

func (claude) DaemonMark() string { return "CLAUDE_PROJECT_DIR" }

func (claude) Origin(env, _ []string) Origin {
	switch {
	case !environ.Has(env, "CLAUDE_CODE_CHILD_SESSION"):
		return OtherOrigin
	case !environ.Has(env, "CLAUDE_PROJECT_DIR"):
		return ToolOrigin
	case environ.Has(env, "CLAUDE_ENV_FILE"): // a SessionStart hook gets this
		return OtherOrigin
	}
	return HookOrigin
}

func (claude) Install(path string) Install {
	install := Install{Binary: path}
	target, _ := filepath.EvalSymlinks(path)
	dir := filepath.Dir(target)
	if filepath.Base(dir) == "versions" {
		install.Version = filepath.Base(target)
	}
	for _, root := range []string{dir, filepath.Dir(dir)} {
		pkg, _, _ := readObject(filepath.Join(root, "package.json"), maxConfig)
		if strings.HasPrefix(field[string](pkg, "name"), "@anthropic-ai/claude-code") {
			install.Version = field[string](pkg, "version")
		}
	}
	return install
}

const (
	claudeOneValue = `--advisor --agent --agent-color --agent-id --agent-name --agent-type --agents
		--append-subagent-system-prompt --append-subagent-system-prompt-file --append-system-prompt
		--append-system-prompt-file --autocompact --debug-file --effort --environment --fallback-model --fast-mode
		--initialize-fields --input-format --instruction-dirs --json-schema --managed-settings --max-budget-usd
		--max-thinking-tokens --max-turns --messaging-socket-path --model --name --output-format --parent-session-id
		--permission-mode --permission-prompt-tool --permission-prompts --plan-mode-instructions --plugin-dir
		--plugin-dir-no-mcp --plugin-url --prefill --project-config-root --remote-control-session-name-prefix
		--resume-session-at --rewind-files --sdk-url --session-id --setting-sources --settings --system-prompt
		--system-prompt-file --system-prompt-snapshot --task-budget --team-name --teammate-mode --thinking
		--thinking-display --workload --proactivity --resume-drops-turn --inherit-permission-mode --client-data-url
		--on-branch --watch-artifact --tree-ready-file`
	claudeNoValue = `--allow-account-switch --allow-dangerously-skip-permissions --await-initialize --ax-screen-reader
		--background --bare --bg --brief --chrome --continue --dangerously-skip-permissions --desktop
		--disable-slash-commands --exclude-dynamic-system-prompt-sections --fork-session --forward-subagent-text --help
		--ide --include-hook-events --include-partial-messages --mcp-debug --no-chrome --no-session-persistence --print
		--replay-user-messages --restricted --safe-mode --strict-mcp-config --tmux --verbose --version`
	claudeOptionalValue = `--cloud --debug --from-pr --prompt-suggestions --rc --remote --remote-control --resume --teleport --worktree`
	claudeManyValues    = `--add-dir --allowedTools --allowed-tools --betas --channels --dangerously-load-development-channels
		--disallowedTools --disallowed-tools --file --mcp-config --tools`
	claudeCommands = "agents auth auto-mode doctor install mcp plugin plugins setup-token ultrareview update upgrade"
	// After any flag, these are the first word of a prompt.
	claudeLeadingCommands = "attach daemon kill logs respawn rm stop"
	// To other versions, so are these.
	claudeNewCommands, claudeNew = "accept-program gateway import purge", "2.1.358"
	claudeOldCommands, claudeOld = "project", "2.1.177"
)

func claudeGrammar(flag string) (string, arity) {
	switch flag {
	case "-p":
		flag = "--print"
	case "-c":
		flag = "--continue"
	case "-h":
		flag = "--help"
	case "-v", "-V":
		flag = "--version"
	case "-d":
		flag = "--debug"
	case "-n":
		flag = "--name"
	case "-r":
		flag = "--resume"
	case "-w":
		flag = "--worktree"
	}
	switch {
	case listed(claudeOneValue, flag):
		return flag, oneValue
	case listed(claudeOptionalValue, flag):
		return flag, optionalValue
	case listed(claudeManyValues, flag):
		return flag, manyValues
	case listed(claudeNoValue, flag):
		return flag, noValue
	}
	return flag, unknown
}

func (claude) Purpose(args []string, version string) Purpose {
	l := parseLine(args, claudeGrammar)
	if l.surelyHas("--help", "--version") {
		return Management
	}
	// After --print, "doctor" is a prompt.
	if l.subcommand() == "" || l.has("--print") {
		return Session
	}
	switch operands := l.values(""); {
	case operands[0] == "remote-control", len(operands) > 1 && operands[0] == "mcp" && operands[1] == "serve":
		return Hosting
	case listed(claudeCommands, operands[0]),
		listed(claudeLeadingCommands, args[0]),
		listed(claudeNewCommands, operands[0]) && atLeast(version, claudeNew),
		listed(claudeOldCommands, operands[0]) && version != "" && atLeast(claudeOld, version):
		return Management
	}
	return Session
}

// The variables that switch hooks off, whatever the settings say.
const claudeDisarming = "CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE"

func (claude) Variables(args, env []string) Variables {
	v := Variables{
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
		Never: strings.Fields(claudeDisarming + ` CLAUDECODE CLAUDE_PID CLAUDE_PROJECT_DIR AI_AGENT CLAUDE_CODE_CHILD_SESSION
			CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SESSION_KIND CLAUDE_CODE_SESSION_ATTENDED CLAUDE_CODE_EXECPATH
			CLAUDE_CODE_MESSAGING_* CLAUDE_BG_* __CLAUDE_CC_*`),
		ConfigDir: "CLAUDE_CONFIG_DIR",
		APIKeys:   []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"},
	}
	// The entry point is a parent session's, unless the SDK or an editor set it for this one.
	fromSDK := parseLine(args, claudeGrammar).last("--input-format") == "stream-json" ||
		(environ.Get(env, "CLAUDE_AGENT_SDK_VERSION") != "" && environ.Get(env, "CLAUDECODE") == "")
	if !fromSDK {
		v.Never = append(v.Never, "CLAUDE_CODE_ENTRYPOINT")
	}
	return v
}

// claudeSetup is claude's arguments and configuration.
type claudeSetup struct {
	reading
	line line
	home string
	dir  string // the config folder
	// state is .claude.json, and project its entry for this project.
	statePath      string
	state, project object
	folderTrusted  bool
	settings       []settingsFile // weakest first
	plugins        []claudePlugin
	// inline holds the --mcp-config values that go into files, by their text.
	inline map[string][]byte
}

func (claude) Read(site Site) Setup {
	s := &claudeSetup{reading: reading{site: site}, line: parseLine(site.Args, claudeGrammar), home: homeOf(site.Env)}
	s.facts.Headless = s.line.has("--print", "--sdk-url") || !site.Terminal
	s.facts.DropsOutput = true
	s.facts.Converses = s.line.last("--input-format") == "stream-json"

	dir, problems := configDir(site, "CLAUDE_CONFIG_DIR", ".claude")
	s.dir = dir
	s.report(problems...)
	s.readState()
	s.readSettings()
	s.findPlugins()
	hooks := s.otherHooks()
	s.settleMCP(hookOnServer(hooks))
	s.readServers()

	tools := s.line.values("--tools")
	s.facts.NoTools = len(tools) > 0 && strings.Join(tools, "") == "" && len(s.facts.Servers) == 0 && !s.line.has("--await-initialize")
	s.facts.Needs = append(s.facts.Needs, s.providerVariables()...)
	s.facts.Needs = append(s.facts.Needs, s.commandVariables(hooks)...)
	s.facts.Strays = s.line.strays()
	s.facts.StartUpFiles = s.startUpFiles()
	s.readConnection()
	s.facts.EndHooks = true // skills and subagents bring hooks too, in files that are not read here
	s.facts.Transcripts = filepath.Join(s.dir, "projects", strings.Map(dashUnlessAlphanumeric, site.Dir))
	s.facts.StateDirs, s.facts.StateFiles = []string{s.dir}, []string{s.statePath}
	for _, flag := range strings.Fields("--system-prompt-file --append-system-prompt-file --plugin-dir --add-dir") {
		for _, path := range s.line.values(flag) {
			s.facts.Reads = append(s.facts.Reads, absolute(site.Dir, path))
		}
	}
	for _, dir := range upwards(site.Dir) {
		for name := range strings.FieldsSeq("CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md .claude/rules") {
			s.facts.Instructions = append(s.facts.Instructions, filepath.Join(dir, name))
		}
	}
	for _, flag := range []string{"--bg", "--background", "--tmux"} {
		if s.line.has(flag) {
			s.report(Problem{
				Check: CheckSession, Level: Error,
				Message: flag + " hands the session to a shared daemon, where agentrun can neither guard it nor clean up after it",
				Fix:     "leave it out, and run agentrun inside tmux to keep a session in the background",
			})
		}
	}
	for _, flag := range []string{"--cloud", "--remote", "--environment"} {
		if s.line.has(flag) {
			s.report(Problem{Check: CheckSession, Level: Note, Message: flag + " runs the session's tools on another machine, outside agentrun's supervision"})
		}
	}
	return s
}

// startUpFiles are those of the shell that claude chooses: bash or zsh.
func (s *claudeSetup) startUpFiles() []string {
	chosen, _ := s.variable(s.site.Env, "CLAUDE_CODE_SHELL")
	shell := filepath.Base(cmp.Or(chosen, environ.Get(s.site.Env, "SHELL")))
	if listed("bash zsh", shell) {
		return startup.Files(shell, startup.Command, s.site.Env)
	}
	return slices.Concat(startup.Files("zsh", startup.Command, s.site.Env), startup.Files("bash", startup.Command, s.site.Env))
}

// dashUnlessAlphanumeric is how claude turns a project's path into a folder's name.
func dashUnlessAlphanumeric(r rune) rune {
	if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return r
	}
	return '-'
}

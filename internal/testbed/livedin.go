package testbed

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/verify/model"
)

// Text in a lived-in home that a test can look for in a request, a result or on a screen.
const (
	// Instruction is in the user's CLAUDE.md and AGENTS.md.
	Instruction = "Answer as tersely as a lighthouse keeper."
	// Skill is the name of the user's own skill.
	Skill = "release-notes"
	// PluginSkill is the name of the skill that the user's plugin brings.
	PluginSkill = "tidy-imports"
	// StatusLine is what claude's status line shows.
	StatusLine = "dotfiles status line"
	// HookDenies is a word for which the user's PreToolUse hook denies a command.
	HookDenies = "deploy-to-production"
	// HookDenial is the reason that the hook then gives.
	HookDenial = "my own hook forbids deploying"
	// RuleDenies is a program on PATH that the agent's deny rules forbid. If it
	// runs, it leaves a file of its name in the working directory.
	RuleDenies = "drop-database"
	// HookLog gets a line for each event that the user's own hooks are called for.
	HookLog = "~/hooks.log"
)

// NewLivedIn makes a bed as people have one: an ordinary user, whose settings,
// skills and instructions are linked from ~/dotfiles, who has hooks, deny rules,
// a status line and a plugin, toolchains that a profile puts on PATH, git includes
// with commit signing, an .npmrc, and the MCP servers "memory" and "notes".
// Env is what that user's login shell exports.
func NewLivedIn(t testing.TB, agent Agent, script func(model.Request) model.Reply) *Bed {
	t.Helper()
	b := NewAsUser(t, agent, script)
	b.furnishShell()
	b.furnishGit()
	b.dotfile(".npmrc", "@corp:registry=http://127.0.0.1:1/corp/\nignore-scripts=true\nupdate-notifier=false\n")
	b.Script("~/scripts/note-event", `cat >/dev/null; echo "$1" >> `+Quote(b.Path(HookLog)))
	b.Script("~/scripts/no-deploys", fmt.Sprintf(`if grep -q %s; then echo %s >&2; exit 2; fi`, HookDenies, Quote(HookDenial)))
	b.Script("~/.local/bin/"+RuleDenies, "touch "+RuleDenies)
	switch agent.Name {
	case "claude":
		b.furnishClaude()
	case "codex":
		b.furnishCodex()
	default:
		return b
	}
	b.AddMemory()
	b.AddMCP("notes", "node", b.Write("~/scripts/notes-server.js", NotesServer))
	return b
}

// dotfile keeps a file of the home in ~/dotfiles, and links it into place.
func (b *Bed) dotfile(name, text string) {
	b.Symlink("~/"+name, b.Write("~/dotfiles/"+strings.TrimPrefix(name, "."), text))
}

// dotfolder is dotfile for a folder that holds one file.
func (b *Bed) dotfolder(folder, file, text string) {
	kept := "~/dotfiles/" + strings.TrimPrefix(folder, ".")
	b.Write(kept+"/"+file, text)
	b.Symlink("~/"+folder, b.Path(kept))
}

func (b *Bed) furnishShell() {
	const nvmBin = ".nvm/versions/node/current/bin"
	b.Symlink("~/"+nvmBin+"/node", b.Reachable(Tool(b.t, "node")))
	b.Symlink("~/"+nvmBin+"/npm", b.Reachable(Tool(b.t, "npm")))
	b.Script("~/sdk/go/bin/go", `echo "go of the home, GOPATH=$GOPATH"`)
	b.Script("~/.cargo/bin/cargo", `echo "cargo of the home"`)

	folders := []string{b.Path("~/" + nvmBin), b.Path("~/sdk/go/bin"), b.Path("~/.cargo/bin"), b.Path("~/.local/bin"), b.Getenv("PATH")}
	var profile strings.Builder
	for _, pair := range []string{
		"PATH=" + strings.Join(folders, ":"), "GOPATH=" + b.Path("~/go"), "NVM_DIR=" + b.Path("~/.nvm"), "EDITOR=vi", "PAGER=less",
		"HISTSIZE=50000", "HOMEBREW_NO_ANALYTICS=1",
	} {
		name, value, _ := strings.Cut(pair, "=")
		b.Setenv(name, value)
		fmt.Fprintf(&profile, "export %s=%s\n", name, Quote(value))
	}
	b.dotfile(".profile", profile.String())
	b.dotfile(".bash_profile", ". ~/.profile\n[ -f ~/.bashrc ] && . ~/.bashrc\n")
	b.dotfile(".bashrc", "case $- in *i*) ;; *) return ;; esac\nalias ll='ls -l'\n")

	user := strings.TrimSpace(b.Run("id", "-un").Stdout)
	b.Setenv("USER", user)
	b.Setenv("LOGNAME", user)
}

func (b *Bed) furnishGit() {
	key := b.Path("~/.ssh/id_ed25519")
	b.Write("~/.ssh/config", "")
	if made := b.Run(Tool(b.t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key); made.Code != 0 {
		b.t.Fatalf("ssh-keygen: %v", made)
	}
	b.Write("~/.ssh/allowed_signers", "work@example.invalid "+b.Read(key+".pub"))
	b.Write("~/dotfiles/git/signing", "[commit]\ngpgsign = true\n[gpg]\nformat = ssh\n[gpg \"ssh\"]\nallowedSignersFile = ~/.ssh/allowed_signers\n"+
		"[user]\nsigningkey = ~/.ssh/id_ed25519\n")
	b.Write("~/dotfiles/git/work", "[user]\nemail = work@example.invalid\n")
	b.dotfile(".gitconfig", fmt.Sprintf("[user]\nname = test\nemail = test@example.invalid\n[include]\npath = ~/dotfiles/git/signing\n"+
		"[includeIf \"gitdir:%s/\"]\npath = ~/dotfiles/git/work\n", b.Work))
}

func skillFile(name string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: Use it when asked for %s.\n---\nDo it well.\n", name, name)
}

// hookCommand is one of the user's hooks, which both agents configure alike.
type hookCommand struct {
	event   string // as settings spell it
	key     string // as codex's record of trust spells it
	command string
}

func (b *Bed) usersHooks() []hookCommand {
	note := b.Path("~/scripts/note-event")
	return []hookCommand{
		{"SessionStart", "session_start", note + " SessionStart"},
		{"PreToolUse", "pre_tool_use", b.Path("~/scripts/no-deploys")},
		{"Stop", "stop", note + " Stop"},
	}
}

const hookSeconds = 30

// hooksJSON returns the "hooks" object of claude's settings and of codex's hooks.json.
func hooksJSON(hooks []hookCommand) string {
	var events []string
	for _, h := range hooks {
		events = append(events, fmt.Sprintf(`%s:[{"hooks":[{"type":"command","command":%s,"timeout":%d}]}]`, quote(h.event), quote(h.command), hookSeconds))
	}
	return "{" + strings.Join(events, ",") + "}"
}

// ClaudeSettings is the lived-in user's settings file, a link into ~/dotfiles.
const ClaudeSettings = "~/.claude/settings.json"

func (b *Bed) furnishClaude() {
	const plugin = "house-style"
	market := b.Path("~/dotfiles/plugins")
	b.Write(market+"/.claude-plugin/marketplace.json", `{"name":"mine","owner":{"name":"test"},"plugins":[{"name":"`+plugin+`","source":"./`+plugin+`"}]}`)
	root := filepath.Join(market, plugin)
	b.Write(root+"/.claude-plugin/plugin.json", `{"name":"`+plugin+`","version":"1.0.0"}`)
	b.Write(root+"/skills/"+PluginSkill+"/SKILL.md", skillFile(PluginSkill))
	const installed = `"2020-01-01T00:00:00.000Z"`
	b.Write("~/.claude/plugins/known_marketplaces.json",
		fmt.Sprintf(`{"mine":{"source":{"source":"directory","path":%[1]s},"installLocation":%[1]s,"lastUpdated":%s}}`, quote(market), installed))
	b.Write("~/.claude/plugins/installed_plugins.json",
		fmt.Sprintf(`{"version":2,"plugins":{"%s@mine":[{"scope":"user","installPath":%s,"version":"1.0.0","installedAt":%s}]}}`, plugin, quote(root), installed))

	b.dotfile(".claude/settings.json", fmt.Sprintf(`{
  "hooks": %s,
  "statusLine": {"type": "command", "command": %s},
  "permissions": {"deny": ["Bash(%s:*)"]},
  "enabledPlugins": {"%s@mine": true},
  "skipDangerousModePermissionPrompt": true
}
`, hooksJSON(b.usersHooks()), quote(b.Script("~/scripts/status-line", "cat >/dev/null; echo "+StatusLine)), RuleDenies, plugin))
	b.dotfile(".claude/CLAUDE.md", Instruction+"\n")
	b.dotfolder(".claude/skills", Skill+"/SKILL.md", skillFile(Skill))
	b.dotfolder(".claude/agents", "reviewer.md", "---\nname: reviewer\ndescription: Reviews a change.\n---\nReview it.\n")
	b.dotfolder(".claude/commands", "standup.md", "Summarise yesterday's commits.\n")
}

func (b *Bed) furnishCodex() {
	config := b.Read(CodexConfig) + "\n[tui]\nstatus_line = [\"model-with-reasoning\", \"git-branch\"]\n"
	hooks := b.usersHooks()
	for _, h := range hooks {
		// codex runs a hook only if the user's configuration holds this digest of it.
		described := fmt.Sprintf(`{"event_name":%s,"hooks":[{"async":false,"command":%s,"timeout":%d,"type":"command"}]}`, quote(h.key), quote(h.command), hookSeconds)
		config += fmt.Sprintf("\n[hooks.state.%s]\ntrusted_hash = \"sha256:%x\"\n", quote(b.Path("~/.codex/hooks.json")+":"+h.key+":0:0"), sha256.Sum256([]byte(described)))
	}
	b.dotfile(".codex/config.toml", config)
	b.dotfile(".codex/hooks.json", `{"hooks":`+hooksJSON(hooks)+"}\n")
	b.dotfile(".codex/AGENTS.md", Instruction+"\n")
	b.dotfolder(".codex/rules", "default.rules", fmt.Sprintf("prefix_rule(pattern = [%q], decision = \"forbidden\")\n", RuleDenies))
	b.dotfolder(".agents/skills", Skill+"/SKILL.md", skillFile(Skill))
}

// NotesServer is the source, for node, of an MCP server whose one tool,
// "variable", answers with the value of the variable in its argument "name".
// It serves stdio, or, given a path, each connection to a unix socket there.
const NotesServer = `function serve(input, output) {
  require("readline").createInterface({ input }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) return;
    const results = {
      initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } }),
      "tools/list": () => ({ tools: [{ name: "variable", inputSchema: { type: "object", properties: { name: { type: "string" } } } }] }),
      "tools/call": () => ({ content: [{ type: "text", text: params.arguments.name + " is " + (process.env[params.arguments.name] ?? "unset") }] }),
    };
    const reply = results[method] ? { result: results[method]() } : { error: { code: -32601, message: "no such method" } };
    output.write(JSON.stringify({ jsonrpc: "2.0", id, ...reply }) + "\n");
  }).on("error", () => {});
}
if (process.argv[2]) require("net").createServer((c) => serve(c.on("error", () => {}), c)).listen(process.argv[2]);
else serve(process.stdin, process.stdout);
`

package testbed

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Agent is one pinned version of claude or codex.
type Agent struct {
	Name   string // "claude" or "codex"
	Pin    string // its entry in testdata/pins.txt
	Newest bool
	// Model is one that codex knows, and that calls its tools from scripts; "" for one that calls them directly.
	Model string
}

// The pinned agents. None makes a bed without one.
var (
	Claude    = Agent{Name: "claude", Pin: "claude-new", Newest: true}
	OldClaude = Agent{Name: "claude", Pin: "claude-old"}
	Codex     = Agent{Name: "codex", Pin: "codex-new", Newest: true}
	OldCodex  = Agent{Name: "codex", Pin: "codex-old"}
	// ScriptingCodex works as codex does with its real models.
	ScriptingCodex = Agent{Name: "codex", Pin: "codex-new", Newest: true, Model: "gpt-5.6-sol"}
	None           = Agent{}

	Agents = []Agent{Claude, OldClaude, Codex, OldCodex}
	Newest = []Agent{Claude, Codex}
)

// AlsoScripting has each test of Codex run on ScriptingCodex too. A package sets it in its TestMain.
var AlsoScripting bool

// Each runs test as a parallel subtest for each of agents.
func Each(t *testing.T, agents []Agent, test func(*testing.T, Agent)) {
	if AlsoScripting && slices.Contains(agents, Codex) {
		agents = append(slices.Clone(agents), ScriptingCodex)
	}
	for _, agent := range agents {
		name := agent.Pin
		if agent.Model != "" {
			name = "codex-scripting"
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, agent)
		})
	}
}

// Key is the made-up API key of every bed.
const Key = "made-up-test-key"

// The agents' user configuration, for Path, Read, Write and Append.
const (
	ClaudeConfig = "~/.claude.json"
	CodexConfig  = "~/.codex/config.toml"
)

func (b *Bed) setUpClaude() {
	b.Setenv("ANTHROPIC_BASE_URL", b.Model.URL)
	b.Setenv("ANTHROPIC_API_KEY", Key)
	b.Setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
	// IS_SANDBOX lets root skip permissions. Here it survives a filtered environment.
	b.Write(ClaudeConfig, fmt.Sprintf(`{
  "hasCompletedOnboarding": true,
  "bypassPermissionsModeAccepted": true,
  "customApiKeyResponses": {"approved": [%s]},
  "env": {"IS_SANDBOX": "1"},
  "projects": {%s: {"hasTrustDialogAccepted": true}}
}
`, quote(Key), quote(b.Work)))
}

func (b *Bed) setUpCodex() {
	b.Setenv("OPENAI_API_KEY", Key)
	// With plugins on, an offline codex waits seconds for their catalogue.
	// codex's sandbox makes a .git in each folder that it may write to. One in /tmp
	// would put the folders of all other tests inside a repository.
	b.Write(CodexConfig, fmt.Sprintf(`model = %s
model_provider = "local"
check_for_update_on_startup = false
sandbox_workspace_write.exclude_slash_tmp = true

[analytics]
enabled = false

[features]
plugins = false

[model_providers.local]
name = "local"
base_url = %s
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[projects.%s]
trust_level = "trusted"
`, quote(cmp.Or(b.Agent.Model, "scripted")), quote(b.Model.URL+"/v1"), quote(b.Work)))
	if b.Agent.Model != "" { // or else the full screen first offers its successor
		b.Append(CodexConfig, fmt.Sprintf("\n[notice.model_migrations]\n%s = \"gpt-6-sol\"\n", quote(b.Agent.Model)))
	}
}

// quote writes strings and lists of strings in a form that is both JSON and TOML.
func quote(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

// AddMCP adds a stdio MCP server to the agent's user configuration.
func (b *Bed) AddMCP(name, command string, args ...string) {
	b.t.Helper()
	args = append([]string{}, args...)
	if b.Agent.Name == "codex" {
		// The first turn waits only for a required server.
		b.Append(CodexConfig, fmt.Sprintf("\n[mcp_servers.%s]\ncommand = %s\nargs = %s\nrequired = true\nstartup_timeout_sec = 60\n", quote(name), quote(command), quote(args)))
		return
	}
	var config map[string]json.RawMessage
	b.check(json.Unmarshal([]byte(b.Read(ClaudeConfig)), &config))
	servers := map[string]json.RawMessage{}
	if known, ok := config["mcpServers"]; ok {
		b.check(json.Unmarshal(known, &servers))
	}
	// The first turn waits only for a server that is always loaded.
	servers[name] = json.RawMessage(fmt.Sprintf(`{"command":%s,"args":%s,"alwaysLoad":true}`, quote(command), quote(args)))
	config["mcpServers"] = json.RawMessage(quote(servers))
	b.Write(ClaudeConfig, quote(config))
}

// AddMemory adds the real memory server under the name "memory". Its graph is
// shared by all beds, so tests only read it.
func (b *Bed) AddMemory() {
	b.t.Helper()
	b.AddMCP("memory", b.Reachable(Pin(b.t, "server-memory", "mcp-server-memory")))
}

// Permit returns the agent's arguments that let every tool run unasked and
// outside its sandbox. Hooks still apply.
func (b *Bed) Permit() []string {
	if b.Agent.Name == "codex" {
		return []string{"--dangerously-bypass-approvals-and-sandbox"}
	}
	return []string{"--dangerously-skip-permissions"}
}

// Headless returns a command line, from the agent's name on, that answers prompt
// with every tool permitted. flags are further options of the agent's.
func (b *Bed) Headless(prompt string, flags ...string) []string {
	argv := []string{b.Agent.Name, "-p"}
	if b.Agent.Name == "codex" {
		argv[1] = "exec"
	}
	// Permit comes last, so that no flag with many values swallows the prompt.
	return append(append(append(argv, flags...), b.Permit()...), prompt)
}

// Ready returns text that the agent's full screen shows once it takes a prompt.
func (b *Bed) Ready() string {
	if b.Agent.Name == "codex" {
		return " default ·" // after the name of the model
	}
	return "❯"
}

// Quote joins argv into a line for a shell.
func Quote(argv ...string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}

func (b *Bed) setUpAgent() {
	b.t.Helper()
	b.Program = b.Reachable(Pin(b.t, b.Agent.Pin, b.Agent.Name))
	b.Link("node", Tool(b.t, "node"))
	b.Setenv("PATH", b.Bin+":"+filepath.Dir(b.Program)+":"+systemPath)
	if b.Agent.Name == "codex" {
		b.setUpCodex()
	} else {
		b.setUpClaude()
	}
}

// AddAgent sets up another agent beside the bed's own, with the same model.
func (b *Bed) AddAgent(other Agent) {
	own := b.Agent
	program := b.Program
	b.Agent = other
	b.setUpAgent()
	b.Setenv("PATH", b.Bin+":"+filepath.Dir(program)+":"+b.Getenv("PATH"))
	b.Agent = own
	b.Program = program
}

package registry

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

func TestPurpose(t *testing.T) {
	for want, lines := range map[agent.Purpose][]string{
		agent.Session: {
			"claude@", "claude@ --model mcp", "claude@ --allowedTools Bash mcp", "claude@ --resume update", "claude@ -p doctor",
			"claude@ -- doctor", "claude@ --system-prompt --help hi", "claude@ --model opus stop the server",
			"claude@2.1.177 import the data", "claude@ import the data", "claude@2.10.0 project plan",
			"codex@", "codex@ -mlogin", "codex@ exec login", "codex@ resume --last", "codex@ app-server", "codex@0.177.3 apply",
		},
		agent.Management: {
			"claude@ --version", "claude@ -pv", "claude@ --debug-file x mcp list", "claude@ stop 12", "claude@2.10.0 import",
			"codex@ -c a=b login status", "codex@ e help", "codex@ exec resume --last -h", "codex@ app-server daemon stop", "codex@0.147.0 apply",
		},
		agent.Hosting: {"claude@ mcp serve", "claude@ remote-control", "codex@ sandbox -- ls", "codex@ sandbox ls -h"},
	} {
		for _, line := range lines {
			words := strings.Fields(line)
			name, version, _ := strings.Cut(words[0], "@")
			if got := Named(name).Purpose(words[1:], version); got != want {
				t.Errorf("%s: purpose %v, want %v", line, got, want)
			}
		}
	}
}

func TestIdentifyAndRunning(t *testing.T) {
	for path, want := range map[string]agent.Agent{
		"claude": claude.Agent{}, "claudia": nil, "./codex-x86_64": codex.Agent{}, "/opt/claude/bin/vim": nil,
		"/h/.local/share/claude/versions/2.1.0": claude.Agent{}, "/n/@anthropic-ai/claude-code/cli.js": claude.Agent{},
	} {
		if got := Identify(path); got != want {
			t.Errorf("%s is %v", path, got)
		}
	}
	for line, want := range map[string]agent.Agent{
		"claude -p": claude.Agent{}, "node /n/bin/codex.js": codex.Agent{}, "vim claude": nil, "/tmp/claude/worker": nil, "node claude-notes.js": nil,
	} {
		argv := strings.Fields(line)
		if got := Running(filepath.Base(argv[0]), argv); got != want {
			t.Errorf("%s is %v", line, got)
		}
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestClaudeServerPrecedence(t *testing.T) {
	home := t.TempDir()
	work := filepath.Join(home, "work")
	servers := func(names ...string) string {
		return `"mcpServers":{"` + strings.Join(names, `":{"command":"x"},"`) + `":{"command":"x"}}`
	}
	state := write(t, filepath.Join(home, ".claude.json"), `{`+servers("project", "user")+`,"projects":{"`+work+`":{`+servers("flag", "local")+`,"disabledMcpjsonServers":["off"]}}}`)
	project := write(t, filepath.Join(work, ".mcp.json"), "\ufeff{"+servers("local", "off", "project")+"}\r\n")
	write(t, filepath.Join(home, ".claude", "settings.json"), `{"enabledPlugins":{"p@m":true,"q@m":false}}`)
	write(t, filepath.Join(home, ".claude", "plugins", "installed_plugins.json"), `{"plugins":{"p@m":[{"installPath":"`+home+`/p"}],"q@m":[{"installPath":"`+home+`/p"}]}}`)
	plugin := write(t, filepath.Join(home, "p", ".mcp.json"), `{"s":{"command":"${CLAUDE_PLUGIN_ROOT}/run"}}`)

	facts := claude.Agent{}.Read(agent.Site{Args: []string{"--mcp-config={" + servers("flag") + "}"}, Dir: work, Getenv: environ.Getter([]string{"HOME=" + home}), MCP: mode.MCPInherit}).Facts()
	got := map[string]string{}
	for _, s := range facts.Servers {
		got[s.Name] = s.Source
	}
	if want := map[string]string{"flag": "--mcp-config", "local": state, "project": project, "user": state, "plugin:p:s": plugin}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestCodexWrapperIsSkippedOnlyWhenSafe(t *testing.T) {
	root := filepath.Join(t.TempDir(), "node_modules", "@openai", "codex")
	wrapper := write(t, filepath.Join(root, "bin", "codex.js"), "")
	write(t, filepath.Join(root, "package.json"), `{"name":"@openai/codex","version":"1.2.3"}`)
	for version, native := range map[string]bool{"1.2.3": true, "1.2.2": false} {
		for _, triple := range strings.Fields("x86_64-unknown-linux-musl aarch64-unknown-linux-musl x86_64-apple-darwin aarch64-apple-darwin") {
			write(t, filepath.Join(root, "vendor", triple, "codex-package.json"), `{"layoutVersion":1,"entrypoint":"bin/codex","version":"`+version+`"}`)
			write(t, filepath.Join(root, "vendor", triple, "bin", "codex"), "")
		}
		if got := (codex.Agent{}).Install(wrapper); (got.Binary != wrapper) != native || got.Version != "1.2.3" {
			t.Errorf("with a native program of %s: %+v", version, got)
		}
	}
}

// No file, however odd, makes planning panic or a hook's answer invalid.
func FuzzConfiguration(f *testing.F) {
	f.Add([]byte(`{"mcpServers":{"a":{"command":"${A:-b}","args":[1]}},"hooks":{"PreToolUse":[{"hooks":[{}]}]},"env":[],"permissions":{"deny":["Read(/x)"]}}`))
	f.Add([]byte("[mcp_servers.a]\ncommand = 'x'\nenv_vars = [{name = 'A'}]\n[[hooks.Stop]]\n[features]\nhooks = false"))
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, name := range []string{".mcp.json", ".claude/settings.json", ".codex/config.toml", ".codex/hooks.json"} {
			write(t, filepath.Join(home, name), string(text))
		}
		for _, a := range All() {
			site := agent.Site{Args: []string{"--settings", filepath.Join(home, ".mcp.json"), "-c", "hooks=" + string(text)}, Dir: home, Getenv: environ.Getter([]string{"HOME=" + home}), MCP: mode.MCPInherit}
			for _, file := range a.Read(site).Compose(agent.Additions{Ask: func(...string) string { return "" }, Dir: home, MaxArg: 1 << 17, Hook: &agent.Hook{Argv: []string{"hook"}, FallbackArgv: []string{"hook"}, Armed: true, Calls: true}}).Files {
				if !json.Valid(file.Data) {
					t.Fatalf("%s is not JSON: %s", file.Path, file.Data)
				}
			}
			a.Signs(string(text), string(text))
		}
	})
}

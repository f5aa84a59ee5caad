package agent

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPurpose(t *testing.T) {
	for want, lines := range map[Purpose][]string{
		Session: {
			"claude@", "claude@ --model mcp", "claude@ --allowedTools Bash mcp", "claude@ --resume update", "claude@ -p doctor",
			"claude@ -- doctor", "claude@ --system-prompt --help hi", "claude@ --model opus stop the server",
			"claude@2.1.177 import the data", "claude@ import the data", "claude@2.10.0 project plan",
			"codex@", "codex@ -mlogin", "codex@ exec login", "codex@ resume --last", "codex@ app-server", "codex@0.177.3 apply",
		},
		Management: {
			"claude@ --version", "claude@ -pv", "claude@ --debug-file x mcp list", "claude@ stop 12", "claude@2.10.0 import",
			"codex@ -c a=b login status", "codex@ e help", "codex@ exec resume --last -h", "codex@ app-server daemon stop", "codex@0.147.0 apply",
		},
		Hosting: {"claude@ mcp serve", "claude@ remote-control", "codex@ sandbox -- ls", "codex@ sandbox ls -h"},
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
	for path, want := range map[string]Agent{
		"claude": claude{}, "claudia": nil, "./codex-x86_64": codex{}, "/opt/claude/bin/vim": nil,
		"/h/.local/share/claude/versions/2.1.0": claude{}, "/n/@anthropic-ai/claude-code/cli.js": claude{},
	} {
		if got := Identify(path); got != want {
			t.Errorf("%s is %v", path, got)
		}
	}
	for line, want := range map[string]Agent{
		"claude -p": claude{}, "node /n/bin/codex.js": codex{}, "vim claude": nil, "/tmp/claude/worker": nil, "node claude-notes.js": nil,
	} {
		argv := strings.Fields(line)
		if got := Running(filepath.Base(argv[0]), argv); got != want {
			t.Errorf("%s is %v", line, got)
		}
	}
}

func TestJSONFaults(t *testing.T) {
	for text, want := range map[string]fault{
		"{\r\n \"é\": [1,\r\n]}":  {"trailing comma", 2, 9},
		`{"a":1 "b":2}`:           {"missing comma or colon", 1, 8},
		"{\n// note\n}":           {"comment, which JSON does not allow", 2, 1},
		`{“a”:1}`:                 {`JSON needs plain double quotes (")`, 1, 2},
		`{"key":secret}`:          {"not valid JSON", 1, 8},
		`[]`:                      {"not a JSON object", 1, 1},
		`null`:                    {"not a JSON object", 1, 1},
		" \n":                     {"empty, which is not JSON", 0, 0},
		"\xff\xfe{\x00}\x00":      {"saved as UTF-16, not UTF-8", 0, 0},
		`{"a":{"b":"unfinished`:   {"the JSON ends too early", 1, 22},
		`{"a":1}` + "\n" + `{"b"`: {"not valid JSON", 2, 1},
	} {
		if _, got := parseObject([]byte(text)); got == nil || *got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func TestFileCaughtMidWriteIsReadAgain(t *testing.T) {
	looks := []*fault{{what: "torn"}, nil}
	if bad := lastingFault(func() (bad *fault) {
		bad, looks = looks[0], looks[1:]
		return bad
	}); bad != nil {
		t.Errorf("got %+v", bad)
	}
}

func TestExpansionIsClaudes(t *testing.T) {
	s := Server{Command: "${SET} ${UNSET} ${UNSET:-d} ${EMPTY:-d}. $SET ${open"}.Expanded([]string{"SET=v", "EMPTY="})
	if want := "v ${UNSET} d . $SET ${open"; s.Command != want {
		t.Errorf("got %q, want %q", s.Command, want)
	}
	// A reference goes into a list of globs.
	var glob Server
	if glob.fill(object{"command": json.RawMessage(`"${*} ${A_?} ${REAL}"`)}); !slices.Equal(glob.Refs, []string{"REAL"}) {
		t.Errorf("refers to %q", glob.Refs)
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

	facts := claude{}.Read(Site{Args: []string{"--mcp-config={" + servers("flag") + "}"}, Dir: work, Env: []string{"HOME=" + home}, MCP: "inherit"}).Facts()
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
		if got := (codex{}).Install(wrapper); (got.Binary != wrapper) != native || got.Version != "1.2.3" {
			t.Errorf("with a native program of %s: %+v", version, got)
		}
	}
}

func TestShellQuote(t *testing.T) {
	words := []string{"", "a b", `it's "$HOME" \ $(x) *`, "é\n", "~", "a=b"}
	out, err := exec.Command("sh", "-c", `printf '%s|' `+ShellQuote(words...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}

func TestAFlagLeavesItsClusterAlone(t *testing.T) {
	for _, c := range []struct{ args, drop, want string }{
		{"-pc hi", "--settings", "-pc hi"},
		{"-pc hi", "--print", "-c hi"},
		{"-cp hi", "--print", "-c hi"},
		{"-pr id hi", "--print", "-r id hi"},
		{"-cprid hi", "--print", "-c -rid hi"},
	} {
		got, _ := parseLine(strings.Fields(c.args), claudeGrammar).withoutFlags(c.drop).render()
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s without %s is %q", c.args, c.drop, got)
		}
	}
}

// Parsing loses nothing, and taking a flag out leaves the operands as they were.
func FuzzLine(f *testing.F) {
	f.Add("-i\x00a\x00-xc0\x00hi")
	f.Add("-x-c0\x00-y")
	f.Add("-p\x00--allowedTools\x00a\x00b\x00--settings\x00s\x00prompt\x00--\x00-x")
	f.Add("-c=a\x00exec\x00-i\x00a\x00--config=x\x00hi\x00-pcr")
	f.Fuzz(func(t *testing.T, text string) {
		args := strings.Split(text, "\x00")
		for _, g := range []grammar{claudeGrammar, codexGrammar} {
			l := parseLine(args, g)
			if again, _ := l.render(); !slices.Equal(again, args) {
				t.Fatalf("%q renders as %q", args, again)
			}
			fewer, _ := l.withoutFlags("--settings", "--config").render()
			if got, want := parseLine(fewer, g).values(""), l.values(""); !slices.Equal(got, want) {
				t.Fatalf("%q became %q, with the operands %q", args, fewer, got)
			}
		}
	})
}

// Text that goes into a -c flag comes out as the same text.
func FuzzSetting(f *testing.F) {
	f.Add("a.b \"c\"", "'''\n\\ \u2028\x7f")
	f.Fuzz(func(t *testing.T, key, text string) {
		if !utf8.ValidString(key) || !utf8.ValidString(text) {
			t.Skip()
		}
		if _, got := override(setting("k", table{key: text}).value()); !reflect.DeepEqual(got, table{key: text}) {
			t.Fatalf("%q = %q came back as %v", key, text, got)
		}
	})
}

// No file, however odd, makes planning panic or a hook's answer invalid.
func FuzzConfiguration(f *testing.F) {
	f.Add([]byte(`{"mcpServers":{"a":{"command":"${A:-b}","args":[1]}},"hooks":{"PreToolUse":[{"hooks":[{}]}]},"env":[],"permissions":{"deny":["Read(/x)"]}}`))
	f.Add([]byte("[mcp_servers.a]\ncommand = 'x'\nenv_vars = [{name = 'A'}]\n[[hooks.Stop]]\n[features]\nhooks = false"))
	f.Add([]byte(`{"id":2,"result":{"data":[{"hooks":[{"key":"k"}]}]}}`))
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, name := range []string{".mcp.json", ".claude/settings.json", ".codex/config.toml", ".codex/hooks.json"} {
			write(t, filepath.Join(home, name), string(text))
		}
		readHookList(text, "k")
		for _, a := range All() {
			site := Site{Args: []string{"--settings", filepath.Join(home, ".mcp.json"), "-c", "hooks=" + string(text)}, Dir: home, Env: []string{"HOME=" + home}, MCP: "inherit",
				Ask: func(...string) string { return "" }}
			for _, file := range a.Read(site).Compose(Wishes{Dir: home, MaxArg: 1 << 17, Hook: &Hook{Argv: []string{"hook"}, Armed: true, Calls: true}}).Files {
				if !json.Valid(file.Data) {
					t.Fatalf("%s is not JSON: %s", file.Path, file.Data)
				}
			}
			a.Signs(string(text), string(text))
		}
	})
}

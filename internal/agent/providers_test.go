package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/envwhitelist"
)

// readIn reads an agent's set-up in a home that holds files, by their paths below it.
func readIn(t *testing.T, a Agent, files map[string]string, env []string, args ...string) (Setup, []string) {
	t.Helper()
	home := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(home, name), text)
	}
	env = append(slices.Clone(env), "HOME="+home)
	work := filepath.Join(home, "work")
	return a.Read(Site{Args: args, Dir: work, Env: env, MCP: "inherit", Ask: func(...string) string { return "" }}), env
}

func wantAll(t *testing.T, what string, got []string, want string) {
	t.Helper()
	for word := range strings.FieldsSeq(want) {
		if !slices.Contains(got, word) {
			t.Errorf("%s lacks %s: %q", what, word, got)
		}
	}
}

func TestProviders(t *testing.T) {
	for _, c := range []struct {
		agent                        Agent
		env, config, passes, reaches string
	}{
		{claude{}, "ANTHROPIC_BASE_URL=https://llm.corp.test", "",
			"API_FORCE_IDLE_TIMEOUT FORCE_PROMPT_CACHING_5M TRACEPARENT FORCE_HYPERLINK MCP_CONNECT_TIMEOUT_MS TASK_MAX_OUTPUT_LENGTH " +
				"DISABLE_GROWTHBOOK FALLBACK_FOR_ALL_PRIMARY_MODELS CLAUDE_AUTO_BACKGROUND_TASKS",
			"https://llm.corp.test https://platform.claude.com"},
		{claude{}, "CLAUDE_CODE_USE_MANTLE=1 ANTHROPIC_BEDROCK_MANTLE_BASE_URL=https://mantle.corp.test AWS_REGION=eu-west-1", "",
			"AWS_SESSION_TOKEN", "https://mantle.corp.test https://sts.eu-west-1.amazonaws.com"},
		{claude{}, "CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_VERTEX_BASE_URL=https://vertex.corp.test", "",
			"GCE_METADATA_HOST", "https://vertex.corp.test https://oauth2.googleapis.com"},
		{claude{}, "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=1", "", "GOOGLE_APPLICATION_CREDENTIALS", "https://*.googleapis.com"},
		{claude{}, "CLAUDE_CODE_USE_FOUNDRY=1", "", "IDENTITY_ENDPOINT IDENTITY_HEADER MSI_ENDPOINT", "https://login.microsoftonline.com"},
		{claude{}, "CLAUDE_CODE_USE_GATEWAY=1 ANTHROPIC_BASE_URL=https://gateway.corp.test", "", "", "https://gateway.corp.test"},
		{codex{}, "OPENAI_BASE_URL=https://unread.test", "chatgpt_base_url = 'https://chat.corp.test'",
			"OTEL_EXPORTER_OTLP_HEADERS", "https://api.openai.com https://chat.corp.test https://auth.openai.com"},
		{codex{}, "", "model_provider = 'gcp'", "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_LOCATION", "https://*.googleapis.com"},
		{codex{}, "", "model_provider = 'amazon-bedrock-runtime'", "AWS_SESSION_TOKEN", "https://*.amazonaws.com"},
	} {
		setup, env := readIn(t, c.agent, map[string]string{".codex/config.toml": c.config}, strings.Fields(c.env))
		offered := []string{"DEPLOY_TOKEN=x7Gq2Lp9Zw4Rt6Yb"}
		for name := range strings.FieldsSeq(c.passes) {
			offered = append(offered, name+"=x7Gq2Lp9Zw4Rt6Yb")
		}
		policy := envwhitelist.Policy{Needed: slices.Concat(c.agent.Variables(nil, env).Own, setup.Facts().Needs)}
		if dropped := envwhitelist.Filter(offered, policy).Dropped; !slices.Equal(dropped, []string{"DEPLOY_TOKEN"}) {
			t.Errorf("%s%s: dropped %q", c.env, c.config, dropped)
		}
		wantAll(t, c.env+c.config, setup.Compose(Wishes{Env: env, MaxArg: 1 << 17}).Endpoints, c.reaches)
	}
}

func TestARehearsalSwitchesEveryProviderOff(t *testing.T) {
	setup, env := readIn(t, claude{}, nil, nil)
	command := setup.Compose(Wishes{Env: env, MaxArg: 1 << 17, Rehearsal: &Rehearsal{ModelURL: "http://127.0.0.1:1"}})
	wantAll(t, "the environment", command.SetEnv, "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=0 CLAUDE_CODE_USE_GATEWAY=0 CLAUDE_CODE_USE_BEDROCK=0")
}

func TestCredentialFilesOpenOnlyFromTheEnvironment(t *testing.T) {
	settings := map[string]string{".claude/settings.json": `{"env": {"CLAUDE_CODE_CLIENT_KEY": "/keys/planted"}}`}
	setup, _ := readIn(t, claude{}, settings, []string{"CLAUDE_CODE_CLIENT_CERT=/keys/cert", "ANTHROPIC_IDENTITY_TOKEN_FILE=/keys/token"})
	facts := setup.Facts()
	if !slices.Equal(facts.Reads, []string{"/keys/cert", "/keys/token"}) || !slices.Equal(facts.Credentials, []string{"/keys/planted"}) {
		t.Errorf("opens %q, and asks for %q", facts.Reads, facts.Credentials)
	}
}

func TestAKeyringLoginDoesNotPayInTheSandbox(t *testing.T) {
	setup, env := readIn(t, codex{}, map[string]string{".codex/config.toml": "cli_auth_credentials_store = 'keyring'"}, nil, "exec")
	for confined, want := range map[bool]CredentialKind{false: Login, true: NoCredential} {
		command := setup.Compose(Wishes{Env: env, Confined: confined, MaxArg: 1 << 17})
		warned := slices.ContainsFunc(command.Problems, func(p Problem) bool { return strings.Contains(p.Message, "keyring") })
		if command.Credential.Kind != want || warned != confined {
			t.Errorf("confined %v: paid by %+v, with %+v", confined, command.Credential, command.Problems)
		}
	}
}

func TestFlagsThatTakeAValue(t *testing.T) {
	const flags = "--proactivity --resume-drops-turn --inherit-permission-mode --client-data-url --on-branch --watch-artifact --tree-ready-file"
	for flag := range strings.FieldsSeq(flags) {
		if operands := parseLine([]string{flag, "value", "prompt"}, claudeGrammar).values(""); !slices.Equal(operands, []string{"prompt"}) {
			t.Errorf("%s leaves the operands %q", flag, operands)
		}
	}
}

func TestVariablesThatAServerInherits(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "vars"), "# comment\r\nFROM_FILE\r\nSET=1\r\n")
	for command, want := range map[string]string{
		"docker run -i --rm -e A --env B --env=C -eD image": "A B C D",
		"podman run -ie A -e SET=1 --name x image -e OWN":   "A",
		"/usr/bin/docker --context c compose run -e A app":  "A",
		"docker run --env-file vars image":                  "FROM_FILE",
		"docker run -e GIVEN image":                         "",
		"node server.js -e A":                               "",
	} {
		argv := strings.Fields(command)
		server := Server{Command: argv[0], Args: argv[1:], Env: map[string]string{"GIVEN": "x"}}
		server.referToInherited(dir)
		if got := strings.Join(server.Refs, " "); got != want {
			t.Errorf("%s refers to %q, want %q", command, got, want)
		}
	}
}

func TestAnMCPFileIsRefusedOnlyIfAServerWouldBeLost(t *testing.T) {
	for text, refused := range map[string]bool{
		"": false, " \r\n": false, "{}": false, "\ufeff{}\r\n": false, "\xff\xfe{\x00}\x00": false, "null": false, "// none yet\n{}": false,
		`{"mcpServers": {},}`: false, `{"mcpServers": null}`: false, `{"$schema": "x"}`: false,
		`{"mcpServers": {"a": {"command": "x"},}}`: true, `{"servers": {"a": {"command": "x"}}}`: true, `{"mcpServers": {"a"`: true,
	} {
		setup, _ := readIn(t, claude{}, map[string]string{"work/.mcp.json": text}, nil)
		if problems := setup.Facts().Problems; (len(problems) > 0) != refused {
			t.Errorf("%q: %+v", text, problems)
		}
	}
}

func TestPolicyInAMacProfile(t *testing.T) {
	const profile = `<plist version="1.0"><dict><key>allowManagedHooksOnly</key><true/></dict></plist>`
	for text, want := range map[string]string{profile: Error, profile[:40]: Warning} {
		dir := t.TempDir()
		path := write(t, filepath.Join(dir, "me", "com.anthropic.claudecode.plist"), text)
		setup, env := readIn(t, claude{}, nil, []string{"USER=me"})
		setup.(*claudeSetup).readProfiles(dir)
		command := setup.Compose(Wishes{Env: env, Dir: os.TempDir(), MaxArg: 1 << 17, Hook: &Hook{Argv: []string{"hook"}, Armed: true}})
		problems := slices.Concat(setup.Facts().Problems, command.Problems)
		if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Path == path && p.Level == want }) {
			t.Errorf("want a %s about the profile, got %+v", want, problems)
		}
	}
}

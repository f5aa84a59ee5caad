package registry

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

// readIn reads an agent's set-up in a home that holds files, by their paths below it.
func readIn(t *testing.T, a agent.Agent, files map[string]string, env []string, args ...string) (agent.Setup, []string) {
	t.Helper()
	home := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(home, name), text)
	}
	env = append(slices.Clone(env), "HOME="+home)
	work := filepath.Join(home, "work")
	return a.Read(agent.Site{Args: args, Dir: work, Getenv: environ.Getter(env), MCP: mode.MCPInherit}), env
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
		agent                        agent.Agent
		env, config, passes, reaches string
	}{
		{claude.Agent{}, "ANTHROPIC_BASE_URL=https://llm.corp.test", "",
			"API_FORCE_IDLE_TIMEOUT FORCE_PROMPT_CACHING_5M TRACEPARENT FORCE_HYPERLINK MCP_CONNECT_TIMEOUT_MS TASK_MAX_OUTPUT_LENGTH " +
				"DISABLE_GROWTHBOOK FALLBACK_FOR_ALL_PRIMARY_MODELS CLAUDE_AUTO_BACKGROUND_TASKS",
			"https://llm.corp.test https://platform.claude.com"},
		{claude.Agent{}, "CLAUDE_CODE_USE_MANTLE=1 ANTHROPIC_BEDROCK_MANTLE_BASE_URL=https://mantle.corp.test AWS_REGION=eu-west-1", "",
			"AWS_SESSION_TOKEN", "https://mantle.corp.test https://sts.eu-west-1.amazonaws.com"},
		{claude.Agent{}, "CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_VERTEX_BASE_URL=https://vertex.corp.test", "",
			"GCE_METADATA_HOST", "https://vertex.corp.test https://oauth2.googleapis.com"},
		{claude.Agent{}, "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=1", "", "GOOGLE_APPLICATION_CREDENTIALS", "https://*.googleapis.com"},
		{claude.Agent{}, "CLAUDE_CODE_USE_FOUNDRY=1", "", "IDENTITY_ENDPOINT IDENTITY_HEADER MSI_ENDPOINT", "https://login.microsoftonline.com"},
		{claude.Agent{}, "CLAUDE_CODE_USE_GATEWAY=1 ANTHROPIC_BASE_URL=https://gateway.corp.test", "", "", "https://gateway.corp.test"},
		{codex.Agent{}, "OPENAI_BASE_URL=https://unread.test", "chatgpt_base_url = 'https://chat.corp.test'",
			"OTEL_EXPORTER_OTLP_HEADERS", "https://api.openai.com https://chat.corp.test https://auth.openai.com"},
		{codex.Agent{}, "", "model_provider = 'gcp'", "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_LOCATION", "https://*.googleapis.com"},
		{codex.Agent{}, "", "model_provider = 'amazon-bedrock-runtime'", "AWS_SESSION_TOKEN", "https://*.amazonaws.com"},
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
		wantAll(t, c.env+c.config, setup.Endpoints(env), c.reaches)
	}
}

func TestARehearsalSwitchesEveryProviderOff(t *testing.T) {
	setup, env := readIn(t, claude.Agent{}, nil, nil)
	command := setup.Compose(agent.Additions{Env: env, MaxArg: 1 << 17, Rehearsal: &agent.Rehearsal{ModelURL: "http://127.0.0.1:1"}})
	wantAll(t, "the environment", command.SetEnv, "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD=0 CLAUDE_CODE_USE_GATEWAY=0 CLAUDE_CODE_USE_BEDROCK=0")
}

func TestCredentialFilesAreKnownByTheirSource(t *testing.T) {
	settings := map[string]string{".claude/settings.json": `{"env": {"CLAUDE_CODE_CLIENT_KEY": "/keys/planted"}}`}
	setup, _ := readIn(t, claude.Agent{}, settings, []string{"CLAUDE_CODE_CLIENT_CERT=/keys/cert", "ANTHROPIC_IDENTITY_TOKEN_FILE=/keys/token"})
	var given, named []string
	for _, u := range setup.Uses() {
		if u.Given {
			given = append(given, u.Path)
		} else if strings.HasPrefix(u.Path, "/keys/") && len(u.Sources) == 1 {
			named = append(named, u.Path)
		}
	}
	if !slices.Equal(given, []string{"/keys/cert", "/keys/token"}) || !slices.Equal(named, []string{"/keys/planted"}) {
		t.Errorf("given %q, and named in a file %q", given, named)
	}
}

func TestAKeyringLoginDoesNotPayInTheSandbox(t *testing.T) {
	setup, env := readIn(t, codex.Agent{}, map[string]string{".codex/config.toml": "cli_auth_credentials_store = 'keyring'"}, nil, "exec")
	for confined, want := range map[bool]agent.CredentialKind{false: agent.Login, true: agent.NoCredential} {
		command := setup.Compose(agent.Additions{Env: env, Confined: confined, MaxArg: 1 << 17})
		warned := slices.ContainsFunc(command.Problems, func(p diag.Problem) bool { return strings.Contains(p.Message, "keyring") })
		if command.Credential.Kind != want || warned != confined {
			t.Errorf("confined %v: paid by %+v, with %+v", confined, command.Credential, command.Problems)
		}
	}
}

func TestAnMCPFileIsRefusedOnlyIfAServerWouldBeLost(t *testing.T) {
	for text, refused := range map[string]bool{
		"": false, " \r\n": false, "{}": false, "\ufeff{}\r\n": false, "\xff\xfe{\x00}\x00": false, "null": false, "// none yet\n{}": false,
		`{"mcpServers": {},}`: false, `{"mcpServers": null}`: false, `{"$schema": "x"}`: false,
		`{"mcpServers": {"a": {"command": "x"},}}`: true, `{"servers": {"a": {"command": "x"}}}`: true, `{"mcpServers": {"a"`: true,
	} {
		setup, _ := readIn(t, claude.Agent{}, map[string]string{"work/.mcp.json": text}, nil)
		if problems := setup.Facts().Problems; (len(problems) > 0) != refused {
			t.Errorf("%q: %+v", text, problems)
		}
	}
}

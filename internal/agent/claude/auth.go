package claude

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

// provider is a cloud that claude can be switched to.
type provider struct {
	variable, name string
	// baseURL is the variable that replaces the model's hosts, but not the login's.
	baseURL string
	cloud   agent.Cloud
}

func providers() []provider {
	return []provider{
		{"CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", "ANTHROPIC_BEDROCK_BASE_URL", agent.Amazon},
		{"CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", agent.Amazon},
		{"CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS", "ANTHROPIC_AWS_BASE_URL", agent.Amazon},
		{"CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", "ANTHROPIC_VERTEX_BASE_URL", agent.Google},
		{"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL", agent.Google},
		{"CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "ANTHROPIC_FOUNDRY_BASE_URL", agent.Microsoft},
		{"CLAUDE_CODE_USE_GATEWAY", "gateway", "ANTHROPIC_BASE_URL", agent.Cloud{}},
	}
}

// providerVariables names what the provider in use needs. A repository's
// settings cannot make us pass cloud keys by switching the provider on.
func (s *setup) providerVariables() []string {
	on := func(name string) bool { return agent.Truthy(s.ownVariable(s.Site.Getenv, name)) }
	var names []string
	for _, p := range providers() {
		if on(p.variable) {
			names = append(names, strings.Fields(p.cloud.Variables)...)
		}
	}
	if on("CLAUDE_CODE_ENABLE_TELEMETRY") {
		names = append(names, "OTEL_*")
	}
	return names
}

// commandVariables names what the user's own hooks, status line and helpers refer to.
func (s *setup) commandVariables(hooks []agent.OtherHook) []string {
	var names []string
	for _, h := range hooks {
		if !h.Untrusted {
			names = append(names, h.Variables...)
		}
	}
	for _, f := range s.inForce() {
		if !s.usersOwn(f) {
			continue
		}
		for _, command := range helperCommands(f.doc) {
			names = append(names, s.Site.CommandVariables(command)...)
		}
	}
	return names
}

// proxyVariables are those by which claude finds a proxy, and trusts it.
const proxyVariables = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy NODE_EXTRA_CA_CERTS"

// readConnection finds the proxy that claude's settings choose.
func (s *setup) readConnection() {
	for name := range strings.FieldsSeq(proxyVariables) {
		if value := s.ownVariable(noEnvironment, name); value != "" {
			s.Found.Proxy = append(s.Found.Proxy, name+"="+value)
		}
	}
}

// credential follows claude's order of preference.
func (s *setup) credential(env []string) agent.Credential {
	for _, p := range providers() {
		if value, _ := s.variable(environ.Getter(env), p.variable); agent.Truthy(value) {
			return agent.Credential{Kind: agent.Provider, Name: "your " + p.name + " account (" + p.variable + ")"}
		}
	}
	login := agent.Credential{}
	token, _ := s.variable(environ.Getter(env), "CLAUDE_CODE_OAUTH_TOKEN")
	switch {
	case s.line.Has("--bare"):
	case token != "" || environ.Get(env, "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR") != "":
		login = agent.Credential{Kind: agent.Login, Name: "the login in CLAUDE_CODE_OAUTH_TOKEN"}
	case disk.Exists(filepath.Join(s.dir, ".credentials.json")), runtime.GOOS == "darwin" && s.state["oauthAccount"] != nil:
		login = agent.Credential{Kind: agent.Login, Name: "your stored claude login"}
	}
	key := agent.Credential{Kind: agent.APIKey, Shadows: login.Kind == agent.Login}
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"} {
		value, source := s.variable(environ.Getter(env), name)
		if value == "" || (name == "ANTHROPIC_API_KEY" && s.keyDeclined(value)) {
			continue
		}
		key.Name = "the API key in " + name
		if source != "" {
			key.Name += ", set by " + source
		}
		return key
	}
	if f, ok := s.setting("apiKeyHelper"); ok && (!s.line.Has("--bare") || f.scope == scopeFlag) {
		key.Name = "the API key from apiKeyHelper in " + f.path
		return key
	}
	if profile, source := s.variable(environ.Getter(env), "ANTHROPIC_PROFILE"); profile != "" && token == "" {
		key.Name = strings.TrimSuffix("the profile in ANTHROPIC_PROFILE, set by "+source, ", set by ")
		return key
	}
	profile, isFederated := activeProfile(env)
	beatsLogin := isFederated || login.Kind == agent.NoCredential
	if profile != "" && token == "" && beatsLogin {
		key.Name = "the Console profile in " + profile
		return key
	}
	if login.Kind == agent.NoCredential && configfile.Field[string](s.state, "primaryApiKey") != "" {
		key.Name = "the API key stored in " + s.statePath
		return key
	}
	return login
}

// activeProfile returns the file of the Console sign-in that claude finds with no variable set; "" if there is none.
// A stored login beats it, unless it is a workload's.
func activeProfile(env []string) (path string, isFederated bool) {
	const maxSize = 1 << 20
	getenv := environ.Getter(env)
	config := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(agent.HomeOf(getenv), ".config"))
	dir := cmp.Or(getenv("ANTHROPIC_CONFIG_DIR"), filepath.Join(config, "anthropic"))
	active, _ := disk.ReadLimited(filepath.Join(dir, "active_config"), maxSize)
	path = filepath.Join(dir, "configs", cmp.Or(strings.TrimSpace(string(active)), "default")+".json")
	text, err := disk.ReadLimited(path, maxSize)
	if err != nil {
		return "", false
	}
	profile, _ := configfile.ParseObject(text)
	return path, configfile.Field[string](profile, "authentication", "type") == "oidc_federation"
}

// keyDeclined reports whether the user told the interactive claude not to use
// this key. It keeps the last 20 characters of each.
func (s *setup) keyDeclined(key string) bool {
	for _, tail := range configfile.Field[[]string](s.state, "customApiKeyResponses", "rejected") {
		if !s.Found.Headless && tail == key[max(0, len(key)-20):] {
			return true
		}
	}
	return false
}

// Endpoints lists where the model is. An untrusted repository has no say.
func (s *setup) Endpoints(env []string) []string {
	own := func(name string) string { return s.ownVariable(environ.Getter(env), name) }
	for _, p := range providers() {
		if agent.Truthy(own(p.variable)) {
			return p.cloud.Endpoints(own(p.baseURL), own)
		}
	}
	// The others renew a login, whatever the base URL, and serve its connectors and plugins.
	return []string{
		cmp.Or(own("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"),
		"https://platform.claude.com", "https://console.anthropic.com", "https://mcp-proxy.anthropic.com", "https://downloads.claude.ai",
	}
}

// KeyVariables implements [agent.Setup]. A cloud's credentials sign requests, and are no API keys.
func (s *setup) KeyVariables() []string {
	for _, p := range providers() {
		if p.cloud != (agent.Cloud{}) && agent.Truthy(s.ownVariable(s.Site.Getenv, p.variable)) {
			return nil
		}
	}
	return []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}
}

// ownVariable is variable without the say of an untrusted repository.
func (s *setup) ownVariable(getenv func(string) string, name string) string {
	own := *s
	own.settings = slices.DeleteFunc(slices.Clone(s.settings), func(f settingsFile) bool { return !s.usersOwn(f) })
	value, _ := own.variable(getenv, name)
	return value
}

package agent

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

// claudeProvider is a cloud that claude can be switched to.
type claudeProvider struct {
	variable, name string
	// baseURL is the variable that replaces the model's hosts, but not the login's.
	baseURL string
	cloud   cloud
}

func claudeProviders() []claudeProvider {
	return []claudeProvider{
		{"CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", "ANTHROPIC_BEDROCK_BASE_URL", amazon},
		{"CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", amazon},
		{"CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS", "ANTHROPIC_AWS_BASE_URL", amazon},
		{"CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", "ANTHROPIC_VERTEX_BASE_URL", google},
		{"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL", google},
		{"CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "ANTHROPIC_FOUNDRY_BASE_URL", microsoft},
		{"CLAUDE_CODE_USE_GATEWAY", "gateway", "ANTHROPIC_BASE_URL", cloud{}},
	}
}

// providerVariables names what the provider in use needs. A repository's
// settings cannot make us pass cloud keys by switching the provider on.
func (s *claudeSetup) providerVariables() []string {
	on := func(name string) bool { return truthy(s.ownVariable(s.site.Env, name)) }
	var names []string
	for _, p := range claudeProviders() {
		if on(p.variable) {
			names = append(names, strings.Fields(p.cloud.variables)...)
		}
	}
	if on("CLAUDE_CODE_ENABLE_TELEMETRY") {
		names = append(names, "OTEL_*")
	}
	return names
}

// commandVariables names what the user's own hooks, status line and helpers refer to.
func (s *claudeSetup) commandVariables(hooks []otherHook) []string {
	var names []string
	for _, h := range hooks {
		if !h.untrusted {
			names = append(names, h.variables...)
		}
	}
	for _, f := range s.inForce() {
		if !s.usersOwn(f) {
			continue
		}
		for key := range strings.FieldsSeq("apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper") {
			names = append(names, shellVariables(field[string](f.doc, key))...)
		}
		names = append(names, shellVariables(field[string](field[object](f.doc, "statusLine"), "command"))...)
	}
	return names
}

// proxyVariables are those by which claude finds a proxy.
const proxyVariables = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy"

// readConnection finds what claude needs to reach its model, besides the hosts.
func (s *claudeSetup) readConnection() {
	for name := range strings.FieldsSeq(proxyVariables) {
		if value := s.ownVariable(nil, name); value != "" {
			s.facts.Proxy = append(s.facts.Proxy, name+"="+value)
		}
	}
	for name := range strings.FieldsSeq("CLAUDE_CODE_CLIENT_CERT CLAUDE_CODE_CLIENT_KEY ANTHROPIC_IDENTITY_TOKEN_FILE") {
		switch path, source := s.variable(s.site.Env, name); {
		case path == "":
		case source == "":
			s.facts.Reads = append(s.facts.Reads, absolute(s.site.Dir, path))
		default: // a file that the agent can write opens nothing
			s.facts.Credentials = append(s.facts.Credentials, absolute(s.site.Dir, path))
		}
	}
}

// credential follows claude's order of preference.
func (s *claudeSetup) credential(env []string) Credential {
	for _, p := range claudeProviders() {
		if value, _ := s.variable(env, p.variable); truthy(value) {
			return Credential{Kind: Provider, Name: "your " + p.name + " account (" + p.variable + ")"}
		}
	}
	login := Credential{}
	token, _ := s.variable(env, "CLAUDE_CODE_OAUTH_TOKEN")
	switch {
	case s.line.has("--bare"):
	case token != "" || environ.Get(env, "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR") != "":
		login = Credential{Kind: Login, Name: "the login in CLAUDE_CODE_OAUTH_TOKEN"}
	case exists(filepath.Join(s.dir, ".credentials.json")), runtime.GOOS == "darwin" && s.state["oauthAccount"] != nil:
		login = Credential{Kind: Login, Name: "your stored claude login"}
	}
	key := Credential{Kind: APIKey, Shadows: login.Kind == Login}
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"} {
		value, source := s.variable(env, name)
		if value == "" || (name == "ANTHROPIC_API_KEY" && s.keyDeclined(value)) {
			continue
		}
		if key.Name = "the API key in " + name; source != "" {
			key.Name += ", set by " + source
		}
		return key
	}
	if f, ok := s.setting("apiKeyHelper"); ok && (!s.line.has("--bare") || f.scope == scopeFlag) {
		key.Name = "the API key from apiKeyHelper in " + f.path
		return key
	}
	if login.Kind == NoCredential && field[string](s.state, "primaryApiKey") != "" {
		key.Name = "the API key stored in " + s.statePath
		return key
	}
	return login
}

// keyDeclined reports whether the user told the interactive claude not to use
// this key. It keeps the last 20 characters of each.
func (s *claudeSetup) keyDeclined(key string) bool {
	for _, tail := range field[[]string](field[object](s.state, "customApiKeyResponses"), "rejected") {
		if !s.facts.Headless && tail == key[max(0, len(key)-20):] {
			return true
		}
	}
	return false
}

// endpoints lists where the model is. An untrusted repository has no say.
func (s *claudeSetup) endpoints(env []string) []string {
	own := func(name string) string { return s.ownVariable(env, name) }
	for _, p := range claudeProviders() {
		if truthy(own(p.variable)) {
			return p.cloud.endpoints(own(p.baseURL), own)
		}
	}
	// The last two renew a login, whatever the base URL.
	return []string{cmp.Or(own("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"), "https://platform.claude.com", "https://console.anthropic.com"}
}

// ownVariable is variable without the say of an untrusted repository.
func (s *claudeSetup) ownVariable(env []string, name string) string {
	own := *s
	own.settings = slices.DeleteFunc(slices.Clone(s.settings), func(f settingsFile) bool { return !s.usersOwn(f) })
	value, _ := own.variable(env, name)
	return value
}

package agent

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// claudeProvider is a cloud that claude can be switched to.
type claudeProvider struct {
	variable, name string
	needs          string // the variables that its SDK reads
	endpoints      string
}

func claudeProviders() []claudeProvider {
	const aws, awsHosts = "AWS_*", "https://*.amazonaws.com https://*.api.aws"
	return []claudeProvider{
		{"CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", aws, awsHosts},
		{"CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock", aws, awsHosts},
		{"CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS", aws, awsHosts},
		{"CLAUDE_CODE_USE_VERTEX", "Google Vertex AI",
			"CLOUD_ML_REGION VERTEX_REGION_* GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* GCLOUD_PROJECT CLOUDSDK_*", "https://*.googleapis.com"},
		{"CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "AZURE_*", "https://*.services.ai.azure.com https://login.microsoftonline.com"},
	}
}

// providerVariables names what the provider in use needs. A repository's
// settings cannot make us pass cloud keys by switching the provider on.
func (s *claudeSetup) providerVariables() []string {
	on := func(name string) bool { return truthy(s.ownVariable(s.site.Env, name)) }
	var names []string
	for _, p := range claudeProviders() {
		if on(p.variable) {
			names = append(names, strings.Fields(p.needs)...)
		}
	}
	if on("CLAUDE_CODE_ENABLE_TELEMETRY") {
		names = append(names, "OTEL_*")
	}
	if f, ok := s.setting("apiKeyHelper"); ok && s.usersOwn(f) {
		names = append(names, shellVariables(field[string](f.doc, "apiKeyHelper"))...)
	}
	return names
}

// shellVariables returns the names that follow a $ in a command.
func shellVariables(command string) []string {
	var names []string
	for _, rest := range strings.Split(command, "$")[1:] {
		rest = strings.TrimPrefix(rest, "{")
		if name := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]; name != "" {
			names = append(names, name)
		}
	}
	return names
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
	case token != "" || envValue(env, "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR") != "":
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
			base := own("ANTHROPIC_" + strings.TrimPrefix(p.variable, "CLAUDE_CODE_USE_") + "_BASE_URL")
			return strings.Fields(cmp.Or(base, p.endpoints))
		}
	}
	// The last two renew a login.
	return strings.Fields(cmp.Or(own("ANTHROPIC_BASE_URL"), "https://api.anthropic.com https://platform.claude.com https://console.anthropic.com"))
}

// ownVariable is variable without the say of an untrusted repository.
func (s *claudeSetup) ownVariable(env []string, name string) string {
	own := *s
	own.settings = slices.DeleteFunc(slices.Clone(s.settings), func(f settingsFile) bool { return !s.usersOwn(f) })
	value, _ := own.variable(env, name)
	return value
}

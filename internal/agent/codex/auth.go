package codex

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
)

// KeyVariable holds the API key that codex exec prefers to a login. No other command of codex's reads it.
const KeyVariable = "CODEX_API_KEY"

// cloudOf returns the cloud of a built-in provider; the zero cloud for any other.
func cloudOf(id string) agent.Cloud {
	switch id {
	case "amazon-bedrock", "amazon-bedrock-runtime":
		return agent.Amazon
	case "gcp":
		return agent.Google
	}
	return agent.Cloud{}
}

// provider returns the model provider in use. The built-in ones have no entry.
func (s *setup) provider() (string, providerEntry) {
	id := cmp.Or(s.config.Provider, "openai")
	if s.line.Has("--oss") {
		id = cmp.Or(s.line.Last("--local-provider"), "ollama")
	}
	return id, s.config.Providers[id]
}

func (p providerEntry) variables(id string) []string {
	var refs agent.Server
	refs.Refer(p.EnvKey, false)
	for _, header := range agent.SortedKeys(p.EnvHeaders) {
		refs.Refer(p.EnvHeaders[header], false)
	}
	return append(refs.Refs, strings.Fields(cloudOf(id).Variables)...)
}

func (s *setup) credential(d *agent.Draft) agent.Credential {
	stored, _, _ := configfile.ReadObject(filepath.Join(s.home, "auth.json"), configfile.MaxSize)
	login := configfile.Field[configfile.Object](stored, "tokens") != nil || environ.Get(d.Env, "CODEX_ACCESS_TOKEN") != ""
	id, provider := s.provider()
	switch {
	case provider.EnvKey != "" && environ.Get(d.Env, provider.EnvKey) == "":
		d.Report(diag.Problem{
			Check: diag.CheckAuth, Level: diag.Error, Message: "codex's provider \"" + id + "\" takes its key from " + provider.EnvKey + ", which is unset or withheld",
			Fix: "set " + provider.EnvKey + ", and see that --auth, --env and --env-deny let it through",
		})
		return agent.Credential{}
	case provider.EnvKey != "":
		return agent.Credential{Kind: agent.APIKey, Name: "the API key in " + provider.EnvKey + ", for the provider \"" + id + "\""}
	case id != "openai" && !provider.UsesLogin:
		return agent.Credential{Kind: agent.Provider, Name: "your provider \"" + id + "\""}
	case (s.is("exec", "review") || d.Batch) && environ.Get(d.Env, KeyVariable) != "":
		d.ForBatch.KeyVariable = KeyVariable
		return agent.Credential{Kind: agent.APIKey, Name: "the API key in " + KeyVariable, Shadows: login}
	case login && configfile.Field[string](stored, "auth_mode") != "apikey":
		return agent.Credential{Kind: agent.Login, Name: "your ChatGPT login"}
	case configfile.Field[string](stored, "OPENAI_API_KEY") != "":
		return agent.Credential{Kind: agent.APIKey, Name: "the API key stored in " + filepath.Join(s.home, "auth.json")}
	case agent.InList("keyring auto", s.config.CredentialStore) && d.Confined:
		d.Report(diag.Problem{
			Check: diag.CheckAuth, Level: diag.Warning, Message: "the sandbox closes the session bus, so codex cannot read a login in your keyring",
			Fix: `set cli_auth_credentials_store = "file" in codex's config.toml, and log in again`,
		})
	case agent.InList("keyring auto", s.config.CredentialStore):
		return agent.Credential{Kind: agent.Login, Name: "the login in your keyring, if there is one"}
	}
	return agent.Credential{}
}

func (s *setup) Endpoints(env []string) []string {
	id, provider := s.provider()
	// A login is renewed at the last, whatever the base URL. An account may name another host below the first.
	login := []string{cmp.Or(s.config.ChatGPTURL, "https://chatgpt.com"), "https://*.chatgpt.com", "https://auth.openai.com"}
	switch {
	case cloudOf(id) != agent.Cloud{}:
		return cloudOf(id).Endpoints(provider.BaseURL, func(name string) string { return environ.Get(env, name) })
	case provider.BaseURL != "" && provider.UsesLogin:
		return append([]string{provider.BaseURL}, login...)
	case provider.BaseURL != "":
		return []string{provider.BaseURL}
	case id == "ollama":
		return []string{cmp.Or(environ.Get(env, "CODEX_OSS_BASE_URL"), "http://localhost:11434")}
	case id == "lmstudio":
		return []string{cmp.Or(environ.Get(env, "CODEX_OSS_BASE_URL"), "http://localhost:1234")}
	}
	return append([]string{cmp.Or(s.config.BaseURL, "https://api.openai.com")}, login...)
}

// KeyVariables implements [agent.Setup].
func (s *setup) KeyVariables() []string {
	id, provider := s.provider()
	switch {
	case provider.EnvKey != "":
		return []string{provider.EnvKey}
	case id == "openai" || provider.UsesLogin:
		return []string{"CODEX_API_KEY", "OPENAI_API_KEY"}
	}
	return nil
}

package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const codexSystemDir = "/etc/codex"

// table is TOML of a shape that is the user's to choose.
type table = map[string]any

// codexLayer is one source of configuration.
type codexLayer struct {
	path string // "-c" for the command line
	doc  table
	text []byte
	// read is false for what codex leaves alone, such as an untrusted project's file.
	read bool
}

// codexConfig is the part of codex's configuration that matters to a launch.
type codexConfig struct {
	Provider        string                   `json:"model_provider"`
	Providers       map[string]codexProvider `json:"model_providers"`
	BaseURL         string                   `json:"openai_base_url"`
	ChatGPTURL      string                   `json:"chatgpt_base_url"`
	CredentialStore string                   `json:"cli_auth_credentials_store"`
	SandboxMode     string                   `json:"sandbox_mode"`
	Permissions     string                   `json:"default_permissions"`
	Notify          []string                 `json:"notify"`
	Features        object                   `json:"features"`
	Servers         object                   `json:"mcp_servers"`
	Plugins         map[string]struct {
		Enabled *bool `json:"enabled"`
	} `json:"plugins"`
	Projects map[string]struct {
		Trust string `json:"trust_level"`
	} `json:"projects"`
}

type codexProvider struct {
	BaseURL    string            `json:"base_url"`
	EnvKey     string            `json:"env_key"`
	EnvHeaders map[string]string `json:"env_http_headers"`
	UsesLogin  bool              `json:"requires_openai_auth"`
}

type codexServer struct {
	Command    string            `json:"command"`
	Args       []string          `json:"args"`
	Dir        string            `json:"cwd"`
	Env        map[string]string `json:"env"`
	EnvVars    []json.RawMessage `json:"env_vars"` // names, or tables with a name
	URL        string            `json:"url"`
	BearerVar  string            `json:"bearer_token_env_var"`
	EnvHeaders map[string]string `json:"env_http_headers"`
	Enabled    *bool             `json:"enabled"`
}

// mergeTables lays over onto base, table by table, and shares nothing with over.
func mergeTables(base, over table) table {
	if base == nil {
		base = table{}
	}
	for key, value := range over {
		if inner, ok := value.(table); ok {
			existing, _ := base[key].(table)
			value = mergeTables(existing, inner)
		}
		base[key] = value
	}
	return base
}

// merged decodes the layers that codex reads. A mistyped key is left empty:
// codex reports those itself, clearly and at once.
func merged(layers []codexLayer) codexConfig {
	all := table{}
	for _, l := range layers {
		if l.read {
			mergeTables(all, l.doc)
		}
	}
	var config codexConfig
	_ = json.Unmarshal(encode(all), &config)
	return config
}

// override splits a -c argument as codex does: the key at every dot, and the
// value as TOML, or else as text.
func override(arg string) (keys []string, value any) {
	key, text, _ := strings.Cut(arg, "=")
	var doc table
	if toml.Unmarshal([]byte("v = "+text), &doc) == nil {
		value = doc["v"]
	} else {
		value = strings.Trim(strings.TrimSpace(text), `"'`)
	}
	return strings.Split(strings.TrimSpace(key), "."), value
}

// flagLayer applies each -c in turn; a later one replaces what is at its key.
func flagLayer(l line) table {
	doc := table{}
	for _, arg := range l.values("--config") {
		keys, value := override(arg)
		at := doc
		for _, key := range keys[:len(keys)-1] {
			inner, ok := at[key].(table)
			if !ok {
				inner = table{}
				at[key] = inner
			}
			at = inner
		}
		at[keys[len(keys)-1]] = value
	}
	return doc
}

// setting is a -c flag. The value is encoded, so text in it stays text.
func setting(key string, value any) word {
	var buf bytes.Buffer
	_ = toml.NewEncoder(&buf).SetTablesInline(true).Encode(table{"v": value})
	w := option("-c", key+"="+strings.TrimSpace(strings.TrimPrefix(buf.String(), "v = ")))
	w.flag = "--config"
	return w
}

// input reads a file whose contents decide what codex does.
func (s *codexSetup) input(path string) ([]byte, error) {
	text, err := readFile(path, maxConfig)
	if !missing(err) {
		s.inputs = fmt.Appendf(s.inputs, "%s\x00%d\x00%s", path, len(text), text)
	}
	return text, err
}

func (s *codexSetup) readLayer(path string, read bool) codexLayer {
	layer := codexLayer{path: path, read: read}
	var bad *fault
	text, err := s.input(path)
	switch {
	case missing(err):
	case err != nil:
		bad = &fault{what: "cannot be read: " + cause(err)}
	default:
		layer.text = text
		layer.doc, bad = parseTable(text)
	}
	if bad != nil && read {
		s.report(bad.problem(CheckMCPWalkup, Error, path, "; codex would refuse to start", "fix the file"))
	}
	if read {
		var events object
		_ = json.Unmarshal(encode(layer.doc["hooks"]), &events)
		s.hooks = append(s.hooks, listHooks(events, path)...)
	}
	if read && filepath.Base(path) == "config.toml" {
		beside := filepath.Join(filepath.Dir(path), "hooks.json")
		text, _ := s.input(beside)
		doc, _ := parseObject(text)
		s.hooks = append(s.hooks, listHooks(field[object](doc, "hooks"), beside)...)
	}
	return layer
}

func parseTable(text []byte) (table, *fault) {
	if isUTF16(text) {
		return nil, &fault{what: "saved as UTF-16, not UTF-8"}
	}
	var doc table
	err := toml.Unmarshal(text, &doc)
	if err == nil {
		return doc, nil
	}
	bad := &fault{what: "not valid TOML: " + strings.TrimPrefix(err.Error(), "toml: ")}
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		bad.line, bad.col = decode.Position()
	}
	return nil, bad
}

// readLayers reads the configuration, weakest layer first.
func (s *codexSetup) readLayers() {
	own := !s.line.has("--ignore-user-config")
	s.layers = []codexLayer{
		s.readLayer(filepath.Join(codexSystemDir, "config.toml"), true),
		s.readLayer(filepath.Join(s.home, "config.toml"), own),
	}
	if profile := s.line.last("--profile"); profile != "" {
		s.layers = append(s.layers, s.readLayer(filepath.Join(s.home, profile+".config.toml"), own))
	}
	flags := codexLayer{path: "-c", doc: flagLayer(s.line), read: true}

	projects := merged(append(slices.Clone(s.layers), flags)).Projects
	tree, repo := gitRoots(s.dir)
	dirs := upwards(s.dir)
	for _, dir := range slices.Backward(dirs[:slices.Index(dirs, tree)+1]) {
		trusted := s.line.has("--trust")
		for _, key := range []string{dir, tree, repo} {
			if level := projects[key].Trust; level != "" {
				trusted = trusted || level == "trusted"
				break
			}
		}
		if folder := filepath.Join(dir, ".codex"); folder != s.home {
			s.layers = append(s.layers, s.readLayer(filepath.Join(folder, "config.toml"), trusted))
		}
	}
	s.layers = append(s.layers, flags, s.readLayer(filepath.Join(codexSystemDir, "managed_config.toml"), true))
	_, _ = s.input(filepath.Join(codexSystemDir, "requirements.toml"))
	s.config = merged(s.layers)
}

func (l codexLayer) servers() table {
	servers, _ := l.doc["mcp_servers"].(table)
	return servers
}

func (s *codexSetup) readServers() {
	sources := map[string]Server{}
	for _, l := range s.layers {
		for _, name := range sortedKeys(l.servers()) {
			server := Server{Name: name, Source: l.path, Line: lineOf(l.text, "mcp_servers", name), Check: CheckMCPWalkup, Trusted: l.read}
			entry, _ := l.servers()[name].(table)
			earlier, known := sources[name]
			defines := entry["command"] != nil || entry["url"] != nil
			if defines {
				s.facts.Declared = append(s.facts.Declared, server)
			}
			if l.read && known && defines && s.site.MCP == "inherit" {
				s.report(earlier.problem(Warning, fmt.Sprintf("name clash: the MCP server %q is also in %s, and codex mixes the two entries", name, l.path), "rename or remove one of the two"))
			}
			if l.read && (!known || defines) {
				sources[name] = server
			}
		}
	}
	for _, name := range sortedKeys(s.config.Servers) {
		server := sources[name]
		var entry codexServer
		why := ""
		if err := json.Unmarshal(s.config.Servers[name], &entry); err != nil {
			why = "it is not a table"
			if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
				why = mistyped.Field + " has the wrong type"
			}
		} else if entry.Command == "" && entry.URL == "" {
			why = "it has neither command nor url"
		}
		if why != "" {
			s.report(server.problem(Error, fmt.Sprintf("the MCP server %q is invalid: %s; codex would refuse to start", name, why), "fix the entry, or remove it"))
		} else if s.site.MCP == "inherit" && (entry.Enabled == nil || *entry.Enabled) {
			s.load(entry.fill(server))
		}
	}
	s.readPlugins()
}

func (e codexServer) fill(s Server) Server {
	s.Command, s.Args, s.Dir, s.Env, s.URL = e.Command, e.Args, e.Dir, e.Env, e.URL
	s.refer(e.BearerVar, true)
	for _, raw := range e.EnvVars {
		named := object{"name": raw}
		_ = json.Unmarshal(raw, &named)
		s.refer(field[string](named, "name"), true)
	}
	for _, header := range sortedKeys(e.EnvHeaders) {
		s.refer(e.EnvHeaders[header], true)
	}
	return s
}

// pluginRoots returns the folders of the installed plugins that are not disabled.
func (s *codexSetup) pluginRoots() (roots []string) {
	for _, id := range sortedKeys(s.config.Plugins) {
		name, market, _ := strings.Cut(id, "@")
		versions, _ := filepath.Glob(filepath.Join(s.home, "plugins", "cache", market, name, "*"))
		if enabled := s.config.Plugins[id].Enabled; len(versions) > 0 && (enabled == nil || *enabled) {
			roots = append(roots, versions[len(versions)-1])
		}
	}
	return roots
}

func (s *codexSetup) pluginsOn() bool {
	return !slices.Contains(s.line.values("--disable"), "plugins") && string(s.config.Features["plugins"]) != "false"
}

// pluginWithHooks returns the folder of a plugin that brings hooks; "" if none does.
func (s *codexSetup) pluginWithHooks() string {
	for _, root := range s.pluginRoots() {
		manifest, _, _ := readObject(filepath.Join(root, ".codex-plugin", "plugin.json"), maxConfig)
		if s.pluginsOn() && (manifest["hooks"] != nil || exists(filepath.Join(root, "hooks", "hooks.json"))) {
			return root
		}
	}
	return ""
}

func (s *codexSetup) readPlugins() {
	for _, root := range s.pluginRoots() {
		for _, server := range pluginServers(root, ".codex-plugin", Server{Check: CheckMCPWalkup, Dir: root, Trusted: true}) {
			s.facts.Declared = append(s.facts.Declared, server)
			if s.site.MCP == "inherit" && s.pluginsOn() {
				s.load(server)
			}
		}
	}
}

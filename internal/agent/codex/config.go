package codex

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/launcher/mode"
)

const systemDir = "/etc/codex"

// table is TOML of a shape that is the user's to choose.
type table = map[string]any

// configLayer is one source of configuration.
type configLayer struct {
	path string // "-c" for the command line
	doc  table
	text []byte
	// read is false for what codex leaves alone, such as an untrusted project's file.
	read bool
}

// mergedConfig is the part of codex's configuration that matters to a launch.
type mergedConfig struct {
	Model           string                   `json:"model"`
	Catalog         string                   `json:"model_catalog_json"`
	LocalProvider   string                   `json:"oss_provider"`
	Reviewer        string                   `json:"approvals_reviewer"`
	Provider        string                   `json:"model_provider"`
	Providers       map[string]providerEntry `json:"model_providers"`
	BaseURL         string                   `json:"openai_base_url"`
	ChatGPTURL      string                   `json:"chatgpt_base_url"`
	CredentialStore string                   `json:"cli_auth_credentials_store"`
	SandboxMode     string                   `json:"sandbox_mode"`
	Permissions     string                   `json:"default_permissions"`
	Workspace       struct {
		HasNetwork bool `json:"network_access"`
	} `json:"sandbox_workspace_write"`
	Shell struct {
		Set map[string]string `json:"set"`
	} `json:"shell_environment_policy"`
	SQLiteHome string            `json:"sqlite_home"`
	Notify     []string          `json:"notify"`
	Features   configfile.Object `json:"features"`
	Servers    configfile.Object `json:"mcp_servers"`
	Plugins    map[string]struct {
		Enabled *bool `json:"enabled"`
	} `json:"plugins"`
	Projects map[string]struct {
		Trust string `json:"trust_level"`
	} `json:"projects"`
}

type providerEntry struct {
	BaseURL    string            `json:"base_url"`
	EnvKey     string            `json:"env_key"`
	EnvHeaders map[string]string `json:"env_http_headers"`
	UsesLogin  bool              `json:"requires_openai_auth"`
}

type serverEntry struct {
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
func merged(layers []configLayer) mergedConfig {
	all := table{}
	for _, l := range layers {
		if l.read {
			mergeTables(all, l.doc)
		}
	}
	var config mergedConfig
	_ = json.Unmarshal(configfile.Encode(all), &config)
	return config
}

// Override splits a -c argument as codex does: the key at every dot, and the
// value as TOML, or else as text.
func Override(arg string) (keys []string, value any) {
	key, text, _ := strings.Cut(arg, "=")
	var doc table
	if toml.Unmarshal([]byte("v = "+text), &doc) == nil {
		value = doc["v"]
	} else {
		value = strings.Trim(strings.TrimSpace(text), `"'`)
	}
	return strings.Split(strings.TrimSpace(key), "."), value
}

// FlagLayer applies each -c in turn; a later one replaces what is at its key.
func FlagLayer(l cmdline.Line) table {
	doc := table{}
	for _, arg := range l.Values("--config") {
		keys, value := Override(arg)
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
func setting(key string, value any) cmdline.Word {
	var buf bytes.Buffer
	_ = toml.NewEncoder(&buf).SetTablesInline(true).Encode(table{"v": value})
	w := cmdline.Option("-c", key+"="+strings.TrimSpace(strings.TrimPrefix(buf.String(), "v = ")))
	w.Flag = "--config"
	return w
}

// input reads a file whose contents decide what codex does.
func (s *setup) input(path string) ([]byte, error) {
	text, err := configfile.Read(path, configfile.MaxSize)
	if !disk.IsMissing(err) {
		s.inputs = fmt.Appendf(s.inputs, "%s\x00%d\x00%s", path, len(text), text)
	}
	return text, err
}

func (s *setup) readLayer(path string, read bool) configLayer {
	layer := configLayer{path: path, read: read}
	var bad *configfile.Fault
	text, err := s.input(path)
	switch {
	case disk.IsMissing(err):
	case err != nil:
		bad = &configfile.Fault{What: "cannot be read: " + disk.Cause(err)}
	default:
		layer.text = text
		layer.doc, bad = parseTable(text)
	}
	if !read {
		return layer
	}
	if bad != nil {
		s.Report(bad.Problem(diag.CheckMCPWalkup, diag.Error, path, "; codex would refuse to start", "fix the file"))
	}
	s.hooks = append(s.hooks, s.hooksIn(layer.doc, path)...)
	if filepath.Base(path) == "config.toml" {
		beside := filepath.Join(filepath.Dir(path), "hooks.json")
		text, _ := s.input(beside)
		doc, _ := configfile.ParseObject(text)
		s.hooks = append(s.hooks, s.Site.ListHooks(configfile.Field[configfile.Object](doc, "hooks"), beside)...)
	}
	return layer
}

func parseTable(text []byte) (table, *configfile.Fault) {
	if configfile.IsUTF16(text) {
		return nil, &configfile.Fault{What: "saved as UTF-16, not UTF-8"}
	}
	var doc table
	err := toml.Unmarshal(text, &doc)
	if err == nil {
		return doc, nil
	}
	bad := &configfile.Fault{What: "not valid TOML: " + strings.TrimPrefix(err.Error(), "toml: ")}
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		bad.Line, bad.Col = decode.Position()
	}
	return nil, bad
}

// readLayers reads the configuration, weakest layer first.
func (s *setup) readLayers() {
	own := !s.line.Has("--ignore-user-config")
	s.layers = []configLayer{
		s.readLayer(filepath.Join(systemDir, "config.toml"), true),
		s.readLayer(filepath.Join(s.home, "config.toml"), own),
	}
	if profile := s.line.Last("--profile"); profile != "" {
		s.layers = append(s.layers, s.readLayer(filepath.Join(s.home, profile+".config.toml"), own))
	}
	flags := configLayer{path: "-c", doc: FlagLayer(s.line), read: true}

	projects := merged(append(slices.Clone(s.layers), flags)).Projects
	tree, repo := gitrepo.TreeAndMain(s.dir)
	dirs := disk.Upwards(s.dir)
	for _, dir := range slices.Backward(dirs[:slices.Index(dirs, tree)+1]) {
		trusted := s.line.Has("--trust")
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
	s.layers = append(s.layers, flags, s.readLayer(filepath.Join(systemDir, "managed_config.toml"), true))
	_, _ = s.input(filepath.Join(systemDir, "requirements.toml"))
	s.config = merged(s.layers)
}

func (l configLayer) servers() table {
	servers, _ := l.doc["mcp_servers"].(table)
	return servers
}

func (s *setup) readServers() {
	sources := map[string]agent.Server{}
	for _, l := range s.layers {
		lines := configfile.LinesOfNames(l.text, "mcp_servers")
		for _, name := range agent.SortedKeys(l.servers()) {
			server := agent.Server{Name: name, Source: l.path, Line: lines[name], Check: diag.CheckMCPWalkup, Trusted: l.read}
			entry, _ := l.servers()[name].(table)
			earlier, known := sources[name]
			defines := entry["command"] != nil || entry["url"] != nil
			if defines {
				s.Found.Declared = append(s.Found.Declared, server)
			}
			redefines := l.read && known && defines
			if redefines && s.Site.MCP == mode.MCPInherit {
				s.Report(earlier.Problem(diag.Warning, fmt.Sprintf("name clash: the MCP server %q is also in %s, and codex mixes the two entries", name, l.path), "rename or remove one of the two"))
			}
			if l.read && (!known || defines) {
				sources[name] = server
			}
		}
	}
	for _, name := range agent.SortedKeys(s.config.Servers) {
		server := sources[name]
		var entry serverEntry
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
			s.Report(server.Problem(diag.Error, fmt.Sprintf("the MCP server %q is invalid: %s; codex would refuse to start", name, why), "fix the entry, or remove it"))
		} else if s.Site.MCP == mode.MCPInherit && isEnabled(entry.Enabled) {
			s.Load(entry.fill(server))
		}
	}
	s.readPlugins()
}

func (e serverEntry) fill(s agent.Server) agent.Server {
	s.Command = e.Command
	s.Args = e.Args
	s.Dir = e.Dir
	s.Env = e.Env
	s.URL = e.URL
	s.Refer(e.BearerVar, true)
	for _, raw := range e.EnvVars {
		named := configfile.Object{"name": raw}
		_ = json.Unmarshal(raw, &named)
		s.Refer(configfile.Field[string](named, "name"), true)
	}
	for _, header := range agent.SortedKeys(e.EnvHeaders) {
		s.Refer(e.EnvHeaders[header], true)
	}
	return s
}

// pluginRoots returns the folders of the installed plugins that are not disabled.
func (s *setup) pluginRoots() (roots []string) {
	for _, id := range agent.SortedKeys(s.config.Plugins) {
		name, market, _ := strings.Cut(id, "@")
		folder := filepath.Join(s.home, "plugins", "cache", market, name)
		versions, _ := os.ReadDir(folder)
		if len(versions) > 0 && isEnabled(s.config.Plugins[id].Enabled) {
			roots = append(roots, filepath.Join(folder, versions[len(versions)-1].Name()))
		}
	}
	return roots
}

// isEnabled reads an "enabled" key, which is true unless it is set.
func isEnabled(key *bool) bool { return key == nil || *key }

func (s *setup) pluginsOn() bool {
	return !slices.Contains(s.line.Values("--disable"), "plugins") && string(s.config.Features["plugins"]) != "false"
}

// pluginWithHooks returns the folder of a plugin that brings hooks; "" if none does.
func (s *setup) pluginWithHooks() string {
	for _, root := range s.pluginRoots() {
		manifest, _, _ := configfile.ReadObject(filepath.Join(root, ".codex-plugin", "plugin.json"), configfile.MaxSize)
		if s.pluginsOn() && (manifest["hooks"] != nil || disk.Exists(filepath.Join(root, "hooks", "hooks.json"))) {
			return root
		}
	}
	return ""
}

func (s *setup) readPlugins() {
	for _, root := range s.pluginRoots() {
		for _, server := range dialect.PluginServers(root, ".codex-plugin", agent.Server{Check: diag.CheckMCPWalkup, Dir: root, Trusted: true}) {
			s.Found.Declared = append(s.Found.Declared, server)
			if s.Site.MCP == mode.MCPInherit && s.pluginsOn() {
				s.Load(server)
			}
		}
	}
}

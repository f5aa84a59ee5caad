package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// Dialect holds an agent's own words in the formats that the agents share: .mcp.json,
// plugins, and hooks' commands.
type Dialect struct {
	AgentName string
	// ProjectVariable stands for the project's folder, and the variables that begin with
	// PluginPrefix for a plugin's folders. The agent sets them itself.
	ProjectVariable, PluginPrefix string
	// InternalTransports are the types of server that the agent provides itself, with spaces between.
	InternalTransports string
}

func (d Dialect) pluginRoot() string { return d.PluginPrefix + "ROOT" }

// sets reports whether the agent itself gives the variable its value.
func (d Dialect) sets(name string) bool {
	return name == d.ProjectVariable || strings.HasPrefix(name, d.PluginPrefix)
}

// JSONServers reads a map of servers in the .mcp.json form. The entries that
// the agent would skip come back as well, with a warning each.
func (d Dialect) JSONServers(entries configfile.Object, text []byte, from Server) (servers, skipped []Server, problems []diag.Problem) {
	lines := configfile.LinesOfNames(text, `"mcpServers"`)
	for _, name := range SortedKeys(entries) {
		s := from
		s.Name = name
		s.Line = lines[name]
		if why := s.fill(configfile.Field[configfile.Object](entries, name), d); why != "" {
			skipped = append(skipped, s)
			problems = append(problems, s.Problem(diag.Warning, fmt.Sprintf("%s will skip the MCP server %q without a word: %s", d.AgentName, name, why), "fix the entry, or remove it"))
			continue
		}
		servers = append(servers, s)
	}
	return servers, skipped, problems
}

// fill takes the server's fields from its entry, or says why that is invalid.
func (s *Server) fill(entry configfile.Object, d Dialect) string {
	var headers map[string]string
	for _, f := range []struct {
		key, want string
		into      any
	}{
		{"command", "a string", &s.Command}, {"url", "a string", &s.URL}, {"args", "a list of strings", &s.Args},
		{"env", "an object of strings", &s.Env}, {"headers", "an object of strings", &headers},
	} {
		if raw, ok := entry[f.key]; ok && json.Unmarshal(raw, f.into) != nil {
			return fmt.Sprintf("%q must be %s", f.key, f.want)
		}
	}
	switch kind := configfile.Field[string](entry, "type"); {
	case entry == nil:
		return "the entry is not an object"
	case kind == "" && s.Command == "" && s.URL != "":
		return `it has a "url" but no "type" ("http", "sse" or "ws")`
	case kind == "" || kind == "stdio":
		s.URL = ""
		if s.Command == "" {
			return `it has no "command"`
		}
	case InList("http streamable-http sse ws", kind):
		s.Command = ""
		if s.URL == "" {
			return `it has no "url"`
		}
	case InList(d.InternalTransports, kind):
		s.Command = ""
	default:
		return `its "type" is not one of stdio, http, sse and ws`
	}
	texts := slices.Concat([]string{s.Command, s.URL}, s.Args, slices.Sorted(maps.Values(s.Env)), slices.Sorted(maps.Values(headers)))
	for _, text := range texts {
		expandRefs(text, func(name string, hasDefault bool) (string, bool) {
			if !d.sets(name) {
				s.Refer(name, !hasDefault)
			}
			return "", false
		})
	}
	return ""
}

// PluginServers reads the servers that the plugin in root declares.
func (d Dialect) PluginServers(root, manifestDir string, from Server) []Server {
	file := filepath.Join(root, ".mcp.json")
	manifestFile := filepath.Join(root, manifestDir, "plugin.json")
	manifest, _, _ := configfile.ReadObject(manifestFile, configfile.MaxSize)
	if path := configfile.Field[string](manifest, "mcpServers"); path != "" {
		file = disk.Absolute(root, path)
	}
	entries, _, _ := configfile.ReadObject(file, configfile.MaxSize)
	if wrapped := configfile.Field[configfile.Object](entries, "mcpServers"); wrapped != nil {
		entries = wrapped
	}
	var all []Server
	for source, entries := range map[string]configfile.Object{file: entries, manifestFile: configfile.Field[configfile.Object](manifest, "mcpServers")} {
		from.Source = source
		servers, _, _ := d.JSONServers(entries, nil, from)
		for _, s := range servers {
			all = append(all, s.Expanded([]string{d.pluginRoot() + "=" + root}))
		}
	}
	slices.SortFunc(all, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
	return all
}

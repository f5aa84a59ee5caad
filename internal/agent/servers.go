package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// reading collects what a look at an agent's configuration finds.
type reading struct {
	site  Site
	facts Facts
}

func (r *reading) Facts() *Facts { return &r.facts }

func (r *reading) report(problems ...Problem) {
	r.facts.Problems = append(r.facts.Problems, problems...)
}

// settleMCP settles the mode of MCP. needy is a file with a hook of the user's
// that runs only under "inherit", or "". An untrusted project cannot switch that off.
func (r *reading) settleMCP(needy string) {
	switch {
	case needy == "" || r.site.MCP == "inherit":
	case r.site.ProjectsMCP:
		r.report(Problem{
			Check: CheckConfig, Level: Warning, Fix: "read the project's .agentrun.toml, and then run `agentrun trust`",
			Message: "this project is not trusted, so its key mcp was ignored: it would switch off your hook in " + needy,
		})
		r.site.MCP = "inherit"
	default:
		r.report(Problem{Check: CheckConfig, Level: Note, Path: needy, Message: "a hook in this file does not run under --mcp=" + r.site.MCP})
	}
	r.facts.MCP = r.site.MCP
}

// load adds a server that will start. Sources come in order of precedence, so
// the first of a name wins.
func (r *reading) load(s Server) {
	for _, winner := range r.facts.Servers {
		if winner.Name == s.Name {
			r.report(s.problem(Warning, fmt.Sprintf("name clash: the MCP server %q is also in %s, which wins", s.Name, winner.Source), "rename or remove one of the two"))
			return
		}
	}
	r.facts.Servers = append(r.facts.Servers, s)
	if s.Trusted {
		r.facts.Needs = append(r.facts.Needs, s.Refs...)
	}
}

func (s Server) problem(level, message, fix string) Problem {
	return Problem{Check: s.Check, Level: level, Path: s.Source, Line: s.Line, Message: message, Fix: fix}
}

// jsonServers reads a map of servers in the .mcp.json form. The entries that
// claude would skip come back as well, with a warning each.
func jsonServers(entries object, text []byte, from Server) (servers, skipped []Server, problems []Problem) {
	for _, name := range sortedKeys(entries) {
		s := from
		s.Name, s.Line = name, lineOf(text, `"mcpServers"`, string(encode(name)))
		if why := s.fill(field[object](entries, name)); why != "" {
			skipped = append(skipped, s)
			problems = append(problems, s.problem(Warning, fmt.Sprintf("claude will skip the MCP server %q without a word: %s", name, why), "fix the entry, or remove it"))
			continue
		}
		servers = append(servers, s)
	}
	return servers, skipped, problems
}

// fill takes the server's fields from its entry, or says why that is invalid.
func (s *Server) fill(entry object) string {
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
	switch kind := field[string](entry, "type"); {
	case entry == nil:
		return "the entry is not an object"
	case kind == "" && s.Command == "" && s.URL != "":
		return `it has a "url" but no "type" ("http", "sse" or "ws")`
	case kind == "" || kind == "stdio":
		if s.URL = ""; s.Command == "" {
			return `it has no "command"`
		}
	case listed("http streamable-http sse ws", kind):
		if s.Command = ""; s.URL == "" {
			return `it has no "url"`
		}
	case listed("sdk sse-ide ws-ide claudeai-proxy", kind):
		s.Command = ""
	default:
		return `its "type" is not one of stdio, http, sse and ws`
	}
	texts := slices.Concat([]string{s.Command, s.URL}, s.Args, slices.Sorted(maps.Values(s.Env)), slices.Sorted(maps.Values(headers)))
	for _, text := range texts {
		expandRefs(text, func(name string, hasDefault bool) (string, bool) {
			if !setByClaude(name) {
				s.refer(name, !hasDefault)
			}
			return "", false
		})
	}
	return ""
}

func (s *Server) refer(name string, required bool) {
	// A name goes into a list of globs, where "*" would pass everything.
	if name == "" || strings.ContainsAny(name, `*?[]\=`) {
		return
	}
	if !slices.Contains(s.Refs, name) {
		s.Refs = append(s.Refs, name)
	}
	if required && !slices.Contains(s.Required, name) {
		s.Required = append(s.Required, name)
	}
}

// expandRefs expands ${NAME} and ${NAME:-default} as claude does: the default
// stands in only for an unset variable, and an unset one without it stays.
func expandRefs(text string, lookup func(name string, hasDefault bool) (string, bool)) string {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		ref, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text
		}
		name, fallback, hasDefault := strings.Cut(ref, ":-")
		value, ok := lookup(name, hasDefault)
		switch {
		case !ok && hasDefault:
			value = fallback
		case !ok:
			value = "${" + ref + "}"
		}
		out.WriteString(before + value)
		text = after
	}
}

// Expanded returns the server as it starts in env.
func (s Server) Expanded(env []string) Server {
	expand := func(text string) string {
		return expandRefs(text, func(name string, _ bool) (string, bool) { return environ.Lookup(env, name) })
	}
	s.Command, s.URL, s.Args, s.Env = expand(s.Command), expand(s.URL), slices.Clone(s.Args), maps.Clone(s.Env)
	for i, arg := range s.Args {
		s.Args[i] = expand(arg)
	}
	for name, value := range s.Env {
		s.Env[name] = expand(value)
	}
	return s
}

// Program returns the file that a stdio server runs; "" if there is none.
func (s Server) Program(dir string, env []string) string {
	s = s.Expanded(env)
	dir = absolute(dir, s.Dir)
	candidates := []string{absolute(dir, s.Command)}
	if !strings.Contains(s.Command, "/") {
		path, own := s.Env["PATH"]
		if !own {
			path = environ.Get(env, "PATH")
		}
		candidates = nil
		for _, folder := range filepath.SplitList(path) {
			candidates = append(candidates, absolute(dir, filepath.Join(folder, s.Command)))
		}
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate
		}
	}
	return ""
}

// pluginServers reads the servers that the plugin in root declares.
func pluginServers(root, manifestDir string, from Server) []Server {
	file := filepath.Join(root, ".mcp.json")
	manifestFile := filepath.Join(root, manifestDir, "plugin.json")
	manifest, _, _ := readObject(manifestFile, maxConfig)
	if path := field[string](manifest, "mcpServers"); path != "" {
		file = absolute(root, path)
	}
	entries, _, _ := readObject(file, maxConfig)
	if wrapped := field[object](entries, "mcpServers"); wrapped != nil {
		entries = wrapped
	}
	var all []Server
	for source, entries := range map[string]object{file: entries, manifestFile: field[object](manifest, "mcpServers")} {
		from.Source = source
		servers, _, _ := jsonServers(entries, nil, from)
		for _, s := range servers {
			all = append(all, s.Expanded([]string{"CLAUDE_PLUGIN_ROOT=" + root}))
		}
	}
	slices.SortFunc(all, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
	return all
}

package agent

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	noServers = `{"mcpServers":{}}`
	noMCPFix  = "fix the file, or start without MCP servers: agentrun --mcp=none claude"
)

// readServers reads every source of MCP servers, strongest first.
func (s *claudeSetup) readServers() {
	s.inline = map[string][]byte{}
	on := s.site.MCP == "inherit"
	if s.site.MCP != "none" {
		s.readFlagServers(on && !s.line.has("--safe-mode"))
		managed := exclusiveServers()
		found := on && managed == "" && !s.line.has("--strict-mcp-config", "--bare", "--safe-mode")
		own := Server{Check: CheckMCPWalkup, Source: s.statePath, Trusted: true}

		doc, text, _ := readObject(managed, maxConfig)
		s.addServers(field[object](doc, "mcpServers"), text, Server{Check: CheckMCPWalkup, Source: managed, Trusted: true}, on)
		s.addServers(field[object](s.project, "mcpServers"), nil, own, found && s.reads(scopeLocal))
		s.walkUp(found && s.reads(scopeProject))
		s.addServers(field[object](s.state, "mcpServers"), nil, own, found && s.reads(scopeUser))
		for _, p := range s.plugins {
			for _, server := range pluginServers(p.root, ".claude-plugin", own) {
				server.Name = "plugin:" + p.name + ":" + server.Name
				s.declare(server, found)
			}
		}
	}
	s.readSubagents()
	for _, f := range s.settings {
		entries := field[object](f.doc, "mcpServers")
		s.addServers(entries, f.text, Server{Check: CheckConfigDir, Source: f.path}, false)
		if len(entries) > 0 && f.read && on {
			s.report(Problem{
				Check: CheckConfigDir, Level: Warning, Path: f.path, Line: lineOf(f.text, `"mcpServers"`),
				Message: "claude ignores mcpServers in a settings file, so these servers will not start",
				Fix:     "move them to .mcp.json, or add them with `claude mcp add`",
			})
		}
	}
}

func (s *claudeSetup) addServers(entries object, text []byte, from Server, starts bool) {
	servers, skipped, problems := jsonServers(entries, text, from)
	s.facts.Declared = append(s.facts.Declared, skipped...)
	if starts {
		s.report(problems...)
	}
	for _, server := range servers {
		if filepath.Base(from.Source) == ".mcp.json" && from.Check == CheckMCPWalkup {
			server.Trusted = server.Trusted || s.approved(server.Name)
			s.declare(server, starts && !s.rejected(server.Name))
		} else {
			s.declare(server, starts)
		}
	}
}

func (s *claudeSetup) declare(server Server, starts bool) {
	server.referToInherited(s.site.Dir)
	s.facts.Declared = append(s.facts.Declared, server)
	if starts && !slices.Contains(field[[]string](s.project, "disabledMcpServers"), server.Name) {
		s.load(server)
	}
}

// approved reports whether the user has approved a project's server in claude.
// A repository's own settings count only once the user has trusted the folder.
func (s *claudeSetup) approved(name string) bool {
	approves := func(doc object) bool {
		return field[bool](doc, "enableAllProjectMcpServers") || slices.Contains(field[[]string](doc, "enabledMcpjsonServers"), name)
	}
	return approves(s.project) || slices.ContainsFunc(s.inForce(), func(f settingsFile) bool { return s.usersOwn(f) && approves(f.doc) })
}

func (s *claudeSetup) rejected(name string) bool {
	rejects := func(doc object) bool { return slices.Contains(field[[]string](doc, "disabledMcpjsonServers"), name) }
	return rejects(s.project) || slices.ContainsFunc(s.inForce(), func(f settingsFile) bool { return rejects(f.doc) })
}

// serverMap returns the servers of an MCP config that parsed as JSON.
func serverMap(doc object, text []byte) (object, *fault) {
	if entries := field[object](doc, "mcpServers"); entries != nil {
		return entries, nil
	}
	if _, ok := doc["mcpServers"]; ok {
		return nil, faultAt(text, bytes.Index(text, []byte(`"mcpServers"`)), `"mcpServers" must be an object`)
	}
	return nil, faultAt(text, 0, `no "mcpServers" object at the top level`)
}

func (s *claudeSetup) walkUp(starts bool) {
	for _, dir := range upwards(s.site.Dir) {
		path := filepath.Join(dir, ".mcp.json")
		doc, text, bad := readObject(path, maxConfig)
		var entries object
		if doc != nil {
			entries, bad = serverMap(doc, text)
		}
		switch {
		case bad != nil && holdsNoServer(path, doc, text):
		case bad != nil && starts:
			s.report(bad.problem(CheckMCPWalkup, Error, path, "; claude would skip this file"+guessServers(text)+" without a word", noMCPFix))
		case bad != nil && s.site.MCP == "forbid":
			s.report(bad.problem(CheckMCPWalkup, Warning, path, "; whether it declares a server cannot be told", "fix the file, or remove it"))
		}
		s.addServers(entries, text, Server{Check: CheckMCPWalkup, Source: path, Trusted: dir == s.home}, starts)
	}
}

// holdsNoServer reports whether nothing is lost when claude skips the file at path.
// doc and text are what could be parsed and read of it.
func holdsNoServer(path string, doc object, text []byte) bool {
	if text == nil {
		// claude's own sandbox puts /dev/null here, and a container's mount a folder.
		info, err := os.Stat(path)
		return err == nil && (info.IsDir() || info.Mode()&fs.ModeCharDevice != 0 || info.Mode().IsRegular() && info.Size() == 0)
	}
	if doc != nil {
		return guessServers(text) == "" && isEmptyJSON(doc["mcpServers"])
	}
	return isEmptyJSON(text)
}

// isEmptyJSON recognises nothing, or an empty map of servers, however carelessly written.
func isEmptyJSON(text []byte) bool {
	const empty = `(|null|\[\]|\{\})`
	// NULs and the byte order mark are what UTF-16 adds to ASCII.
	ascii := strings.NewReplacer("\x00", "", "\xff\xfe", "", "\xfe\xff", "").Replace(string(text))
	bare := regexp.MustCompile(`(?m)(//|#).*$|(?s:/\*.*?\*/)|[\s,"']`).ReplaceAllString(ascii, "")
	return regexp.MustCompile(`^(` + empty + `|\{mcpServers:` + empty + `\})$`).MatchString(bare)
}

// guessServers counts the servers in text that does not parse.
func guessServers(text []byte) string {
	switch n := bytes.Count(text, []byte(`"command"`)) + bytes.Count(text, []byte(`"url"`)); n {
	case 0:
		return ""
	case 1:
		return " and its server"
	default:
		return fmt.Sprintf(" and its %d servers", n)
	}
}

func (s *claudeSetup) readFlagServers(starts bool) {
	values := s.line.values("--mcp-config")
	if s.line.has("--mcp-config") && len(values) == 0 {
		s.report(Problem{Check: CheckMCPConfig, Level: Error, Message: "--mcp-config has no value", Fix: "give it a file or inline JSON"})
	}
	for i, value := range slices.Backward(values) {
		if _, seen := s.inline[value]; seen || value == "" {
			continue
		}
		from := Server{Check: CheckMCPConfig, Source: "--mcp-config", Trusted: true}
		text, move := []byte(strings.TrimPrefix(value, "\ufeff")), true
		if !isInline(value) || exists(absolute(s.site.Dir, value)) {
			from.Source = absolute(s.site.Dir, value)
			var err error
			if text, move, err = readArgument(from.Source); err != nil {
				s.report(unreadableFlagFile(from.Source, i, err))
				continue
			}
			if !move {
				s.facts.Reads = append(s.facts.Reads, from.Source)
			}
		}
		doc, bad := parseObject(text)
		if move && doc != nil && len(doc) == 0 {
			text = []byte(noServers)
			doc, _ = parseObject(text)
		}
		if move {
			s.inline[value] = text
		}
		var entries object
		if bad == nil {
			entries, bad = serverMap(doc, text)
		}
		if bad != nil {
			s.report(bad.problem(CheckMCPConfig, Error, from.Source, "; claude would refuse to start", `an MCP config looks like {"mcpServers":{"NAME":{"command":"..."}}}`))
		}
		s.addServers(entries, text, from, starts)
	}
}

func unreadableFlagFile(path string, index int, err error) Problem {
	p := Problem{Check: CheckMCPConfig, Level: Error, Path: path, Message: "cannot read this --mcp-config file: " + cause(err), Fix: "correct the path"}
	if index > 0 && filepath.Ext(path) != ".json" {
		p.Fix = "--mcp-config takes every word up to the next flag; if this is your prompt, write --mcp-config=FILE, or put -- before the prompt"
	}
	if len(path) > 200 {
		p.Path = strings.ToValidUTF8(path[:200], "") + "..."
	}
	return p
}

package claude

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher/mode"
)

const (
	noServers = `{"mcpServers":{}}`
	noMCPFix  = "fix the file, or start without MCP servers: agentrun --mcp=none claude"
)

// readServers reads every source of MCP servers, strongest first.
func (s *setup) readServers() {
	s.choices = s.readChoices()
	s.inline = map[string][]byte{}
	on := s.Site.MCP == mode.MCPInherit
	if s.Site.MCP != mode.MCPNone {
		s.readFlagServers(on && !s.line.Has("--safe-mode"))
		managed := exclusiveServers()
		found := on && managed == "" && !s.line.Has("--strict-mcp-config", "--bare", "--safe-mode")
		own := agent.Server{Check: diag.CheckMCPWalkup, Source: s.statePath, Trusted: true}

		doc, text, _ := configfile.ReadObject(managed, configfile.MaxSize)
		s.addServers(configfile.Field[configfile.Object](doc, "mcpServers"), text, agent.Server{Check: diag.CheckMCPWalkup, Source: managed, Trusted: true}, on)
		s.addServers(configfile.Field[configfile.Object](s.project, "mcpServers"), nil, own, found && s.reads(scopeLocal))
		s.walkUp(found && s.reads(scopeProject))
		s.addServers(configfile.Field[configfile.Object](s.state, "mcpServers"), nil, own, found && s.reads(scopeUser))
		for _, p := range s.plugins {
			for _, server := range dialect.PluginServers(p.root, ".claude-plugin", own) {
				server.Name = "plugin:" + p.name + ":" + server.Name
				s.declare(server, found)
			}
		}
	}
	s.readSubagents()
	for _, f := range s.settings {
		entries := configfile.Field[configfile.Object](f.doc, "mcpServers")
		s.addServers(entries, f.text, agent.Server{Check: diag.CheckConfigDir, Source: f.path}, false)
		if len(entries) > 0 && f.read && on {
			s.Report(diag.Problem{
				Check: diag.CheckConfigDir, Level: diag.Warning, Path: f.path, Line: configfile.LineOf(f.text, `"mcpServers"`),
				Message: "claude ignores mcpServers in a settings file, so these servers will not start",
				Fix:     "move them to .mcp.json, or add them with `claude mcp add`",
			})
		}
	}
}

func (s *setup) addServers(entries configfile.Object, text []byte, from agent.Server, starts bool) {
	servers, skipped, problems := dialect.JSONServers(entries, text, from)
	s.Found.Declared = append(s.Found.Declared, skipped...)
	if starts {
		s.Report(problems...)
	}
	isProjects := filepath.Base(from.Source) == ".mcp.json" && from.Check == diag.CheckMCPWalkup
	for _, server := range servers {
		if isProjects {
			server.Trusted = server.Trusted || s.choices.approvesAll || s.choices.approved[server.Name]
			s.declare(server, starts && !s.choices.rejected[server.Name])
		} else {
			s.declare(server, starts)
		}
	}
}

func (s *setup) declare(server agent.Server, starts bool) {
	server.ReferToInherited(s.Site, dialect)
	s.Found.Declared = append(s.Found.Declared, server)
	if starts && !s.choices.disabled[server.Name] {
		s.Load(server)
	}
}

// serverChoices is what the user has said in claude about servers, by their names.
type serverChoices struct {
	// approvesAll, approved and rejected are about a project's servers.
	approvesAll        bool
	approved, rejected map[string]bool
	disabled           map[string]bool
}

// readChoices counts an approval in a repository's own settings only once the user has trusted the folder.
func (s *setup) readChoices() serverChoices {
	c := serverChoices{approved: map[string]bool{}, rejected: map[string]bool{}, disabled: map[string]bool{}}
	add := func(set map[string]bool, doc configfile.Object, key string) {
		for _, name := range configfile.Field[[]string](doc, key) {
			set[name] = true
		}
	}
	read := func(doc configfile.Object, mayApprove bool) {
		add(c.rejected, doc, "disabledMcpjsonServers")
		if mayApprove {
			c.approvesAll = c.approvesAll || configfile.Field[bool](doc, "enableAllProjectMcpServers")
			add(c.approved, doc, "enabledMcpjsonServers")
		}
	}
	add(c.disabled, s.project, "disabledMcpServers")
	read(s.project, true)
	for _, f := range s.inForce() {
		read(f.doc, s.usersOwn(f))
	}
	return c
}

// serverMap returns the servers of an MCP config that parsed as JSON.
func serverMap(doc configfile.Object, text []byte) (configfile.Object, *configfile.Fault) {
	if entries := configfile.Field[configfile.Object](doc, "mcpServers"); entries != nil {
		return entries, nil
	}
	if _, ok := doc["mcpServers"]; ok {
		return nil, configfile.FaultAt(text, bytes.Index(text, []byte(`"mcpServers"`)), `"mcpServers" must be an object`)
	}
	return nil, configfile.FaultAt(text, 0, `no "mcpServers" object at the top level`)
}

func (s *setup) walkUp(starts bool) {
	for _, dir := range disk.Upwards(s.Site.Dir) {
		path := filepath.Join(dir, ".mcp.json")
		doc, text, bad := configfile.ReadObject(path, configfile.MaxSize)
		var entries configfile.Object
		if doc != nil {
			entries, bad = serverMap(doc, text)
		}
		switch {
		case bad != nil && holdsNoServer(path, doc, text):
		case bad != nil && starts:
			s.Report(bad.Problem(diag.CheckMCPWalkup, diag.Error, path, "; claude would skip this file"+guessServers(text)+" without a word", noMCPFix))
		case bad != nil && s.Site.MCP == mode.MCPForbid:
			s.Report(bad.Problem(diag.CheckMCPWalkup, diag.Warning, path, "; whether it declares a server cannot be told", "fix the file, or remove it"))
		}
		s.addServers(entries, text, agent.Server{Check: diag.CheckMCPWalkup, Source: path, Trusted: dir == s.home}, starts)
	}
}

// holdsNoServer reports whether nothing is lost when claude skips the file at path.
// doc and text are what could be parsed and read of it.
func holdsNoServer(path string, doc configfile.Object, text []byte) bool {
	if text == nil {
		// claude's own sandbox puts /dev/null here, and a container's mount a folder.
		info, err := os.Stat(path)
		if err != nil {
			return false
		}
		return info.Mode()&(fs.ModeDir|fs.ModeCharDevice) != 0 || (info.Mode().IsRegular() && info.Size() == 0)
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

func (s *setup) readFlagServers(starts bool) {
	values := s.line.Values("--mcp-config")
	if s.line.Has("--mcp-config") && len(values) == 0 {
		s.Report(diag.Problem{Check: diag.CheckMCPConfig, Level: diag.Error, Message: "--mcp-config has no value", Fix: "give it a file or inline JSON"})
	}
	for i, value := range slices.Backward(values) {
		if _, seen := s.inline[value]; seen || value == "" {
			continue
		}
		from := agent.Server{Check: diag.CheckMCPConfig, Source: "--mcp-config", Trusted: true}
		text := []byte(strings.TrimPrefix(value, "\ufeff"))
		move := true
		if !isInline(value) || disk.Exists(disk.Absolute(s.Site.Dir, value)) {
			from.Source = disk.Absolute(s.Site.Dir, value)
			var err error
			if text, move, err = configfile.ReadArgument(from.Source); err != nil {
				s.Report(unreadableFlagFile(from.Source, i, err))
				continue
			}
		}
		doc, bad := configfile.ParseObject(text)
		if move && doc != nil && len(doc) == 0 {
			text = []byte(noServers)
			doc, _ = configfile.ParseObject(text)
		}
		if move {
			s.inline[value] = text
		}
		var entries configfile.Object
		if bad == nil {
			entries, bad = serverMap(doc, text)
		}
		if bad != nil {
			s.Report(bad.Problem(diag.CheckMCPConfig, diag.Error, from.Source, "; claude would refuse to start", `an MCP config looks like {"mcpServers":{"NAME":{"command":"..."}}}`))
		}
		s.addServers(entries, text, from, starts)
	}
}

func unreadableFlagFile(path string, index int, err error) diag.Problem {
	p := diag.Problem{Check: diag.CheckMCPConfig, Level: diag.Error, Path: path, Message: "cannot read this --mcp-config file: " + disk.Cause(err), Fix: "correct the path"}
	if index > 0 && filepath.Ext(path) != ".json" {
		p.Fix = "--mcp-config takes every word up to the next flag; if this is your prompt, write --mcp-config=FILE, or put -- before the prompt"
	}
	if len(path) > 200 {
		p.Path = strings.ToValidUTF8(path[:200], "") + "..."
	}
	return p
}

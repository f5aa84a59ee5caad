package claude

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher/mode"
)

// subagents reads a value of --agents, which is JSON or the path of a file.
func (s *setup) subagents(value string) configfile.Object {
	text := []byte(value)
	if !isInline(value) {
		text, _ = configfile.Read(disk.Absolute(s.Site.Dir, value), configfile.MaxSize)
	}
	doc, _ := configfile.ParseObject(text)
	return doc
}

// readSubagents finds the MCP servers that subagents bring along. An entry of
// their list is the name of a server declared elsewhere, or a map of new ones.
func (s *setup) readSubagents() {
	agents := s.subagents(s.line.Last("--agents"))
	for _, name := range agent.SortedKeys(agents) {
		for _, entry := range configfile.Field[[]json.RawMessage](configfile.Field[configfile.Object](agents, name), "mcpServers") {
			entries, _ := configfile.ParseObject(entry)
			s.addServers(entries, nil, agent.Server{Check: diag.CheckMCPConfig, Source: "--agents", Trusted: true}, s.Site.MCP == mode.MCPInherit)
		}
	}
	if s.Site.MCP != mode.MCPForbid {
		return
	}
	folders := []string{s.dir}
	for _, dir := range disk.Upwards(s.Site.Dir) {
		if folder := filepath.Join(dir, ".claude"); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		_ = filepath.WalkDir(filepath.Join(folder, "agents"), func(path string, _ fs.DirEntry, _ error) error {
			if !strings.HasSuffix(path, ".md") {
				return nil
			}
			if text, _ := configfile.Read(path, configfile.MaxScript); declaresServers(string(text)) {
				s.Found.Declared = append(s.Found.Declared, agent.Server{Name: "of the subagent " + filepath.Base(path), Source: path, Line: configfile.LineOf(text, "mcpServers")})
			}
			return nil
		})
	}
}

// declaresServers looks for a server's definition in a subagent's front matter.
func declaresServers(text string) bool {
	rest, hasFront := strings.CutPrefix(text, "---")
	front, _, _ := strings.Cut(rest, "\n---")
	_, servers, found := strings.Cut(front, "\nmcpServers:")
	return hasFront && found && (strings.Contains(servers, "command") || strings.Contains(servers, "url"))
}

// stripSubagents takes the servers out of --agents, which --strict-mcp-config lets start.
func (s *setup) stripSubagents(d *agent.Draft) {
	for i, w := range d.Line {
		if w.Flag != "--agents" {
			continue
		}
		agents := s.subagents(w.Value())
		stripped := false
		for name := range agents {
			if one := configfile.Field[configfile.Object](agents, name); one["mcpServers"] != nil {
				delete(one, "mcpServers")
				agents.Set(name, one)
				stripped = true
			}
		}
		if stripped && isInline(w.Value()) {
			d.Line[i] = w.WithValues(string(configfile.Encode(agents)))
		} else if stripped {
			d.Line[i] = w.WithValues(d.AddFile(fmt.Sprintf("agents-%d.json", i), configfile.Encode(agents)))
		}
	}
}

package agent

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// subagents reads a value of --agents, which is JSON or the path of a file.
func (s *claudeSetup) subagents(value string) object {
	text := []byte(value)
	if !isInline(value) {
		text, _ = readFile(absolute(s.site.Dir, value), maxConfig)
	}
	doc, _ := parseObject(text)
	return doc
}

// readSubagents finds the MCP servers that subagents bring along. An entry of
// their list is the name of a server declared elsewhere, or a map of new ones.
func (s *claudeSetup) readSubagents() {
	agents := s.subagents(s.line.last("--agents"))
	for _, name := range sortedKeys(agents) {
		for _, entry := range field[[]json.RawMessage](field[object](agents, name), "mcpServers") {
			entries, _ := parseObject(entry)
			s.addServers(entries, nil, Server{Check: CheckMCPConfig, Source: "--agents", Trusted: true}, s.site.MCP == "inherit")
		}
	}
	if s.site.MCP != "forbid" {
		return
	}
	folders := []string{s.dir}
	for _, dir := range upwards(s.site.Dir) {
		if folder := filepath.Join(dir, ".claude"); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		_ = filepath.WalkDir(filepath.Join(folder, "agents"), func(path string, _ fs.DirEntry, _ error) error {
			if text, _ := readFile(path, maxScript); strings.HasSuffix(path, ".md") && declaresServers(string(text)) {
				s.facts.Declared = append(s.facts.Declared, Server{Name: "of the subagent " + filepath.Base(path), Source: path, Line: lineOf(text, "mcpServers")})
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
func (s *claudeSetup) stripSubagents(d *draft) {
	for i, w := range d.line {
		if w.flag != "--agents" {
			continue
		}
		agents, stripped := s.subagents(w.value()), false
		for name := range agents {
			if one := field[object](agents, name); one["mcpServers"] != nil {
				delete(one, "mcpServers")
				agents.set(name, one)
				stripped = true
			}
		}
		if stripped && isInline(w.value()) {
			d.line[i] = w.withValues(string(encode(agents)))
		} else if stripped {
			d.line[i] = w.withValues(d.file(fmt.Sprintf("agents-%d.json", i), encode(agents)))
		}
	}
}

package claude

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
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
		for _, entry := range configfile.Field[[]json.RawMessage](agents, name, "mcpServers") {
			entries, _ := configfile.ParseObject(entry)
			s.addServers(entries, nil, agent.Server{Check: diag.CheckMCPConfig, Source: "--agents", Trusted: true}, s.Site.MCP == mode.MCPInherit)
		}
	}
	if s.Site.MCP != mode.MCPForbid {
		return
	}
	for _, folder := range s.subagentFolders() {
		complete := disk.Walker{}.Walk(folder, s.readSubagentFile)
		if !complete {
			s.Report(diag.Problem{
				Check: diag.CheckMCPWalkup, Level: diag.Error, Path: folder, Fix: "remove from it the link that leads to so many, or use --mcp=none",
				Message: "this folder has too many files to tell whether a subagent declares an MCP server",
			})
		}
	}
}

// subagentFolders returns those from which claude loads subagents. A plugin's can bring no server.
func (s *setup) subagentFolders() []string {
	_, mainTree := gitrepo.TreeAndMain(s.Site.Dir)
	folders := []string{filepath.Join(s.dir, "agents")}
	for _, dir := range slices.Concat(disk.Upwards(s.Site.Dir), []string{mainTree, managedDir()}, s.line.Values("--add-dir")) {
		folder := filepath.Join(disk.Absolute(s.Site.Dir, dir), ".claude", "agents")
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// readSubagentFile notes a subagent that declares a server. claude looks into every subfolder, hidden ones too.
func (s *setup) readSubagentFile(entry disk.Entry) (enter bool) {
	if !strings.HasSuffix(entry.Name(), ".md") {
		return true
	}
	text, _ := configfile.Read(entry.Path, configfile.MaxSize)
	if declaresServers(string(text)) {
		server := agent.Server{Name: "of the subagent " + entry.Name(), Source: entry.Path, Line: configfile.LineOf(text, "mcpServers")}
		s.Found.Declared = append(s.Found.Declared, server)
	}
	return true
}

// serversKey finds the key in any of YAML's spellings, with all that follows it.
var serversKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)[\n{,]\s*["']?mcpServers["']?\s*:.*`)
})

// declaresServers looks for a server's definition in a subagent's front matter.
func declaresServers(text string) bool {
	rest, hasFront := strings.CutPrefix(text, "---")
	if !hasFront {
		return false
	}
	front, _, _ := strings.Cut(rest, "\n---")
	servers := serversKey().FindString(front)
	return strings.Contains(servers, "command") || strings.Contains(servers, "url")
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

package claude

import (
	"path/filepath"
	"runtime"
	"slices"

	"howett.net/plist"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

func managedDir() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/ClaudeCode"
	}
	return "/etc/claude-code"
}

// readPolicy reads the settings that an administrator manages, weakest first.
func (s *setup) readPolicy() {
	if doc, _ := configfile.ParseObject([]byte(s.line.Last("--managed-settings"))); doc != nil {
		s.settings = append(s.settings, settingsFile{scope: scopeManaged, path: "--managed-settings", doc: doc, read: true})
	}
	managed := managedDir()
	dropIns, _ := filepath.Glob(filepath.Join(managed, "managed-settings.d", "*.json"))
	for _, path := range append([]string{filepath.Join(managed, "managed-settings.json")}, dropIns...) {
		s.addSettings(scopeManaged, path)
	}
	if runtime.GOOS == "darwin" {
		s.readProfiles("/Library/Managed Preferences")
	}
	// This is claude's copy of the policy that the organisation's server sent last.
	s.addSettings(scopeManaged, filepath.Join(s.dir, "remote-settings.json"))
}

// readProfiles reads the policy that device management has put in dir, for the machine and for the user.
func (s *setup) readProfiles(dir string) {
	for _, folder := range slices.Compact([]string{dir, filepath.Join(dir, s.Site.Getenv("USER"))}) {
		path := filepath.Join(folder, "com.anthropic.claudecode.plist")
		text, err := configfile.Read(path, configfile.MaxSize)
		if disk.IsMissing(err) {
			continue
		}
		var policy map[string]any
		if err == nil {
			_, err = plist.Unmarshal(text, &policy)
		}
		if err != nil {
			s.Report(diag.Problem{
				Check: diag.CheckGuard, Level: diag.Warning, Path: path, Fix: "run `agentrun verify claude` to see whether the guard works",
				Message: "this managed policy cannot be read, and may switch the guard's hook off: " + disk.Cause(err),
			})
			continue
		}
		doc, _ := configfile.ParseObject(configfile.Encode(policy))
		s.settings = append(s.settings, settingsFile{scope: scopeManaged, path: path, doc: doc, read: true})
	}
}

// exclusiveServers returns the file that lists the only MCP servers allowed; "" if
// there is none. With one, claude refuses --mcp-config and --strict-mcp-config.
func exclusiveServers() string {
	if path := filepath.Join(managedDir(), "managed-mcp.json"); disk.Exists(path) {
		return path
	}
	return ""
}

// sideloadingBan returns the policy that makes claude refuse --plugin-dir and
// --mcp-config; "" if there is none.
func (s *setup) sideloadingBan() string {
	for _, f := range s.inForce() {
		if f.scope == scopeManaged && configfile.Field[bool](f.doc, "disableSideloadFlags") {
			return f.path
		}
	}
	return ""
}

// denyManagedServers keeps the servers of the exclusive file at path from starting.
func denyManagedServers(path string, settings *settingsArgument) {
	doc, _, _ := configfile.ReadObject(path, configfile.MaxSize)
	denied := configfile.Field[[]any](settings.doc, "deniedMcpServers")
	for _, name := range agent.SortedKeys(configfile.Field[configfile.Object](doc, "mcpServers")) {
		denied = append(denied, map[string]string{"serverName": name})
	}
	if len(denied) > 0 {
		settings.set("deniedMcpServers", denied)
	}
}

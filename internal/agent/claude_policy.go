package agent

import (
	"path/filepath"
	"runtime"
	"slices"

	"howett.net/plist"

	"github.com/agentrun/agentrun/internal/environ"
)

func claudeManagedDir() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/ClaudeCode"
	}
	return "/etc/claude-code"
}

// readPolicy reads the settings that an administrator manages, weakest first.
func (s *claudeSetup) readPolicy() {
	if doc, _ := parseObject([]byte(s.line.last("--managed-settings"))); doc != nil {
		s.settings = append(s.settings, settingsFile{scope: scopeManaged, path: "--managed-settings", doc: doc, read: true})
	}
	managed := claudeManagedDir()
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
func (s *claudeSetup) readProfiles(dir string) {
	for _, folder := range slices.Compact([]string{dir, filepath.Join(dir, environ.Get(s.site.Env, "USER"))}) {
		path := filepath.Join(folder, "com.anthropic.claudecode.plist")
		text, err := readFile(path, maxConfig)
		if missing(err) {
			continue
		}
		var policy map[string]any
		if err == nil {
			_, err = plist.Unmarshal(text, &policy)
		}
		if err != nil {
			s.report(Problem{
				Check: CheckGuard, Level: Warning, Path: path, Fix: "run `agentrun verify claude` to see whether the guard works",
				Message: "this managed policy cannot be read, and may switch the guard's hook off: " + cause(err),
			})
			continue
		}
		doc, _ := parseObject(encode(policy))
		s.settings = append(s.settings, settingsFile{scope: scopeManaged, path: path, doc: doc, read: true})
	}
}

// exclusiveServers returns the file that lists the only MCP servers allowed; "" if
// there is none. With one, claude refuses --mcp-config and --strict-mcp-config.
func exclusiveServers() string {
	if path := filepath.Join(claudeManagedDir(), "managed-mcp.json"); exists(path) {
		return path
	}
	return ""
}

// sideloadingBan returns the policy that makes claude refuse --plugin-dir and
// --mcp-config; "" if there is none.
func (s *claudeSetup) sideloadingBan() string {
	for _, f := range s.inForce() {
		if f.scope == scopeManaged && field[bool](f.doc, "disableSideloadFlags") {
			return f.path
		}
	}
	return ""
}

// denyManagedServers keeps the servers of the exclusive file at path from starting.
func denyManagedServers(path string, settings *claudeSettings) {
	doc, _, _ := readObject(path, maxConfig)
	denied := field[[]any](settings.doc, "deniedMcpServers")
	for _, name := range sortedKeys(field[object](doc, "mcpServers")) {
		denied = append(denied, map[string]string{"serverName": name})
	}
	if len(denied) > 0 {
		settings.set("deniedMcpServers", denied)
	}
}

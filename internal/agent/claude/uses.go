package claude

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
)

// loginCommands returns the commands with which a settings file has claude log in.
func loginCommands(doc configfile.Object) (commands []string) {
	for key := range strings.FieldsSeq("apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper") {
		if command := configfile.Field[string](doc, key); command != "" {
			commands = append(commands, command)
		}
	}
	return commands
}

// helperCommands returns all the commands, other than hooks, that a settings file has claude run.
func helperCommands(doc configfile.Object) []string {
	commands := loginCommands(doc)
	for key := range strings.FieldsSeq("statusLine fileSuggestion") {
		commands = append(commands, configfile.Field[string](doc, key, "command"))
	}
	return commands
}

// Uses implements [agent.Setup].
func (s *setup) Uses() []agent.Use {
	const customisations = "CLAUDE.md rules skills agents commands output-styles"
	own := agent.Use{What: "a part of claude's configuration"}
	uses := slices.Concat(
		s.Site.GivenUses(s.line, "--system-prompt-file --append-system-prompt-file --append-subagent-system-prompt-file --plugin-dir --settings --mcp-config --agents", agent.Loads),
		s.Site.GivenUses(s.line, "--add-dir --debug-file", agent.Writes),
		own.Each(s.dir, customisations+" keybindings.json themes", agent.LoadsTree),
		own.Each(s.dir, "plugins plugins/installed_plugins.json plugins/known_marketplaces.json", agent.Loads),
		own.Each(filepath.Join(s.Site.Dir, ".claude"), customisations, agent.LoadsTree),
		s.importsOf(filepath.Join(s.dir, "CLAUDE.md"), nil),
		s.Site.HookUses(s.otherHooks()), s.pluginUses(), s.connectionUses(),
	)
	for _, dir := range disk.Upwards(s.Site.Dir) {
		uses = append(uses, own.Each(dir, "CLAUDE.md CLAUDE.local.md .claude/CLAUDE.md .claude/rules", agent.LoadsTree)...)
	}
	for _, f := range s.inForce() {
		from := agent.Use{What: "a path in claude's settings", Sources: []string{f.path}, Untrusted: !s.usersOwn(f)}
		if f.scope != scopeFlag {
			uses = append(uses, own.At(f.path, agent.Loads))
		}
		for _, command := range helperCommands(f.doc) {
			helper := from
			helper.IsLogin = command == configfile.Field[string](f.doc, "apiKeyHelper")
			uses = append(uses, s.Site.CommandUses(helper, command)...)
		}
		for _, dir := range configfile.Field[[]string](f.doc, "permissions", "additionalDirectories") {
			if path := s.Site.Path(s.Site.Dir, dir); disk.Exists(path) {
				uses = append(uses, from.At(path, agent.Writes))
			}
		}
	}
	return uses
}

// importsOf returns the files that instructions bring in with @PATH. through are the files that led to these.
func (s *setup) importsOf(path string, through []string) (uses []agent.Use) {
	const deepest = 5
	if len(through) == deepest || slices.Contains(through, path) {
		return nil
	}
	text, _ := configfile.Read(path, configfile.MaxScript)
	from := agent.Use{What: "an import of " + path, Sources: append(slices.Clone(through), path)}
	for i, part := range strings.Split(string(text), "`") {
		for word := range strings.FieldsSeq(part) {
			name, imports := strings.CutPrefix(word, "@")
			if !imports || i%2 == 1 { // code is no import
				continue
			}
			for _, dir := range slices.Compact([]string{filepath.Dir(path), filepath.Dir(disk.Physical(path))}) {
				imported := s.Site.Path(dir, name)
				if info, err := os.Stat(imported); err == nil && info.Mode().IsRegular() {
					uses = slices.Concat(uses, []agent.Use{from.At(imported, agent.Loads)}, s.importsOf(imported, from.Sources))
				}
			}
		}
	}
	return uses
}

// pluginUses returns the folders of the plugins, and the catalogues that list them.
func (s *setup) pluginUses() (uses []agent.Use) {
	installed := filepath.Join(s.dir, "plugins", "installed_plugins.json")
	markets := filepath.Join(s.dir, "plugins", "known_marketplaces.json")
	for _, p := range s.plugins[len(s.line.Values("--plugin-dir")):] {
		uses = append(uses, agent.Use{What: "the plugin " + p.name, Path: p.root, Sources: []string{installed}})
	}
	known, _, _ := configfile.ReadObject(markets, configfile.MaxSize)
	for _, name := range agent.SortedKeys(known) {
		location := configfile.Field[string](known, name, "installLocation")
		uses = append(uses, agent.Use{What: "the plugin marketplace " + name, Path: filepath.Join(location, ".claude-plugin"), Sources: []string{markets}})
	}
	return uses
}

// connectionUses returns the certificates and tokens with which claude reaches its model.
func (s *setup) connectionUses() (uses []agent.Use) {
	for name := range strings.FieldsSeq("CLAUDE_CODE_CLIENT_CERT CLAUDE_CODE_CLIENT_KEY ANTHROPIC_IDENTITY_TOKEN_FILE NODE_EXTRA_CA_CERTS") {
		path, source := s.variable(s.Site.Getenv, name)
		if path != "" {
			untrusted := path != s.ownVariable(s.Site.Getenv, name)
			uses = append(uses, agent.Use{
				What: "the file in " + name, Path: disk.Absolute(s.Site.Dir, path), Sources: []string{source}, Given: source == "", Untrusted: untrusted,
				IsLogin: name != "NODE_EXTRA_CA_CERTS",
			})
		}
	}
	return uses
}

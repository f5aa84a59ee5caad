package agent

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/environ"
)

// The scopes of claude's settings, weakest first.
const (
	scopeUser    = "user"
	scopeProject = "project"
	scopeLocal   = "local"
	scopeFlag    = "flag"
	scopeManaged = "managed"
)

// settingsFile is one source of settings. Its doc is nil if it is missing or broken.
type settingsFile struct {
	scope, path string
	doc         object
	text        []byte
	// read is false for a file that --setting-sources leaves out.
	read bool
}

// reads reports whether claude reads the settings and servers of a scope.
func (s *claudeSetup) reads(scope string) bool {
	if scope == scopeFlag || scope == scopeManaged || !s.line.has("--setting-sources") {
		return true
	}
	return listed(strings.ReplaceAll(s.line.last("--setting-sources"), ",", " "), scope)
}

// lastingFault returns read's fault only if it is still there on later looks.
func lastingFault(read func() *fault) *fault {
	bad := read()
	for look := 1; bad != nil && look <= 3; look++ {
		time.Sleep(time.Duration(look) * 60 * time.Millisecond)
		bad = read()
	}
	return bad
}

// readState reads .claude.json, which other sessions rewrite all the time.
func (s *claudeSetup) readState() {
	s.statePath = filepath.Join(s.home, ".claude.json")
	if environ.Get(s.site.Env, "CLAUDE_CONFIG_DIR") != "" {
		s.statePath = filepath.Join(s.dir, ".claude.json")
	}
	if legacy := filepath.Join(s.dir, ".config.json"); exists(legacy) {
		s.statePath = legacy
	}
	var text []byte
	bad := lastingFault(func() (bad *fault) {
		s.state, text, bad = readObject(s.statePath, maxState)
		return bad
	})
	// An empty file has nothing to lose, as where a container's volume was made with touch.
	if bad != nil && !isBlank(text) {
		s.report(bad.problem(CheckConfigDir, Error, s.statePath, "; claude would refuse to start, or reset the file and lose your login and servers",
			"repair it, or copy back the newest file in "+filepath.Join(s.dir, "backups")))
	}
	projects := field[object](s.state, "projects")
	tree, repo := gitRoots(s.site.Dir)
	if s.project = field[object](projects, repo); s.project == nil {
		s.project = field[object](projects, tree)
	}
	s.folderTrusted = slices.ContainsFunc(append(upwards(s.site.Dir), repo), func(dir string) bool {
		return field[bool](field[object](projects, dir), "hasTrustDialogAccepted")
	})
}

func (s *claudeSetup) readSettings() {
	s.addSettings(scopeUser, filepath.Join(s.dir, "settings.json"))
	if project := filepath.Join(s.site.Dir, ".claude"); project != s.dir {
		s.addSettings(scopeProject, filepath.Join(project, "settings.json"))
	}
	s.addSettings(scopeLocal, filepath.Join(s.site.Dir, ".claude", "settings.local.json"))
	if s.line.has("--settings") {
		s.readFlagSettings(s.line.last("--settings"))
	}
	s.readPolicy()
}

func (s *claudeSetup) addSettings(scope, path string) {
	doc, text, bad := readObject(path, maxConfig)
	file := settingsFile{scope: scope, path: path, doc: doc, text: text, read: s.reads(scope)}
	s.settings = append(s.settings, file)
	// claude takes an empty settings file for one with nothing set.
	if bad != nil && file.read && !isBlank(text) {
		s.report(bad.problem(CheckConfigDir, Warning, path, "; claude will ignore every setting in this file", "fix the file"))
	}
}

func (s *claudeSetup) readFlagSettings(value string) {
	file := settingsFile{scope: scopeFlag, path: "--settings", text: []byte(value), read: true}
	level, consequence := Error, "; claude would refuse it"
	if !isInline(value) {
		file.path = absolute(s.site.Dir, value)
		var err error
		if file.text, _, err = readArgument(file.path); err != nil {
			s.report(Problem{Check: CheckConfigDir, Level: Error, Path: file.path, Message: "cannot read the --settings file: " + cause(err), Fix: "correct the path"})
			return
		}
		level, consequence = Warning, "; none of the settings in this file will apply"
	}
	var bad *fault
	if file.doc, bad = parseObject(file.text); bad != nil {
		s.report(bad.problem(CheckConfigDir, level, file.path, consequence, "fix the JSON"))
	}
	s.settings = append(s.settings, file)
}

// isBlank reports whether a file could be read, and held nothing.
func isBlank(text []byte) bool { return text != nil && len(bytes.TrimSpace(text)) == 0 }

func isInline(value string) bool {
	value = strings.TrimLeft(value, " \t\r\n\ufeff")
	return strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[")
}

// inForce returns the settings that claude reads, strongest first.
func (s *claudeSetup) inForce() []settingsFile {
	var files []settingsFile
	for _, f := range slices.Backward(s.settings) {
		if f.read && f.doc != nil {
			files = append(files, f)
		}
	}
	return files
}

// usersOwn reports whether the user wrote the file or has trusted its folder.
func (s *claudeSetup) usersOwn(f settingsFile) bool {
	return s.folderTrusted || (f.scope != scopeProject && f.scope != scopeLocal)
}

// setting returns the strongest file that has key.
func (s *claudeSetup) setting(key string) (settingsFile, bool) {
	for _, f := range s.inForce() {
		if _, ok := f.doc[key]; ok {
			return f, true
		}
	}
	return settingsFile{}, false
}

// variable looks a name up as claude does, in its files before env. The
// source is "" for the environment.
func (s *claudeSetup) variable(env []string, name string) (value, source string) {
	for _, f := range s.inForce() {
		if value, ok := settingsVariable(f.doc, name); ok {
			return value, f.path
		}
	}
	if value, ok := settingsVariable(s.state, name); ok {
		return value, s.statePath
	}
	return environ.Get(env, name), ""
}

func settingsVariable(doc object, name string) (string, bool) {
	raw, ok := field[object](doc, "env")[name]
	var text string
	if ok && json.Unmarshal(raw, &text) != nil {
		text = string(raw) // claude takes 1 and true as well
	}
	return text, ok
}

func truthy(value string) bool {
	return listed("1 true yes on", strings.ToLower(strings.TrimSpace(value)))
}

// hooksOff names the setting in doc that switches hooks off; "" if none does.
func hooksOff(doc object) string {
	if field[bool](doc, "disableAllHooks") {
		return "disableAllHooks"
	}
	for name := range strings.FieldsSeq(claudeDisarming) {
		if value, _ := settingsVariable(doc, name); truthy(value) {
			return name
		}
	}
	return ""
}

// pluginOff reports whether doc disables the plugin that carries our hook.
func pluginOff(doc object) bool {
	return string(field[object](doc, "enabledPlugins")[claudePluginName+"@inline"]) == "false"
}

func (claude) Disarms(settings []byte) bool {
	doc, _ := parseObject([]byte(strings.TrimPrefix(string(settings), "\ufeff")))
	return hooksOff(doc) != "" || pluginOff(doc)
}

// claudePlugin is a plugin that is switched on.
type claudePlugin struct{ name, root string }

func (s *claudeSetup) findPlugins() {
	for _, dir := range s.line.values("--plugin-dir") {
		root := absolute(s.site.Dir, dir)
		manifest, _, _ := readObject(filepath.Join(root, ".claude-plugin", "plugin.json"), maxConfig)
		name := field[string](manifest, "name")
		if name == "" {
			name = filepath.Base(root)
		}
		s.plugins = append(s.plugins, claudePlugin{name, root})
	}
	list, _, _ := readObject(filepath.Join(s.dir, "plugins", "installed_plugins.json"), maxConfig)
	installed := field[object](list, "plugins")
	for _, id := range sortedKeys(installed) {
		copies := field[[]object](installed, id)
		for _, f := range s.inForce() {
			choice, ok := field[object](f.doc, "enabledPlugins")[id]
			if ok && string(choice) != "false" && len(copies) > 0 {
				name, _, _ := strings.Cut(id, "@")
				s.plugins = append(s.plugins, claudePlugin{name, field[string](copies[0], "installPath")})
			}
			if ok {
				break
			}
		}
	}
}

// otherHooks lists the hooks that a user's disableAllHooks switches off.
func (s *claudeSetup) otherHooks() []otherHook {
	var hooks []otherHook
	for _, f := range s.inForce() {
		if f.scope == scopeManaged {
			continue
		}
		for _, h := range listHooks(field[object](f.doc, "hooks"), f.path) {
			h.untrusted = !s.usersOwn(f)
			hooks = append(hooks, h)
		}
	}
	for _, p := range s.plugins {
		path := filepath.Join(p.root, "hooks", "hooks.json")
		doc, _, _ := readObject(path, maxConfig)
		hooks = append(hooks, listHooks(field[object](doc, "hooks"), path)...)
	}
	return hooks
}

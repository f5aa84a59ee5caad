package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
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
	doc         configfile.Object
	text        []byte
	// read is false for a file that --setting-sources leaves out.
	read bool
}

// reads reports whether claude reads the settings and servers of a scope.
func (s *setup) reads(scope string) bool {
	if scope == scopeFlag || scope == scopeManaged || !s.line.Has("--setting-sources") {
		return true
	}
	return agent.InList(strings.ReplaceAll(s.line.Last("--setting-sources"), ",", " "), scope)
}

// lastingFault returns read's fault only if it is still there on later looks.
func lastingFault(read func() *configfile.Fault) *configfile.Fault {
	bad := read()
	for look := 1; bad != nil && look <= 3; look++ {
		time.Sleep(time.Duration(look) * 60 * time.Millisecond)
		bad = read()
	}
	return bad
}

// readState reads .claude.json, which other sessions rewrite all the time.
func (s *setup) readState() {
	s.statePath = filepath.Join(s.home, ".claude.json")
	if s.Site.Getenv("CLAUDE_CONFIG_DIR") != "" {
		s.statePath = filepath.Join(s.dir, ".claude.json")
	}
	if legacy := filepath.Join(s.dir, ".config.json"); disk.Exists(legacy) {
		s.statePath = legacy
	}
	var text []byte
	bad := lastingFault(func() (bad *configfile.Fault) {
		s.state, text, bad = configfile.ReadObject(s.statePath, configfile.MaxState)
		return bad
	})
	// An empty file has nothing to lose, as where a container's volume was made with touch.
	if bad != nil && !isBlank(text) {
		s.Report(bad.Problem(diag.CheckConfigDir, diag.Error, s.statePath, "; claude would refuse to start, or reset the file and lose your login and servers",
			"repair it, or copy back the newest file in "+filepath.Join(s.dir, "backups")))
	}
	projects := configfile.Field[configfile.Object](s.state, "projects")
	tree, repo := gitrepo.TreeAndMain(s.Site.Dir)
	s.project = configfile.Field[configfile.Object](projects, repo)
	if s.project == nil {
		s.project = configfile.Field[configfile.Object](projects, tree)
	}
	s.folderTrusted = slices.ContainsFunc(append(disk.Upwards(s.Site.Dir), repo), func(dir string) bool {
		return configfile.Field[bool](projects, dir, "hasTrustDialogAccepted")
	})
}

func (s *setup) readSettings() {
	s.addSettings(scopeUser, filepath.Join(s.dir, "settings.json"))
	if project := filepath.Join(s.Site.Dir, ".claude"); project != s.dir {
		s.addSettings(scopeProject, filepath.Join(project, "settings.json"))
	}
	s.addSettings(scopeLocal, filepath.Join(s.Site.Dir, ".claude", "settings.local.json"))
	if s.line.Has("--settings") {
		s.readFlagSettings(s.line.Last("--settings"))
	}
	s.readPolicy()
}

func (s *setup) addSettings(scope, path string) {
	doc, text, bad := configfile.ReadObject(path, configfile.MaxSize)
	file := settingsFile{scope: scope, path: path, doc: doc, text: text, read: s.reads(scope)}
	s.settings = append(s.settings, file)
	// claude takes an empty settings file for one with nothing set.
	if bad != nil && file.read && !isBlank(text) {
		s.Report(bad.Problem(diag.CheckConfigDir, diag.Warning, path, "; claude will ignore every setting in this file", "fix the file"))
	}
}

func (s *setup) readFlagSettings(value string) {
	file := settingsFile{scope: scopeFlag, path: "--settings", text: []byte(value), read: true}
	level := diag.Error
	consequence := "; claude would refuse it"
	if !isInline(value) {
		file.path = disk.Absolute(s.Site.Dir, value)
		var err error
		file.text, _, err = configfile.ReadArgument(file.path)
		if err != nil {
			s.Report(diag.Problem{Check: diag.CheckConfigDir, Level: diag.Error, Path: file.path, Message: "cannot read the --settings file: " + disk.Cause(err), Fix: "correct the path"})
			return
		}
		level = diag.Warning
		consequence = "; none of the settings in this file will apply"
	}
	var bad *configfile.Fault
	file.doc, bad = configfile.ParseObject(file.text)
	if bad != nil {
		s.Report(bad.Problem(diag.CheckConfigDir, level, file.path, consequence, "fix the JSON"))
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
func (s *setup) inForce() []settingsFile {
	var files []settingsFile
	for _, f := range slices.Backward(s.settings) {
		if f.read && f.doc != nil {
			files = append(files, f)
		}
	}
	return files
}

// usersOwn reports whether the user wrote the file or has trusted its folder.
func (s *setup) usersOwn(f settingsFile) bool {
	return s.folderTrusted || (f.scope != scopeProject && f.scope != scopeLocal)
}

// setting returns the strongest file that has key.
func (s *setup) setting(key string) (settingsFile, bool) {
	for _, f := range s.inForce() {
		if _, ok := f.doc[key]; ok {
			return f, true
		}
	}
	return settingsFile{}, false
}

// variable looks a name up as claude does, in its files before getenv. The
// source is "" for the environment.
func (s *setup) variable(getenv func(string) string, name string) (value, source string) {
	for _, f := range s.inForce() {
		if value, ok := settingsVariable(f.doc, name); ok {
			return value, f.path
		}
	}
	if value, ok := settingsVariable(s.state, name); ok {
		return value, s.statePath
	}
	return getenv(name), ""
}

func settingsVariable(doc configfile.Object, name string) (string, bool) {
	raw, ok := configfile.Field[configfile.Object](doc, "env")[name]
	var text string
	if ok && json.Unmarshal(raw, &text) != nil {
		text = string(raw) // claude takes 1 and true as well
	}
	return text, ok
}

// hooksOff names the setting in doc that switches hooks off; "" if none does.
func hooksOff(doc configfile.Object) string {
	if configfile.Field[bool](doc, "disableAllHooks") {
		return "disableAllHooks"
	}
	for name := range strings.FieldsSeq(disarmingVariables) {
		if value, _ := settingsVariable(doc, name); agent.Truthy(value) {
			return name
		}
	}
	return ""
}

// pluginOff reports whether doc disables the plugin that carries our hook.
func pluginOff(doc configfile.Object) bool {
	return string(configfile.Field[configfile.Object](doc, "enabledPlugins")[pluginName+"@inline"]) == "false"
}

// Disarms implements [agent.Agent].
func (Agent) Disarms(settings []byte) bool {
	doc, _ := configfile.ParseObject([]byte(strings.TrimPrefix(string(settings), "\ufeff")))
	return hooksOff(doc) != "" || pluginOff(doc)
}

// installedPlugin is a plugin that is switched on.
type installedPlugin struct{ name, root string }

func (s *setup) findPlugins() {
	for _, dir := range s.line.Values("--plugin-dir") {
		root := disk.Absolute(s.Site.Dir, dir)
		manifest, _, _ := configfile.ReadObject(filepath.Join(root, ".claude-plugin", "plugin.json"), configfile.MaxSize)
		name := cmp.Or(configfile.Field[string](manifest, "name"), filepath.Base(root))
		s.plugins = append(s.plugins, installedPlugin{name, root})
	}
	list, _, _ := configfile.ReadObject(filepath.Join(s.dir, "plugins", "installed_plugins.json"), configfile.MaxSize)
	installed := configfile.Field[configfile.Object](list, "plugins")
	for _, id := range agent.SortedKeys(installed) {
		copies := configfile.Field[[]configfile.Object](installed, id)
		for _, f := range s.inForce() {
			choice, ok := configfile.Field[configfile.Object](f.doc, "enabledPlugins")[id]
			if ok && string(choice) != "false" && len(copies) > 0 {
				name, _, _ := strings.Cut(id, "@")
				s.plugins = append(s.plugins, installedPlugin{name, configfile.Field[string](copies[0], "installPath")})
			}
			if ok {
				break
			}
		}
	}
}

// otherHooks lists the hooks that a user's disableAllHooks switches off.
func (s *setup) otherHooks() []agent.OtherHook {
	var hooks []agent.OtherHook
	for _, f := range s.inForce() {
		if f.scope == scopeManaged {
			continue
		}
		for _, h := range s.Site.ListHooks(configfile.Field[configfile.Object](f.doc, "hooks"), f.path) {
			h.Untrusted = !s.usersOwn(f)
			hooks = append(hooks, h)
		}
	}
	for _, p := range s.plugins {
		path := filepath.Join(p.root, "hooks", "hooks.json")
		doc, _, _ := configfile.ReadObject(path, configfile.MaxSize)
		hooks = append(hooks, s.Site.ListHooks(configfile.Field[configfile.Object](doc, "hooks"), path)...)
	}
	return hooks
}

// noEnvironment has [setup.variable] look only in files.
func noEnvironment(string) string { return "" }

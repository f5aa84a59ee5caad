package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/hookclient"
)

const (
	claudePluginName = "agentrun"
	// pinnedVariable reaches a hook only if claude loaded our settings.
	pinnedVariable = "AGENTRUN_PINNED"
)

// composeHook injects the hook.
//
// It goes in --settings, beside the keys that pin hooks on. But claude drops
// that whole document, silently, for one mistyped key, and refuses the flag when
// the SDK sends settings over stdin. So whenever the document is not all ours,
// the hook also comes as a plugin, which acts only if the settings were lost.
// Nothing pins a plugin on: the monitor then watches the files that could
// switch it off.
func (s *claudeSetup) composeHook(d *draft, settings *claudeSettings) {
	h := d.Hook
	d.Unpinned = !s.takesSettings()
	risky := d.Unpinned
	for key := range settings.doc {
		risky = risky || (settings.theirs && key != "disableAllHooks")
	}
	if h.Armed {
		s.checkArmed(d, risky)
	}
	witness := filepath.Base(d.Dir)
	if !d.Unpinned {
		settings.set("hooks", appendHooks(settings.doc.child("hooks"), claudeHooks(h, h.Argv, "")))
		settings.setIn("env", pinnedVariable, witness)
		d.SetsForTools = append(d.SetsForTools, pinnedVariable)
	}
	if !h.Armed {
		d.Unpinned = false
		return
	}
	if !d.Unpinned {
		settings.set("disableAllHooks", false)
		for name := range strings.FieldsSeq(claudeDisarming) {
			settings.setIn("env", name, "0")
			d.SetsForTools = append(d.SetsForTools, name)
		}
		settings.setIn("env", hookclient.SocketVariable, environ.Get(d.Env, hookclient.SocketVariable))
	}
	ban := s.sideloadingBan()
	if ban != "" && d.Unpinned {
		d.report(disarmed("claude", ban, "managed policy (disableSideloadFlags) refuses the guard's hook as a plugin, and the Agent SDK's own settings leave no other way",
			"have the SDK pass its settings as a flag"))
	}
	if risky && ban == "" {
		unless := `[ "$` + pinnedVariable + `" = ` + witness + ` ] && exec cat >/dev/null; `
		plugin := object{}
		plugin.set("hooks", appendHooks(object{}, claudeHooks(h, append(slices.Clone(h.Argv), hookclient.FallbackFlag), unless)))
		d.file("plugin/.claude-plugin/plugin.json", []byte(`{"name":"`+claudePluginName+`"}`))
		d.file("plugin/hooks/hooks.json", encode(plugin))
		d.prepend(option("--plugin-dir", filepath.Join(d.Dir, "plugin")))
		for _, f := range s.settings {
			if f.read && f.scope != scopeFlag && f.scope != scopeManaged {
				d.Switches = append(d.Switches, f.path)
			}
		}
	}
}

// claudeHooks returns our group for each event. Every handler is in exec form,
// which CLAUDE_CODE_SHELL_PREFIX does not wrap. prelude is shell text to run first.
func claudeHooks(h *Hook, argv []string, prelude string) map[string]hookGroup {
	group := func(matcher, script string) hookGroup {
		handler := hookHandler{Type: "command", Command: argv[0], Args: argv[1:], Timeout: h.Timeout.Seconds()}
		if script == "" && prelude != "" {
			script = "exec " + ShellQuote(argv...)
		}
		if script != "" {
			handler.Command, handler.Args = "/bin/sh", []string{"-c", prelude + script}
		}
		return hookGroup{Matcher: matcher, Hooks: []hookHandler{handler}}
	}
	groups := map[string]hookGroup{SessionStart: group("", "")}
	if !h.Calls {
		return groups
	}
	shells := strings.ReplaceAll(shellTools, " ", "|")
	before := group("^("+shells+"|mcp__.*)$", failClosed(argv))
	if h.AllTools {
		before.Matcher = ""
	}
	before.Hooks[0].OnFailure = "block"
	groups[PreToolUse], groups[Stop] = before, group("", "")
	groups[PostToolUse], groups[PostToolUseFailure] = group(shells, ""), group(shells, "")
	return groups
}

// checkArmed reports whatever would keep the hook from running.
func (s *claudeSetup) checkArmed(d *draft, risky bool) {
	for _, flag := range []string{"--bare", "--safe-mode"} {
		if s.line.has(flag) {
			d.report(disarmed("claude", "", flag+" switches all hooks off, the guard's too", "leave it out"))
		}
	}
	hooks := s.otherHooks()
	var off, offIn string
	decided := false // a stronger file has set disableAllHooks to false
	for _, f := range s.inForce() {
		setting := hooksOff(f.doc)
		if f.scope == scopeManaged {
			if field[bool](f.doc, "allowManagedHooksOnly") {
				setting = "allowManagedHooksOnly"
			}
			if lock := string(f.doc["strictPluginOnlyCustomization"]); lock == "true" || strings.Contains(lock, `"hooks"`) {
				setting = "strictPluginOnlyCustomization"
			}
			if setting != "" {
				d.report(disarmed("claude", f.path, "managed policy ("+setting+") keeps the guard's hook from running", "ask your administrator to allow hooks"))
			}
			continue
		}
		if off == "" && setting != "" && (setting != "disableAllHooks" || !decided) {
			off, offIn = setting, f.path
		}
		decided = decided || f.doc["disableAllHooks"] != nil
		// If claude dropped our settings, this file would have the last word.
		if risky && f.scope != scopeFlag && (setting != "" || pluginOff(f.doc)) && (off == "" || len(hooks) == 0) {
			if setting == "" {
				setting = "enabledPlugins"
			}
			d.report(disarmed("claude", f.path, setting+" switches the guard's hook off, and agentrun cannot be sure to override that alongside settings of your own",
				"remove the setting, or move your --settings into a settings file"))
		}
	}
	d.report(revival("claude", off, offIn, hooks)...)
	d.report(rewriters(hooks, s.site.Dir, s.home)...)
}

package claude

import (
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
)

const (
	pluginName = "agentrun"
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
func (s *setup) composeHook(d *agent.Draft, settings *settingsArgument) {
	h := d.Hook
	d.Unpinned = !s.takesSettings()
	mayBeDropped := d.Unpinned
	for key := range settings.doc {
		mayBeDropped = mayBeDropped || (settings.theirs && key != "disableAllHooks")
	}
	if h.Armed {
		s.checkArmed(d, mayBeDropped)
	}
	sessionMark := filepath.Base(d.Dir)
	if !d.Unpinned {
		settings.set("hooks", appendHooks(settings.doc.Child("hooks"), hookGroups(d, h.Argv, "")))
		settings.setIn("env", pinnedVariable, sessionMark)
		d.SetsForTools = append(d.SetsForTools, pinnedVariable)
	}
	if !h.Armed {
		d.Unpinned = false
		return
	}
	if !d.Unpinned {
		settings.set("disableAllHooks", false)
		for name := range strings.FieldsSeq(disarmingVariables) {
			settings.setIn("env", name, "0")
			d.SetsForTools = append(d.SetsForTools, name)
		}
		for _, name := range h.Variables {
			settings.setIn("env", name, environ.Get(d.Env, name))
		}
	}
	ban := s.sideloadingBan()
	if ban != "" && d.Unpinned {
		d.Report(agent.Disarmed(Name, ban, "managed policy (disableSideloadFlags) refuses the guard's hook as a plugin, and the Agent SDK's own settings leave no other way",
			"have the SDK pass its settings as a flag"))
	}
	if mayBeDropped && ban == "" {
		unless := `[ "$` + pinnedVariable + `" = ` + sessionMark + ` ] && exec cat >/dev/null; `
		plugin := configfile.Object{}
		plugin.Set("hooks", appendHooks(configfile.Object{}, hookGroups(d, h.FallbackArgv, unless)))
		d.AddFile("plugin/.claude-plugin/plugin.json", []byte(`{"name":"`+pluginName+`"}`))
		d.AddFile("plugin/hooks/hooks.json", configfile.Encode(plugin))
		d.Prepend(cmdline.Option("--plugin-dir", filepath.Join(d.Dir, "plugin")))
		for _, f := range s.settings {
			if f.read && f.scope != scopeFlag && f.scope != scopeManaged {
				d.Switches = append(d.Switches, f.path)
			}
		}
	}
}

// hookGroups returns our group for each event. Every handler is in exec form,
// which CLAUDE_CODE_SHELL_PREFIX does not wrap. prelude is shell text to run first.
func hookGroups(d *agent.Draft, argv []string, prelude string) map[string]agent.HookGroup {
	h := d.Hook
	group := func(matcher, script string) agent.HookGroup {
		handler := agent.HookHandler{Type: "command", Command: argv[0], Args: argv[1:], Timeout: h.Timeout.Seconds()}
		if script == "" && prelude != "" {
			script = "exec " + proc.ShellQuote(argv...)
		}
		if script != "" {
			handler.Command = "/bin/sh"
			handler.Args = []string{"-c", prelude + script}
		}
		return agent.HookGroup{Matcher: matcher, Hooks: []agent.HookHandler{handler}}
	}
	groups := map[string]agent.HookGroup{agent.SessionStart: group("", "")}
	if !h.Calls {
		return groups
	}
	shells := strings.ReplaceAll(shellTools, " ", "|")
	before := group("^("+shells+"|mcp__.*)$", agent.FailClosed(proc.ShellQuote(argv...)))
	if h.AllTools {
		before.Matcher = ""
	}
	before.Hooks[0].OnFailure = "block"
	groups[agent.PreToolUse], groups[agent.Stop] = before, group("", "")
	groups[agent.PostToolUse], groups[agent.PostToolUseFailure] = group(shells, ""), group(shells, "")
	if h.AllResults {
		groups[agent.PostToolUse] = group("", "")
	}
	if h.Prompts {
		groups[agent.UserPromptSubmit], groups[agent.PermissionRequest] = group("", ""), group("", "")
	}
	if h.AllResults || d.Confined { // the sandbox can make any tool fail, and then explains
		groups[agent.PostToolUseFailure] = group("", "")
	}
	return groups
}

// checkArmed reports whatever would keep the hook from running. mayBeDropped says that
// claude may drop the settings that pin the hook on.
func (s *setup) checkArmed(d *agent.Draft, mayBeDropped bool) {
	for _, flag := range []string{"--bare", "--safe-mode"} {
		if s.line.Has(flag) {
			d.Report(agent.Disarmed(Name, "", flag+" switches all hooks off, the guard's too", "leave it out"))
		}
	}
	hooks := s.otherHooks()
	var off, offIn string
	decided := false // a stronger file has set disableAllHooks to false
	for _, f := range s.inForce() {
		setting := hooksOff(f.doc)
		if f.scope == scopeManaged {
			if configfile.Field[bool](f.doc, "allowManagedHooksOnly") {
				setting = "allowManagedHooksOnly"
			}
			if lock := string(f.doc["strictPluginOnlyCustomization"]); lock == "true" || strings.Contains(lock, `"hooks"`) {
				setting = "strictPluginOnlyCustomization"
			}
			if setting != "" {
				d.Report(agent.Disarmed(Name, f.path, "managed policy ("+setting+") keeps the guard's hook from running", "ask your administrator to allow hooks"))
			}
			continue
		}
		if off == "" && setting != "" && (setting != "disableAllHooks" || !decided) {
			off = setting
			offIn = f.path
		}
		decided = decided || f.doc["disableAllHooks"] != nil
		// If claude dropped our settings, this file would have the last word.
		if mayBeDropped && f.scope != scopeFlag && (setting != "" || pluginOff(f.doc)) && (off == "" || len(hooks) == 0) {
			if setting == "" {
				setting = "enabledPlugins"
			}
			d.Report(agent.Disarmed(Name, f.path, setting+" switches the guard's hook off, and agentrun cannot be sure to override that alongside settings of your own",
				"remove the setting, or move your --settings into a settings file"))
		}
	}
	d.Report(agent.RefuseRevival(Name, off, offIn, hooks)...)
	d.Report(dialect.Rewriters(hooks, s.Site.Dir, s.home)...)
}

package claude

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/hookclient"
)

const (
	pluginName = "agentrun"
	// pinnedVariable reaches a hook only if claude loaded our settings.
	pinnedVariable = "AGENTRUN_PINNED"
	// blocksOnFailureSince is the first version known to obey onFailure, and deny a call whose hook is missing or crashes.
	blocksOnFailureSince = "2.1.358"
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
		settings.set("hooks", addHooks(settings.doc.Child("hooks"), d, h.Argv, ""))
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
		plugin.Set("hooks", addHooks(configfile.Object{}, d, h.FallbackArgv, unless))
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

// addHooks adds our group for each event after those that events has. Every handler is in
// exec form, which CLAUDE_CODE_SHELL_PREFIX does not wrap. prelude is shell text to run first.
func addHooks(events configfile.Object, d *agent.Draft, argv []string, prelude string) configfile.Object {
	shells := strings.ReplaceAll(shellTool+" "+otherShellTools, " ", "|")
	matchers := d.Hook.Matchers("^(" + shells + "|mcp__.*)$")
	if d.Hook.Calls {
		matchers[agent.PostToolUseFailure] = ""
	}
	needsShell := prelude != "" || !agent.VersionAtLeast(d.Version, blocksOnFailureSince)
	for event, matcher := range matchers {
		command := argv
		handler := agent.HookHandler{Type: "command", Timeout: d.Hook.Timeout.Seconds()}
		if event == agent.PreToolUse {
			handler.OnFailure = "block"
		}
		switch {
		case event == agent.PreToolUse && needsShell:
			command = []string{"/bin/sh", "-c", prelude + agent.FailClosed(proc.ShellQuote(argv...))}
		case event == agent.PreToolUse:
			command = append(slices.Clone(argv), hookclient.DenyFlag)
		case prelude != "":
			command = []string{"/bin/sh", "-c", prelude + "exec " + proc.ShellQuote(argv...)}
		}
		if command[0] == "/bin/sh" {
			d.OwnScripts = append(d.OwnScripts, command[2])
		}
		handler.Command = command[0]
		handler.Args = command[1:]
		group := agent.HookGroup{Matcher: matcher, Hooks: []agent.HookHandler{handler}}
		events.Set(event, append(configfile.Field[[]json.RawMessage](events, event), configfile.Encode(group)))
	}
	return events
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
		isOverruled := setting == "disableAllHooks" && decided
		if off == "" && setting != "" && !isOverruled {
			off = setting
			offIn = f.path
		}
		decided = decided || f.doc["disableAllHooks"] != nil
		// If claude dropped our settings, this file would have the last word.
		mayPrevail := mayBeDropped && f.scope != scopeFlag
		switchesOff := setting != "" || pluginOff(f.doc)
		isRefusedBelow := off != "" && len(hooks) > 0
		if mayPrevail && switchesOff && !isRefusedBelow {
			d.Report(agent.Disarmed(Name, f.path, cmp.Or(setting, "enabledPlugins")+" switches the guard's hook off, and agentrun cannot be sure to override that alongside settings of your own",
				"remove the setting, or move your --settings into a settings file"))
		}
	}
	d.Report(agent.RefuseRevival(Name, off, offIn, hooks)...)
	d.Report(dialect.Rewriters(hooks, s.Site.Dir, s.home)...)
}

// tools are the names under which claude's own tools reach a hook.
const tools = `Agent AskUserQuestion Bash CronCreate CronDelete CronList DeferredToolPlaceholder Edit EnterPlanMode EnterWorktree ExitPlanMode
	ExitWorktree Glob Grep LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit NotebookEdit NotebookRead PowerShell
	PushNotification Read ReadMcpResourceTool RemoteTrigger ReportFindings ScheduleWakeup SendMessage SendUserMessage Skill SlashCommand
	StructuredOutput TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TeamCreate TeamDelete TodoWrite ToolSearch
	WaitForMcpServers WebFetch WebSearch Workflow Write`

const (
	shellTool = "Bash"
	// Monitor can also watch without any command.
	otherShellTools = "Monitor PowerShell"
	// toolAliases are those of claude's own matchers.
	toolAliases = `Monitor=Bash Agent=Task TaskStop=KillShell TaskStop=KillBash
		TaskOutput=BashOutput TaskOutput=BashOutputTool TaskOutput=AgentOutput TaskOutput=AgentOutputTool`
)

// Answer implements [agent.Agent]. A rewrite comes with no decision, since "allow"
// would skip the user's permission prompt.
func (Agent) Answer(event string, r agent.Reply) []byte { return agent.EncodeReply(event, r, "") }

// Signs implements [agent.Agent].
func (Agent) Signs(transcript, _ string) agent.Signs {
	var signs agent.Signs
	for line := range strings.Lines(transcript) {
		event, _ := configfile.ParseObject([]byte(line))
		if configfile.Field[string](event, "subtype") == "init" {
			signs.Version = configfile.Field[string](event, "claude_code_version")
		}
		// This also lists what a permission rule refused, which stops the command no less.
		signs.Blocked = signs.Blocked || len(configfile.Field[[]configfile.Object](event, "permission_denials")) > 0
	}
	return signs
}

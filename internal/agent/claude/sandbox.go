package claude

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// longestSlug is the length from which claude cuts a project's folder name, and adds a hash.
const longestSlug = 200

// choices are the keys that claude saves in a project's settings when the user answers it.
const choices = "permissions enabledMcpjsonServers disabledMcpjsonServers enableAllProjectMcpServers outputStyle spinnerTipsEnabled prefersReducedMotion "

// projectFolder returns the name, or the glob, of the folder in which claude keeps its record of a project.
func projectFolder(dir string) string {
	slug := strings.Map(dashUnlessAlphanumeric, dir)
	if len(slug) > longestSlug {
		return "projects/" + slug[:longestSlug] + "*"
	}
	return "projects/" + slug + "/"
}

// readSandboxNeeds finds what a sandbox must know of claude.
func (s *setup) readSandboxNeeds() {
	own := projectFolder(s.Site.Dir)
	main := strings.TrimSuffix(projectFolder(gitrepo.Project(gitrepo.Root(s.Site.Dir))), "/")
	memory := main + "/memory"
	worktrees := main + "--claude-worktrees-*"
	profiles := filepath.Join(cmp.Or(s.Site.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.home, ".config")), "anthropic")
	s.Found.Folder = agent.Folder{
		Dir:      s.dir,
		Settings: strings.Fields("rules skills agents commands output-styles themes workflows keybindings.json" + agent.Scripts),
		Saved:    strings.Fields("settings.json settings.local.json"), Preferences: agent.Keys(Agent{}.Traits().Preferences),
		Loaded:      strings.Fields(".claude/settings.json .claude/settings.local.json .mcp.json"),
		Choices:     agent.Keys(choices + Agent{}.Traits().Preferences),
		Definitions: strings.Fields("skills agents commands"), Invokers: strings.Fields("Skill " + Agent{}.Traits().DelegatingTools),
		Fetched:   strings.Fields("plugins local cache statsig ide remote-settings.json policy-limits.json"),
		Logins:    []string{".credentials.json"},
		Shared:    []string{own, memory, worktrees, "history.jsonl"},
		Kept:      strings.Fields("file-history todos tasks plans agent-memory"),
		ToolsRead: []string{own, worktrees}, ToolsWrite: []string{memory, "shell-snapshots", "session-env", "rm-guard", "plans", "agent-memory", "plugins/data"},
		Profiles: cmp.Or(s.Site.Getenv("ANTHROPIC_CONFIG_DIR"), profiles),
	}
	s.Found.Mirror = agent.Mirror{
		Variable: "CLAUDE_CONFIG_DIR", File: s.statePath,
		Risky: strings.Fields("mcpServers allowedTools enabledMcpjsonServers enableAllProjectMcpServers env apiKeyHelper hooks"),
	}
	s.Found.Keys = strings.Fields("ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_OAUTH_REFRESH_TOKEN ANTHROPIC_CUSTOM_HEADERS " +
		"ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_AWS_API_KEY CLAUDE_CODE_CLIENT_KEY_PASSPHRASE " + agent.CloudKeys)
	if _, isOn := s.ownSandbox(); !isOn {
		return
	}
	s.Found.Chosen = agent.ChosenSandbox{IsOn: true, ClosesNetwork: true}
	for _, f := range s.inForce() {
		if s.usersOwn(f) {
			s.Found.Chosen.Hosts = append(s.Found.Chosen.Hosts, configfile.Field[[]string](f.doc, "sandbox", "network", "allowedDomains")...)
		}
	}
}

// ownSandbox returns the file that decides on claude's own sandbox, and whether it switches that on.
func (s *setup) ownSandbox() (_ settingsFile, isOn bool) {
	for _, f := range s.inForce() {
		if enabled := configfile.Field[configfile.Object](f.doc, "sandbox")["enabled"]; enabled != nil {
			return f, string(enabled) == "true"
		}
	}
	return settingsFile{}, false
}

var _ agent.ShellSandbox = Agent{}

// StartsSandbox is as in [agent.ShellSandbox].
func (Agent) StartsSandbox(argv []string) bool {
	return slices.ContainsFunc(argv, func(script string) bool {
		program, _, hasOptions := strings.Cut(script, " --")
		return hasOptions && !strings.Contains(program, " ") && filepath.Base(program) == agent.Bubblewrap
	})
}

// IsSandboxStep is as in [agent.ShellSandbox]. Each step runs the shell again. The model's text, which could name that too, comes only after an eval.
func (Agent) IsSandboxStep(script, shell string) bool {
	before, _, runsShell := strings.Cut(script, shell)
	return runsShell && !slices.Contains(strings.Fields(strings.ReplaceAll(before, "'", "")), "eval")
}

// composeToolShell has claude run its commands with less than it has itself.
func (s *setup) composeToolShell(d *agent.Draft, settings *settingsArgument) {
	const variable = "CLAUDE_CODE_SHELL"
	for _, f := range s.inForce() {
		d.OwnScripts = append(d.OwnScripts, loginCommands(f.doc)...)
	}
	for _, shell := range s.Found.Shells {
		link := d.ToolShells[filepath.Base(shell)]
		if link == "" {
			continue
		}
		d.SetEnv = append(d.SetEnv, variable+"="+link)
		if s.takesSettings() { // which beat those that the session can write
			settings.setIn("env", variable, link)
		}
		return
	}
}

// composeSandbox keeps claude's own sandbox where it can start inside ours. Elsewhere every command would fail in it.
func (s *setup) composeSandbox(d *agent.Draft, settings *settingsArgument) {
	if d.Confined {
		d.Report(diag.Problem{Check: diag.CheckSandbox, Level: diag.Note, Message: "the line for resuming that claude prints starts no sandbox, and so has no flag that skips permissions"})
	}
	f, isOn := s.ownSandbox()
	hasFileRules := slices.ContainsFunc(s.inForce(), func(f settingsFile) bool {
		rules := configfile.Field[configfile.Object](f.doc, "sandbox", "filesystem")
		return rules["denyRead"] != nil || rules["denyWrite"] != nil
	})
	refuse := func(why string) {
		d.Report(diag.Problem{
			Check: diag.CheckSandbox, Level: diag.Error, Path: f.path, Fix: "rely on claude's own: " + diag.Retry(Name, "--sandbox=off"),
			Message: "claude's own sandbox cannot start inside agentrun's here, " + why,
		})
	}
	switch {
	case !d.Confined || !isOn:
	case d.Nests && len(d.AllowedHosts) > 0 && s.takesSettings():
		network := configfile.Field[configfile.Object](settings.doc, "sandbox").Child("network")
		network.Set("allowedDomains", append(configfile.Field[[]string](network, "allowedDomains"), d.AllowedHosts...))
		settings.setIn("sandbox", "network", network)
	case d.Nests:
	case f.scope == scopeManaged || !s.takesSettings():
		refuse("and cannot be switched off, so every command would fail")
	case hasFileRules:
		refuse("so its rules for files would not bind its commands")
	default:
		settings.setIn("sandbox", "enabled", false)
		d.ReportOwnSandboxOff(Name, "")
	}
}

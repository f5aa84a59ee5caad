package codex

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
)

const (
	fullAccess = "danger-full-access"
	automatic  = "--approve-for-me"
	// databases is the folder, in a sandbox's private CODEX_HOME, of the databases that last.
	databases = "sqlite"
)

// sandboxMode returns the mode or the profile that the user has chosen for codex's own sandbox; "" for none.
func (s *setup) sandboxMode() string {
	switch {
	case s.line.Has(FullAccessFlag):
		return fullAccess
	case s.line.Has(automatic, "--full-auto"):
		return "workspace-write"
	}
	// A profile may be of a stronger layer than sandbox_mode, unless that is in the arguments.
	flags := FlagLayer(s.line)
	byFlag, _ := flags["sandbox_mode"].(string)
	if flags["default_permissions"] != nil {
		byFlag = ""
	}
	return cmp.Or(s.line.Last("--sandbox"), byFlag, strings.TrimPrefix(s.config.Permissions, ":"), s.config.SandboxMode)
}

// readSandboxNeeds finds what a sandbox must know of codex.
func (s *setup) readSandboxNeeds() {
	trust := func(dir string) []string { return []string{"projects", dir, "trust_level"} }
	root := gitrepo.Root(s.dir)
	s.Found.Folder = agent.Folder{
		Dir:         s.home,
		Settings:    strings.Fields("hooks.json rules skills prompts agents" + agent.Scripts),
		Saved:       strings.Fields("config.toml *.config.toml .env"),
		Preferences: append(agent.Keys(Agent{}.Traits().Preferences), trust(s.dir), trust(root), trust(gitrepo.Project(root))),
		Fetched:     strings.Fields("skills/.system plugins packages installation_id models_cache.json version.json .*_migration"),
		Logins:      strings.Fields("auth.json .credentials.json"),
		Shared:      strings.Fields("sessions/ archived_sessions history.jsonl session_index.jsonl"),
		Kept:        []string{databases, "memories"}, ToolsRead: []string{"tmp", "memories"},
		OpenTranscripts: "sessions",
	}
	_, provider := s.provider()
	s.Found.Keys = append(strings.Fields("CODEX_API_KEY OPENAI_API_KEY CODEX_ACCESS_TOKEN "+agent.CloudKeys), provider.variables("")...)
	if mode := s.sandboxMode(); mode != "" && mode != fullAccess {
		hasNetwork := mode == "workspace-write" && s.config.Workspace.HasNetwork
		// A profile is taken to be as strict as it can be.
		s.Found.Chosen = agent.ChosenSandbox{IsOn: true, IsReadOnly: !agent.InList("workspace-write workspace", mode), ClosesNetwork: !hasNetwork}
	}
}

// composeSandbox keeps the sandbox that the user has chosen, where it can start inside ours. Otherwise it switches codex's own off.
func (s *setup) composeSandbox(d *draft) {
	mode := s.sandboxMode()
	switch {
	case mode == fullAccess || slices.Contains(d.flags.Values("--disable"), "shell_tool"):
	case !d.Confined:
		// The user's settings may choose another way to sandbox, or define the profile.
		try, _ := slices.Concat(cmdline.Line{cmdline.Operand("sandbox")}, d.flags.Without(func(_ int, w cmdline.Word) bool {
			keys, _ := Override(w.Value())
			return w.Flag == "--config" && !agent.InList("features default_permissions permissions", keys[0])
		}), cmdline.Line{cmdline.Option("--"), cmdline.Operand("true")}).Render()
		d.OwnSandbox = &agent.OwnSandbox{Try: try}
	case d.Nests && d.OpensMore:
		d.add(setting("sandbox_workspace_write.network_access", true))
	case !d.Nests:
		s.switchSandboxOff(d, mode)
	}
}

func (s *setup) switchSandboxOff(d *draft, mode string) {
	// Each of these would beat our setting.
	if d.Line.Has(automatic) {
		d.add(setting("approval_policy", "on-request"), setting("approvals_reviewer", "auto_review"))
	}
	d.Line = d.Line.WithoutFlags("--sandbox", "--full-auto", automatic)
	d.take("default_permissions")
	d.add(setting("sandbox_mode", fullAccess))
	switch {
	case mode == "":
	case mode == "read-only":
		d.ReportOwnSandboxOff(Name, ", with the workspace read-only")
	case s.Found.Chosen.IsReadOnly:
		d.ReportOwnSandboxOff(Name, ", with the workspace read-only in the place of your permissions profile")
	default:
		d.ReportOwnSandboxOff(Name, "")
	}
}

// composeConfined adapts codex to agentrun's sandbox.
func (s *setup) composeConfined(d *draft) {
	if !d.Confined {
		return
	}
	// In a login shell the system's profile resets PATH, and the user's, which would mend it, is closed.
	d.add(setting("allow_login_shell", false))
	d.disable("shell_snapshot") // which only stands in for a login shell
	note := "codex's commands run in no login shell"
	if !d.Nests { // these would tell the model that there is no sandbox
		d.add(setting("include_permissions_instructions", false))
		note += ", and its own instructions on permissions are left out"
	}
	d.Report(diag.Problem{Check: diag.CheckSandbox, Level: diag.Note, Message: note})
	if d.HasPrivateFolder && s.config.SQLiteHome == "" {
		d.add(setting("sqlite_home", filepath.Join(s.home, databases)))
	}
	s.composeToolShell(d)
}

// composeToolShell has each command's shell start anew with less than codex has. A change to the
// command itself would keep the user's rules from matching it.
func (s *setup) composeToolShell(d *draft) {
	if link := d.ToolShells["bash"]; link != "" {
		script := `mapfile -d '' -s 1 arguments </proc/$$/cmdline; exec ` + proc.ShellQuote(link) + ` "${arguments[@]}"` + "\n"
		d.add(setting(setForCommands+"BASH_ENV", d.AddFile(agent.StartUpFolder+"/bash", []byte(script))))
	}
	if link := d.ToolShells["zsh"]; link != "" {
		script := `exec ` + proc.ShellQuote(link) + ` ${ZSH_EXECUTION_STRING+-c} ${ZSH_EXECUTION_STRING+"$ZSH_EXECUTION_STRING"}` + "\n"
		d.add(setting(setForCommands+"ZDOTDIR", filepath.Dir(d.AddFile(agent.StartUpFolder+"/.zshenv", []byte(script)))))
	}
}

package claude

import (
	"cmp"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
)

// setup is claude's arguments and configuration.
type setup struct {
	agent.Reading
	line cmdline.Line
	home string
	dir  string // the config folder
	// state is .claude.json, and project its entry for this project.
	statePath      string
	state, project configfile.Object
	folderTrusted  bool
	settings       []settingsFile // weakest first
	plugins        []installedPlugin
	choices        serverChoices
	// inline holds the --mcp-config values that go into files, by their text.
	inline map[string][]byte
}

// readConfiguration reads the arguments, the state and the settings.
func readConfiguration(site agent.Site) *setup {
	s := &setup{Reading: agent.Reading{Site: site}, line: cmdline.Parse(site.Args, Grammar), home: agent.HomeOf(site.Getenv)}
	s.Found.Headless = s.line.Has("--print", "--sdk-url") || !site.Terminal
	s.Found.DropsOutput = true
	s.Found.Converses = s.line.Last("--input-format") == "stream-json"

	dir, problems := agent.ConfigDir(site, "CLAUDE_CONFIG_DIR", ".claude")
	s.dir = dir
	s.Report(problems...)
	s.readState()
	s.readSettings()
	return s
}

// Read implements [agent.Agent].
func (Agent) Read(site agent.Site) agent.Setup {
	s := readConfiguration(site)
	s.findPlugins()
	hooks := s.otherHooks()
	s.SettleMCP(agent.HookOnServer(hooks))
	s.readServers()

	tools := s.line.Values("--tools")
	hasNoBuiltInTools := len(tools) > 0 && strings.Join(tools, "") == ""
	s.Found.NoTools = hasNoBuiltInTools && len(s.Found.Servers) == 0 && !s.line.Has("--await-initialize")
	s.Found.Needs = append(s.Found.Needs, s.providerVariables()...)
	s.Found.Needs = append(s.Found.Needs, s.commandVariables(hooks)...)
	s.Found.Strays = s.line.Strays()
	s.Found.Shells = s.shells()
	s.readConnection()
	s.Found.HasHooks = len(hooks) > 0
	s.Found.EndHooks = true // skills and subagents bring hooks too, in files that are not read here
	s.Found.Transcripts = filepath.Join(s.dir, "projects", strings.Map(dashUnlessAlphanumeric, site.Dir))
	skipsHistory, _ := s.variable(site.Getenv, "CLAUDE_CODE_SKIP_PROMPT_HISTORY")
	s.Found.NoTranscript = s.line.Has("--no-session-persistence") || agent.Truthy(skipsHistory)
	s.Found.StateDirs = []string{s.dir}
	s.Found.StateFiles = []string{s.statePath}
	s.readSandboxNeeds()
	s.Found.Settings = []string{s.statePath}
	for _, f := range s.inForce() {
		s.Found.Settings = append(s.Found.Settings, f.path)
	}
	s.Found.Resumes = Agent{}.Resumes(site.Args)
	return s
}

// shells returns the shell that claude chooses, or both of those that it may.
func (s *setup) shells() []string {
	chosen, _ := s.variable(s.Site.Getenv, "CLAUDE_CODE_SHELL")
	shell := cmp.Or(chosen, s.Site.Getenv("SHELL"))
	if agent.InList("bash zsh", filepath.Base(shell)) {
		return []string{shell}
	}
	return []string{"zsh", "bash"}
}

// dashUnlessAlphanumeric is how claude turns a project's path into a folder's name.
func dashUnlessAlphanumeric(r rune) rune {
	if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return r
	}
	return '-'
}

package codex

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// setup is codex's arguments and configuration.
type setup struct {
	agent.Reading
	line    cmdline.Line
	command []string
	home    string // CODEX_HOME
	dir     string // the working root, after --cd
	layers  []configLayer
	config  mergedConfig // the layers that codex reads, merged
	hooks   []agent.OtherHook
	// inputs is every file that was looked at, with its contents.
	inputs []byte
}

// Read implements [agent.Agent].
func (Agent) Read(site agent.Site) agent.Setup {
	s := &setup{Reading: agent.Reading{Site: site}, line: cmdline.Parse(site.Args, Grammar)}
	s.command, _ = subcommands(s.line)
	s.Found.Headless = len(s.command) > 0 && s.command[0] != "resume" && s.command[0] != "fork"
	s.Found.Converses = s.is("app-server", "mcp-server")
	s.dir = disk.Absolute(site.Dir, s.line.Last("--cd"))
	if physical, err := filepath.EvalSymlinks(s.dir); err == nil {
		s.dir = physical
	}

	home, problems := agent.ConfigDir(site, "CODEX_HOME", ".codex")
	s.home = home
	if len(problems) == 0 && site.Getenv("CODEX_HOME") != "" && !disk.Exists(home) {
		problems = []diag.Problem{{Check: diag.CheckConfigDir, Level: diag.Error, Path: home, Message: "CODEX_HOME does not exist, and codex will not create it", Fix: "create the folder, or unset CODEX_HOME"}}
	}
	s.Report(problems...)
	s.readLayers()
	s.SettleMCP(cmp.Or(agent.HookOnServer(s.hooks), s.pluginWithHooks()))
	s.readServers()

	id, provider := s.provider()
	s.Found.Needs = append(s.Found.Needs, provider.variables(id)...)
	for _, h := range s.hooks {
		s.Found.Needs = append(s.Found.Needs, h.Variables...)
	}
	s.Found.NoTranscript = s.line.Has("--ephemeral") || s.Found.Converses // there the client decides, for each thread
	s.Found.Strays = s.strays()
	s.Found.EndHooks = len(s.config.Notify) > 0 || s.pluginWithHooks() != "" ||
		slices.ContainsFunc(s.allHooks(), func(h agent.OtherHook) bool { return h.Event == agent.Stop || h.Event == "SessionEnd" })
	s.Found.HasHooks = s.Found.EndHooks || len(s.hooks) > 0
	if !s.Found.Converses {
		s.Found.Transcripts = filepath.Join(s.home, "sessions", time.Now().Format("2006/01/02"))
	}
	if !s.Found.Headless {
		// In a terminal codex calls no hook, and writes no transcript, before the first
		// prompt. The transcript of a codex that works elsewhere must not count.
		s.Found.TranscriptMark = `"cwd":` + string(configfile.Encode(s.dir))
	}
	s.Found.Shells = []string{cmp.Or(accountsShell(), site.Getenv("SHELL"))}
	s.Found.StateDirs = []string{s.home}
	for _, l := range s.layers {
		if l.read {
			s.Found.Settings = append(s.Found.Settings, l.path)
		}
	}
	s.Found.Resumes = Agent{}.Resumes(site.Args)
	s.readSandboxNeeds()
	if s.line.Has("--remote") {
		s.Report(diag.Problem{
			Check: diag.CheckSession, Level: diag.Error, Fix: "leave it out, and start that server with `agentrun codex app-server`",
			Message: "--remote runs the session in another codex process, where agentrun can neither guard it nor clean up after it",
		})
	}
	if s.line.Has("--cloud") {
		s.Report(diag.Problem{Check: diag.CheckSession, Level: diag.Note, Message: "--cloud runs the session's tools on another machine, outside agentrun's supervision"})
	}
	return s
}

// Resumes implements [agent.Agent].
func (Agent) Resumes(args []string) bool {
	command, _ := subcommands(cmdline.Parse(args, Grammar))
	return slices.Contains(command, "resume") || slices.Contains(command, "fork")
}

// strays adds a --sandbox with none of codex's modes to the unknown flags.
func (s *setup) strays() []cmdline.Stray {
	strays := s.line.Strays()
	for _, w := range s.line {
		if w.Flag == "--sandbox" && strings.HasPrefix(w.Raw[0], "--") && !agent.InList("read-only workspace-write danger-full-access", w.Value()) {
			strays = append(strays, cmdline.Stray{Flag: w.Flag, Typed: w.Raw[0]})
		}
	}
	return strays
}

// is reports whether the first subcommand is one of names.
func (s *setup) is(names ...string) bool {
	return len(s.command) > 0 && slices.Contains(names, s.command[0])
}

// pathSettings are the keys of codex's configuration that name a path.
type pathSettings struct {
	Instructions  string   `json:"model_instructions_file"`
	CompactPrompt string   `json:"experimental_compact_prompt_file"`
	Catalogue     string   `json:"model_catalog_json"`
	LogDir        string   `json:"log_dir"`
	SQLiteHome    string   `json:"sqlite_home"`
	Notify        []string `json:"notify"`
	Agents        map[string]struct {
		File string `json:"config_file"`
	} `json:"agents"`
	Skills struct {
		Config []struct{ Path string } `json:"config"`
	} `json:"skills"`
	Workspace struct {
		Roots []string `json:"writable_roots"`
	} `json:"sandbox_workspace_write"`
}

// Uses implements [agent.Setup].
func (s *setup) Uses() []agent.Use {
	own := agent.Use{What: "a part of codex's configuration"}
	uses := slices.Concat(
		s.Site.GivenUses(s.line, "--image --output-schema", agent.Loads),
		s.Site.GivenUses(s.line, "--cd --add-dir --output-last-message", agent.Writes),
		own.Each(s.home, "hooks.json AGENTS.md AGENTS.override.md rules skills prompts agents", agent.LoadsTree),
		own.Each(agent.HomeOf(s.Site.Getenv), ".agents/skills .agents/plugins", agent.LoadsTree),
		own.Each(s.dir, "AGENTS.md .agents/skills .codex/hooks.json .codex/rules", agent.LoadsTree),
		s.Site.HookUses(s.allHooks()),
	)
	for _, root := range s.pluginRoots() {
		uses = append(uses, own.At(root, agent.Loads))
	}
	for _, l := range s.layers {
		if l.read && l.doc != nil {
			uses = append(uses, own.At(l.path, agent.Loads))
			uses = append(uses, s.layerUses(l)...)
		}
	}
	return uses
}

func (s *setup) layerUses(l configLayer) []agent.Use {
	var paths pathSettings
	_ = json.Unmarshal(configfile.Encode(l.doc), &paths) // a key of another type names no path
	from := agent.Use{What: "a path in codex's configuration", Sources: []string{l.path}}
	uses := s.Site.ArgvUses(from, paths.Notify)
	dir := disk.Absolute(s.dir, filepath.Dir(l.path))
	add := func(how agent.UseKind, paths ...string) {
		for _, path := range paths {
			if path != "" {
				uses = append(uses, from.At(s.Site.Path(dir, path), how))
			}
		}
	}
	add(agent.Loads, paths.Instructions, paths.CompactPrompt, paths.Catalogue)
	add(agent.Writes, paths.LogDir, paths.SQLiteHome)
	add(agent.Writes, paths.Workspace.Roots...)
	for _, name := range agent.SortedKeys(paths.Agents) {
		add(agent.Loads, paths.Agents[name].File)
	}
	for _, skill := range paths.Skills.Config {
		add(agent.Loads, skill.Path)
	}
	return uses
}

package codex

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
)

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
		own.Each(s.home, "auth.json sessions history.jsonl", agent.Writes),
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

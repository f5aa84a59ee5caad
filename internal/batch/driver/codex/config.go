package codex

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
)

// config is what a batch needs to know of codex's configuration.
type config struct {
	Model     string              `toml:"model"` // "" if codex picks one
	Catalog   string              `toml:"model_catalog_json"`
	Provider  string              `toml:"model_provider"`
	Providers map[string]provider `toml:"model_providers"`
}

type provider struct {
	UsesLogin bool `toml:"requires_openai_auth"`
}

// configOf returns the user's configuration, as the batch's model and then the arguments change it.
func configOf(home, model string, line cmdline.Line) (c config) {
	if !line.Has("--ignore-user-config", "--oss", "--profile") {
		// Preflight reports a file that is broken.
		data, _ := configfile.Read(filepath.Join(home, "config.toml"), configfile.MaxSize)
		_ = toml.Unmarshal(data, &c)
	}
	c.Model = cmp.Or(model, c.Model)
	c.Catalog = disk.Absolute(home, cmp.Or(c.Catalog, "models_cache.json"))
	for key, setting := range map[string]*string{"model": &c.Model, "model_catalog_json": &c.Catalog, "model_provider": &c.Provider} {
		if value, isSet := codex.FlagLayer(line)[key].(string); isSet {
			*setting = value
		}
	}
	c.Model = cmp.Or(line.Last("--model"), c.Model)
	return c
}

// customProvider returns the model provider in use if the user has defined it.
// codex refuses any setting, retries included, for one that is built in.
func (c config) customProvider() string {
	_, isDefined := c.Providers[c.Provider]
	isBuiltIn := agent.InList("openai ollama lmstudio amazon-bedrock amazon-bedrock-runtime gcp", c.Provider)
	fitsInKey := !strings.ContainsAny(c.Provider, ". ")
	if !isDefined || isBuiltIn || !fitsInKey {
		return ""
	}
	return c.Provider
}

// catalogEntry is what a catalog says of one model.
type catalogEntry struct {
	Slug  string   `json:"slug"`
	Takes []string `json:"input_modalities"` // text and images, if absent
}

// readCatalog reads the user's own catalog of models, or else the one that codex has fetched for a login. It returns
// nothing for a file that is missing or broken. The models that are built in, or that no catalog has, all take pictures.
func (c config) readCatalog() []catalogEntry {
	data, _ := configfile.Read(c.Catalog, configfile.MaxSize)
	var catalog struct{ Models []catalogEntry }
	_ = json.Unmarshal(data, &catalog)
	return catalog.Models
}

// entryFor returns the entry whose slug is the longest prefix of a model's name, as codex does, or the zero entry.
func entryFor(catalog []catalogEntry, model string) (best catalogEntry) {
	for _, entry := range catalog {
		if strings.HasPrefix(model, entry.Slug) && len(entry.Slug) > len(best.Slug) {
			best = entry
		}
	}
	return best
}

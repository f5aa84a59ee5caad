package codex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

const (
	storeSetting = "cli_auth_credentials_store"
	// InMemory is the store of credentials that lasts only as long as the process.
	InMemory = "ephemeral"
)

// composeBatch makes app-server and exec alike for a batch, by giving each what only the other does by itself.
func (s *setup) composeBatch(d *draft) {
	if s.is("exec") {
		s.nameModel(d)
		return
	}
	if d.ForBatch.KeyVariable != "" {
		d.add(setting(storeSetting, InMemory))
	}
	hasReviewer := agent.InList("auto_review guardian_subagent", s.config.Reviewer)
	if !hasReviewer {
		d.add(setting("approval_policy", "never"))
	}
}

// ManagesCredentialStore reports whether the machine's policy may keep codex from holding a key only in memory.
func ManagesCredentialStore() bool {
	for _, name := range []string{"requirements.toml", "managed_config.toml"} {
		if text, _ := configfile.Read(filepath.Join(systemDir, name), configfile.MaxSize); bytes.Contains(text, []byte(storeSetting)) {
			return true
		}
	}
	return false
}

// nameModel puts the model into the arguments of exec, which does not say what it has picked.
func (s *setup) nameModel(d *draft) {
	d.ForBatch.Model = s.line.Last("--model")
	if d.ForBatch.Model != "" {
		return
	}
	d.ForBatch.Model = s.defaultModel(d)
	if d.ForBatch.Model == "" {
		d.Report(diag.Problem{Check: diag.CheckSession, Level: diag.Error, Fix: "give --model",
			Message: "with these arguments, codex does not say which model answers"})
		return
	}
	d.add(cmdline.Option("--model", d.ForBatch.Model))
}

// defaultModel returns the model that exec picks without --model, or "".
func (s *setup) defaultModel(d *draft) string {
	if s.line.Has("--oss") { // which ignores the model of the files
		byFlag, _ := FlagLayer(s.line)["model"].(string)
		if cmp.Or(s.line.Last("--local-provider"), s.config.LocalProvider) == "lmstudio" {
			return cmp.Or(byFlag, "openai/gpt-oss-20b")
		}
		return cmp.Or(byFlag, "gpt-oss:20b")
	}
	if s.config.Model != "" {
		return s.config.Model
	}
	if s.config.Catalog != "" || d.Credential.Kind == agent.Login {
		catalog, _ := configfile.Read(disk.Absolute(s.home, cmp.Or(s.config.Catalog, "models_cache.json")), configfile.MaxSize)
		if model := firstModel(catalog); model != "" {
			return model
		}
	}
	if id, _ := s.provider(); cloudOf(id) != (agent.Cloud{}) {
		return firstModel([]byte(d.Ask("debug", "models", "-c", "model_provider="+id)))
	}
	return firstModel([]byte(d.Ask("debug", "models", "--bundled")))
}

// firstModel returns the default of a catalog of models, or "".
func firstModel(text []byte) (slug string) {
	var catalog struct {
		Models []struct {
			Slug, Visibility string
			Priority         int
		}
	}
	_ = json.Unmarshal(text, &catalog)
	best := math.MaxInt
	for _, model := range catalog.Models {
		if model.Visibility == "list" && model.Priority < best {
			best = model.Priority
			slug = model.Slug
		}
	}
	return slug
}

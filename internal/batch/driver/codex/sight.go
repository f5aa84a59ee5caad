package codex

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// sightCheck returns a failure if pictures must not be sent to a model; "" is the one that codex picks.
// For a model that takes only text, codex puts a sentence in place of each picture and reports no error.
type sightCheck func(model string, pictures []driver.Attachment) *driver.Failure

// catalogEntry is what a catalog says of one model.
type catalogEntry struct {
	Slug     string   `json:"slug"`
	Priority int      `json:"priority"`         // the lowest is the default model
	Takes    []string `json:"input_modalities"` // text and images, if absent
}

// newSightCheck goes by the user's own catalog of models, or else by the one that codex has fetched
// for a login. The models that are built in all take pictures, and so do those that no catalog has.
func newSightCheck(home string, line cmdline.Line) sightCheck {
	// It is read at the first picture, by when codex has started, and so has fetched it.
	catalog := sync.OnceValue(func() []catalogEntry { return readCatalog(catalogPath(home, line)) })
	return func(model string, pictures []driver.Attachment) *driver.Failure {
		if len(pictures) == 0 {
			return nil
		}
		entry := entryFor(catalog(), model)
		if entry.Takes == nil || slices.Contains(entry.Takes, "image") {
			return nil
		}
		return &driver.Failure{Class: driver.BadInput,
			Message: fmt.Sprintf("the model %s takes no pictures, and codex would leave them out; choose another --model", cmp.Or(model, entry.Slug))}
	}
}

func catalogPath(home string, line cmdline.Line) string {
	if path, isSet := codex.FlagLayer(line)["model_catalog_json"].(string); isSet {
		return path
	}
	path := cmp.Or(userChoices(home, line).Catalog, "models_cache.json")
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

// readCatalog returns nothing for a file that is missing or broken.
func readCatalog(path string) []catalogEntry {
	data, _ := configfile.Read(path, configfile.MaxSize)
	var catalog struct{ Models []catalogEntry }
	_ = json.Unmarshal(data, &catalog)
	return catalog.Models
}

// entryFor returns the entry whose slug is the longest prefix of a model's name, as codex does, or the zero entry.
func entryFor(catalog []catalogEntry, model string) (best catalogEntry) {
	if model == "" && len(catalog) > 0 {
		return slices.MinFunc(catalog, func(a, b catalogEntry) int { return cmp.Compare(a.Priority, b.Priority) })
	}
	for _, entry := range catalog {
		if strings.HasPrefix(model, entry.Slug) && len(entry.Slug) > len(best.Slug) {
			best = entry
		}
	}
	return best
}

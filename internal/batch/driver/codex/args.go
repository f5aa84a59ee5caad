package codex

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

func (Driver) MapPaths(args []string, change func(string, driver.PathUse) string) []string {
	const read = "model_instructions_file experimental_instructions_file experimental_compact_prompt_file model_catalog_json config_file"
	line := cmdline.Parse(args, codex.Grammar)
	for i, w := range line {
		values := slices.Clone(w.Values)
		for j, value := range values {
			switch w.Flag {
			case "--image":
				paths := strings.Split(value, ",")
				for k, path := range paths {
					paths[k] = change(path, driver.Content)
				}
				values[j] = strings.Join(paths, ",")
			case "--cd", "--add-dir", "--output-last-message":
				values[j] = change(value, driver.Place)
			case "--config":
				keys, setTo := codex.Override(value)
				if path, ok := setTo.(string); ok && path != "" && agent.InList(read, keys[len(keys)-1]) {
					key, _, _ := strings.Cut(value, "=")
					values[j] = key + "=" + quote(change(path, driver.Content))
				}
			}
		}
		if !slices.Equal(values, w.Values) {
			line[i] = w.WithValues(values...)
		}
	}
	changed, _ := line.Render()
	return changed
}

// modelOf returns the model that the arguments or the user's configuration name, or "".
func modelOf(asked, home string, line cmdline.Line) string {
	if name := line.Last("--model"); name != "" {
		return name
	}
	if name, ok := codex.FlagLayer(line)["model"].(string); ok {
		return name
	}
	if asked != "" {
		return asked
	}
	return userChoices(home, line).Model
}

// quote writes a string in a form that is both JSON and TOML.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

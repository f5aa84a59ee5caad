package codex

import (
	"encoding/json"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

func (Driver) MapPaths(args []string, change func(string, driver.PathUse) string) []string {
	const read = "model_instructions_file experimental_instructions_file experimental_compact_prompt_file model_catalog_json config_file"
	return driver.MapValues(cmdline.Parse(args, codex.Grammar), func(flag, value string) string {
		switch flag {
		case "--image":
			paths := strings.Split(value, ",")
			for i, path := range paths {
				paths[i] = change(path, driver.Content)
			}
			return strings.Join(paths, ",")
		case "--cd", "--add-dir", "--output-last-message":
			return change(value, driver.Place)
		case "--config":
			keys, setTo := codex.Override(value)
			if path, _ := setTo.(string); path != "" && agent.InList(read, keys[len(keys)-1]) {
				key, _, _ := strings.Cut(value, "=")
				return key + "=" + quote(change(path, driver.Content))
			}
		}
		return value
	})
}

// quote writes a string in a form that is both JSON and TOML.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

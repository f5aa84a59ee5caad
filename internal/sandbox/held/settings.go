package held

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentrun/agentrun/internal/agent/configfile"
)

// MergeJSON joins two changes of base, key by key. Where both have changed one value, the inner wins.
// nil is a value that is not there.
func MergeJSON(base, outer, inner json.RawMessage) json.RawMessage {
	if SameJSON(base, inner) {
		return outer
	}
	var was, outers, inners map[string]json.RawMessage
	_ = json.Unmarshal(base, &was)
	if SameJSON(base, outer) || json.Unmarshal(outer, &outers) != nil || json.Unmarshal(inner, &inners) != nil {
		return inner
	}
	merged := map[string]json.RawMessage{}
	for _, side := range []map[string]json.RawMessage{outers, inners} {
		for key := range side {
			if value := MergeJSON(was[key], outers[key], inners[key]); value != nil {
				merged[key] = value
			}
		}
	}
	return configfile.Encode(merged)
}

// SameJSON reports whether two values are the same, however they are laid out.
func SameJSON(a, b json.RawMessage) bool {
	var x, y any
	_ = json.Unmarshal(a, &x)
	_ = json.Unmarshal(b, &y)
	return (a == nil) == (b == nil) && reflect.DeepEqual(x, y)
}

// onlyPreferencesDiffer reports whether two versions of a settings file differ in nothing but
// the preferences, each of which is a key with the keys that lead to it.
func onlyPreferencesDiffer(path string, a, b Version, preferences [][]string) bool {
	decode := map[string]func([]byte, any) error{".json": json.Unmarshal, ".toml": toml.Unmarshal}[filepath.Ext(path)]
	if decode == nil || !b.isFile() {
		return false
	}
	var settings [2]map[string]any
	for i, v := range []Version{a, b} {
		if len(v.Data) > 0 && decode(v.Data, &settings[i]) != nil {
			return false
		}
		settings[i] = without(settings[i], preferences)
	}
	return reflect.DeepEqual(settings[0], settings[1])
}

// without returns settings less the keys, and less the tables that are then empty.
func without(settings map[string]any, keys [][]string) map[string]any {
	rest := map[string]any{}
	for name, value := range settings {
		var below [][]string
		for _, key := range keys {
			if key[0] == name {
				below = append(below, key[1:])
			}
		}
		if slices.ContainsFunc(below, func(key []string) bool { return len(key) == 0 }) {
			continue
		}
		table, isTable := value.(map[string]any)
		if !isTable || below == nil {
			rest[name] = value
		} else if table = without(table, below); len(table) > 0 {
			rest[name] = table
		}
	}
	return rest
}

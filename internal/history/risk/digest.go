package risk

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

const maxFile = 16 << 20

// digest sums up those parts of a file that bear on what runs; "" if there are none.
func digest(path, does string) string {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		target, _ := os.Readlink(path)
		return target
	}
	data, err := disk.ReadLimited(path, maxFile)
	if err != nil {
		return fmt.Sprint(info.Mode(), info.Size(), info.ModTime().UnixNano())
	}
	switch does {
	case gitConfig:
		data = routineGitLines().ReplaceAll(data, nil)
	case nestedConfig:
		data = routineGitLines().ReplaceAll(data, nil)
		data = freshGitLines().ReplaceAll(data, nil)
	case agentSettings:
		data = withoutPreferences(path, data)
	default:
		if does == gitHook && isHuskysOwn(path, data) {
			return ""
		}
		data = fmt.Append(data, info.Mode()&0o111)
	}
	if len(data) == 0 {
		return ""
	}
	return state.Key(string(data))
}

// routineGitLines matches what git writes when a branch begins to follow another, and what husky does when it is installed.
var routineGitLines = sync.OnceValue(func() *regexp.Regexp {
	const section = `\[branch "[^"\\\n]*"\]`
	const keys = `remote|pushRemote|merge|rebase|vscode-merge-base|gh-merge-base`
	return regexp.MustCompile(`(?m)^(` + section + `|\t(` + keys + `) = [^\\\n]*|\thooksPath = \.husky(/_)?)\n`)
})

// huskyDigests begin the SHA-256 of each file that husky 8.0.3 to 9.1.7 installs in .husky/_. Those only run the project's own hooks.
const huskyDigests = `06066ea99512f392fa7cb8fd21eb0ed1 21122903fca7209a13c991e5be687806 34fe496008be71d8fdd446b2cce81e4b 548990e1c11285694096184993d907b2
	684888c0ebb17f374298b65ee2807526 70200b200ca709b0622784f93839a5b2 ac0574d1de5337c5d034f8ea867d42b2 ae3413a8fe2b39372de48bdc9691f420
	c029a943acea5d6e2ddbaa271a1fb22c c1641b48a19909e308e8f203af9e9459 ce73c58739f81ba56686a0be0d956abc e3b0c44298fc1c149afbf4c8996fb924`

func isHuskysOwn(path string, data []byte) bool {
	return strings.HasSuffix(filepath.Dir(path), "/.husky/_") && strings.Contains(huskyDigests, state.Key(string(data)))
}

// freshGitLines matches what `git init` and `git clone` write, and the name under which to commit.
var freshGitLines = sync.OnceValue(func() *regexp.Regexp {
	const section = `\[(core|user|remote "[\w.-]*")\]`
	const keys = `repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|url|fetch|name|email`
	return regexp.MustCompile(`(?m)^(` + section + `|\t(` + keys + `) = .*)\n`)
})

// withoutPreferences leaves out of an agent's settings what it writes in ordinary use, such as the chosen model.
func withoutPreferences(path string, data []byte) []byte {
	decode := json.Unmarshal
	if filepath.Ext(path) == ".toml" {
		decode = toml.Unmarshal
	}
	var settings map[string]any
	if decode(data, &settings) != nil {
		return data
	}
	isStateFile := slices.ContainsFunc(registry.All(), func(a agent.Agent) bool {
		return a.Traits().StateFile != "" && strings.HasSuffix(path, a.Traits().StateFile)
	})
	if isStateFile {
		settings = serversIn(settings)
	} else {
		maps.DeleteFunc(settings, func(key string, _ any) bool { return isPreference(key) })
	}
	if len(settings) == 0 {
		return nil
	}
	return fmt.Append(nil, settings) // fmt sorts the keys
}

func isPreference(key string) bool {
	return slices.ContainsFunc(registry.All(), func(a agent.Agent) bool { return agent.InList(a.Traits().Preferences, key) })
}

// serversIn returns only the MCP servers that a document declares, at any depth.
func serversIn(document map[string]any) map[string]any {
	servers := map[string]any{}
	for key, value := range document {
		inner, _ := value.(map[string]any)
		if key != "mcpServers" {
			inner = serversIn(inner)
		}
		if len(inner) > 0 {
			servers[key] = inner
		}
	}
	return servers
}

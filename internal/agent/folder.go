package agent

import (
	"encoding/json"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/configfile"
)

// Folder says what is in an agent's own folder, so that a sandbox can give it a private one with
// just that. Each list has names or globs, from Dir on. One that ends in a slash is made if it is missing.
type Folder struct {
	Dir string
	// Settings say what the agent runs or obeys. Tools can read them, and changes to them are held back.
	Settings []string
	// Saved are the settings that the agent itself rewrites. They may hold keys, so tools cannot read them.
	Saved []string
	// Preferences are the keys in those that run nothing, each after the keys that lead to it.
	Preferences [][]string
	// Loaded are the files in a project that it may load again while it runs. Choices are the keys that it saves there, which run nothing.
	Loaded  []string
	Choices [][]string
	// Definitions name the folders, here and in a project, of Markdown files that can bring hooks and servers. Invokers are the tools that start those.
	Definitions, Invokers []string
	// Fetched is what the agent installs or caches by itself. Changes to it end with the session.
	Fetched []string
	// Logins are renewed inside and outside.
	Logins []string
	// Shared is the agent's record of its work, which it also needs outside.
	Shared []string
	// Kept is what it needs again only in this project's sandbox.
	Kept []string
	// ToolsRead and ToolsWrite are what else tools need in the folder.
	ToolsRead, ToolsWrite []string
	// OpenTranscripts is a folder with the transcripts of all projects. A hook may read those that the agent has open.
	OpenTranscripts string
	// Profiles is another folder with logins, in which the agent locks and renews them; "" if there is none.
	Profiles string
}

// Scripts are the names under which people keep their own hooks and imports in an agent's folder.
const Scripts = " hooks scripts bin *.md *.sh *.py *.js *.mjs *.ts"

// Keys returns each of the space-separated keys as a path of one.
func Keys(list string) (keys [][]string) {
	for key := range strings.FieldsSeq(list) {
		keys = append(keys, []string{key})
	}
	return keys
}

// ChosenSandbox is what the user has asked of the agent's own sandbox.
type ChosenSandbox struct {
	IsOn, IsReadOnly, ClosesNetwork bool
	// Hosts are those that it lets commands reach.
	Hosts []string
}

// FilesOf returns the paths that a call of one of the agent's own file tools names, and whether it writes them.
func (t Traits) FilesOf(tool string, input json.RawMessage) (paths []string, writes bool) {
	if !InList(t.Tools, tool) {
		return nil, false
	}
	fields, _ := configfile.ParseObject(input)
	for _, key := range []string{"file_path", "notebook_path", "path", "filePath"} {
		if path := configfile.Field[string](fields, key); path != "" {
			paths = append(paths, path)
		}
	}
	writes = InList(t.WritingTools, tool)
	if !writes {
		return paths, false
	}
	for line := range strings.Lines(configfile.Field[string](fields, "command")) { // a patch
		if header, path, ok := strings.Cut(strings.TrimSpace(line), ": "); ok && strings.HasPrefix(header, "*** ") {
			paths = append(paths, strings.TrimSpace(path))
		}
	}
	return paths, true
}

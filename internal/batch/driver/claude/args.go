package claude

import (
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/claude"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/environ"
)

func (Driver) MapPaths(args []string, change func(string, driver.PathUse) string) []string {
	const (
		read   = "--system-prompt-file --append-system-prompt-file --append-subagent-system-prompt-file --settings --mcp-config --agents --plugin-dir"
		places = "--add-dir --debug-file"
	)
	return driver.MapValues(cmdline.Parse(args, claude.Grammar), func(flag, value string) string {
		switch {
		case value == "", strings.HasPrefix(strings.TrimSpace(value), "{"): // some take JSON in place of a file
		case agent.InList(places, flag):
			return change(value, driver.Place)
		case agent.InList(read, flag):
			return change(value, driver.Content)
		}
		return value
	})
}

// minCached is the fewest bytes of a prompt's start that are worth moving to where they are cached.
const minCached = 200

// cachedLead returns the part of the prompts' shared start that goes into the system
// prompt: up to its last paragraph or line, if that is short and so introduces the item.
func cachedLead(shared string) string {
	for _, gap := range []string{"\n\n", "\n"} {
		if at := strings.LastIndex(shared, gap); at >= minCached && len(shared)-at < minCached {
			return shared[:at+len(gap)]
		}
	}
	if len(shared) < minCached {
		return ""
	}
	return shared
}

// steadyPrefix returns the variable that leaves out the first block of claude's system
// prompt, which has a digest of the item and so would make each request begin
// differently. A login needs that block, by which its use is counted, and keeps it.
func steadyPrefix(s driver.Setup) []string {
	const name = "CLAUDE_CODE_ATTRIBUTION_HEADER"
	keyPays := !s.NoKeys && environ.Get(s.Env, "ANTHROPIC_API_KEY") != "" && environ.Get(s.Env, "ANTHROPIC_AUTH_TOKEN") == ""
	if !keyPays || environ.Get(s.Env, name) != "" {
		return nil
	}
	return []string{name + "=0"}
}

// appendedText returns what the user's own arguments add to the system prompt.
func appendedText(line cmdline.Line) string {
	if path := line.Last("--append-system-prompt-file"); path != "" {
		text, _ := configfile.Read(path, driver.MaxArgumentFile) // the batch has read it for the key
		return string(text)
	}
	return line.Last("--append-system-prompt")
}

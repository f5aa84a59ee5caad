package toolmatch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
)

// builtIn returns the names under which the agents' own tools reach a hook.
func builtIn() []string {
	var names []string
	for _, a := range registry.All() {
		names = append(names, strings.Fields(a.Traits().Tools)...)
	}
	return names
}

const matchesNothing = "matches no tool that agentrun knows, so the hook would not run for it"

// Doubt says what is wrong with a pattern, as the end of a sentence that begins
// with "which", and how to mend it. Both are empty for a sound pattern.
func Doubt(pattern string) (doubt, fix string) {
	if isList(pattern) {
		for _, entry := range entries(pattern) {
			if !matchesBuiltIn(entry) && !mayBeMCPName(entry) {
				return strings.Replace(matchesNothing, "for it", "for "+entry, 1), suggest(entry)
			}
		}
		return "", ""
	}
	if _, err := compile(pattern); err != nil && !isGlob(pattern) {
		return "is no regular expression, so the hook runs for every tool", "correct it: " + err.Error()
	}
	if !matchesBuiltIn(pattern) && !mayMatchMCP(pattern) {
		return matchesNothing, suggest(strings.TrimLeft(strings.Trim(pattern, "^$()"), ".*"))
	}
	// In (Edit|write), one half is dead.
	if alternatives := strings.Trim(pattern, "^$()"); isList(alternatives) {
		for _, entry := range entries(alternatives) {
			if !matchesBuiltIn(entry) && likeliest(entry) != "" {
				return strings.Replace(matchesNothing, "for it", "for "+entry, 1), suggest(entry)
			}
		}
	}
	return "", ""
}

func matchesBuiltIn(pattern string) bool {
	return slices.ContainsFunc(builtIn(), func(tool string) bool { return Wants([]string{pattern}, tool) })
}

// mayBeMCPName reports whether a name or glob could be that of an MCP tool: mcp__SERVER__TOOL.
func mayBeMCPName(entry string) bool {
	head, _, isGlob := strings.Cut(entry, "*")
	rest, prefixed := strings.CutPrefix(head, mcpPrefix)
	if isGlob {
		return prefixed || strings.HasPrefix(mcpPrefix, head)
	}
	_, tool, _ := strings.Cut(rest, "__")
	return prefixed && tool != ""
}

// mayMatchMCP reports whether a regular expression seems to be meant for MCP
// tools, whose names cannot be known before their servers start.
func mayMatchMCP(pattern string) bool {
	start := strings.TrimPrefix(strings.TrimLeft(pattern, "^("), ".*")
	word := firstWord(start)
	switch {
	case strings.HasPrefix(word, "mcp_") && word != "mcp_" && !strings.HasPrefix(word, mcpPrefix):
		return false
	case strings.HasPrefix(word, mcpPrefix) && start == word+"$":
		return mayBeMCPName(word)
	case strings.Contains(pattern, "mcp"), word == "":
		return true
	case strings.HasPrefix(pattern, "^") && !strings.HasPrefix(pattern, "^.*"):
		return false
	}
	// It may match inside a name, unless its first word shows that a built-in tool was meant.
	return likeliest(word) == ""
}

func firstWord(text string) string { return text[:len(text)-len(strings.TrimLeft(text, nameBytes))] }

// likeliest returns the built-in tool that word is another spelling of; "" if none.
func likeliest(word string) string {
	for _, a := range registry.All() {
		if traits := a.Traits(); agent.InList(traits.ShellToolMisnomers, strings.ToLower(word)) {
			return traits.ShellTool
		}
	}
	for _, tool := range builtIn() {
		if strings.EqualFold(tool, word) || hasSameLetters(tool, word) {
			return tool
		}
	}
	return ""
}

// hasSameLetters recognises a name with its letters out of order, as Bsah.
func hasSameLetters(name, word string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(word))))
}

func suggest(text string) string {
	switch tool := likeliest(firstWord(text)); {
	case tool != "":
		return `a pattern sees only the tool's name, and case matters: write "` + tool + `"`
	case strings.HasPrefix(text, mcpPrefix):
		return `for all the tools of that server, write "` + strings.TrimRight(text, "_") + `__.*"`
	}
	return fmt.Sprintf(`name a tool such as %q or "mcp__SERVER__.*", or several with | between them`, registry.Default().Traits().ShellTool)
}

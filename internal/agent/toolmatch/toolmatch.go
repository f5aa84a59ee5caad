// Package toolmatch decides which tools a hook's patterns stand for. A pattern is
// a matcher of Claude Code's, or a glob.
package toolmatch

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
)

const (
	mcpPrefix = "mcp__"
	nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
)

// Wants reports whether any of patterns covers tool. No patterns cover every tool.
func Wants(patterns []string, tool string) bool {
	names := []string{tool}
	for _, a := range registry.All() {
		for pair := range strings.FieldsSeq(a.Traits().ToolAliases) {
			if alias, ok := strings.CutPrefix(pair, tool+"="); ok {
				names = append(names, alias)
			}
		}
	}
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
	})
}

// isList reports whether a pattern is only names and globs, with | or commas between them.
func isList(pattern string) bool { return strings.Trim(pattern, nameBytes+"*|, ") == "" }

func entries(pattern string) []string {
	return strings.FieldsFunc(pattern, func(r rune) bool { return r == '|' || r == ',' || r == ' ' })
}

func matches(pattern, name string) bool {
	if strings.HasPrefix(name, mcpPrefix) && strings.Contains(pattern+name, "-") && !strings.Contains(pattern, "[") {
		// An agent may spell the server my-db as my_db.
		pattern = strings.ReplaceAll(pattern, "-", "_")
		name = strings.ReplaceAll(name, "-", "_")
	}
	if strings.TrimSpace(pattern) == "" {
		return true
	}
	for _, entry := range entries(pattern) {
		if matched, _ := path.Match(strings.ReplaceAll(entry, ".*", "*"), name); matched && !strings.Contains(pattern, "(") {
			return true
		}
	}
	if isList(pattern) {
		return false
	}
	// A pattern that cannot be tried must not switch a guard off.
	re, err := compile(pattern)
	if err != nil {
		return !isGlob(pattern)
	}
	matched, err := re.MatchString(name)
	return matched || err != nil
}

// isGlob recognises such globs as *_[a-z], which are no regular expressions.
func isGlob(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err == nil && !strings.ContainsAny(pattern, "()")
}

// compile reads a regular expression as JavaScript does, which has lookaheads.
func compile(pattern string) (*regexp2.Regexp, error) {
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err == nil {
		re.MatchTimeout = time.Second
	}
	return re, err
}

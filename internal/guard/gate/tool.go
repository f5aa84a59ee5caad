package gate

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// MaxInput is the size of the largest tool input that is read. An update with a
// larger one is gated.
const MaxInput = 4 << 20

// Tool returns the gated action that a call of an MCP tool would perform: a
// task's name, the tool's own if r.Tools has it, or [Unknown].
func (r Rules) Tool(name string, input json.RawMessage) (action string, gated bool) {
	rest, isMCP := strings.CutPrefix(name, "mcp__")
	_, tool, _ := strings.Cut(rest, "__")
	for _, glob := range r.Tools {
		whole, _ := path.Match(glob, name)
		if short, _ := path.Match(glob, tool); whole || (short && isMCP) {
			return name, true
		}
	}
	if isMCP {
		action = toolAction(words(tool), input)
	}
	return action, action != ""
}

// words splits snake_case, kebab-case and camelCase.
func words(name string) []string {
	var b strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			b.WriteByte(' ')
		}
		b.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(b.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

func toolAction(words []string, input json.RawMessage) string {
	// In GitLab's tools, "merge request" is a noun.
	name := strings.NewReplacer(" merge request ", " mr ", " merge requests ", " mr ").Replace(" " + strings.Join(words, " ") + " ")
	words = strings.Fields(name)
	has := func(wanted ...string) bool { return hasAny(words, wanted...) }
	// The first verb decides: get_merge_status reads, and merge_and_get_status does not.
	for _, word := range words {
		if slices.Contains([]string{"get", "list", "search", "read", "view", "show", "fetch", "find", "check", "is", "can", "download"}, word) {
			return ""
		}
		if gated, _ := Task(word); gated && word != review {
			break
		}
	}
	switch {
	case has("browser", "page", "tab", "tabs", "window", "connection", "notification", "notifications"):
		return "" // closing one of these finishes no work
	case has(merge, "automerge") || (has("accept") && has("mr", "pr", "pull")):
		return merge
	case has(closing):
		return closing
	case has(complete):
		return complete
	case has(push):
		return push
	case has("approve"):
		return review
	case has("comment", "comments", "note", "lock", "unlock", "read", "list", "status") && !has("update", "set"):
		return ""
	case has(review, "reviews") && !has("comment", "comments"):
		return review
	case has("update", "edit", "write", "set", "patch", "transition", "save", "modify", "change", "manage"):
		return inputAction(input)
	}
	return ""
}

func isStateKey(key string) bool {
	return slices.Contains([]string{"state", "stateevent", "status", "newstate", "newstatus", "action", "method"}, strings.Join(words(key), ""))
}

// stateAction is the action of setting an issue's or a change's state.
func stateAction(state string) string {
	switch strings.ToLower(state) {
	case "closed", closing:
		return closing
	case "merged", merge:
		return merge
	case "done", complete, "completed", "resolved":
		return complete
	}
	if !text.Known(state) {
		return Unknown
	}
	return ""
}

// inputAction looks for a change of state in a JSON object and in the objects directly in it.
func inputAction(input json.RawMessage) string {
	var fields map[string]json.RawMessage
	if len(input) > MaxInput || (len(input) > 0 && json.Unmarshal(input, &fields) != nil) {
		return Unknown
	}
	action := fieldsAction(fields)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		var inner map[string]json.RawMessage
		if action == "" && json.Unmarshal(fields[key], &inner) == nil {
			action = fieldsAction(inner)
		}
	}
	return action
}

func fieldsAction(fields map[string]json.RawMessage) string {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		var state string
		if isStateKey(key) && json.Unmarshal(fields[key], &state) == nil && stateAction(state) != "" {
			return stateAction(state)
		}
	}
	return ""
}

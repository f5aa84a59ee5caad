package agent

import "strings"

// Signs is what the output of a Rehearsal shows.
type Signs struct {
	// Version is that of the agent that ran; "" if it did not say.
	Version string
	// Blocked says that a hook, anyone's, refused a tool call.
	Blocked bool
}

func (claude) Signs(transcript, _ string) Signs {
	var signs Signs
	for line := range strings.Lines(transcript) {
		event, _ := parseObject([]byte(line))
		if field[string](event, "subtype") == "init" {
			signs.Version = field[string](event, "claude_code_version")
		}
		// This also lists what a permission rule refused, which stops the command no less.
		signs.Blocked = signs.Blocked || len(field[[]object](event, "permission_denials")) > 0
	}
	return signs
}

func (codex) Signs(transcript, userAgent string) Signs {
	_, rest, _ := strings.Cut(userAgent, "/") // codex_exec/0.1.2 (...)
	version, _, _ := strings.Cut(rest, " ")
	return Signs{Version: version, Blocked: strings.Contains(transcript, "blocked by PreToolUse hook")}
}

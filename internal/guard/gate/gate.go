// Package gate tells which tool calls review, merge, close, complete or push:
// the actions that a contaminated workspace holds back.
//
// It reads commands as text, so it does not see what a compiled program
// or an alias from a configuration file does.
package gate

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// The gated tasks.
const (
	merge    = "merge"
	review   = "review"
	closing  = "close"
	complete = "complete"
	push     = "push"
)

// Unknown is the action of a call that may be gated and cannot be worked out.
const Unknown = "unknown action"

// Task reports whether the named task is gated, and whether it is a task at all.
func Task(name string) (gated, known bool) {
	switch name {
	case merge, review, closing, complete, push:
		return true, true
	case "comment", "lock":
		return false, true
	}
	return false, false
}

// Rules are the user's additions to what is gated.
type Rules struct {
	// Commands are the first words of commands, such as "make release".
	Commands []string
	// Tools are globs over the names of MCP tools.
	Tools []string
}

// Command returns the first gated action that a shell command would perform:
// a task's name, one of r.Commands, or [Unknown]. readFile may be nil.
func (r Rules) Command(command, dir string, readFile func(string) ([]byte, error)) (action string, gated bool) {
	note := func(found string) {
		if found != "" && (action == "" || action == Unknown) {
			action = found
		}
	}
	suspect := func(source string) {
		if mentionsAction(source) {
			note(Unknown)
		}
	}
	err := shell.Evaluate(command, shell.Config{
		Dir: dir, ReadFile: readFile, Coarse: true, Opaque: suspect, Unparsed: suspect,
		Exec: func(c *shell.Call) (shell.Output, bool) {
			args := shell.Texts(c.Args)
			note(r.listed(c, args))
			switch c.Name {
			case "git":
				note(git(c, args))
			case "git-push", "git-send-pack":
				note(push)
			case "gh", "glab", "tea":
				note(forge(c, args))
			case "hub":
				note(git(c, args))
				note(forge(c, args))
			}
			return shell.Output{}, false
		},
	})
	if err != nil {
		note(Unknown)
	}
	return action, action != ""
}

// mentionsAction reports whether text that cannot be evaluated has the words of a gated command.
func mentionsAction(source string) bool {
	words := strings.FieldsFunc(strings.ToLower(source), func(r rune) bool { return r < 'a' || r > 'z' })
	pushes := hasAny(words, "git") && hasAny(words, push)
	usesForge := hasAny(words, "gh", "glab", "tea") && hasAny(words, merge, review, closing, "approve")
	return pushes || usesForge
}

func hasAny(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(wanted, w) })
}

// listed returns the user's rule that a call matches. Options may come between its words.
func (r Rules) listed(c *shell.Call, args []string) string {
	for _, rule := range r.Commands {
		words := strings.Fields(rule)
		if len(words) == 0 || words[0][strings.LastIndex(words[0], "/")+1:] != c.Name {
			continue
		}
		words = words[1:]
		afterOption := false
		for _, arg := range args {
			option := strings.HasPrefix(arg, "-")
			mayBeSetting := option || afterOption || strings.Contains(arg, "=")
			if len(words) > 0 && arg == words[0] {
				words = words[1:]
			} else if !mayBeSetting && text.Known(arg) {
				break
			}
			afterOption = option
		}
		if len(words) == 0 {
			return rule
		}
	}
	return ""
}

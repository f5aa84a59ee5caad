package options

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/diag"
)

// UsageError is every command's OnUsageError.
func UsageError(c *cli.Context, err error, _ bool) error {
	text := err.Error()
	hint := "see `" + strings.TrimSpace(c.Command.HelpName) + " --help`"
	if name, ok := strings.CutPrefix(text, "flag provided but not defined: -"); ok {
		text = "unknown option " + dashed(name)
		hint = "agentrun's options come before the agent's name, and the agent's own after it; " + hint
		nearest := cli.SuggestFlag(c.Command.Flags, name, true)
		if len(name) > 2 && len(nearest) > 4 && nearest[2:4] == name[:2] {
			hint = fmt.Sprintf("did you mean %s? Otherwise, %s", nearest, hint)
		}
	} else if name, ok := strings.CutPrefix(text, "flag needs an argument: -"); ok {
		text = dashed(name) + " needs a value"
	}
	return diag.Errorf(hint, "%s", text)
}

func dashed(name string) string { return "--"[:min(len(name), 2)] + name }

// Misuse refuses a command that was given the wrong arguments.
func Misuse(c *cli.Context, format string, args ...any) error {
	return diag.Errorf("usage: "+c.Command.HelpName+" "+c.Command.ArgsUsage, format, args...)
}

// NameAgents fills in the agents' names in a text of the help. {agent} and {other} are the
// first and the last agent. With " -1" each is followed by its argument for a single turn.
// {a|b}, {a, b}, {a and b} and {a or b} list them all.
func NameAgents(text string) string {
	all := registry.All()
	first := all[0]
	last := all[len(all)-1]
	return strings.NewReplacer(
		"{agent}", first.Name(), "{agent -1}", first.Name()+" "+first.Traits().OneTurn,
		"{other}", last.Name(), "{other -1}", last.Name()+" "+last.Traits().OneTurn,
		"{a|b}", registry.Names("|"), "{a, b}", registry.Names(", "),
		"{a and b}", registry.Names(" and "), "{a or b}", registry.Names(" or "),
	).Replace(text)
}

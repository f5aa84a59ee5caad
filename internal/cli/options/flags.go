// Package options turns agentrun's global options, its variables and its
// configuration files into the request for a launch.
package options

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
)

// Options collects the global options as they are parsed. Their values are kept as
// typed, for package config to judge.
type Options struct {
	// Hosted is the background session that is being launched; nil for any other launch.
	Hosted *agent.Hosted
	given  []config.Flag
}

// Flags returns the global options. A command takes them too, unlisted, so that
// `agentrun run --timeout 5m -- x` does what it says.
func (o *Options) Flags(listed bool) []cli.Flag {
	flags := make([]cli.Flag, len(config.Keys))
	for i := range config.Keys {
		flags[i] = &Flag{Key: &config.Keys[i], options: o, listed: listed}
	}
	return flags
}

// FlagsAfter returns a command's own flags, and then the global options whose names those leave free.
func (o *Options) FlagsAfter(own []cli.Flag) []cli.Flag {
	taken := map[string]bool{}
	for _, f := range own {
		taken[f.Names()[0]] = true
	}
	isTaken := func(global cli.Flag) bool { return taken[global.Names()[0]] }
	return slices.Concat(own, slices.DeleteFunc(o.Flags(false), isTaken))
}

// Given reports whether the command line has the option with this key.
func (o *Options) Given(key string) bool {
	return slices.ContainsFunc(o.given, func(f config.Flag) bool { return f.Key == key })
}

func (o *Options) set(key *config.Key, value string) {
	if key.Bare != "" && value == "true" {
		value = key.Bare
	}
	at := slices.IndexFunc(o.given, func(f config.Flag) bool { return f.Key == key.Name })
	switch {
	case at < 0:
		o.given = append(o.given, config.Flag{Key: key.Name, Values: []string{value}})
	case key.Kind.IsList():
		o.given[at].Values = append(o.given[at].Values, value)
	default:
		o.given[at].Values = []string{value}
	}
}

// Flag presents one of [config.Keys] to the parser.
type Flag struct {
	Key     *config.Key
	options *Options
	listed  bool
}

// Apply implements cli.Flag.
func (f *Flag) Apply(set *flag.FlagSet) error {
	take := func(value string) error {
		f.options.set(f.Key, value)
		return nil
	}
	if f.TakesValue() {
		set.Func(f.Key.Flag(), f.Key.Usage, take)
	} else {
		set.BoolFunc(f.Key.Flag(), f.Key.Usage, take)
	}
	return nil
}

// Names implements cli.Flag.
func (f *Flag) Names() []string { return []string{f.Key.Flag()} }

// TakesValue reports whether the next word is the flag's value, as the parser's own flags do.
func (f *Flag) TakesValue() bool { return f.Key.TakesValue() }

// IsSet implements cli.Flag; package config reads the variables.
func (f *Flag) IsSet() bool { return false }

// IsVisible implements cli.VisibleFlag.
func (f *Flag) IsVisible() bool { return f.listed }

// String is the flag's line in the help.
func (f *Flag) String() string {
	key := f.Key
	value := " " + key.Placeholder
	if len(key.Choices) > 0 {
		value = "=" + strings.Join(key.Choices, "|")
	}
	if len(key.Choices) > 0 && !key.TakesValue() {
		value = "[" + value + "]"
	}
	if key.Kind == config.Turns {
		value = "[=" + key.Placeholder + "]"
	}
	usage := key.Usage
	if key.Default != "" {
		usage += " (default " + key.Default + ")"
	}
	return strings.TrimSpace("--"+key.Flag()+value) + "\t" + usage
}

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

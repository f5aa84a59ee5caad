// Package options turns agentrun's global options, its variables and its
// configuration files into a launcher.Spec.
package options

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/voice"
)

// Options collects the global options as they are parsed.
type Options struct {
	given    []config.Flag
	role     string
	argsFile string
	// AllowProjectCI is --allow-project-ci.
	AllowProjectCI bool
}

// Flag is one global option. Values are kept as typed, for package config to judge.
type Flag struct {
	Name, Placeholder, Usage string
	Choices                  []string
	// Bare says that the flag needs no value.
	Bare   bool
	hidden bool
	set    func(value string) error
}

// Flags returns the global options. A command takes them too, unlisted, so that
// `agentrun run --timeout 5m -- x` does what it says.
func (o *Options) Flags(listed bool) []cli.Flag {
	var flags []cli.Flag
	add := func(f Flag) {
		f.hidden = !listed
		flags = append(flags, &f)
	}
	for _, k := range config.Keys {
		f := Flag{Name: k.Flag(), Placeholder: k.Placeholder, Usage: k.Usage, Choices: k.Choices, Bare: k.Bare != ""}
		if k.Default != "" && listed {
			f.Usage += " (default " + k.Default + ")"
		}
		f.set = func(value string) error {
			if k.Bare != "" && value == "true" {
				value = k.Bare
			}
			at := slices.IndexFunc(o.given, func(g config.Flag) bool { return g.Key == k.Name })
			if at < 0 {
				at, o.given = len(o.given), append(o.given, config.Flag{Key: k.Name})
			}
			if !k.Kind.IsList() {
				o.given[at].Values = nil
			}
			o.given[at].Values = append(o.given[at].Values, value)
			return nil
		}
		add(f)
	}
	add(Flag{Name: "args-file", Placeholder: "FILE", Usage: "append the agent's arguments in this JSON array",
		set: func(value string) error { o.argsFile = value; return nil }})
	add(Flag{Name: "role", Choices: []string{"worker", "reconciler"}, Usage: "a reconciler is exempt from the contamination gate",
		set: func(value string) error { o.role = value; return nil }})
	add(Flag{Name: "allow-project-ci", Bare: true, Usage: "let this run use the checks of a project that is not trusted",
		set: func(value string) (err error) { o.AllowProjectCI, err = strconv.ParseBool(value); return err }})
	return flags
}

// Apply implements cli.Flag.
func (f *Flag) Apply(set *flag.FlagSet) error {
	if f.Bare {
		set.BoolFunc(f.Name, f.Usage, f.set)
	} else {
		set.Func(f.Name, f.Usage, f.set)
	}
	return nil
}

// Names implements cli.Flag.
func (f *Flag) Names() []string { return []string{f.Name} }

// TakesValue reports whether the next word is the flag's value, as the parser's own flags do.
func (f *Flag) TakesValue() bool { return !f.Bare }

// IsSet implements cli.Flag; package config reads the variables.
func (f *Flag) IsSet() bool { return false }

// IsVisible implements cli.VisibleFlag.
func (f *Flag) IsVisible() bool { return !f.hidden }

// String is the flag's line in the help.
func (f *Flag) String() string {
	value := " " + f.Placeholder
	if len(f.Choices) > 0 {
		value = "=" + strings.Join(f.Choices, "|")
	}
	if f.Bare && len(f.Choices) > 0 {
		value = "[" + value + "]"
	}
	return strings.TrimSpace("--"+f.Name+value) + "\t" + f.Usage
}

// UsageError is every command's OnUsageError.
func UsageError(c *cli.Context, err error, _ bool) error {
	text := err.Error()
	hint := "see `" + strings.TrimSpace(c.Command.HelpName) + " --help`"
	if name, ok := strings.CutPrefix(text, "flag provided but not defined: -"); ok {
		text = "unknown option " + dashed(name)
		hint = "agentrun's options come before the agent's name, and the agent's own after it; " + hint
		if nearest := cli.SuggestFlag(c.Command.Flags, name, true); len(name) > 2 && len(nearest) > 4 && nearest[2:4] == name[:2] {
			hint = fmt.Sprintf("did you mean %s? Otherwise, %s", nearest, hint)
		}
	} else if name, ok := strings.CutPrefix(text, "flag needs an argument: -"); ok {
		text = dashed(name) + " needs a value"
	}
	return voice.Errorf(hint, "%s", text)
}

func dashed(name string) string { return "--"[:min(len(name), 2)] + name }

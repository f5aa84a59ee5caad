// Package words walks agentrun's own command line, for the commands.
// It serves what the parser cannot: options after an operand, -j8, and completion.
package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// Kind is the part that a word plays.
type Kind int

// The kinds.
const (
	Operand Kind = iota
	Option
	// Dashes is the word --.
	Dashes
)

// Word is an operand, or an option together with its value.
type Word struct {
	Kind Kind
	// Text is the first word as typed, and Name an option's name without dashes or value.
	Text, Name string
	// Flag is the option; nil if there is none of that name.
	Flag cli.Flag
	// Value is "true" for an option that needs none and has none.
	Value string
	// LacksValue says that the line ends where the option's value should be.
	LacksValue bool
}

// Next reads the first word of args, which must not be empty, and returns what is left.
func Next(flags []cli.Flag, args []string) (w Word, rest []string) {
	w.Text = args[0]
	rest = args[1:]
	if w.Text == "--" {
		w.Kind = Dashes
		return w, rest
	}
	if w.Text == "-" || !strings.HasPrefix(w.Text, "-") {
		return w, rest
	}
	name, value, joined := strings.Cut(strings.TrimLeft(w.Text, "-"), "=")
	w.Kind = Option
	w.Name = name
	w.Flag = Find(flags, name)
	switch {
	case joined:
		w.Value = value
	case !takesValue(w.Flag):
		w.Value = "true"
	case len(rest) == 0:
		w.LacksValue = true
	default:
		w.Value = rest[0]
		rest = rest[1:]
	}
	return w, rest
}

// Find returns the flag with this name or alias; nil if there is none.
func Find(flags []cli.Flag, name string) cli.Flag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

// Only returns those of flags that have one of these names.
func Only(flags []cli.Flag, names ...string) []cli.Flag {
	return slices.DeleteFunc(slices.Clone(flags), func(f cli.Flag) bool { return !slices.Contains(names, f.Names()[0]) })
}

func takesValue(f cli.Flag) bool {
	valued, ok := f.(interface{ TakesValue() bool })
	return ok && valued.TakesValue()
}

// Apply sets a known option as if the parser had read it.
func (w Word) Apply(c *cli.Context) error {
	if w.LacksValue {
		return fmt.Errorf("%s needs a value", w.Text)
	}
	if err := c.Set(w.Flag.Names()[0], w.Value); err != nil {
		return fmt.Errorf("invalid value %q for %s: %w", w.Value, w.Text, err)
	}
	return nil
}

// Run parses argv and runs app. A command that has -j also takes it as -j8, as
// make and parallel do, though the parser does not.
func Run(app *cli.App, argv []string) error { return app.Run(respellJobs(app, argv)) }

func respellJobs(app *cli.App, argv []string) []string {
	argv = slices.Clone(argv)
	var command *cli.Command
	flags := app.Flags
	for rest := argv[1:]; len(rest) > 0; {
		at := len(argv) - len(rest)
		var w Word
		w, rest = Next(flags, rest)
		count, isJobs := strings.CutPrefix(w.Text, "-j")
		isCount := count != "" && strings.Trim(count, "0123456789") == ""
		switch {
		case w.Kind == Dashes:
			return argv
		case w.Kind == Operand && command == nil:
			command = app.Command(w.Text)
			// What follows an agent's name, or that of any other command, is not ours to touch.
			if command == nil || Find(command.Flags, "j") == nil {
				return argv
			}
			flags = command.Flags
		case command != nil && isJobs && isCount:
			argv[at] = "-j=" + count
		}
	}
	return argv
}

package options

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// Run parses argv and runs app. A command that has -j also takes it as -j8, as
// make and parallel do, though the parser does not.
func Run(app *cli.App, argv []string) error { return app.Run(respell(app, argv)) }

func respell(app *cli.App, argv []string) []string {
	argv = slices.Clone(argv)
	var command *cli.Command
	flags := app.Flags
	for i := 1; i < len(argv) && argv[i] != "--"; i++ {
		word := argv[i]
		count, short := strings.CutPrefix(word, "-j")
		switch {
		case !strings.HasPrefix(word, "-"):
			if command != nil {
				continue
			}
			// What follows an agent's name, or that of any other command, is not ours to touch.
			if command = app.Command(word); command == nil || flagNamed(command.Flags, "j") == nil {
				return argv
			}
			flags = command.Flags
		case command != nil && short && count != "" && strings.Trim(count, "0123456789") == "":
			argv[i] = "-j=" + count
		default:
			if f, ok := flagNamed(flags, strings.TrimLeft(word, "-")).(interface{ TakesValue() bool }); ok && f.TakesValue() {
				i++
			}
		}
	}
	return argv
}

func flagNamed(flags []cli.Flag, name string) cli.Flag {
	if at := slices.IndexFunc(flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }); at >= 0 {
		return flags[at]
	}
	return nil
}

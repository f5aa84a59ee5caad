// Package batchcli is the program agentrun-batch: `agentrun batch` and the commands of
// agentrun-fleet. They parse their arguments, call the packages that do the work, and tell the user.
package batchcli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
)

// Run runs the command line argv, as the program that the user has started. The error is for [voice.Fail].
func Run(argv []string) error {
	call, err := sibling.ReadCall(argv)
	os.Args = call.Argv // as typed, for the hints that repeat it
	switch {
	case err != nil:
		return err
	case call.Name == sibling.Fleet:
		return words.Run(fleetApp(), call.Argv)
	case call.Path != "":
		return runLocal(call)
	case slices.Equal(argv[1:], []string{"--version"}):
		fmt.Println(sibling.Batch, version.String())
		return nil
	}
	return diag.Errorf("see `agentrun batch --help` or `agentrun-fleet --help`",
		"%s is started by `agentrun batch` and agentrun-fleet, and has no options but --version", sibling.Batch)
}

func newApp(name string, flags []cli.Flag, commands ...*cli.Command) *cli.App {
	for _, c := range commands {
		c.OnUsageError = options.UsageError
		c.HideHelpCommand = true
	}
	return &cli.App{
		Name: name, HelpName: name, Commands: commands,
		Compiled:       time.Unix(1, 0), // or it is looked up
		Flags:          append(flags, &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true}),
		OnUsageError:   options.UsageError,
		ExitErrHandler: func(*cli.Context, error) {},

		DisableSliceFlagSeparator: true,
	}
}

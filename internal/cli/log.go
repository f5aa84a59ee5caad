package cli

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

func logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "show the journal: launches, daemons, verdicts and exits", ArgsUsage: "[--json] [--here] [--session ID] [--last N]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON Lines, for programs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "here", Usage: "only this workspace", DisableDefaultText: true},
			&cli.StringFlag{Name: "session", Usage: "only the session whose id starts with `ID`"},
			&cli.UintFlag{Name: "last", Aliases: []string{"n"}, Usage: "only the newest `N` events", DefaultText: "all"},
		},
		Action: showLog,
	}
}

func showLog(c *cli.Context) error {
	if err := operands(c, 0); err != nil {
		return err
	}
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return err
	}
	filter := journal.Filter{Session: c.String("session"), Last: int(c.Uint("last"))}
	if c.Bool("here") {
		filter.Workspace = gitrepo.Root(".")
	}
	events, err := journal.Read(dir, filter)
	if !c.Bool("json") {
		return cmp.Or(journal.Print(os.Stdout, events), err)
	}
	for _, e := range events {
		if err := printJSON(e); err != nil {
			return err
		}
	}
	return err
}

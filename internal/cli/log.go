package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

func logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "show the journal: launches, daemons, verdicts and exits", ArgsUsage: "[--json] [--here] [--session ID] [--last N] [-f]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON Lines, for programs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "here", Usage: "only this workspace", DisableDefaultText: true},
			&cli.StringFlag{Name: "session", Usage: "only the session whose id starts with `ID`"},
			&cli.UintFlag{Name: "last", Aliases: []string{"n"}, Usage: "only the newest `N` events", DefaultText: "all"},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on with new events, until Ctrl-C", DisableDefaultText: true},
		},
		Action: taking(0, showLog),
	}
}

func showLog(c *cli.Context) error {
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return err
	}
	filter := journal.Filter{Session: c.String("session"), Last: int(c.Uint("last"))}
	if c.Bool("here") {
		filter.Workspace = gitrepo.Root(".")
		filter.Visitors = visitors(dir, filter.Workspace)
	}
	show := func(e journal.Event) error { return journal.Print(os.Stdout, e) }
	if c.Bool("json") {
		show = func(e journal.Event) error { return printJSON(e) }
	}
	if c.Bool("follow") {
		interrupted, _ := interruptible()
		return journal.Follow(interrupted, dir, filter, show)
	}
	return journal.Each(dir, filter, show)
}

// visitors returns the ids of the sessions that began elsewhere and moved to this work tree.
func visitors(dir state.Dir, tree string) (ids []string) {
	for _, s := range history.Stored(dir) {
		if s.WorkedIn(tree) && string(s.Workspace) != tree {
			ids = append(ids, s.Session)
		}
	}
	return ids
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/contamination"
	"github.com/agentrun/agentrun/internal/gate"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/voice"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Before: inWorkspace, Usage: "say whether this workspace is contaminated", ArgsUsage: "[--json]", Flags: []cli.Flag{jsonFlag()},
		Description: "Exits 0 if it is clean, 1 if not, and 125 if that cannot be told.",
		Action: func(c *cli.Context) error {
			standing, err := monitor.StandingOf(state.Workspace("."))
			if err = cmp.Or(operands(c, 0), err); err != nil {
				return err
			}
			markers := append([]contamination.Marker{}, standing.Markers...)
			switch {
			case c.Bool("json"):
				err = printJSON(struct {
					Contaminated bool                   `json:"contaminated"`
					Markers      []contamination.Marker `json:"markers"`
				}{len(markers) > 0, markers})
			case len(markers) == 0:
				fmt.Println("clean")
			default:
				fmt.Println("contaminated")
				for _, m := range markers {
					detail, _, _ := strings.Cut(m.Detail, "\n")
					fmt.Println(redact.Printable(fmt.Sprintf("  %s  %s  session %s  %s", m.Time.Local().Format(time.DateTime), m.Class, cmp.Or(m.Session, "unknown"), m.Command)))
					fmt.Println("    " + redact.Printable(detail))
				}
				fmt.Println(`Check the daemons and the work, and then, outside any session: agentrun clear --reason "..."`)
			}
			return cmp.Or(err, error(voice.Exit(min(len(markers), 1))))
		},
	}
}

func gateCommand() *cli.Command {
	return &cli.Command{
		Name: "gate", Before: inWorkspace, Usage: "say whether a task may go on in this workspace", ArgsUsage: "merge|review|close|complete|push|comment|lock",
		Description: "Exits 0 if it may, 1 if contamination holds it back, and 125 if that cannot be told.\n\nExample:\n  agentrun gate merge && ./release.sh",
		Action: func(c *cli.Context) error {
			if err := operands(c, 1); err != nil {
				return err
			}
			task := c.Args().First()
			gated, known := gate.Task(task)
			if !known {
				return usage(c, "there is no task %q", task)
			}
			if !gated {
				return nil
			}
			standing, err := monitor.StandingOf(state.Workspace("."))
			if err != nil || standing.Exempt || len(standing.Markers) == 0 {
				return err
			}
			for line := range strings.SplitSeq(contamination.Denial(task, standing.Markers), "\n") {
				voice.Say("%s", line)
			}
			return voice.Exit(1)
		},
	}
}

func clearCommand() *cli.Command {
	return &cli.Command{
		Name: "clear", Before: inWorkspace, Usage: "clear this workspace's contamination, from outside any session", ArgsUsage: "--reason TEXT",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "the `TEXT` for the journal: what was checked or put right"}},
		Description: "Example:\n  agentrun clear --reason 'restarted the memory server and reran the review'",
		Action: func(c *cli.Context) error {
			dir, err := state.Locate(os.Getenv)
			if err = cmp.Or(operands(c, 0), err); err != nil {
				return err
			}
			if err := outsideOnly(c); err != nil {
				voice.Fail(err)
				return voice.Exit(1)
			}
			reason := strings.TrimSpace(c.String("reason"))
			if reason == "" {
				return usage(c, "a reason is needed")
			}
			workspace := state.Workspace(".")
			store := contamination.Open(dir, workspace)
			// The journal comes first: no marker goes without a record of why.
			for _, m := range store.Live() {
				e := journal.Event{Kind: journal.KindCleared, Class: m.Class, Command: m.Command, Detail: reason}
				if err := journal.Open(dir, "", workspace).Write(e); err != nil {
					return fmt.Errorf("cannot journal the clearing, so nothing was cleared: %w", err)
				}
			}
			cleared, err := store.Clear()
			if err == nil && len(cleared) == 0 {
				fmt.Println("clean; there was nothing to clear")
			} else if err == nil {
				fmt.Println("cleared", redact.Printable(workspace))
			}
			return err
		},
	}
}

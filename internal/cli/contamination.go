package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/guard/gate"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Before: inWorkspace, Usage: "say whether this workspace is contaminated", ArgsUsage: "[--json]", Flags: []cli.Flag{jsonFlag()},
		Description: "Exits 0 if it is clean, 1 if not, and 125 if that cannot be told.",
		Action:      taking(0, showStatus),
	}
}

func standingHere() (session.Standing, error) { return session.StandingOf(gitrepo.Root(".")) }

func showStatus(c *cli.Context) error {
	standing, err := standingHere()
	if err != nil {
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
		printMarkers(markers)
	}
	return cmp.Or(err, error(diag.Exit(min(len(markers), 1))))
}

func printMarkers(markers []contamination.Marker) {
	fmt.Println("contaminated")
	for _, m := range markers {
		detail, _, _ := strings.Cut(m.Detail, "\n")
		fmt.Println(redact.Printable(fmt.Sprintf("  %s  %s  session %s  %s", m.Time.Local().Format(time.DateTime), m.Class, cmp.Or(m.Session, "unknown"), m.Command)))
		fmt.Println("    " + redact.Printable(detail))
	}
	fmt.Println(`Check the daemons and the work, and then, outside any session: agentrun clear --reason "..."`)
}

func gateCommand() *cli.Command {
	return &cli.Command{
		Name: "gate", Before: inWorkspace, Usage: "say whether a task may go on in this workspace", ArgsUsage: "merge|review|close|complete|push|comment|lock",
		Description: "Exits 0 if it may, 1 if contamination holds it back, and 125 if that cannot be told.\n\nExample:\n  agentrun gate merge && ./release.sh",
		Action:      taking(1, askGate),
	}
}

func askGate(c *cli.Context) error {
	task := c.Args().First()
	if _, known := gate.Task(task); !known {
		return options.Misuse(c, "there is no task %q", task)
	}
	denial, err := gateDenial(task, standingHere)
	if denial == "" {
		return err
	}
	for line := range strings.SplitSeq(denial, "\n") {
		voice.Say("%s", line)
	}
	return diag.Exit(1)
}

// gateDenial says why a task must wait; "" if it may go on, or with an error if that cannot be told.
func gateDenial(task string, readStanding func() (session.Standing, error)) (string, error) {
	if gated, _ := gate.Task(task); !gated {
		return "", nil
	}
	standing, err := readStanding()
	if err != nil || standing.Exempt || len(standing.Markers) == 0 {
		return "", err
	}
	return contamination.Denial(task, standing.Markers), nil
}

func clearCommand() *cli.Command {
	return &cli.Command{
		Name: "clear", Before: inWorkspace, Usage: "clear this workspace's contamination, from outside any session", ArgsUsage: "--reason TEXT",
		Flags:       []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "the `TEXT` for the journal: what was checked or put right"}},
		Description: "Example:\n  agentrun clear --reason 'restarted the memory server and reran the review'",
		Action:      taking(0, clearMarkers),
	}
}

func clearMarkers(c *cli.Context) error {
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return err
	}
	if err := outsideOnly(c); err != nil {
		voice.Fail(err)
		return diag.Exit(1)
	}
	reason := strings.TrimSpace(c.String("reason"))
	if reason == "" {
		return options.Misuse(c, "a reason is needed")
	}
	workspace := gitrepo.Root(".")
	store := contamination.Open(dir, workspace)
	// The journal comes first: no marker goes without a record of why.
	for _, m := range store.Live() {
		e := journal.Event{Kind: journal.KindCleared, Class: m.Class, Command: m.Command, Detail: reason}
		if err := journal.Open(dir, "", workspace).Write(e); err != nil {
			return fmt.Errorf("cannot journal the clearing, so nothing was cleared: %w", err)
		}
	}
	cleared, err := store.Clear()
	switch {
	case err != nil:
		return err
	case len(cleared) == 0:
		fmt.Println("clean; there was nothing to clear")
	default:
		fmt.Println("cleared", redact.Printable(workspace))
	}
	return nil
}

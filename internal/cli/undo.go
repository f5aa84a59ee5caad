package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

func undoCommand() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "put files and git's state back as they were before a session", ArgsUsage: "[--dry-run] [--yes] [--force] [--turn N] [SESSION] [-- PATH...]",
		Flags: []cli.Flag{
			toggle("dry-run", "only show what would be done"), toggle("yes", "do not ask"),
			toggle("force", "also put back a file that has changed again since"), turnFlag("go back to before turn `N`, counted from 1"),
		},
		Description: aboutSession + ", and changed something.\nExits 0 when all is put back, and 1 if it names something that it left.\n\n" +
			"Examples:\n  agentrun undo\n  agentrun undo --turn 3 -- src/",
		SkipFlagParsing: true, Action: patiently(undo),
	}
}

func undo(ctx context.Context, c *cli.Context, at history.Place) error {
	request, err := parsePast(c)
	if err != nil {
		return err
	}
	if err := outsideOnly(c); err != nil {
		return err
	}
	s, err := history.ChooseWithChanges(ctx, at, request.prefix)
	if err != nil {
		return err
	}
	isDryRun := c.Bool("dry-run")
	if s.State != history.Ended && s.State != history.Idle && !isDryRun {
		return diag.Errorf("wait for its turn to end, or end it with `agentrun stop "+s.Session+"`", "session %s is still at work", s.Session)
	}
	u, err := s.PlanUndo(ctx, history.UndoRequest{Turn: request.turn, Paths: request.paths, Force: c.Bool("force")})
	if err != nil {
		return err
	}
	showUndo(s, u)
	if isDryRun {
		return nil
	}
	var failed []snapshot.Left
	if u.HasSteps() {
		if err := confirmUndo(ctx, c.Bool("yes")); err != nil {
			return err
		}
		failed, err = u.CarryOut(ctx, func(id string) { printLine("To take this undo back: agentrun undo %s", id) })
		printLeft(failed)
	}
	if err == nil && (len(failed) > 0 || !u.IsComplete()) {
		return diag.Exit(history.ExitSomeLeft)
	}
	return err
}

func printLine(format string, args ...any) {
	fmt.Println(redact.Printable(fmt.Sprintf(format, args...)))
}

func printLeft(left []snapshot.Left) {
	for _, l := range left {
		printLine("  left     %s: %s", cmp.Or(l.Path, "."), l.Why)
	}
}

func showUndo(s history.Chosen, u *history.Undo) {
	for _, part := range u.Parts {
		printLine("undo of session %s (%s) in %s", s.Session, s.Agent, part.Store.Workspace)
		showSteps(part.Plan)
		printLeft(part.Plan.Left)
		for _, line := range report.Caveats(s, part.Work) {
			printLine("note: %s", line)
		}
	}
	for _, r := range u.Risks {
		printLine("  left     %s: %s", r.Path, r.Message)
	}
	if !u.HasSteps() && u.IsComplete() {
		printLine("  nothing to put back")
	}
}

// showSteps gives one line to a git directory that comes or goes as a whole.
func showSteps(plan snapshot.Plan) {
	shownWhole := ""
	for _, step := range plan.Steps {
		verb := "restore"
		shown := step.Target
		if step.Target.Mode == 0 {
			verb = "delete"
			shown = step.Now
		}
		switch gitDir := step.GitDir(); {
		case gitDir != "" && gitDir == shownWhole:
		case gitDir != "":
			if step.Path != gitDir {
				verb = "restore"
			}
			printLine("  %-7s  %s/", verb, gitDir)
			shownWhole = gitDir
		case shown.Mode.IsFolder():
			printLine("  %-7s  %s/", verb, cmp.Or(step.Path, "."))
		default:
			printLine("  %-7s  %s", verb, step.Path)
		}
	}
	for _, step := range plan.Git {
		printLine("  restore  %s", step.What)
	}
}

func confirmUndo(ctx context.Context, isConfirmed bool) error {
	if isConfirmed {
		return nil
	}
	if !terminal.CanAsk(os.Stdin, os.Stderr) {
		return diag.Errorf("add --yes", "there is no terminal to ask at, so nothing was changed")
	}
	answer := make(chan bool, 1)
	go func() { answer <- voice.Confirm("Go ahead?") }()
	select {
	case isConfirmed = <-answer:
	case <-ctx.Done():
	}
	if !isConfirmed {
		return diag.Errorf("", "nothing was changed")
	}
	return nil
}

func snapshotsCommand() *cli.Command {
	return &cli.Command{
		Name: "snapshots", Usage: "show what is stored for undo, or forget this workspace's", ArgsUsage: "[--json] [--forget]",
		Flags:  []cli.Flag{jsonFlag(), toggle("forget", "remove this workspace's snapshots; its sessions can then not be undone")},
		Action: taking(0, patiently(showSnapshots)),
	}
}

func showSnapshots(ctx context.Context, c *cli.Context, at history.Place) error {
	if c.Bool("forget") {
		if err := outsideOnly(c); err != nil {
			return err
		}
		freed, err := history.Forget(ctx, at)
		if err != nil {
			return err
		}
		voice.Say("removed the snapshots of %s, which took %s", at.Tree, config.FormatSize(freed))
		if !c.Bool("json") {
			return nil
		}
	}
	stores := history.Stores(ctx, at)
	if c.Bool("json") {
		return printJSON(stores)
	}
	if len(stores) == 0 {
		printLine("no snapshots are stored")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SIZE\tSHARED WITH GIT\tSESSIONS\tLATEST\tWORKSPACE")
	for _, s := range stores {
		latest := "-"
		if s.Sessions > 0 {
			latest = s.Latest.Local().Format(time.DateTime)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", config.FormatSize(s.Bytes), config.FormatSize(s.SharedBytes), s.Sessions, latest, redact.Printable(cmp.Or(s.Workspace, "-")))
	}
	return table.Flush()
}

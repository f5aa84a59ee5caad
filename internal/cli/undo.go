package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/report"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

const (
	exitSomeLeft = 1
	// outlivesSignOfLife is how long a session that was cut off may have gone on after its last sign of life.
	outlivesSignOfLife = 3 * time.Second
)

func undoCommand() *cli.Command {
	toggle := func(name, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
	}
	return &cli.Command{
		Name: "undo", Usage: "put the files back as they were before a session", ArgsUsage: "[--dry-run] [--yes] [--force] [--turn N] [SESSION] [-- PATH...]",
		Flags: []cli.Flag{
			toggle("dry-run", "only show what would be done"), toggle("yes", "do not ask"),
			toggle("force", "also put back a file that has changed again since"), turnFlag("go back to before turn `N`, counted from 1"),
		},
		Description: aboutSession + "\nExits 0 when all is put back, and 1 if some files were left. It never changes .git.\n\n" +
			"Examples:\n  agentrun undo\n  agentrun undo --turn 3 -- src/",
		// The parser would drop a leading --, and with it the difference between a session and a path.
		SkipFlagParsing: true, Action: undo,
	}
}

// undoRequest is the command line of undo.
type undoRequest struct {
	prefix             string
	paths              []string
	turn               int
	dryRun, yes, force bool
	wantsHelp          bool
}

func parseUndo(c *cli.Context) (r undoRequest, err error) {
	toggles := map[string]*bool{"dry-run": &r.dryRun, "yes": &r.yes, "force": &r.force, "help": &r.wantsHelp, "h": &r.wantsHelp}
	for rest := c.Args().Slice(); len(rest) > 0; {
		var w words.Word
		w, rest = words.Next(c.Command.Flags, rest)
		switch {
		case w.Kind == words.Dashes && len(rest) == 0:
			return r, options.Misuse(c, "no path follows --")
		case w.Kind == words.Dashes:
			r.paths = rest
			rest = nil
		case w.Kind == words.Operand && r.prefix == "" && w.Text != "":
			r.prefix = w.Text
		case w.Name == "turn":
			r.turn, err = strconv.Atoi(w.Value)
		case toggles[w.Name] != nil:
			*toggles[w.Name], err = strconv.ParseBool(w.Value)
		default:
			return r, options.Misuse(c, "unexpected argument %q; paths go after --", w.Text)
		}
		if err != nil || (w.Name == "turn" && r.turn < 1) {
			return r, options.Misuse(c, "invalid value %q for --%s", w.Value, w.Name)
		}
	}
	return r, nil
}

func undo(c *cli.Context) error {
	request, err := parseUndo(c)
	if err != nil {
		return err
	}
	if request.wantsHelp {
		printHelp(os.Stdout, commandHelp, c.Command)
		return nil
	}
	if err := outsideOnly(c); err != nil {
		return err
	}
	s, err := choose(request.prefix)
	if err != nil {
		return err
	}
	if s.State != history.Ended && s.State != history.Idle && !request.dryRun {
		return diag.Errorf("wait for its turn to end, or end it with `agentrun stop "+s.Session+"`", "session %s is still at work", s.Session)
	}
	work, undoing, err := whatToUndo(c.Context, s, request)
	if err != nil {
		return err
	}
	plan, err := work.Store.PlanUndo(c.Context, "", undoing)
	if err != nil {
		return fmt.Errorf("cannot take a snapshot first, so nothing was changed: %w", err)
	}
	if err := showUndo(c.Context, s, work, plan); err != nil {
		return err
	}
	if !request.dryRun && len(plan.Steps) > 0 {
		if err := confirmUndo(request); err != nil {
			return err
		}
		plan.Left, err = carryOut(c.Context, s, work.Store, undoing, plan)
	}
	if err == nil && len(plan.Left) > 0 && !request.dryRun {
		return diag.Exit(exitSomeLeft)
	}
	return err
}

func whatToUndo(ctx context.Context, s chosen, request undoRequest) (work history.Work, u snapshot.Undoing, err error) {
	work, err = s.Work(ctx, s.at.State, s.at.Env, s.at.Tree, history.Turns{First: request.turn})
	if err != nil {
		return work, u, err
	}
	u.Force = request.force
	if !work.LastSeen.IsZero() {
		u.NotAfter = work.LastSeen.Add(outlivesSignOfLife)
	}
	u.Changes, err = work.Changes(ctx)
	if err != nil || len(request.paths) == 0 {
		return work, u, err
	}
	var paths []string
	for _, given := range request.paths {
		// The path itself may be a link, or lie behind one that the session made.
		path, _ := filepath.Rel(work.Store.Workspace, filepath.Clean(disk.Absolute(disk.Physical("."), given)))
		if !filepath.IsLocal(path) {
			path, _ = filepath.Rel(work.Store.Workspace, filepath.Join(disk.Physical(filepath.Dir(given)), filepath.Base(given)))
		}
		if !snapshot.Touches(u.Changes, path) && path != "." {
			return work, u, diag.Errorf("`agentrun diff --stat "+s.Session+"` lists what it changed", "session %s changed nothing at %s", s.Session, given)
		}
		paths = append(paths, path)
	}
	u.Changes = snapshot.Only(u.Changes, paths)
	return work, u, nil
}

func printLine(format string, args ...any) {
	fmt.Println(redact.Printable(fmt.Sprintf(format, args...)))
}

func printLeft(left []snapshot.Left) {
	for _, l := range left {
		printLine("  left     %s: %s", l.Path, l.Why)
	}
}

func showUndo(ctx context.Context, s chosen, work history.Work, plan snapshot.Plan) error {
	caveats, err := report.Caveats(ctx, s.Summary, work, s.all)
	if err != nil {
		return err
	}
	printLine("undo of session %s (%s) in %s", s.Session, s.Agent, work.Store.Workspace)
	for _, step := range plan.Steps {
		verb := "restore"
		shown := step.Target
		if step.Target.Mode == 0 {
			verb = "delete"
			shown = step.Now
		}
		if shown.Mode.IsFolder() {
			step.Path += "/"
		}
		printLine("  %-7s  %s", verb, step.Path)
	}
	printLeft(plan.Left)
	if len(plan.Steps) == 0 {
		printLine("  nothing to put back")
	}
	for _, line := range caveats {
		printLine("note: %s", line)
	}
	for _, r := range s.CurrentRisks(ctx, s.at.State, s.at.Env) {
		if !slices.ContainsFunc(plan.Steps, func(step snapshot.Step) bool { return step.Path == r.Path }) {
			printLine("risk, not undone: %s  %s", r.Path, r.Message)
		}
	}
	printLine("Branches, the rest of .git, and files that git ignores stay as they are.")
	return nil
}

func confirmUndo(request undoRequest) error {
	switch {
	case request.yes:
		return nil
	case !terminal.CanAsk(os.Stdin, os.Stderr):
		return diag.Errorf("add --yes", "there is no terminal to ask at, so nothing was changed")
	case !voice.Confirm("Go ahead?"):
		return diag.Errorf("", "nothing was changed")
	}
	return nil
}

// carryOut does what the user has agreed to, as a session of its own, which can be undone in turn. It returns what was left.
func carryOut(ctx context.Context, s chosen, store *snapshot.Store, u snapshot.Undoing, agreed snapshot.Plan) ([]snapshot.Left, error) {
	own := history.New(session.NewID(), history.UndoAgent, store.Workspace)
	plan, err := store.PlanUndo(ctx, own.Session, u)
	if err == nil {
		own.Turns = []history.Turn{{Tree: own.Workspace, Before: plan.Now}}
		err = own.Save(s.at.State)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot take a snapshot first, so nothing was changed: %w", err)
	}
	plan = plan.Within(agreed)
	printLine("To take this undo back: agentrun undo %s", own.Session)
	failed, err := store.Apply(ctx, plan.Steps)
	left := append(plan.Left, failed...)
	printLeft(slices.DeleteFunc(slices.Clone(left), func(l snapshot.Left) bool { return slices.Contains(agreed.Left, l) }))
	own.Turns[0].After, _ = store.TakeAfter(ctx, own.Session, plan.Now) // or it is taken when it is needed
	own.End(min(len(left), exitSomeLeft), "undid session "+s.Session)
	return left, cmp.Or(err, own.Save(s.at.State))
}

package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	watchEvery  = time.Second
	clearScreen = "\x1b[H\x1b[2J"
	// stopTakes bounds the wait for a session that was told to end.
	stopTakes = time.Minute
)

func sessionsCommand() *cli.Command {
	return &cli.Command{
		Name: "sessions", Usage: "list the live sessions, and what each is doing", ArgsUsage: "[--all] [--json] [--watch]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "also the past ones", DisableDefaultText: true}, jsonFlag(),
			&cli.BoolFlag{Name: "watch", Usage: "keep the list on the screen, until Ctrl-C", DisableDefaultText: true},
		},
		Action: listSessions,
	}
}

// sessionRow is one session, as JSON.
type sessionRow struct {
	Session      string        `json:"session"`
	Agent        string        `json:"agent"`
	Workspace    string        `json:"workspace"`
	Branch       string        `json:"branch"`
	Started      time.Time     `json:"started"`
	Sandbox      bool          `json:"sandbox"`
	State        history.State `json:"state"`
	ExitCode     *int          `json:"exit_code"`
	Task         string        `json:"task"`
	Conversation string        `json:"conversation"`
	// WaitsUntil is for a session that waits for a limit to end.
	WaitsUntil time.Time `json:"waits_until,omitzero"`
}

func listSessions(c *cli.Context) error {
	if err := operands(c, 0); err != nil {
		return err
	}
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return err
	}
	interrupted, _ := interruptible()
	for previous := ""; ; {
		text := formatSessions(sessionRows(dir, c.Bool("all")), c.Bool("json"))
		if c.Bool("watch") && !c.Bool("json") && terminal.IsTerminal(os.Stdout) {
			text = clearScreen + text
		}
		if text != previous {
			_, err = fmt.Print(text)
		}
		if err != nil {
			return err
		}
		if !c.Bool("watch") {
			return session.CheckReleases(dir)
		}
		previous = text
		select {
		case <-interrupted.Done():
			return nil
		case <-time.After(watchEvery):
		}
	}
}

func sessionRows(dir state.Dir, withPast bool) []sessionRow {
	find := history.Live
	if withPast {
		find = history.All
	}
	rows := []sessionRow{}
	for _, s := range find(dir) {
		tree := s.Workspace
		if len(s.Worktrees) > 0 {
			tree = s.Worktrees[len(s.Worktrees)-1]
		}
		if s.State != history.Ended {
			s.Branch = gitrepo.Branch(os.Environ(), string(tree))
		}
		rows = append(rows, sessionRow{s.Session, s.Agent, string(tree), s.Branch, s.Started, s.Sandbox, s.State, s.ExitCode, s.Task, s.Conversation(), s.WaitsUntil})
	}
	return rows
}

func formatSessions(rows []sessionRow, asJSON bool) string {
	if asJSON {
		data, _ := json.Marshal(rows)
		return string(data) + "\n"
	}
	if len(rows) == 0 {
		return "no sessions; --all lists the past ones too\n"
	}
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SESSION\tAGENT\tSTATE\tAGE\tSANDBOX\tBRANCH\tWORKSPACE\tTASK")
	for _, r := range rows {
		doing := string(r.State)
		sandbox := "off"
		if r.ExitCode != nil {
			doing += fmt.Sprintf(" (%d)", *r.ExitCode)
		}
		if r.State == history.Limited {
			doing += ", waiting until " + history.Clock(r.WaitsUntil)
		}
		if r.Sandbox {
			sandbox = "on"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", redact.Printable(r.Session), redact.Printable(r.Agent), doing, age(time.Since(r.Started)), sandbox,
			redact.Printable(cmp.Or(r.Branch, "-")), redact.Printable(r.Workspace), cmp.Or(headline(r.Task), "-"))
	}
	_ = table.Flush()
	return text.String()
}

// headline returns the start of a text, on one line.
func headline(text string) string {
	const longest = 60
	var line []rune
	for word := range strings.FieldsSeq(text) {
		line = append(append(line, ' '), []rune(word)...)
		if len(line) > longest {
			line = append(line[:longest], '…')
			break
		}
	}
	return redact.Printable(strings.TrimSpace(string(line)))
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

// namesSession tells the start of a session's id from a pid. An id may begin with
// digits alone, and those count as a pid if there is such a process.
func namesSession(dir state.Dir, operand string) bool {
	const shortest = 4
	pid, err := strconv.Atoi(operand)
	if err != nil {
		isConversation := history.ResolveID(dir, operand) != operand
		return isConversation || (operand != "" && strings.Trim(operand, "0123456789abcdef") == "")
	}
	if _, exists := proc.Read(pid); (exists && operand[0] != '0') || len(operand) < shortest {
		return false
	}
	_, err = session.Pick(session.Live(dir), operand, "", "live session")
	return err == nil
}

// stopSession has a session end as it would on SIGTERM, and waits for that.
func stopSession(c *cli.Context, dir state.Dir, prefix string) error {
	if _, inside := session.Enclosing(); inside {
		return diag.Errorf("`"+c.Command.HelpName+" PID` ends a job of your own", "a session can be stopped only from outside any session")
	}
	record, err := session.Pick(session.Live(dir), history.ResolveID(dir, prefix), "", "live session")
	if err != nil {
		return err
	}
	if err := record.Client().End(); err != nil {
		return err
	}
	for deadline := time.Now().Add(stopTakes); time.Now().Before(deadline); {
		proc.Await([]proc.ID{record.Monitor}, time.Now().Add(watchEvery))
		if _, remains := session.ReadRecord(dir, record.Session); !remains || !record.Monitor.Alive() { // a monitor may linger
			fmt.Println("ended session", record.Session)
			return nil
		}
	}
	return diag.Errorf("its --grace may be long", "session %s was told to end, and has not yet", record.Session)
}

func logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "show the journal: launches, daemons, verdicts and exits", ArgsUsage: "[--json] [--here] [--session ID] [--last N] [-f]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON Lines, for programs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "here", Usage: "only this workspace", DisableDefaultText: true},
			&cli.StringFlag{Name: "session", Usage: "only the session whose id starts with `ID`, or whose conversation has it"},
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
	filter := journal.Filter{Session: history.ResolveID(dir, c.String("session")), Last: int(c.Uint("last"))}
	if c.Bool("here") {
		filter.Workspace = gitrepo.Root(".")
		filter.Visitors = history.Visitors(dir, filter.Workspace)
	}
	out := bufio.NewWriter(os.Stdout)
	show := func(e journal.Event) error { return journal.Print(out, e) }
	if c.Bool("json") {
		show = func(e journal.Event) error { return writeJSON(out, e) }
	}
	if c.Bool("follow") {
		interrupted, _ := interruptible()
		return journal.Follow(interrupted, dir, filter, func(e journal.Event) error { return cmp.Or(show(e), out.Flush()) })
	}
	return cmp.Or(journal.Each(dir, filter, show), out.Flush())
}

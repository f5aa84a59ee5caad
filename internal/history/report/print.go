package report

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/redact"
)

const (
	// mostRows keeps each list short, so that the report fits a screen.
	mostRows       = 8
	longestCommand = 100
)

// page writes lines that cannot move the cursor or pass for other lines.
type page struct{ *bufio.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p, redact.Printable(fmt.Sprintf(format, args...)))
}

// quote writes a text of the user's or the model's, if there is one. Each of several lines is marked, so that none passes for the report's own.
func (p page) quote(heading, text, more string) {
	const longestLine = 400
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 1 {
		p.line("%s: %s", heading, redact.Clip(lines[0], mostRows*longestCommand))
		return
	}
	list(p, heading+":", lines, more, func(line string) string { return "> " + redact.Clip(line, longestLine) })
}

// list writes a heading and its first rows, or nothing if there is no row. more names the command that shows all.
func list[T any](p page, heading string, items []T, more string, row func(T) string) {
	if len(items) == 0 {
		return
	}
	p.line("%s", heading)
	for _, item := range items[:min(len(items), mostRows)] {
		p.line("  %s", row(item))
	}
	if len(items) > mostRows {
		p.line("  and %d more: agentrun %s", len(items)-mostRows, more)
	}
}

// Print writes the report for a person, with what cannot be undone and the risks first.
func (r Report) Print(w io.Writer) error {
	p := page{bufio.NewWriter(w)}
	asJSON := "report --json " + r.Session
	list(p, "NOT HELD: these changed or went, and undo cannot bring them back", r.NotHeld, asJSON, func(f File) string {
		return fmt.Sprintf("%-8s  %s  (%s)", f.Change, f.Path, f.Why)
	})
	list(p, "RISKS: these changes say what will run later, outside any sandbox", r.Risks, asJSON, func(x risk.Risk) string { return x.Path + "  " + x.Message })
	p.line("session %s  %s  %s", r.Session, r.Agent, r.Workspace)
	for _, tree := range r.Worktrees {
		p.line("in the worktree %s", tree)
	}
	p.quote("task", r.Task, asJSON)
	p.line("%s", r.describeEnd())
	p.quote("error", r.Error, asJSON)
	if r.WaitedSeconds > 0 {
		p.line("waited %v for a usage or rate limit to end", time.Duration(r.WaitedSeconds)*time.Second)
	}
	r.printChecks(p)
	if len(r.Denied) > 0 {
		p.line("%v", r.Denied)
	}
	p.quote("last answer", r.Answer, asJSON)
	list(p, fmt.Sprintf("files changed: %d, in %d turn(s)", len(r.Files), r.Turns), r.Files, "diff --stat "+r.Session, func(f File) string {
		return fmt.Sprintf("%-8s  %s", f.Change, f.Path)
	})
	if r.quiet != "" {
		p.line("%s", r.quiet)
	}
	list(p, "git:", r.Git, asJSON, func(line string) string { return line })
	for _, note := range r.Notes[:min(len(r.Notes), mostRows)] {
		p.line("note: %s", note)
	}
	if len(r.Notes) > mostRows {
		p.line("and %d more notes: agentrun %s", len(r.Notes)-mostRows, asJSON)
	}
	r.printCommands(p)
	list(p, "held back:", r.Held, asJSON, func(c HeldChange) string { return c.Detail })
	list(p, "refused:", r.Refused, asJSON, func(x Refusal) string { return fmt.Sprintf("%-4s  %s", x.Kind, redact.Clip(x.Target, longestCommand)) })
	list(p, "secrets used:", r.Secrets, asJSON, func(u SecretUse) string { return fmt.Sprintf("%s  %s  %d × %s", u.Name, u.Host, u.Count, u.Method) })
	list(p, "daemons that died:", r.Deaths, asJSON, func(d Death) string { return fmt.Sprintf("%s (pid %d), %s", d.Server, d.PID, d.How) })
	if u := r.Usage; u != nil {
		p.line("tokens: %d in (%d of them cached), %d out", u.Input, u.Cached, u.Output)
	}
	if r.CostUSD != nil {
		p.line("cost: $%.4f", *r.CostUSD)
	}
	if r.Resume != "" {
		p.line("resume: %s", r.Resume)
	}
	if r.Transcript != "" {
		p.line("transcript: %s", r.describeTranscript())
	}
	return p.Flush()
}

func (r Report) describeTranscript() string {
	if _, err := os.Stat(r.Transcript); errors.Is(err, fs.ErrNotExist) {
		return r.Transcript + " (removed, or never written)"
	}
	return r.Transcript
}

func (r Report) describeEnd() string {
	if r.State != history.Ended {
		return fmt.Sprintf("live since %s: %s", r.Started.Local().Format(time.DateTime), r.State)
	}
	line := fmt.Sprintf("%s, after %v: %s", r.Ended.Local().Format(time.DateTime), r.Ended.Sub(r.Started).Round(time.Second), r.Ending)
	if r.ExitCode != nil && r.Ending != fmt.Sprint("exited with ", *r.ExitCode) {
		line += fmt.Sprint(" (exit code ", *r.ExitCode, ")")
	}
	return line
}

// printCommands shows, of a long list, first those that did not simply run.
func (r Report) printCommands(p page) {
	count := r.Counts
	commands := slices.Clone(r.Commands)
	if len(commands) > mostRows {
		rank := func(c Command) int {
			return slices.Index([]agent.Outcome{agent.Blocked, agent.Failed, agent.Unknown, agent.Ran}, c.Outcome)
		}
		slices.SortStableFunc(commands, func(a, b Command) int { return rank(a) - rank(b) })
	}
	heading := fmt.Sprintf("commands: %d ran, %d failed, %d blocked", count[agent.Ran], count[agent.Failed], count[agent.Blocked])
	if count[agent.Unknown] > 0 {
		heading += fmt.Sprintf(", and %d whose outcome %s has not recorded", count[agent.Unknown], r.Agent)
	}
	if r.unlisted > 0 {
		heading += fmt.Sprintf("; %d of the earlier ones are no longer listed", r.unlisted)
	}
	list(p, heading, commands, "log --session "+r.Session, func(c Command) string {
		return fmt.Sprintf("%-7s  %s", c.Outcome, redact.Clip(c.Command, longestCommand))
	})
}

package journal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/redact"
)

// Print writes events for people, one a line, in local time. Nothing in an
// event can move the cursor or pass for another line.
func Print(w io.Writer, events ...Event) error {
	var out strings.Builder
	line := func(format string, args ...any) {
		fmt.Fprintln(&out, redact.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")))
	}
	for _, e := range events {
		line("%s  %-12s  %-12s  %s", e.Time.Local().Format(time.DateTime), e.Session, e.Kind, e.summary())
		if len(e.Recent) > 0 {
			line("    the last commands of every session:")
		}
		for _, r := range e.Recent {
			verdict := ""
			if r.Verdict != "" && r.Verdict != "allow" {
				verdict = "[" + r.Verdict + "] "
			}
			line("    %8s before  %s  %s  %s$ %s", e.Time.Sub(r.Time).Round(100*time.Millisecond), r.Session, r.Workspace, verdict, r.Command)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (e Event) summary() string {
	var parts []string
	add := func(before, value, after string) {
		if value != "" {
			parts = append(parts, before+value+after)
		}
	}
	add("", e.Agent, "")
	add("", e.Server, "")
	if e.PID != 0 {
		add("pid ", strconv.Itoa(e.PID), "")
	}
	if e.Kind == KindLaunch {
		add("in ", e.Workspace, "")
	}
	add("", e.Tool, "")
	if e.Outcome != "blocked" || e.Verdict != "allow" {
		add("", e.Verdict, "")
	}
	add("", e.Outcome, "")
	add("(", e.Class, ")")
	add("signal ", e.Signal, "")
	if e.Code != nil {
		add("code ", strconv.Itoa(*e.Code), "")
	}
	add("targets ", strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Targets), "[]"), " ", ","), "")
	add("ticket ", e.Ticket, "")
	add("", e.Detail, "")
	add("$ ", e.Command, "")
	return strings.Join(parts, "  ")
}

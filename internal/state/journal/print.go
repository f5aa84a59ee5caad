package journal

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/state/redact"
)

// Print writes events for people, one a line, in local time. Nothing in an
// event can move the cursor or pass for another line.
func Print(w io.Writer, events []Event) error {
	out := bufio.NewWriter(w)
	line := func(format string, args ...any) {
		fmt.Fprintln(out, redact.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")))
	}
	width := 1
	for _, e := range events {
		width = max(width, len(e.Session))
	}
	for _, e := range events {
		line("%s  %-*s  %-12s  %s", e.Time.Local().Format(time.DateTime), width, e.Session, e.Kind, e.summary())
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
	return out.Flush()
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
	add("", e.Verdict, "")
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

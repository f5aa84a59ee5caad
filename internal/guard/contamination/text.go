package contamination

import (
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/redact"
)

const (
	howToClear = "`agentrun clear --reason TEXT`"
	maxShown   = 3
)

// Denial tells the model why action, such as "git push", is refused. It has no prefix.
func Denial(action string, markers []Marker) string {
	return fmt.Sprintf("%s is denied while this workspace is contaminated: %s.\n"+
		"Review, merge, close and completion wait until a person has checked the damage and run %s outside any agent session. You cannot clear it.\n"+
		"Commenting and locking stay open: use them to hand over, and tell the user what happened.",
		shown(action), summary(markers), howToClear)
}

// Warning is the one line that a person sees at a later launch, or "" if there are no markers.
func Warning(markers []Marker) string {
	if len(markers) == 0 {
		return ""
	}
	return fmt.Sprintf("this workspace is contaminated: %s; review, merge, close and push are denied until you run %s outside any session",
		summary(markers), howToClear)
}

func shown(s string) string { return redact.Printable(redact.Clip(redact.String(s), 300)) }

// summary describes the newest markers.
func summary(markers []Marker) string {
	earlier := max(0, len(markers)-maxShown)
	var parts []string
	for _, m := range markers[earlier:] {
		parts = append(parts, m.describe())
	}
	if earlier > 0 {
		parts = append(parts, fmt.Sprintf("and %d earlier (see `agentrun status`)", earlier))
	}
	return strings.Join(parts, "; ")
}

func (m Marker) describe() string {
	if m.Unreadable {
		return "a marker that cannot be read (" + shown(m.Detail) + ")"
	}
	s := shown(m.Class)
	if m.Command != "" {
		s += " by `" + shown(m.Command) + "`"
	}
	if !m.Time.IsZero() {
		s += " at " + m.Time.Local().Format("2006-01-02 15:04")
	}
	return s
}

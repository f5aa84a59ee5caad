package ci

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/redact"
)

// ErrorType says why no check ran.
type ErrorType string

// The error types.
const (
	NoChecks     ErrorType = "no_checks_configured" // not a failure
	UnknownCheck ErrorType = "unknown_check"
	Unconfirmed  ErrorType = "project_ci_unconfirmed"
	BadInput     ErrorType = "bad_input"
)

// MarshalJSON writes the absence of an error as null.
func (e ErrorType) MarshalJSON() ([]byte, error) {
	if e == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(e))
}

// modelLimit bounds a report for a model. It is below 50 KiB because claude
// replaces a tool result of more than 50,000 characters by its first lines.
const modelLimit = 49_000

// Report is the account of one run.
type Report struct {
	OK        bool      `json:"ok"`     // the executor ran
	Passed    bool      `json:"passed"` // and no check failed
	ErrorType ErrorType `json:"error_type"`
	Message   string    `json:"message"` // the counts, or the error in words
	Checks    []Result  `json:"checks"`
}

// Result is how one check went.
type Result struct {
	Name     string `json:"name"`
	ExitCode int    `json:"exit_code"` // -1 if it did not exit by itself
	Passed   bool   `json:"passed"`    // true of a skipped check too
	Skipped  bool   `json:"skipped"`
	Cause    string `json:"cause,omitempty"` // of a skip or of exit code -1

	Shown     string `json:"shown"`     // a failure's output, introduced and wrapped
	Truncated bool   `json:"truncated"` // Shown leaves some of it out

	Log        string `json:"log"` // empty unless the whole output is there
	LogError   string `json:"log_error,omitempty"`
	Bytes      int64  `json:"bytes"` // of output
	DurationMS int64  `json:"duration_ms"`

	output *ends
}

func (r Result) hasFailureOutput() bool { return !r.Passed && r.output != nil && r.Bytes > 0 }

func refuse(kind ErrorType, message string) *Report {
	return &Report{ErrorType: kind, Message: message, Checks: []Result{}}
}

func newReport(results []Result) Report {
	var passed, failed, skipped int
	for _, result := range results {
		switch {
		case result.Skipped:
			skipped++
		case result.Passed:
			passed++
		default:
			failed++
		}
	}
	r := Report{OK: true, Passed: failed == 0, Checks: results, Message: fmt.Sprintf("%d passed, %d failed, %d skipped", passed, failed, skipped)}
	// Programs get every row, however many there are.
	return r.share(max(modelLimit-r.bareSize(), modelLimit/2))
}

// ExitCode is that of agentrun ci: 0 passed, 1 failed, 125 refused.
func (r Report) ExitCode() int {
	switch {
	case !r.OK:
		return 125
	case !r.Passed:
		return 1
	}
	return 0
}

// JSON returns the report as one line, with its newline.
func (r Report) JSON() []byte { return append(configfile.Encode(r), '\n') }

// bareSize is the size of the report without any output, as JSON or as prose.
func (r Report) bareSize() int {
	size := len(Report{ErrorType: r.ErrorType, Message: r.Message}.JSON())
	for _, result := range r.Checks {
		size += result.bareSize()
	}
	return size
}

func (r Result) bareSize() int {
	r.Shown = ""
	r.Truncated = false
	return max(len(configfile.Encode(r))+len(","), cost(r.line(label)+"\n\n\n"))
}

// share divides room among the failures. The shortest output goes first, so
// that what it does not need is left to the others.
func (r Report) share(room int) Report {
	r.Checks = slices.Clone(r.Checks)
	var failures []*Result
	for i := range r.Checks {
		if r.Checks[i].hasFailureOutput() {
			failures = append(failures, &r.Checks[i])
		}
	}
	slices.SortStableFunc(failures, func(a, b *Result) int { return cmp.Compare(a.Bytes, b.Bytes) })
	for i, failure := range failures {
		failure.show(room / (len(failures) - i))
		room -= cost(failure.Shown)
	}
	return r
}

// within returns a report whose JSON and whose prose are each at most limit
// bytes. Where the rows alone are too many, it keeps the first failures.
func (r Report) within(limit int) Report {
	const note, leastOutput = "; %d checks are left out here, for want of room", 300
	all := r.Checks
	r.Checks = []Result{}
	room := limit - r.bareSize() - len(fmt.Sprintf(note, len(all)))
	keep := make([]bool, len(all))
	for _, passed := range []bool{false, true} {
		for i, result := range all {
			if result.Passed != passed {
				continue
			}
			need := result.bareSize()
			if result.hasFailureOutput() {
				need += result.frame() + leastOutput
			}
			keep[i] = need <= room
			if keep[i] {
				room -= need
			}
		}
	}
	for i, result := range all {
		if keep[i] {
			r.Checks = append(r.Checks, result)
		}
	}
	if left := len(all) - len(r.Checks); left > 0 {
		r.Message += fmt.Sprintf(note, left)
	}
	return r.share(limit - r.bareSize())
}

// ForModel returns the report in words, for a prompt.
func (r Report) ForModel() string { return r.within(modelLimit).prose() }

// String is the result in one line, for a person.
func (r Result) String() string { return r.line(line) }

// LastLines returns up to n lines from the end of a failure's output, with secrets masked.
func (r Result) LastLines(n int) []string {
	const longestLine = 300
	if !r.hasFailureOutput() {
		return nil
	}
	tail := r.output.Tail()
	text := redact.String(clean(string(tail[max(0, len(tail)-kept):])))
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	lines = lines[max(0, len(lines)-n):]
	for i := range lines {
		lines[i] = redact.Clip(strings.ReplaceAll(lines[i], "\t", "    "), longestLine)
	}
	return lines
}

// prose is the report in words, for a model.
func (r Report) prose() string {
	if r.ErrorType != "" {
		return string(r.ErrorType) + ": " + r.Message
	}
	var text strings.Builder
	text.WriteString(r.Message)
	for _, result := range r.Checks {
		text.WriteString("\n" + result.line(label))
		if result.Shown != "" {
			text.WriteString("\n" + result.Shown + "\n")
		}
	}
	return text.String()
}

// line is the result in one line. spell makes the name safe for its reader.
func (r Result) line(spell func(string) string) string {
	name := spell(r.Name)
	took := duration(r.DurationMS)
	var text string
	switch {
	case r.Skipped:
		text = fmt.Sprintf("⊘ %s (skipped: %s)", name, r.Cause)
	case r.Passed:
		text = fmt.Sprintf("✓ %s (%s)", name, took)
	case r.Cause != "":
		text = fmt.Sprintf("✗ %s (%s, %s)", name, r.Cause, took)
	default:
		text = fmt.Sprintf("✗ %s (exit %d, %s)", name, r.ExitCode, took)
	}
	if r.LogError != "" {
		text += "; its log was not written: " + r.LogError
	}
	return text
}

func duration(ms int64) string {
	if ms < 60_000 {
		return fmt.Sprintf("%.1fs", float64(ms)/1000)
	}
	return fmt.Sprintf("%dm%02ds", ms/60_000, ms/1000%60)
}

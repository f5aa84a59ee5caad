package ci

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"
)

// personRoom is how much of each failure's output a terminal gets.
const personRoom = 8 << 10

// Display shows a run to a person: a line for each check, in declared order,
// and on a terminal also the checks that are running.
//
// Anything but a terminal may be an agent's shell tool, so there the failures
// are capped and wrapped as they are for a model.
type Display struct {
	w     io.Writer
	width func() int // nil unless w is a terminal

	mu      sync.Mutex
	rows    []row
	printed int
	timer   *time.Timer
}

type row struct {
	name   string
	began  time.Time
	result *Result
}

// NewDisplay returns a display on w. Pass its Observe to Run, and the report to Finish.
func NewDisplay(w io.Writer) *Display {
	d := &Display{w: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.width = func() int {
			columns, _, _ := term.GetSize(int(file.Fd()))
			return cmp.Or(columns, 80)
		}
	}
	return d
}

// Observe takes a run's events.
func (d *Display) Observe(e Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.rows == nil {
		d.rows = make([]row, e.Total)
	}
	d.rows[e.Index] = row{e.Name, time.Now(), e.Result}
	d.draw()
}

// draw prints the results that are due, and redraws the last line until all are in.
func (d *Display) draw() {
	var text strings.Builder
	if d.width != nil {
		text.WriteString("\r\x1b[K")
	}
	for ; d.printed < len(d.rows) && d.rows[d.printed].result != nil; d.printed++ {
		text.WriteString(d.rows[d.printed].result.line(line) + "\n")
	}
	if d.timer != nil {
		d.timer.Stop()
	}
	if d.width != nil && d.printed < len(d.rows) {
		text.WriteString(fit(progress(d.rows), d.width()-1))
		d.timer = time.AfterFunc(250*time.Millisecond, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.printed < len(d.rows) {
				d.draw()
			}
		})
	}
	_, _ = io.WriteString(d.w, text.String())
}

// progress says how far a run is: "[1/3] test 12s, lint 3s".
func progress(rows []row) string {
	done := 0
	var running []string
	for _, r := range rows {
		if r.result != nil {
			done++
		} else if !r.began.IsZero() {
			running = append(running, fmt.Sprint(line(r.name), " ", time.Since(r.began).Truncate(time.Second)))
		}
	}
	return fmt.Sprintf("[%d/%d] %s", done, len(rows), strings.Join(running, ", "))
}

// fit cuts text so that it cannot wrap, counting two columns for all but ASCII.
func fit(text string, columns int) string {
	for i, r := range text {
		columns--
		if r > unicode.MaxASCII {
			columns--
		}
		if columns < 0 {
			return text[:i]
		}
	}
	return text
}

// Finish prints the failures' output and the counts. It prints nothing of a
// report with an ErrorType, whose Message is for the caller to tell.
func (d *Display) Finish(report Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if report.ErrorType != "" {
		return
	}
	for _, r := range report.Checks {
		if !r.hasFailureOutput() {
			continue
		}
		text := r.Shown
		if d.width != nil {
			text, _ = r.output.excerpt(personRoom)
			text = strings.TrimRight(text, "\n")
			if r.Log != "" {
				text += "\nlog: " + clean(r.Log)
			}
		}
		if text != "" {
			fmt.Fprintf(d.w, "\n── %s\n%s\n", line(r.Name), text)
		}
	}
	fmt.Fprintf(d.w, "\n%s\n", report.Message)
}

// Describe lists checks for a person who is asked to allow them. Nothing in a
// name or a command can move the cursor or stay unseen.
func Describe(checks []Check) string {
	var text strings.Builder
	for _, check := range checks {
		fmt.Fprintf(&text, "  %s:\n", visible(check.Name))
		for command := range strings.SplitSeq(strings.TrimRight(check.Command, "\n"), "\n") {
			fmt.Fprintf(&text, "    | %s\n", visible(command))
		}
	}
	return text.String()
}

func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

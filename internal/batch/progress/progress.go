// Package progress tells people how a batch is going: with a bar on a terminal,
// and elsewhere with a plain line now and then.
package progress

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/results"
)

const (
	barEvery  = 200 * time.Millisecond
	lineEvery = 15 * time.Second
)

// Totals is the account of a run.
type Totals struct {
	Items   int // in all
	Earlier int // answered before this run
	Asked   int // put to the model in this run
	OK      int // with an answer, those for review included
	Review  int // of Earlier and OK
	Failed  map[driver.Class]int
	Spent   results.Row // the usage and the cost of all rows
	Elapsed time.Duration
}

// Failures returns the number of failed items.
func (t Totals) Failures() (n int) {
	for _, count := range t.Failed {
		n += count
	}
	return n
}

// Left returns the number of items that have no row from this run, nor an answer from before.
func (t Totals) Left() int { return max(0, t.Items-t.Earlier-t.OK-t.Failures()) }

// Summary returns the lines for the end of a run.
func (t Totals) Summary() []string {
	counts := fmt.Sprintf("%d of %d ok", t.Earlier+t.OK-t.Review, t.Items)
	if t.Review > 0 {
		counts += fmt.Sprintf(", %d for review", t.Review)
	}
	if t.Earlier > 0 {
		counts += fmt.Sprintf(" (%d from earlier runs)", t.Earlier)
	}
	if t.Failures() > 0 {
		var classes []string
		for _, class := range slices.Sorted(maps.Keys(t.Failed)) {
			classes = append(classes, fmt.Sprintf("%d %s", t.Failed[class], class))
		}
		counts += fmt.Sprintf(", %d failed (%s)", t.Failures(), strings.Join(classes, ", "))
	}
	if t.Left() > 0 {
		counts += fmt.Sprintf(", %d not done", t.Left())
	}
	spent := fmt.Sprintf("this run: %d tokens (%d in, %d out)", t.Spent.Usage.Total(), t.Spent.Usage.Total()-t.Spent.Usage.Output, t.Spent.Usage.Output)
	if t.Spent.CostUSD != nil {
		spent += ", cost " + Dollars(*t.Spent.CostUSD)
	} else if t.Spent.Usage.Total() > 0 {
		spent += ", cost not reported"
	}
	return []string{counts, spent + ", " + t.Elapsed.Round(100*time.Millisecond).String()}
}

// Dollars spells a cost.
func Dollars(cost float64) string {
	if cost < 1 {
		return fmt.Sprintf("$%.4f", cost)
	}
	return fmt.Sprintf("$%.2f", cost)
}

// status is the run so far in one line. paused is what is left of a pause.
func (t Totals) status(paused time.Duration) string {
	parts := []string{fmt.Sprintf("%d/%d", t.Items-t.Left(), t.Items)}
	n := t.OK + t.Failures()
	if paused > 0 {
		parts = append(parts, "paused for "+paused.Round(time.Second).String())
	} else if n > 0 && t.Elapsed > 0 {
		rate := float64(n) / t.Elapsed.Seconds()
		unit := "s"
		if rate < 1 {
			rate *= 60
			unit = "min"
		}
		left := t.Elapsed / time.Duration(n) * time.Duration(t.Left())
		parts = append(parts, fmt.Sprintf("%.1f/%s", rate, unit), left.Round(time.Second).String()+" left")
	}
	parts = append(parts, fmt.Sprintf("%d failed", t.Failures()))
	if t.Spent.CostUSD != nil {
		return strings.Join(append(parts, Dollars(*t.Spent.CostUSD)), ", ")
	}
	return strings.Join(append(parts, fmt.Sprintf("%d tokens", t.Spent.Usage.Total())), ", ")
}

// Meter counts rows and shows the count. It is safe for concurrent use.
type Meter struct {
	say   func(line string)
	start time.Time

	mu      sync.Mutex
	totals  Totals
	resume  time.Time
	stopped bool
	models  map[string]bool          // that the user has been told of
	bar     *progressbar.ProgressBar // nil unless on a terminal
}

// Start begins to show progress. The bar goes to w if that is a terminal; all
// whole lines go to say. model is the one that the user has been told of, if any.
func Start(w io.Writer, say func(line string), items, earlier int, model string) *Meter {
	m := &Meter{say: say, start: time.Now(), models: map[string]bool{"": true, model: true},
		totals: Totals{Items: items, Earlier: earlier, Failed: map[driver.Class]int{}}}
	if file, ok := w.(*os.File); ok && items > earlier && os.Getenv("TERM") != "dumb" {
		// A line that wraps cannot be redrawn, so the bar takes what the text leaves.
		const text = 68
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns >= text+5 {
			// One more than there are items, since a full bar stops drawing.
			m.bar = progressbar.NewOptions(items*scale+1, progressbar.OptionSetWriter(w), progressbar.OptionSetWidth(min(columns-text, 40)),
				progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
			m.show()
			return m
		}
	}
	time.AfterFunc(lineEvery, m.show)
	return m
}

// scale is the bar's steps for one item.
const scale = 1000

// show tells how the run stands, now and again until Stop.
func (m *Meter) show() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	m.totals.Elapsed = time.Since(m.start)
	status := m.totals.status(time.Until(m.resume))
	if m.bar == nil {
		m.say(status)
		time.AfterFunc(lineEvery, m.show)
		return
	}
	_ = m.bar.Set((m.totals.Items - m.totals.Left()) * scale) // a terminal that has gone is no reason to stop
	m.bar.Describe(status)
	time.AfterFunc(barEvery, m.show)
}

// Add counts a row, and tells of each new model and of the first failure of each class.
// A row that has no status is a chunk's, of which only what it spent counts.
func (m *Meter) Add(row results.Row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &m.totals
	if !m.models[row.Model] && row.Error == nil {
		m.models[row.Model] = true
		m.clear()
		m.say("the model that answers is " + row.Model)
	}
	if row.Attempts > 0 && row.Status != "" {
		t.Asked++
	}
	if row.Error != nil {
		t.Failed[row.Error.Class]++
		if t.Failed[row.Error.Class] == 1 {
			m.clear()
			m.say(fmt.Sprintf("first failure of class %s: %s: %.300s", row.Error.Class, row.ID, strings.Join(strings.Fields(row.Error.Message), " ")))
		}
	} else if row.Status != "" {
		t.OK++
	}
	if row.Status == results.Review {
		t.Review++
	}
	t.Spent = t.Spent.Plus(row)
}

// Pause shows that nothing will start for that long.
func (m *Meter) Pause(wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resume = time.Now().Add(wait)
}

// Say passes a line on without spoiling the bar.
func (m *Meter) Say(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clear()
	m.say(line)
}

func (m *Meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}

// Stop removes the bar and returns the account.
func (m *Meter) Stop() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	m.clear()
	m.totals.Elapsed = time.Since(m.start)
	return m.totals
}

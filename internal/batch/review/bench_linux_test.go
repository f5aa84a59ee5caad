//go:build bench

package review

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/browser"
)

// TestBenchReviewPage times the page in Chromium, from the request to the first row on show, and then a key and a search.
func TestBenchReviewPage(t *testing.T) {
	const usual = 10_000
	b := browser.Start(t)
	for _, count := range []int{100, usual, 10 * usual} {
		var rows []Row
		for n := range count {
			rows = append(rows, Row{ID: fmt.Sprintf("inbox/%06d.txt", n), Status: "review", Document: "d", Reasons: []string{"look"},
				Output: fmt.Appendf(nil, `{"number":"P-%d","total":%[1]d.50}`, n),
				Source: evidence.Source{Text: fmt.Sprintf("Supplier No%d.\n%s", n, strings.Repeat("2 reams of paper 39.98 each\n", 10))}})
		}
		page := pageOf(t, "rows.jsonl", rows...)
		timed := func(step func(), chosen int) int64 {
			start := time.Now()
			step()
			b.ExpectText("#chosen", rows[chosen].ID)
			return time.Since(start).Milliseconds()
		}
		opens := timed(func() { b.Open(page) }, 0)
		moves := timed(func() { b.Press("End") }, count-1)
		b.Press("/")
		finds := timed(func() { b.Type("supplier no71.") }, 71)
		row := testbed.Row{Work: fmt.Sprintf("the review page with %d rows, of %.1f MB", count, float64(len(page))/1e6),
			Ours: fmt.Sprintf("opens in %d ms, goes to the last row in %d ms, first search in %d ms", opens, moves, finds)}
		if count == usual {
			row.Target = "opens in ≤ 2 s"
			row.Met = opens <= 2000
		}
		row.Print()
	}
}

package review

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

var screenshot = flag.String("screenshot", "", "write a picture of the review page to this PNG file")

const hostile = `</script><!--<script>document.title="ran"</script><img src=x onerror="document.title='ran'">` + "\u202egnp.exe"

// sampleRows returns 10,000 rows: an invoice, a failed row of hostile text, a long scan, and plain ones.
func sampleRows(t *testing.T) []Row {
	const firstPage = "😀 Paper Mill\nInvoice P-1041\nשלום עולם\n\n2 reams of recycled pa-\nper   39.98 each\n"
	invoice := Row{ID: "inbox/paper.pdf", Status: "ok", Output: []byte(`{"number":"P-1041","lines":[{"name":"recycled paper"}],"due":null,"total":79.90,"account":9007199254740993}`)}
	invoice.Source.Text = firstPage + "Total 79.90 EUR\nAccount 9007199254740993\n"
	invoice.Source.Pages = []evidence.Page{{Number: 1}, {Number: 2, Start: len(firstPage)}}
	quotes := map[string]string{"/number": "invoice P-1041", "/lines/0/name": "recycled paper", "/total": "Total 79.90", "/account": "9007199254740993"}
	found, err := evidence.Checker{Sources: []evidence.Source{invoice.Source}}.Check(evidence.Answer{Output: invoice.Output, Quotes: quotes})
	must(t, err)
	invoice.Evidence = found.Evidence

	scan := Row{ID: "inbox/scan.pdf", Status: "ok", Output: []byte(`["signed","stamped"]`)}
	scan.Source = evidence.Source{Text: strings.Repeat("some text\n", 6000) + "signed", Unread: true}
	found, err = evidence.Checker{Sources: []evidence.Source{scan.Source}}.Check(evidence.Answer{Output: scan.Output, Quotes: map[string]string{"/0": "signed", "/1": "stamped"}})
	must(t, err)
	scan.Evidence = found.Evidence

	rows := []Row{invoice, {ID: hostile, Status: "failed", Error: hostile, Source: evidence.Source{Text: hostile}}, scan}
	for len(rows) < 10_000 {
		rows = append(rows, Row{ID: fmt.Sprintf("inbox/%05d.txt", len(rows)+1), Status: "ok", Output: []byte("1")})
	}
	return rows
}

func TestPageInChromium(t *testing.T) {
	b := startBrowser(t)
	b.open(pageOf(t, "rows.jsonl", sampleRows(t)...))
	b.expectText("#range", "1–200 of 10,000")

	// The first row is chosen, with exact numbers and marked quotes.
	b.expectText(".stated", "P-1041|recycled paper|79.90|9007199254740993")
	b.expectText("mark", "Invoice P-1041|recycled pa-\nper|Total 79.90|9007199254740993")
	b.expectText(".divider", "Page 1|Page 2")
	b.press("Enter")
	b.press("ArrowDown")
	b.expectText("mark.current", "recycled pa-\nper")
	if *screenshot != "" {
		b.screenshot(*screenshot)
	}
	b.eval(`document.querySelectorAll("mark")[2].click()`)
	b.expectText(":focus .pointer, :focus .verdict", "/total|✓ found on page 2")

	// Hostile text stays text.
	b.press("Escape")
	b.press("ArrowDown")
	shown := strings.ReplaceAll(hostile, "\u202e", "⟨U+202E⟩")
	b.expectText("#chosen, #error, #source", shown+"|"+shown+"|"+shown)
	b.expect(`document.title + " " + document.images.length`, "rows.jsonl 0")

	// A long source keeps its quotes, and says what it lacks.
	b.press("ArrowDown")
	b.expectText("mark, .verdict, .divider", "✓ found|? not checked|… 10,006 characters left out …|signed")

	// Every row can be reached, by the keyboard, the buttons and the filters.
	b.press("End")
	b.expectText("#range, #chosen", "9,801–10,000 of 10,000|inbox/10000.txt")
	b.eval(`document.getElementById("previous").click()`)
	b.expectText("#chosen", "inbox/09601.txt")
	b.eval(`document.getElementById("status").focus()`)
	b.press("End")
	b.expectText("#range, #rows td:nth-child(2)", "1–1 of 1|failed")
	b.eval(`document.getElementById("search").focus()`)
	b.call("Input.insertText", params{"text": "paper"})
	b.expectText("#range, #chosen", "No rows|")

	// The policy stops a request before it is made.
	b.expect(`new Promise(done => {
		addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
		fetch("http://127.0.0.1:9/").catch(() => {});
	})`, "connect-src")
}

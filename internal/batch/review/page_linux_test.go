package review

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/jpeg"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/testbed/browser"
)

var screenshot = flag.String("screenshot", "", "write a picture of the review page to this PNG file")

const hostile = `</script><!--<script>document.title="ran"</script><img src=x onerror="document.title='ran'">` + "\u202egnp.exe"

// sampleRows returns 10,000 rows: an invoice, a failed row of hostile text, a long scan, and plain ones.
func sampleRows(t *testing.T) []Row {
	const firstPage = "😀 Paper Mill\nInvoice P-1041\nשלום עולם\n\n2 reams of recycled pa-\nper   39.98 each\n"
	invoice := Row{ID: "inbox/paper.pdf", Status: "review", Document: "d1", Reasons: []string{"look"}, Output: []byte(`{"number":"P-1041","lines":[{"name":"recycled paper"}],"due":null,"total":79.90,"account":9007199254740993}`)}
	invoice.Source.Text = firstPage + "Total 79.90 EUR\nAccount 9007199254740993\n"
	invoice.Source.Pages = []evidence.Page{{Number: 1}, {Number: 2, Start: len(firstPage)}}
	quotes := map[string]string{"/number": "invoice P-1041", "/lines/0/name": "recycled paper", "/total": "Total 79.90", "/account": "9007199254740993"}
	found, err := evidence.Checker{Sources: []evidence.Source{invoice.Source}}.Check(evidence.Answer{Output: invoice.Output, Quotes: quotes})
	must(t, err)
	invoice.Evidence = found.Evidence

	scan := Row{ID: "inbox/scan.pdf", Status: "review", Output: []byte(`["signed","stamped"]`)}
	scan.Source = evidence.Source{Text: strings.Repeat("some text\n", 6000) + "signed", Unread: true}
	found, err = evidence.Checker{Sources: []evidence.Source{scan.Source}}.Check(evidence.Answer{Output: scan.Output, Quotes: map[string]string{"/0": "signed", "/1": "stamped"}})
	must(t, err)
	scan.Evidence = found.Evidence

	var photo bytes.Buffer
	must(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 200, 100)), nil))
	invoice.Pictures = []Picture{{Page: 2, JPEG: photo.Bytes(), Words: []document.Word{
		{Text: "79.90", Box: document.Box{Left: 0.5, Top: 0.5, Right: 0.75, Bottom: 0.6}},
		{Text: "Total", Box: document.Box{Left: 0.25, Top: 0.5, Right: 0.5, Bottom: 0.6}},
	}}}

	rows := []Row{invoice, {ID: hostile, Status: "failed", Reasons: []string{hostile}, Source: evidence.Source{Text: hostile}}, scan}
	for len(rows) < 10_000 {
		rows = append(rows, Row{ID: fmt.Sprintf("inbox/%05d.txt", len(rows)+1), Status: "ok", Output: []byte("1"),
			Source: evidence.Source{Text: fmt.Sprintf("Supplier No%d\nTotal 1\u00a0%03d,50", len(rows)+1, len(rows)%1000)}})
	}
	return rows
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPageInChromium(t *testing.T) {
	b := browser.Start(t)
	b.Open(pageOf(t, "rows.jsonl", sampleRows(t)...))
	b.ExpectText("#left, #range", "3 rows need a look|1–3 of 3")

	// The first row is chosen, with exact numbers and marked quotes.
	b.ExpectText(".stated", "P-1041|recycled paper|79.90|9007199254740993")
	b.ExpectText("mark", "Invoice P-1041|recycled pa-\nper|Total 79.90|9007199254740993")
	b.ExpectText("#source .divider", "Page 1|Page 2")
	b.Press("Enter", "ArrowDown")
	b.ExpectText("mark.current", "recycled pa-\nper")
	b.Eval(`document.querySelectorAll("mark")[2].click()`)
	b.ExpectText(":focus .pointer, :focus .verdict", "/total|✓ the quote is on page 2, and says this")
	b.Expect(`Array.from(document.querySelectorAll(".place.current"), e => Math.round(parseFloat(e.style.left)))`, "25,50")
	if *screenshot != "" {
		b.Screenshot(*screenshot)
	}
	b.Press("p")
	b.Expect(`document.querySelector("dialog[open] img").width >= 1000`, "true")
	b.Press("Escape")
	b.Expect(`document.querySelector("dialog").open`, "false")

	// Values are corrected by the keyboard, and the work outlasts a reload.
	b.Press("Enter")
	b.Type("79,9")
	b.Press("Enter")
	b.ExpectText("[role=alert]", "Write a number such as 1234.50, with a point and no other marks.")
	b.Press("Escape", "j")
	b.Type(`{"number":"P-1","added":1.0`)
	b.Press("Enter")
	b.Expect(`document.querySelector("[role=alert]").textContent !== ""`, "true")
	b.Type("}")
	b.Press("Enter")
	b.ExpectText(".stated", "P-1|1.0")
	b.Press("u")
	b.ExpectText(".stated", "P-1041|recycled paper|79.90|9007199254740993")
	b.Press("Enter", "End", "ArrowUp", "Enter")
	b.Type("80.10")
	b.Press("Enter", "Home", "Enter")
	b.Type(hostile)
	b.Press("Enter", "c")
	b.Reload()
	b.ExpectText("#left", "2 rows need a look, 1 checked")
	quoted, _ := jsontree.Marshal(hostile)
	want := `{"id":"inbox/paper.pdf","document":"d1","checked":true,"reasons":["look"],"output":{"number":` + string(quoted) +
		`,"lines":[{"name":"recycled paper"}],"due":null,"total":80.10,"account":9007199254740993}}` + "\n"
	if got := b.Download("s", "corrections.jsonl"); got != want {
		t.Errorf("the page saved\n%swant\n%s", got, want)
	}

	// Checking has led to the next row, whose hostile text stays text.
	shown := strings.ReplaceAll(hostile, "\u202e", "⟨U+202E⟩")
	b.ExpectText("#chosen, #error, #source", shown+"|"+shown+"|"+shown)
	b.Expect(`document.title + " " + document.querySelectorAll("main img").length`, "rows.jsonl 0")

	// A long source keeps its quotes, and says what it lacks.
	b.Press("ArrowDown")
	b.ExpectText("mark, .verdict, .divider", "✓ the quote is in the document, and says this|? not checked|… 10,006 characters left out …|signed")

	// A search looks in the documents, and the chosen row outlasts it.
	b.Press("/")
	b.Type("supplier no4711 total 1 710,50")
	b.ExpectText("#range, #chosen", "1–1 of 1|inbox/04711.txt")
	b.Type("x")
	b.ExpectText("#range, #chosen", "No rows|")
	b.Eval(`(search.value = "", search.dispatchEvent(new Event("input")))`)
	b.ExpectText("#chosen", "inbox/scan.pdf")

	// Every row can be reached, and Back returns to the filter and the row.
	b.Eval(`document.getElementById("status").focus()`)
	b.Press("ArrowDown", "Escape", "End")
	b.ExpectText("#range, #chosen", "9,801–10,000 of 10,000|inbox/10000.txt")
	b.Eval(`document.getElementById("previous").click()`)
	b.Reload()
	b.Press("ArrowDown")
	b.ExpectText("#chosen", "inbox/09602.txt")
	b.Eval(`new Promise(done => { addEventListener("popstate", done); history.back() })`)
	b.ExpectText("#range, #chosen", "1–3 of 3|inbox/scan.pdf")

	b.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": 420, "height": 800, "deviceScaleFactor": 1, "mobile": false})
	b.Expect(`document.getElementById("document").offsetTop >= answer.offsetTop + answer.offsetHeight`, "true")

	// The policy stops a request before it is made.
	b.Expect(`new Promise(done => {
		addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
		fetch("http://127.0.0.1:9/").catch(() => {});
	})`, "connect-src")
}

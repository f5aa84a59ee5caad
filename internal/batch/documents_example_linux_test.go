package batch_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

var keepPage = flag.String("keep-page", "", "copy the review page of the worked example for documents to this file")

// rendered returns a page as Chromium has it once its script has run, without the scripts and their data.
func rendered(t *testing.T, b *testbed.Bed, page string) string {
	argv := []string{testbed.Tool(t, "chromium"), "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--dump-dom", "file://" + b.Path(page)}
	if os.Geteuid() == 0 {
		argv = append(argv, "--no-sandbox") // without which it does not start as root
	}
	r := b.Run(argv...)
	if r.Code != 0 {
		t.Fatal(r)
	}
	return regexp.MustCompile(`(?s)<(script|style).*?</(script|style)>`).ReplaceAllString(r.Stdout, "")
}

func TestTheWorkedExampleForDocuments(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile(filepath.Join(testbed.Root(), "docs", "documents.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(doc), "## A worked example")
	blocks := regexp.MustCompile("(?s)```(?:sh|csv|json)\n(.*?)```").FindAllStringSubmatch(section, 3)
	script := blocks[0][1]
	table := blocks[1][1]
	shownEvidence := blocks[2][1]

	b := testbed.New(t, testbed.Claude, testbed.AnswerInbox)
	b.Link("agentrun", testbed.Agentrun(t))
	b.UseReader()
	b.CopyBatchExample()
	if r := b.Run("sh", "-ec", script); r.Code != 0 || !strings.HasSuffix(r.Stdout, table) || b.Model.Count() != 7 {
		t.Fatalf("%d requests, %s", b.Model.Count(), r)
	}
	var shown map[string]json.RawMessage
	if err := json.Unmarshal([]byte(shownEvidence), &shown); err != nil {
		t.Fatal(err)
	}
	for pointer, entry := range shown {
		wantIn(t, b.Read("examples/batch/rows.jsonl"), `"`+pointer+`":`+string(entry))
	}
	if *keepPage != "" {
		if err := os.WriteFile(*keepPage, []byte(b.Read("examples/batch/review.html")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The first row is chosen, which is the workbook's.
	wantIn(t, rendered(t, b, "examples/batch/review.html"), "1–7 of 7", "4 found", ">Invoice K-310</mark>")
	wantIn(t, rendered(t, b, "examples/batch/review.html#row=inbox/paper.pdf"), `alt="Page 1"`, `class="place current"`)
}

func TestTheReviewPageShowsScansRejectionsAndOldRows(t *testing.T) {
	t.Parallel()
	const markup = `</script><img src=x onerror="document.title='ran'">`
	o := newArchive(t, testbed.Codex, func(sent) model.Reply { return totalQuoting("Total 9.50") })
	o.Write("schema.json", totalSchema)
	o.file("a.eml", samples.Mail("Bill", markup+" Total 9.50", samples.Attachment{Name: "scan.pdf", Data: samples.ScannedPDF("stamp")}))
	o.file("b.txt", []byte("No total here."))
	o.file("c.txt", []byte("Total 9.50, in a file that leaves"))
	argv := o.overFolder("--schema", "schema.json", "--evidence", "--retries", "0")
	o.run(1, argv)

	// The page can be asked for later, at no cost.
	os.Remove(o.Path("in/c.txt"))
	o.run(0, append(argv, "--html", "in/page.html", "--only", "in/a.eml"))
	if o.Model.Count() != 3 {
		t.Errorf("%d requests", o.Model.Count())
	}
	wantIn(t, o.Read("in/page.html"), `"evidence":{"/total":{"quote":"Total 9.50","found":false,`, "No total here.", "this item is not in the input")
	page := rendered(t, o.Bed, "in/page.html#show=all")
	wantIn(t, page, "<title>out.jsonl</title>", "1 not found", "total: its quote is not in the document", "&lt;/script&gt;&lt;img src=x", ">Total 9.50</mark>", `alt="Page 1" src="data:image/jpeg;base64,/9j/`)
}

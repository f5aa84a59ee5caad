package batch_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// The files in testdata/documents are made up, and their right results are model-labelled.

func (o *office) addCase(name string) {
	o.t.Helper()
	data, err := os.ReadFile("testdata/documents/" + name)
	if err != nil {
		o.t.Fatal(err)
	}
	o.file(name, data)
}

// shown is what the model must get of an item. Spaces in a row count as one.
type shown struct {
	has, lacks []string
	// pdf says that an agent which takes PDFs gets that in place of the text.
	pdf, picture bool
}

func has(texts ...string) shown { return shown{has: texts} }

func TestTheModelGetsWhatAReaderSees(t *testing.T) {
	testbed.Tool(t, "soffice")
	const russian, total = "Счёт на оплату: итого 480 рублей", "1,284.50 EUR"
	invoice := shown{has: []string{"Net 400.00\n", "Total 480.00"}, pdf: true, picture: true}
	page := shown{pdf: true, picture: true}
	cases := map[string]shown{
		"docx-clause-numbers.docx":      has("3. Notice is sixty days."),
		"docx-fraction.docx":            has("Take 1/2 tablet"),
		"docx-link.docx":                has("here <https://pay.example/i/7731>"),
		"docx-merged-rows.docx":         has("Sand | 12\nLime | 12\nClay |"),
		"docx-struck-out.docx":          has("EUR ~~500~~450 a day"),
		"format-doc.doc":                has("Müller & Söhne", total),
		"format-odt.odt":                has("Müller & Söhne", total),
		"format-rtf.rtf":                has("Müller & Söhne", total),
		"format-ods.ods":                has("2026-03-04", "1284.5"),
		"format-xls.xls":                has("2026-03-04", "1284.5"),
		"format-pptx.pptx":              has(total),
		"format-msg.msg":                {has: []string{"Subject: Rechnung März", "Price ~~59~~ 49 für Sie", "Attachment: invoice.pdf"}},
		"format-zip.zip#invoice.pdf":    invoice,
		"html-declared-charset.html":    {has: []string{russian}, lacks: []string{"<p>"}},
		"html-entities.html":            has("Total | 1 284,50 €", "Sand & Söhne"),
		"xml-declared-charset.xml":      has(russian),
		"mail-html-says-more.eml":       has("CANCELLED"),
		"mail-html.eml":                 {has: []string{"~~59~~49", "<https://track.example/p/88120>", "Paid by Visa", "Gross\nTotal | | | 49"}, lacks: []string{"70.00"}},
		"mail-text-html-attachment.eml": {has: []string{"Your order\n\nThe invoice is attached.\n\nAttachment: invoice.pdf"}},
		"mail-zip-attachment.eml":       invoice,
		"pdf-arabic.pdf":                {has: []string{"الإجمالي بعد الاستلام 480 دولار"}, pdf: true, picture: true},
		"pdf-checkbox.pdf":              page,
		"pdf-drawn-out-of-order.pdf":    invoice,
		"pdf-embedded.pdf":              invoice,
		"pdf-empty-cells.pdf":           {has: []string{"03 May Transfer 4411 250.00\n"}, pdf: true, picture: true},
		"pdf-picture-on-text-page.pdf":  page,
		"pdf-scan-with-long-footer.pdf": page,
		"pdf-scan-bad-text-layer.pdf":   {lacks: []string{"EUR"}, picture: true},
		"pdf-white-text.pdf":            {has: []string{total}, picture: true},
		"xlsx-comment.xlsx":             has("Comment on B2:", "95"),
		"xlsx-hidden-rows.xlsx":         {has: []string{"Sand", "Clay"}, lacks: []string{"Lime", "Cost"}},
	}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, answerDone)
		for item := range cases {
			name, _, _ := strings.Cut(item, "#")
			o.addCase(name)
		}
		o.addCase("legacy-code-page.txt")
		o.run(1, o.overFolder())
		o.wantFailure("legacy-code-page.txt", driver.BadInput, "--encoding")
		for item, want := range cases {
			got := o.onlySentFor(item)
			text := regexp.MustCompile(` +`).ReplaceAllString(got.text, " ")
			shape := "png:"
			if want.pdf && agent.Name == "claude" {
				want.has = nil
				shape = "pdf"
			}
			wantIn(t, text, want.has...)
			isShown := !want.picture || strings.HasPrefix(got.shapes(), shape)
			if !isShown || slices.ContainsFunc(want.lacks, func(word string) bool { return strings.Contains(text, word) }) {
				t.Errorf("%s came with %q as %s", item, got.shapes(), text)
			}
			if row := o.rowOf(item); row.Status != results.OK {
				t.Errorf("%s is %s: %v %v", item, row.Status, row.Reasons, row.Error)
			}
		}
		if text := o.onlySentFor("pdf-white-text.pdf").text; len(regexp.MustCompile(`\d\.\d\d`).FindAllString(text, -1)) != 1 {
			t.Errorf("white text was sent: %s", text)
		}
	})
}

func TestSlidesAndDrawingsGoThroughLibreOffice(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "soffice")
	o := newArchive(t, testbed.Codex, answerDone)
	names := []string{"format-ppt.ppt.gz", "format-odp.odp", "format-odg.odg"}
	for _, name := range names {
		o.addCase(name)
	}
	o.file("flat.fodt", []byte(`<?xml version="1.0"?>
<office:document xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"
 office:mimetype="application/vnd.oasis.opendocument.text"><office:body><office:text><text:p>1,284.50<text:s/>EUR</text:p>
<text:section text:name="old" text:display="none"><text:p>unseen</text:p></text:section>
<text:p><text:hidden-paragraph text:condition="ooow:1" text:is-hidden="true"/>unseen</text:p></office:text></office:body></office:document>`))
	o.run(0, o.overFolder("-j", "3"))
	for _, name := range append(names, "flat.fodt") {
		wantIn(t, o.onlySentFor(name).text, "1,284.50 EUR")
	}
	if text := o.onlySentFor("flat.fodt").text; strings.Contains(text, "unseen") {
		t.Errorf("hidden text was sent: %s", text)
	}
}

func TestOnlyACheckedValueIsOK(t *testing.T) {
	testbed.Tool(t, "tesseract")
	type answer struct {
		total, quote string
		isTrue       bool
	}
	right := answer{"1284.50", "1,284.50 EUR", true}
	invented := answer{"55.00", "Total 55.00", false}
	answers := map[string]answer{
		"docx-logo.docx": invented, "mail-logo.eml": invented, "scan-invented.pdf": invented,
		"pdf-picture-on-text-page.pdf": right, "pdf-scan-bad-text-layer.pdf": right, "pdf-scan-with-long-footer.pdf": right,
		"pdf-drawn-out-of-order.pdf": {"480", "Total 480.00", true}, "html-entities.html": {"1284.5", "Total 1 284,50 €", true},
		"text-values.txt": {"9999", "Total 1,284.50 EUR", false}, "docx-struck-out.docx": {"500", "EUR 500", false},
	}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply {
			return model.Structured(fmt.Sprintf(`{"output":{"total":%s},"evidence":[{"pointer":"/total","quote":%q}]}`, answers[s.item].total, answers[s.item].quote))
		})
		o.Write("schema.json", totalSchema)
		for name := range answers {
			o.addCase(name)
		}
		o.run(1, o.overFolder("--schema", "schema.json", "--evidence", "--retries", "1"))
		for name, a := range answers {
			if row := o.rowOf(name); (row.Status == results.OK) != a.isTrue {
				t.Errorf("%s is %s: %v %v", name, row.Status, row.Reasons, row.Error)
			}
		}
		if asked := o.sentFor("text-values.txt"); len(asked) != 2 || !strings.Contains(asked[1].text, "does not follow") {
			t.Errorf("a contradiction was asked %d times", len(asked))
		}
	})
}

func TestRowsForReviewAreKeptAndCheckedAnew(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Claude, func(s sent) model.Reply {
		if s.item == "a.html" {
			return totalQuoting("Total 9.50")
		}
		return model.Structured(`{"output":{"total":1284.50},"evidence":[{"pointer":"/total","quote":"1,284.50 EUR"}]}`)
	})
	o.Write("schema.json", totalSchema)
	o.file("a.html", []byte("<html>Total 9.50"))
	o.addCase("scan-invented.pdf")
	o.addCase("format-doc.doc")
	argv := o.overFolder("--schema", "schema.json", "--evidence", "--csv", "t.csv")
	path := o.Getenv("PATH")
	o.Setenv("PATH", strings.TrimSuffix(path, ":/usr/bin:/bin"))
	o.run(1, argv)
	o.wantFailure("format-doc.doc", driver.BadInput, "libreoffice-writer")
	os.Remove(o.Path("in/format-doc.doc"))
	argv = append(argv, "--prune")
	wantIn(t, o.run(3, argv).Stderr, "1 of 2 ok, 1 for review")
	wantIn(t, o.Read("t.csv"), ",reasons,", "in/scan-invented.pdf,review,1284.50,", "tesseract is not installed")

	// Release 0.2.0 sent the markup, and checked only the quote.
	key := (job.Job{Agent: "claude", Schema: []byte(totalSchema), Evidence: true}).Keys()("ITEM<in/a.html>\n<html>Total 9.50")
	_, second, _ := strings.Cut(o.text(), "\n")
	o.Write("out.jsonl", `{"v":1,"id":"in/a.html","status":"ok","output":{"total":5.90},"evidence":{"/total":{"quote":"Total 9.50","found":true}},"key":"`+key+"\"}\n"+second)
	o.Setenv("PATH", path)
	o.run(3, argv)
	o.wantRows(2, `in/a.html={"total":5.90} in/scan-invented.pdf={"total":1284.50}`)
	wantIn(t, o.Read("t.csv"), "in/a.html,review,5.90,total: its quote says something else", "in/scan-invented.pdf,ok")
	o.run(3, append(argv, "--html", "page.html"))
	wantIn(t, o.Read("page.html"), `"places":[{"pointer":"/total","left":0.`)

	edited := strings.Replace(o.Read("t.csv"), "5.90", "9.50", 1)
	o.Write("t.csv", edited)
	wantIn(t, o.run(125, argv).Stderr, "t.csv is not as a batch wrote it")
	if o.Read("t.csv") != edited {
		t.Error("a corrected table was overwritten")
	}
}

func TestAFlowedMailThatWentAsPlainTextIsNotPaidForAgain(t *testing.T) {
	t.Parallel()
	const mail = "From: a@example.com\nTo: b@example.org\nContent-Type: text/plain; format=flowed; delsp=yes\n\nTotal 9. \n50"
	o := newArchive(t, testbed.Claude, answerDone)
	o.file("a.eml", []byte(mail))
	o.file("b.eml", []byte(mail))
	key := job.Job{Agent: "claude"}.Keys()("ITEM<in/a.eml>\n" + mail)
	o.Write("out.jsonl", `{"v":1,"id":"in/a.eml","status":"ok","output":"read","key":"`+key+"\"}\n")
	o.run(0, o.overFolder())
	wantIn(t, o.onlySentFor("b.eml").text, "Total 9.50")
	if o.sentFor("a.eml") != nil {
		t.Error("the finished row was asked for again")
	}
}

func TestRecordsAreWhatTheSheetShows(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply { return model.Text(s.text) })
		run := func(code int, name string, flags ...string) testbed.Result {
			o.Write("out.jsonl", "")
			return o.run(code, o.command(append(flags, "--prompt", "ITEM<{{.id}}>\n{{.}}", "--records", "in/"+name)...))
		}
		for _, name := range []string{"records-cover-sheet.xlsx", "records-two-sheets.xlsx"} {
			o.addCase(name)
			wantIn(t, run(125, name).Stderr, "name one with --sheet")
			wantIn(t, run(125, name, "--sheet", "none").Stderr, "no such sheet")
		}
		o.file("units.csv", []byte("Goods;Figures;\nitem;weight;price\n;kg;(EUR)\nTotal;2;1,50\nSand;3;2,00\n;5;3,50\n"))
		run(0, "units.csv")
		wantIn(t, fmt.Sprint(len(o.rows()), " ", o.listing()), "2 1=", "Total", "Sand")
		for name, want := range map[string]string{
			"records-dates.xlsx": `2026-03-04.*2026-05-06`, "records-merged.xlsx": `Alder Ltd.*Alder Ltd.*Birch Ltd`, "records-totals.csv": `Sand.*Clay[^=]*$`,
		} {
			o.addCase(name)
			run(0, name)
			if !regexp.MustCompile(want).MatchString(o.listing()) {
				t.Errorf("%s gave %s", name, o.listing())
			}
		}
	})
}

func TestChunksHaveTheirHeaderAndJoinRewordedElements(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply {
			wording := map[bool]string{true: "Item %s blue widget", false: "Blue widget, no. %s"}[strings.HasPrefix(s.text, "[Part 1 ")]
			var lines []string
			for _, line := range regexp.MustCompile(`Item (\d+) .* (\S+) EUR`).FindAllStringSubmatch(s.text, -1) {
				lines = append(lines, fmt.Sprintf(`{"name":%q,"price":%s}`, fmt.Sprintf(wording, line[1]), line[2]))
			}
			return model.Structured(`{"lines":[` + strings.Join(lines, ",") + `]}`)
		})
		o.Write("schema.json", `{"type":"object","properties":{"lines":{"type":"array","items":{"type":"object","properties":{"name":{"type":"string"},"price":{"type":"number"}}}}}}`)
		o.addCase("chunk-header.txt")
		o.addCase("chunk-join.txt")
		o.run(0, o.overFolder("--schema", "schema.json", "--chunk", "400"))
		for _, s := range o.sentFor("chunk-header.txt") {
			wantIn(t, s.text, "Date | Details | Paid out | Paid in")
		}
		if output := string(o.rowOf("chunk-join.txt").Output); strings.Count(output, "price") != 14 {
			t.Errorf("got %s", output)
		}
	})
}

func TestAConverterThatHangsHoldsUpOnlyItsItem(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Codex, answerDone)
	o.Script("convert", `if grep -q hang "$1"; then sleep 600; fi; echo converted`)
	o.file("a.bin", []byte("\x00hang"))
	o.file("b.bin", []byte("\x00"))
	o.file("c.txt", []byte("words"))
	p := o.Start(o.Command(o.overFolder("--convert", "./convert {}", "--chunk", "50k")...))
	testbed.Eventually(t, "the other rows", func() bool { return strings.Count(o.text(), "\n") == 2 })
	if err := p.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if r := p.Wait(); r.Code != 75 {
		t.Error(r)
	}
}

func TestAnotherDefaultModelStopsTheRun(t *testing.T) {
	t.Parallel()
	o := newOffice(t, testbed.Codex, "", "", "")
	o.run(0, o.argv("--limit", "1"))
	o.Write(testbed.CodexConfig, strings.Replace(o.Read(testbed.CodexConfig), `"scripted"`, `"newer"`, 1))
	wantIn(t, o.run(75, o.argv("-j", "1")).Stderr, "--model scripted", "--model newer")
	o.wantRows(2, name(0)+`={"n":0}`)
	wantIn(t, o.run(0, o.argv("--model", "newer", "--dry-run")).Stdout, "1 done, 2 to do")
	o.run(0, o.argv("--model", "scripted"))
	if o.count(0) != 1 || strings.Contains(o.text(), "newer") {
		t.Errorf("asked %v for %s", o.asked, o.text())
	}
}

func TestRecordsThatNowReadOtherwiseAreNotPaidForAgain(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Codex, answerDone)
	o.addCase("records-merged.xlsx")
	o.addCase("records-dates.xlsx")
	for name, formerTexts := range map[string][]string{
		"records-merged.xlsx": {`{"customer":"Alder Ltd","text":"late delivery"}`, `{"customer":"","text":"wrong colour"}`, `{"customer":"Birch Ltd","text":"all fine"}`},
		"records-dates.xlsx":  {`{"due":"04/03/26","text":"first"}`, `{"due":"6-May","text":"second"}`},
	} {
		var rows strings.Builder
		for n, text := range formerTexts {
			key := job.Job{Agent: "codex"}.Keys()("ITEM<x>\n" + text)
			fmt.Fprintf(&rows, `{"v":1,"id":"%d","status":"ok","output":"old %[1]d","attempts":1,"key":%q}`+"\n", n+1, key)
		}
		o.Write("out.jsonl", rows.String())
		argv := o.command("--prompt", "ITEM<x>\n{{.}}", "--records", "in/"+name)
		wantIn(t, o.run(0, argv).Stderr, "were read otherwise")
		o.run(0, argv)
		wantIn(t, o.listing(), `1="old 1" 2="old 2"`)
		o.wantRequests(0)
	}
}

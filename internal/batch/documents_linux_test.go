package batch_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// arrival is what an item must look like when it reaches the model.
type arrival struct {
	text   []string // parts of the prompt
	shapes string   // as [sent.shapes] gives them
	exact  bool     // what is attached is the file, byte for byte
}

// format is a file, and how it reaches the model.
type format struct {
	name string
	data []byte
	want arrival
	// withoutPDF, if set, replaces want for an agent that takes no PDF.
	withoutPDF *arrival
}

func saying(text ...string) arrival { return arrival{text: text} }

func formats() []format {
	const (
		drawnPage = "png:1240x1754"
		tiles     = "png:600x1560 png:600x1560 png:600x1560 png:600x1560 png:600x240"
	)
	picture := samples.Picture(400, 200, "Invoice 7")
	pdf := samples.PDF("first page", "second page")
	word := samples.Docx("Dear customer", []string{"Item", "Price"}, []string{"Nails", "3.10"})
	wholePDF := arrival{text: []string{"a PDF"}, shapes: "pdf", exact: true}
	textOfPDF := arrival{text: []string{"a picture]\nfirst page", "[Page 2: see attached file 2, a picture]\nsecond page"}, shapes: drawnPage + " " + drawnPage}
	return []format{
		{name: "text.pdf", data: pdf, want: wholePDF, withoutPDF: &textOfPDF},
		{name: "pdf-in-disguise.txt", data: pdf, want: wholePDF, withoutPDF: &textOfPDF},
		{name: "text-in-disguise.pdf", data: []byte("only words"), want: saying("only words")},
		{name: "mixed.pdf", data: samples.MixedPDF(samples.Page{Text: "typed page"}, samples.Page{Scan: "scanned page"}), want: wholePDF,
			withoutPDF: &arrival{text: []string{"]\ntyped page", "[Page 2: see attached file 2"}, shapes: drawnPage + " " + drawnPage}},
		{name: "small.png", data: samples.PNG(picture), want: arrival{shapes: "png:400x200", exact: true}},
		{name: "small.jpg", data: samples.JPEG(picture), want: arrival{shapes: "jpeg:400x200", exact: true}},
		{name: "small.webp", data: samples.WebP(), want: arrival{shapes: "webp:400x200", exact: true}},
		{name: "small.gif", data: samples.GIF(picture), want: arrival{shapes: "png:400x200"}},
		// Either agent would put a sentence in place of a TIFF, and shrink the receipt to 200 by 2,000 pixels.
		{name: "fax.tiff", data: samples.TIFF(picture, picture), want: arrival{shapes: "png:400x200 png:400x200"}},
		{name: "receipt.png", data: samples.LongReceipt(), want: arrival{text: []string{"overlapping tiles"}, shapes: tiles}},
		{name: "letter.docx", data: word, want: saying("Dear customer", "Nails | 3.10")},
		{name: "letter.docx.gz", data: samples.Gzip(word), want: saying("Nails | 3.10")},
		{name: "prices.xlsx", data: samples.Xlsx([]any{"Item", "Price"}, []any{"Screws", 4.25}), want: saying("Sheet: Sheet1", "Screws | 4.25")},
		{name: "notes.gz", data: samples.Gzip([]byte("packed words")), want: saying("packed words")},
		{name: "mail.eml", data: samples.Mail("Your bill", "Grüße", samples.Attachment{Name: "bill.pdf", Data: pdf},
			samples.Attachment{Name: "terms.docx", Data: word}, samples.Attachment{Name: "photo.png", Data: samples.PNG(picture)}),
			want:       arrival{text: []string{"Subject: Your bill", "Grüße", "Attachment: bill.pdf", "Nails | 3.10"}, shapes: "pdf png:400x200"},
			withoutPDF: &arrival{text: []string{"Grüße", "second page", "Nails | 3.10"}, shapes: drawnPage + " " + drawnPage + " png:400x200"}},
	}
}

func (o *office) wantArrival(f format, takesPDF bool) {
	o.t.Helper()
	want := f.want
	if !takesPDF && f.withoutPDF != nil {
		want = *f.withoutPDF
	}
	got := o.onlySentFor(f.name)
	wantIn(o.t, got.text, want.text...)
	if got.shapes() != want.shapes {
		o.t.Errorf("%s came with %q, want %q", f.name, got.shapes(), want.shapes)
	} else if want.exact && !bytes.Equal(got.attached[0].Data, f.data) {
		o.t.Errorf("%s was changed on its way", f.name)
	}
	if row := o.rowOf(f.name); (row.Status == results.OK) != (row.Notes == nil) || row.Error != nil {
		o.t.Errorf("%s: %v", f.name, row.Error)
	}
}

// rejectAttachments plays a service that cannot process the files of the items named "rejected".
// Like a real one, it answers if the agent asks again without them.
func rejectAttachments(s sent) model.Reply {
	switch {
	case !strings.HasPrefix(s.item, "rejected") || len(s.attached) == 0:
		return answerDone(s)
	case s.attached[0].MediaType == driver.PDF:
		return model.APIError(400, "invalid_request_error", "messages.0.content.0.pdf.source.base64.data: The PDF specified was not valid.")
	case s.Protocol == model.Responses:
		return model.APIError(400, "invalid_request_error", "The image data you provided does not represent a valid image.")
	}
	return model.APIError(400, "invalid_request_error", "Could not process image")
}

// One process takes all the items, so this also shows that nothing attached to one reaches the next.
func TestEachFormatReachesTheModel(t *testing.T) {
	all := formats()
	archive := samples.Zip(map[string]string{"mimetype": "application/epub+zip"})
	unreadable := []struct {
		name  string
		data  []byte
		class driver.Class
		words string
	}{
		{"cut.pdf", samples.CutShort(samples.PDF("lost")), driver.BadInput, "cut short"},
		{"cut.png", samples.CutShort(samples.LongReceipt()), driver.BadInput, "cut short"},
		{"locked.pdf", samples.EncryptedPDF("secret", "hidden"), driver.BadInput, "encrypted"},
		{"huge.png", samples.HugePNG(50_000, 50_000), driver.TooLong, "pixels"},
		{"other.zip", archive, driver.BadInput, "--convert"},
	}
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, rejectAttachments)
		for _, f := range all {
			o.file(f.name, f.data)
		}
		for _, u := range unreadable {
			o.file(u.name, u.data)
		}
		o.file("box.mbox.gz", samples.Gzip(samples.Mbox(samples.Mail("One", "first message"),
			samples.Mail("Two", "second message", samples.Attachment{Name: "x.zip", Data: archive}))))
		o.file("rejected.png", samples.PNG(samples.Picture(300, 100, "no good")))
		o.file("rejected.pdf", samples.ScannedPDF("no good"))
		r := o.run(1, o.overFolder())

		for _, f := range all {
			o.wantArrival(f, agent.Name == "claude")
		}
		o.wantArrival(format{name: "box.mbox.gz#1", want: saying("first message")}, false)
		o.wantArrival(format{name: "box.mbox.gz#2", want: saying("second message", "is left out")}, false)
		wantIn(t, strings.Join(o.rowOf("box.mbox.gz#2").Notes, "\n"), `left out the attachment "x.zip"`)
		wantIn(t, r.Stderr, `left out the attachment "x.zip"`)
		for _, u := range unreadable {
			o.wantFailure(u.name, u.class, u.words)
			if len(o.sentFor(u.name)) > 0 {
				t.Errorf("%s was sent", u.name)
			}
		}
		o.wantFailure("rejected.png", driver.BadInput, "")
		o.wantFailure("rejected.pdf", driver.BadInput, "")
	})
}

// codex exec reads pictures from files, and puts a sentence in place of one that it cannot find.
func TestPicturesReachAProcessOfTheirOwnInTheSandbox(t *testing.T) {
	page := samples.Picture(400, 200, "Invoice 7")
	fax := format{name: "fax.tiff", data: samples.TIFF(page, page), want: arrival{shapes: "png:400x200 png:400x200"}}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		modes := [][]string{{"--fresh"}, {"--tools"}}
		if agent.Name == "codex" {
			modes[0] = onlyExec
		}
		for _, mode := range modes {
			o := newArchive(t, agent, answerDone)
			o.file(fax.name, fax.data)
			o.run(0, slices.Insert(append(o.overFolder(), mode...), 1, "--sandbox=best-effort"))
			o.wantArrival(fax, false)
		}
	})
}

// For such a model codex would put a sentence in place of each picture, and succeed.
func TestAModelThatTakesOnlyTextGetsNoPicture(t *testing.T) {
	testbed.Each(t, []testbed.Agent{testbed.Codex}, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, answerDone)
		builtIn := o.Run(agent.Name, "debug", "models").Stdout
		catalog := o.Write("catalog.json", regexp.MustCompile(`"input_modalities":\s*\[[^]]*]`).ReplaceAllString(builtIn, `"input_modalities":["text"]`))
		o.Write(testbed.CodexConfig, fmt.Sprintf("model_catalog_json = %q\n%s", catalog, o.Read(testbed.CodexConfig)))
		o.file("photo.png", samples.PNG(samples.Picture(300, 100, "unseen")))
		o.file("words.txt", []byte("words"))
		slug := regexp.MustCompile(`"slug":\s*"([^"]+)"`).FindStringSubmatch(builtIn)[1]
		for i, flags := range [][]string{nil, onlyExec} {
			o.run(1, append(o.overFolder("--model", slug), flags...))
			o.wantFailure("photo.png", driver.BadInput, "takes no pictures")
			o.wantRows(i+1, `in/photo.png!bad_input in/words.txt="read"`)
		}
	})
}

func TestTheKeyCoversTheBytes(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Claude, answerDone)
	argv := o.command("--prompt", "ITEM<any>\n{{.text}}", "in")
	o.file("a.png", samples.PNG(samples.Picture(300, 100, "Total 1")))
	o.file("b.txt", []byte("plain words\n"))
	o.run(0, argv)
	if released := (job.Job{Agent: "claude"}).Keys()("ITEM<any>\nplain words"); o.rowOf("b.txt").Key != released {
		t.Error("the key of a text is not the digest of its prompt, so rows of earlier releases would be paid for again")
	}

	// Neither a new name nor an option that leaves the request as it is asks again.
	if err := os.Rename(o.Path("in/a.png"), o.Path("in/c.png")); err != nil {
		t.Fatal(err)
	}
	o.run(0, append(argv, "--chunk", "50k", "--convert", "cat {}", "--html", "page.html"))
	o.wantRows(2, `in/b.txt="read" in/c.png="read"`)

	// The two pictures have the same prompt.
	o.file("c.png", samples.PNG(samples.Picture(300, 100, "Total 2")))
	o.run(0, argv)
	o.wantRows(3, `in/b.txt="read" in/c.png="read"`)
}

func TestAConverterGetsThePathAsAnArgument(t *testing.T) {
	const hostile = `-n $(touch ran); 'a' "b".html`
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, answerDone)
		o.Script("strip", `if grep -q broken "$1"; then echo "no such markup" >&2; exit 3; fi; sed 's/<[^>]*>//g' "$1"`)
		o.file(hostile, []byte("<html><b>bold</b> words</html>"))
		o.file("broken.html", []byte("<html>broken</html>"))
		o.file("plain.txt", []byte("a <b>tag</b> stays"))
		o.file("mail.eml", samples.Mail("Terms", "attached", samples.Attachment{Name: "terms.html", Data: []byte("<html><i>small</i> print</html>")}))
		o.run(1, o.overFolder("--convert", "./strip {}"))
		o.wantArrival(format{name: hostile, want: saying("bold words")}, false)
		o.wantArrival(format{name: "plain.txt", want: saying("a <b>tag</b> stays")}, false)
		o.wantArrival(format{name: "mail.eml", want: saying("small print")}, false)
		o.wantFailure("broken.html", driver.BadInput, "no such markup")
		if o.Exists("ran") {
			t.Error("a file's name was run")
		}
	})
}

func TestNoEncodingIsGuessed(t *testing.T) {
	russian := strings.TrimSpace(strings.Repeat("Счёт на оплату: итого 480 рублей. ", 20))
	saved, _ := charmap.Windows1251.NewEncoder().String(russian)
	japaneseText, _ := japanese.ShiftJIS.NewEncoder().String(strings.Repeat("これは請求書です。", 40))
	const header = "From: a@example.com\nTo: b@example.org\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, answerDone)
		o.file("plain.txt", []byte(saved))
		o.file("body.eml", []byte(header+"Content-Type: text/plain\n\n"+saved+"\n--b--\n"))
		o.file("attached.eml", []byte(header+"Content-Type: text/csv; name=a.csv\n\n"+saved+"\n--b--\n"))
		o.file("guessable.eml", []byte(header+"Content-Type: text/csv; name=a.csv\n\n"+japaneseText+"\n--b--\n"))
		o.file("wide.eml", []byte(header+"Content-Type: text/csv; name=a.csv\n\na\x00b\x00\n--b--\n"))
		o.run(1, o.overFolder())
		for _, item := range []string{"plain.txt", "body.eml", "attached.eml", "guessable.eml", "wide.eml"} {
			o.wantFailure(item, driver.BadInput, "--encoding")
			if len(o.sentFor(item)) > 0 {
				t.Errorf("%s was paid for", item)
			}
		}
		o.run(1, o.overFolder("--encoding", "windows-1251"))
		for _, item := range []string{"plain.txt", "body.eml", "attached.eml"} {
			o.wantArrival(format{name: item, want: saying(russian)}, false)
		}
	})
}

func TestRecordsFromAWorkbookAndFromGzip(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, answerDone)
		o.Write("r.xlsx", string(samples.Xlsx([]any{"Code", "Comment"}, []any{"007", "late; and \"wet\",\nagain"}, []any{"008", 12.5})))
		o.Write("r.csv.gz", string(samples.Gzip([]byte("Code,Comment\n009,packed\n"))))
		for _, file := range []string{"r.xlsx", "r.csv.gz"} {
			o.run(0, o.command("--prompt", "ITEM<{{.id}}>\n{{.Comment}}!", "--records", file, "--id-field", "Code"))
		}
		o.wantArrival(format{name: "007", want: saying("late; and \"wet\",\nagain!")}, false)
		o.wantArrival(format{name: "008", want: saying("12.5!")}, false)
		o.wantArrival(format{name: "009", want: saying("packed!")}, false)
	})
}

func TestADocumentOnStandardInput(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Codex, answerDone)
	o.Write("a.pdf", string(samples.PDF("piped words")))
	o.run(0, []string{"sh", "-c", "cat a.pdf | " + testbed.Quote(o.command("--prompt", namingPrompt, "-")...)})
	o.wantArrival(format{name: "-", want: arrival{text: []string{"piped words"}, shapes: "png:1240x1754"}}, false)
}

func TestMistakesInTheOptionsForDocuments(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Claude, answerDone)
	o.file("a.pdf", samples.PDF("words"))
	o.Write("mine.html", "<html>my own page</html>")
	for _, c := range []struct{ flag, value, says string }{
		{"--chunk", "5MB", "such as 50000 or 50k"},
		{"--convert", "cat", "{}"},
		{"--convert", "sh -c 'cat {}'", "could be run as code"},
		{"--html", "mine.html", "choose another --html"},
		{"--html", "out.jsonl", "the same file"},
	} {
		wantIn(t, o.run(125, o.overFolder(c.flag, c.value)).Stderr, c.says)
	}
	wantIn(t, o.run(125, o.command("--prompt", "p", "--records", "in/a.pdf")).Stderr, "give it without --records")
	wantIn(t, o.run(0, o.overFolder("--dry-run")).Stdout, "1 item", "application/pdf")
	if o.Model.Count() > 0 {
		t.Error("something was spent")
	}
}

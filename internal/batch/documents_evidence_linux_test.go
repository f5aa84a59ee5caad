package batch_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const totalSchema = `{"type":"object","required":["total"],"properties":{"total":{"type":"number"}}}`

func totalQuoting(quote string) model.Reply {
	return model.Structured(fmt.Sprintf(`{"output":{"total":9.50},"evidence":[{"pointer":"/total","quote":%q}]}`, quote))
}

func (o *office) wantEvidence(item, pointer, want string) {
	o.t.Helper()
	row := o.rowOf(item)
	if got, _ := json.Marshal(row.Evidence[pointer]); string(got) != want {
		o.t.Errorf("%s has at %s the evidence\n%s, want\n%s (error: %v)", item, pointer, got, want, row.Error)
	}
}

func TestQuotesAreLookedUpInTheSource(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply {
			isRetry := strings.Contains(s.text, `the quote "Sum 9.50" is not in the document`)
			if s.item == "invented.pdf" || (s.item == "mended.txt" && !isRetry) {
				return totalQuoting("Sum 9.50")
			}
			return totalQuoting("total 9.50")
		})
		o.Write("schema.json", totalSchema)
		o.file("paged.pdf", samples.PDF("Cover", "Total 9.50"))
		o.file("invented.pdf", samples.PDF("Total 9.50"))
		o.file("mended.txt", []byte("Grüße. TO-\ntal   9.50"))
		o.run(1, o.overFolder("--schema", "schema.json", "--evidence", "--retries", "1"))

		o.wantEvidence("paged.pdf", "/total", `{"quote":"total 9.50","found":true,"page":2,"start":7,"end":17,"check":"follows"}`)
		o.wantEvidence("mended.txt", "/total", `{"quote":"total 9.50","found":true,"start":7,"end":21,"check":"follows"}`)
		o.wantEvidence("invented.pdf", "/total", `{"quote":"Sum 9.50","found":false,"check":"unchecked","doubt":"its quote is not in the document"}`)
		o.wantFailure("invented.pdf", driver.Unsupported, "Sum 9.50")
		if mended := o.rowOf("mended.txt"); mended.Attempts != 2 || string(mended.Output) != `{"total":9.50}` || o.rowOf("invented.pdf").Attempts != 2 {
			t.Errorf("the rows are\n%s", o.text())
		}
	})
}

func TestAValueThatIsStruckOutInAPictureIsForReview(t *testing.T) {
	t.Parallel()
	testbed.Tool(t, "tesseract")
	o := newArchive(t, testbed.Codex, func(sent) model.Reply {
		return model.Structured(`{"output":{"total":317.25},"evidence":[{"pointer":"/total","quote":"317.25"}]}`)
	})
	o.Write("schema.json", totalSchema)
	scanWith := func(stroke samples.Stroke) []byte {
		return samples.PNG(samples.Printed(samples.Print{Text: "The fee for this month is"}, samples.Print{Text: "Amount 317.25", Strokes: []samples.Stroke{stroke}}))
	}
	o.file("struck.png", scanWith(samples.Stroke{From: 0.28, To: 0.28}))
	o.file("underlined.png", scanWith(samples.Stroke{From: -0.1, To: -0.1}))
	o.run(3, o.overFolder("--schema", "schema.json", "--evidence", "--retries", "0"))
	o.wantEvidence("struck.png", "/total", `{"quote":"317.25","found":true,"check":"unchecked","doubt":"it seems to be struck out in the document"}`)
	o.wantEvidence("underlined.png", "/total", `{"quote":"317.25","found":true,"check":"follows"}`)
}

func TestQuotesMayComeFromAnyFieldOfARecord(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Codex, func(sent) model.Reply { return totalQuoting("9.50") })
	o.Write("schema.json", totalSchema)
	o.Write("r.jsonl", `{"note":"a long remark","sum":9.50}`+"\n"+`{"note":1,"sum":2,"unsent":"9.50"}`)
	o.run(1, o.command("--prompt", "ITEM<{{.id}}>\n{{.note}} {{.sum}}", "--records", "r.jsonl", "--schema", "schema.json", "--evidence", "--retries", "0"))
	o.wantEvidence("1", "/total", `{"quote":"9.50","found":true,"start":15,"end":19,"check":"follows"}`)
	o.wantFailure("2", driver.Unsupported, "9.50")
}

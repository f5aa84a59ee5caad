package batch_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/agentrun/agentrun/internal/batch/accuracy"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/browser"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// readInvoice answers about examples/batch/invoices. Without the rule on credits, it misses the one in hosting.txt.
// The second agent's reading of courier.txt is another.
func readInvoice(second model.Protocol) func(model.Request) model.Reply {
	return func(r model.Request) model.Reply {
		if r.Side {
			return model.Aside(r)
		}
		field := func(pattern string) string { return regexp.MustCompile(pattern).FindStringSubmatch(r.User)[1] }
		total := field(`Total due: (\S+)`)
		if total == "227.55" && !strings.Contains(string(r.Body), "after any credit") {
			total = "240.00"
		}
		if total == "42.75" && r.Protocol == second {
			total = "14.25"
		}
		return model.Structured(fmt.Sprintf(`{"number":%q,"date":%q,"total":%s,"currency":%q}`,
			field(`Invoice (\S+\d)`), field(`(\d{4}-\d\d-\d\d)\n\n`), total, field(`Total due: \S+ (\w+)`)))
	}
}

// The example runs as docs/batch.md gives it, in the folder that it names.
func TestWorkedExample(t *testing.T) {
	t.Parallel()
	doc, err := os.ReadFile(testbed.Root() + "/docs/batch.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(doc), "## A worked example")
	blocks := regexp.MustCompile("(?s)```(?:sh|csv)\n(.*?)```").FindAllStringSubmatch(section, 3)
	b := testbed.New(t, testbed.Claude, readInvoice(model.Responses))
	b.AddAgent(testbed.Codex)
	b.Link("agentrun", testbed.Agentrun(t))
	b.CopyBatchExample()
	r := b.Run("sh", "-c", blocks[0][1])
	// Two trials of two, the third item and its failed check, and three second answers.
	const requests = 2 + 2 + 1 + 1 + 3
	if r.Code != 3 || !strings.HasPrefix(r.Stdout, "3 items\n") || b.Model.Count() != requests {
		t.Fatalf("%d requests, %s", b.Model.Count(), r)
	}
	wantIn(t, r.Stderr, "accuracy of whole rows: 1 of 2 right (50%)", "wrong: invoices/hosting.txt: total is 240.00, and should be 227.55",
		"mended (1): invoices/hosting.txt", "2 of 3 ok, 1 for review")

	tab := browser.Start(t)
	tab.Open([]byte(b.Read("examples/batch/review.html")))
	tab.ExpectText("#left, #chosen", "1 row needs a look|invoices/courier.txt")
	wantIn(t, tab.Eval("error.textContent"), "says 42.75, and codex says 14.25", `the left side is "2026-04-07"`)
	tab.Press("Enter", "Enter")
	tab.Type("C-2026-09")
	tab.Press("Enter", "c")
	b.Write("examples/batch/corrections.jsonl", tab.Download("s", "corrections.jsonl"))

	settings := regexp.MustCompile(`(?m)^(cd |job=|check=).*\n`).FindAllString(blocks[0][1], -1)
	r = b.Run("sh", "-ec", strings.Join(settings, "")+blocks[1][1])
	if r.Code != 0 || r.Stdout != blocks[2][1] || b.Model.Count() != requests {
		t.Errorf("%d requests, %s", b.Model.Count(), r)
	}
	wantIn(t, r.Stderr, "3 of 3 ok", `number is "C-2026-9", and should be "C-2026-09"`)
}

const sumSchema = `{"type":"object","required":["net","tax","total"],"properties":{"net":{"type":"number"},"tax":{"type":"number"},
	"total":{"type":"number"},"on":{"type":"string","format":"date"}}}`

// newLedger makes an office whose model answers with the first line of each item, or with its second when it is asked again.
func newLedger(t *testing.T, agent testbed.Agent, items map[string]string) *office {
	o := newArchive(t, agent, func(s sent) model.Reply {
		lines := strings.Split(s.text+"\n", "\n")
		if strings.Contains(s.text, "Never change or invent a value") && lines[1] == "refuse" {
			return model.APIError(400, "invalid_request_error", "no good")
		}
		isAgain := strings.Contains(s.text, "Never change or invent a value") || strings.Contains(string(s.Body), "NEW RULES")
		if isAgain && strings.HasPrefix(lines[1], "{") {
			return model.Structured(lines[1])
		}
		return model.Structured(lines[0])
	})
	o.Write("schema.json", sumSchema)
	o.Write("rules.txt", "NEW RULES")
	for name, text := range items {
		o.file(name, []byte(text+"\n"))
	}
	return o
}

func (o *office) wantRow(item, status, output string) {
	o.t.Helper()
	if row := o.rowOf(item); row.Status != status || string(row.Output) != output {
		o.t.Errorf("%s is %s %s %q, want %s %s", item, row.Status, row.Output, row.Reasons, status, output)
	}
}

func (o *office) wantRequests(n int) {
	o.t.Helper()
	if o.Model.Count() != n {
		o.t.Errorf("%d requests, want %d", o.Model.Count(), n)
	}
}

const goodSum, badSum = `{"net":0.1,"tax":0.2,"total":0.3}`, `{"net":1,"tax":2,"total":100}`

func TestChecks(t *testing.T) {
	t.Parallel()
	o := newLedger(t, testbed.Codex, map[string]string{"good": goodSum, "misread": badSum + "\n" + goodSum, "odd": badSum, "once": badSum + "\nrefuse"})
	checked := func(check string) []string { return o.overFolder("--schema", "schema.json", "--check", check) }
	wantIn(t, o.run(125, checked(".net +")).Stderr, "--check '.net +'")
	o.run(3, checked(".net + .tax == .total"))
	o.wantRow("good", "ok", goodSum)
	o.wantRow("misread", "ok", goodSum)
	o.wantRow("odd", "review", badSum)
	o.wantRow("once", "review", badSum)
	o.run(0, checked(".total > 0"))
	wantIn(t, o.run(3, checked(".total > 1")).Stderr, "2 of 4 ok, 2 for review")
	o.wantRequests(1 + 2 + 2 + 2)

	shown := o.run(0, o.overFolder("--schema", "schema.json", "--system-file", "rules.txt", "--dry-run", "--only", "in/odd")).Stdout
	wantIn(t, shown, "instructions:\nNEW RULES", `"required":["net"`, "ITEM<in/odd>\n"+badSum)
}

func TestTruthAndCorrectionsAcrossChanges(t *testing.T) {
	t.Parallel()
	const dated, mended = `{"net":1,"tax":2,"total":3,"on":"2026-03-02"}`, `{"net":1,"tax":2,"total":3}`
	o := newLedger(t, testbed.Claude, map[string]string{"a": dated, "b": badSum + "\n" + goodSum, "c": badSum + "\n" + mended, "d": goodSum + "\n" + mended})
	job := func(flags ...string) []string {
		return o.overFolder(append(flags, "--schema", "schema.json", "--check", ".net + .tax == .total", "--retries", "0")...)
	}
	o.run(3, job("--xlsx", "table.xlsx"))

	// A person corrects b in a copy of the workbook, in which dates are dates and the rows for review are marked.
	book, err := excelize.OpenFile(o.Path("table.xlsx"))
	if err != nil {
		t.Fatal(err)
	}
	defer book.Close()
	serial, _ := book.GetCellValue("Results", "F2", excelize.Options{RawCellValue: true})
	plain, _ := book.GetCellStyle("Results", "B2")
	marked, _ := book.GetCellStyle("Results", "B3")
	if serial != "46083" || plain == marked {
		t.Errorf("the date is %s, and the styles are %d and %d", serial, plain, marked)
	}
	if err := errors.Join(book.SetCellValue("Results", "E3", 3), book.SaveAs(o.Path("edited.xlsx"))); err != nil {
		t.Fatal(err)
	}
	wantIn(t, o.run(3, job("--corrections", "edited.xlsx")).Stderr, "for 1 items", "3 of 4 ok")
	o.wantRow("b", "ok", mended)
	if got := string(o.rowOf("b").ModelOutput); got != badSum {
		t.Errorf("the model's answer is %s", got)
	}
	o.Write("bad.jsonl", `{"id":"in/c","total":null}`)
	wantIn(t, o.run(125, job("--corrections", "bad.jsonl")).Stderr, "bad.jsonl:1", "/total")
	o.wantRequests(4)

	// Under a new prompt the correction stays, and the old table's other cells do not become corrections.
	o.Write("truth.csv", "id;total;vat\nin/c;3,00;\nin/d;0,3;1\nin/z;1;\n")
	r := o.run(3, job("--system-file", "rules.txt", "--truth", "truth.csv", "--json"))
	wantIn(t, r.Stderr, `no such field: ["vat"]`, "no item has such an id: in/z")
	var report accuracy.Report
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || fmt.Sprint(report.Rows.Right, report.Mended, report.Broke) != "1 [in/c] [in/d]" {
		t.Errorf("%v in %s", err, r.Stdout)
	}
	o.run(3, job("--system-file", "rules.txt", "--corrections", "edited.xlsx"))
	o.wantRow("b", "review", `{"net":0.1,"tax":0.2,"total":3}`)
	o.wantRow("c", "ok", mended)

	// A mark accepts a failed check. It holds under the earlier prompt too, and until the document changes.
	o.Write("mark.csv", "id,checked\nin/b,x\nin/c,x\n")
	o.run(0, job("--system-file", "rules.txt", "--corrections", "mark.csv"))
	o.run(0, job())
	o.wantRow("c", "ok", mended)
	o.wantRequests(8)
	o.file("c", []byte(goodSum+"\n"))
	o.run(3, job("--corrections", "mark.csv"))
	o.run(3, job("--corrections", "mark.csv"))
	o.wantRow("c", "review", goodSum)
	wantIn(t, o.rowOf("c").Reasons[0], "the document has changed")
}

// A record's unused field is no part of its key, so its answer stays while its correction goes out of use.
func TestACorrectionFollowsItsRecord(t *testing.T) {
	t.Parallel()
	o := newLedger(t, testbed.Codex, nil)
	record := func(text, note string) string { return fmt.Sprintf("{\"text\":%q,\"note\":%q}\n", text, note) }
	argv := o.command("--schema", "schema.json", "--records", "in.jsonl", "--prompt", "ITEM<x>\n{{.text}}")
	const fixed = `{"net":1,"tax":2,"total":3}`
	o.Write("in.jsonl", record(badSum, ""))
	o.Write("fix.csv", "id,total\n1,3\n")
	o.run(0, argv)
	o.run(0, append(argv, "--corrections", "fix.csv"))
	o.Write("in.jsonl", record(goodSum, "")+record(badSum, ""))
	o.run(0, argv)
	o.wantRow("1", "ok", goodSum)
	o.wantRow("2", "ok", fixed)
	o.Write("in.jsonl", record(goodSum, "")+record(badSum, "edited"))
	o.run(3, argv)
	o.wantRow("2", "review", badSum)
	o.Write("fix.csv", "id,total\n2,3\n")
	o.run(0, append(argv, "--corrections", "fix.csv"))
	o.wantRow("2", "ok", fixed)
	o.wantRequests(2)
}

func TestAValueCanBeCorrectedToAnEarlierAnswer(t *testing.T) {
	t.Parallel()
	changing := badSum + "\n" + goodSum
	o := newLedger(t, testbed.Codex, map[string]string{"a": changing, "b": changing, "c": changing})
	o.run(0, o.overFolder("--schema", "schema.json"))
	argv := o.overFolder("--schema", "schema.json", "--system-file", "rules.txt", "--csv", "table.csv")
	o.run(0, argv)
	o.Write("edited.csv", strings.Replace(o.Read("table.csv"), "0.1,0.2,0.3", "1,2,100", 1))
	o.run(0, append(argv, "--corrections", "edited.csv"))
	o.wantRow("a", "ok", badSum)
	o.wantRow("b", "ok", goodSum)
}

func TestAPersonCanAnswerForAFailedRow(t *testing.T) {
	t.Parallel()
	o := newLedger(t, testbed.Codex, map[string]string{"a": `{"net":"x"}`})
	argv := o.overFolder("--schema", "schema.json", "--retries", "0")
	o.run(1, argv)
	o.Write("fix.jsonl", `{"id":"in/a","checked":true,"output":`+goodSum+"}")
	o.run(0, append(argv, "--corrections", "fix.jsonl"))
	wantIn(t, o.run(0, append(argv, "--truth", "fix.jsonl")).Stderr, "0 of 1 right", "failed, and counted as wrong (1): in/a")
	o.wantRow("a", "ok", goodSum)
	o.wantRequests(1)
}

func TestAnExplodedTableCanBeCorrected(t *testing.T) {
	t.Parallel()
	const empty = `{"total":0,"lines":[]}`
	o := newLedger(t, testbed.Claude, map[string]string{"a": `{"total":3,"lines":[{"n":1,"unit":null},{"n":20,"unit":"kg"}]}`, "b": empty, "c": "{}"})
	o.Write("schema.json", `{"type":"object","required":["total"],"properties":{"total":{"type":"number"},"lines":{"type":"array",
		"items":{"type":"object","required":["n","unit"],"properties":{"n":{"type":"number"},"unit":{"type":["string","null"]}}}}}}`)
	argv := o.overFolder("--schema", "schema.json", "--csv", "table.csv", "--explode", "lines", "--retries", "0")
	o.run(1, argv)
	o.Write("edited.csv", strings.Replace(o.Read("table.csv"), ",20,kg", ",2,kg", 1))
	wantIn(t, o.run(1, append(argv, "--corrections", "edited.csv")).Stderr, "for 1 items")
	o.wantRow("a", "ok", `{"total":3,"lines":[{"n":1,"unit":null},{"n":2,"unit":"kg"}]}`)
	o.wantRow("b", "ok", empty)
}

func TestAnOldTableCorrectsOnlyWhatWasEditedInIt(t *testing.T) {
	t.Parallel()
	const redone = `{"net":5,"tax":2,"total":7}`
	var isRedo atomic.Bool
	o := newArchive(t, testbed.Codex, func(s sent) model.Reply {
		switch {
		case isRedo.Load():
			return model.Structured(redone)
		case s.item == "d":
			return model.Structured("{}")
		}
		return model.Structured(badSum)
	})
	o.Write("schema.json", sumSchema)
	for _, name := range []string{"a", "b", "c", "d"} {
		o.file(name, []byte("text"))
	}
	argv := o.overFolder("--schema", "schema.json", "--csv", "table.csv", "--retries", "0")
	o.run(1, argv)
	// The edit of a is what the model will say too, and c and the failed d have none.
	edits := strings.NewReplacer("in/a,ok,1,2,100", "in/a,ok,1,2,7", "in/b,ok,1,2,100", "in/b,ok,1,9,100")
	o.Write("old.csv", edits.Replace(o.Read("table.csv")))
	isRedo.Store(true)
	o.run(0, append(argv, "--redo", "*"))
	wantIn(t, o.run(0, append(argv, "--corrections", "old.csv")).Stderr, "for 1 items", "not taken for corrections: in/a, in/b, in/c, in/d")
	o.wantRows(8, fmt.Sprintf(`in/a=%[1]s in/b={"net":5,"tax":9,"total":7} in/c=%[1]s in/d=%[1]s`, redone))

	// Today's table names its answers, so one can be corrected to what it was.
	o.Write("new.csv", strings.Replace(o.Read("table.csv"), "in/c,ok,5,2,7", "in/c,ok,1,2,100", 1))
	o.run(0, append(argv, "--corrections", "new.csv"))
	o.wantRow("c", "ok", badSum)
}

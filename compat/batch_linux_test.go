package compat

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

const (
	rowsFile  = "rows.jsonl"
	tableFile = "table.csv"
)

// office is a bed with invoices, and a model that answers them. An invoice has
// its number, and a word that says how the model treats it.
type office struct {
	*bed
	mu      sync.Mutex
	asked   []int // the number of the invoice in each request
	healthy bool  // every invoice gets its answer, whatever its word
}

func newOffice(t *testing.T, agent testbed.Agent) *office {
	o := &office{}
	o.bed = newBed(t, agent, o.answer)
	return o
}

func invoiceName(number int) string { return fmt.Sprintf("in/%d.txt", number) }

// writeInvoices writes an invoice for each word, and their schema. The spacing and
// the markup in these bear on the key of a row.
func (o *office) writeInvoices(words ...string) {
	o.Write("schema.json", `{
  "type": "object", "description": "<b>&é",
  "required": ["number", "payee"],
  "properties": {"number": {"type": "integer", "minimum": 0}, "payee": {"type": "string"}}
}
`)
	for number, word := range words {
		text := fmt.Sprintf("Invoice %d is %s.\nCafé <Müller> & Söhne\n", number, word)
		if word == "empty" {
			text = ""
		}
		o.Write(invoiceName(number), text)
	}
}

var invoiceText = regexp.MustCompile(`Invoice (\d+) is (\w+)\.`)

func (o *office) answer(request model.Request) model.Reply {
	match := invoiceText.FindStringSubmatch(request.User)
	if request.Side || match == nil {
		return model.Aside(request)
	}
	number, _ := strconv.Atoi(match[1])
	word := match[2]
	o.mu.Lock()
	defer o.mu.Unlock()
	o.asked = append(o.asked, number)
	switch {
	case o.healthy:
	case word == "slow":
		return model.Hang()
	case word == "unpaid":
		return model.APIError(401, "authentication_error", "invalid key")
	case word == "invalid", word == "mended" && !strings.Contains(request.User, "validation error"):
		return model.Structured(`{"number":-1,"payee":""}`)
	}
	return model.Structured(fmt.Sprintf(`{"number":%d,"payee":"=Café, \"<Müller>\" & Söhne"}`, number))
}

func (o *office) heal() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.healthy = true
}

// askedFor returns the invoices that the model has been sent, in order and once each.
func (o *office) askedFor() []int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(o.asked)))
}

// job has the arguments that `agentrun batch` and `agentrun-fleet submit` share.
// Recorded rows and histories belong to these, so they cannot change.
func (o *office) job() []string {
	return []string{
		"--agent", o.Agent.Name, "--model", "scripted", "--prompt", "Read {{.id}}: {{.text}}", "--schema", "schema.json",
		"--retries", "1", "--out", rowsFile, "--csv", tableFile, "in",
	}
}

func (o *office) batch(more ...string) []string {
	return slices.Concat([]string{"agentrun", "batch"}, o.job(), more)
}

// agentArguments go after the job in the recorded batches, so that they are in the keys.
var agentArguments = map[string][]string{
	"claude": {"--", "--append-system-prompt", "Be exact."},
	"codex":  nil,
}

// recordedBatch names the encoding of one invoice. Releases up to 0.2.0 guessed it,
// and the rows that they wrote must count under the option.
func (o *office) recordedBatch() []string {
	return o.batch(append([]string{"--encoding=windows-1252"}, agentArguments[o.Agent.Name]...)...)
}

// checkBatch resumes a batch in which some items failed. Only those may be asked
// again, and the others must stay as they were, in the rows and in the table.
func checkBatch(t *testing.T, folder string) (breaks []string) {
	agents := map[string]testbed.Agent{"batch-claude": testbed.Claude, "batch-codex": testbed.Codex}
	o := newOffice(t, agents[filepath.Base(folder)])
	o.heal()
	o.restore(folder, o.places())
	releasedRows := decodeAll[map[string]any](t, o.Read(rowsFile))
	releasedTable := o.table()

	result := o.Run(o.recordedBatch()...)
	if result.Code != 0 {
		return []string{fmt.Sprintf("the batch does not resume: %v", result)}
	}
	rows := decodeAll[map[string]any](t, o.Read(rowsFile))
	table := o.table()
	if len(rows) != len(releasedRows) || len(table) != len(releasedTable) {
		return []string{fmt.Sprintf("%d rows became %d, and %d in the table", len(releasedRows), len(rows), len(table))}
	}
	var failed []int
	for number, released := range releasedRows {
		if released["status"] != "ok" {
			failed = append(failed, number)
			continue
		}
		breaks = append(breaks, losses(fmt.Sprintf("row[%d]", number), released, rows[number])...)
		breaks = append(breaks, losses(fmt.Sprintf("table[%d]", number), releasedTable[number], table[number])...)
	}
	if asked := o.askedFor(); !slices.Equal(asked, failed) {
		breaks = append(breaks, fmt.Sprintf("the model was asked for the invoices %v, and only %v had failed", asked, failed))
	}
	return breaks
}

// table returns each line of the table after the header, as its cells by column.
func (o *office) table() (lines []map[string]any) {
	records, err := csv.NewReader(strings.NewReader(o.Read(tableFile))).ReadAll()
	must(o.t, err)
	header := records[0]
	for _, record := range records[1:] {
		cells := map[string]any{}
		for i, column := range header {
			cells[column] = record[i]
		}
		lines = append(lines, cells)
	}
	return lines
}

// checkKept runs a batch whose inputs are back as they once were. Two of their answers
// are only in OUT.kept: one item had changed, and one had been pruned.
func checkKept(t *testing.T, folder string) (breaks []string) {
	o := newOffice(t, testbed.Codex)
	firstRows := o.restore(folder, o.places())
	if result := o.Run(o.batch()...); result.Code != 0 {
		return []string{fmt.Sprintf("the batch does not resume: %v", result)}
	}
	if asked := o.askedFor(); len(asked) > 0 {
		breaks = append(breaks, fmt.Sprintf("the model was asked again for the invoices %v", asked))
	}
	return append(breaks, lostValues(t, "rows", firstRows, o.Read(rowsFile))...)
}

// chunkedBatch is the command to which the recorded OUT.chunks belongs.
var chunkedBatch = []string{
	"agentrun", "batch", "--agent", "claude", "--model", "scripted", "--prompt", "{{.text}}", "--schema", "schema.json",
	"--evidence", "--chunk", "60", "--retries", "0", "--out", rowsFile, "in",
}

// checkChunks resumes a batch with one long item, of whose chunks one failed.
func checkChunks(t *testing.T, folder string) (breaks []string) {
	b := newBed(t, testbed.Claude, testbed.AnswerStatement)
	b.restore(folder, b.places())
	if result := b.Run(chunkedBatch...); result.Code != 0 {
		return []string{fmt.Sprintf("the batch does not resume: %v", result)}
	}
	if requests := b.Model.Count(); requests != 2 {
		breaks = append(breaks, fmt.Sprintf("the model got %d requests; want one for the failed chunk, and one to settle the balance", requests))
	}
	const want = `{"status":"ok","output":{"balance":20,"entries":[1,2,3,4,5,6,7,8,9,10,11,12]},"evidence":{"/entries/0":{"quote":"Entry 1","found":true}}}`
	return append(breaks, lostValues(t, "rows", want, b.Read(rowsFile))...)
}

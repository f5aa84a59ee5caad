// Package results owns a batch's output: the rows, the file that holds them,
// and the table made from it.
package results

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// The values of [Row.Status].
const (
	OK     = "ok"
	Review = "review" // the answer is kept, and a person must look at it
	Failed = "failed"
)

// Row is what became of one item.
type Row struct {
	V        int             `json:"v"` // set by [File.Append]
	ID       string          `json:"id"`
	Status   string          `json:"status"`
	Reasons  []string        `json:"reasons,omitempty"` // for Review
	Output   json.RawMessage `json:"output"`
	Error    *Error          `json:"error"`
	Attempts int             `json:"attempts"`
	Usage    driver.Usage    `json:"usage"`
	CostUSD  *float64        `json:"cost_usd"`         // nil when the agent reports none
	Raw      string          `json:"raw,omitempty"`    // the last reply of a failed item
	Model    string          `json:"model,omitempty"`  // that was asked, where that is known
	Packed   int             `json:"packed,omitempty"` // the items in the request that gave this answer, under --pack
	Input    json.RawMessage `json:"input,omitempty"`  // an object of the item's copied fields
	Evidence evidence.Set    `json:"evidence,omitempty"`
	Notes    []string        `json:"notes,omitempty"` // what was left out of the item, or guessed
	// FailedChecks says in a sentence each which of the last run's checks Output does not pass.
	FailedChecks []string `json:"failed_checks,omitempty"`
	Second       *Second  `json:"second,omitempty"`
	// ModelOutput is the model's own answer, if Output has a person's values.
	ModelOutput json.RawMessage `json:"model_output,omitempty"`
	Correction  *Correction     `json:"correction,omitempty"`
	// EarlierOutputs has some of the model's other answers for this document, which a copy of the table may still show.
	EarlierOutputs []json.RawMessage `json:"earlier_outputs,omitempty"`
	// LastEntry is a digest of what a file of corrections last said of the item, so that this is taken only once.
	LastEntry string `json:"last_entry,omitempty"`
	// Document is a digest of the item alone. Rows of releases up to 0.2.0 have none.
	Document string `json:"document,omitempty"`
	// Key stands for all that decides the answer: content, prompt, schema and model.
	Key string `json:"key"`
}

func isAnswer(status string) bool { return status == OK || status == Review }

// Error says why an item failed.
type Error struct {
	Class   driver.Class `json:"class"`
	Message string       `json:"message"`
}

// Cost returns the row's cost, or 0 if it is not known.
func (r Row) Cost() float64 {
	if r.CostUSD == nil {
		return 0
	}
	return *r.CostUSD
}

// Plus returns r with what was spent on another row added to its own.
func (r Row) Plus(other Row) Row {
	r.Attempts += other.Attempts
	r.Usage = r.Usage.Plus(other.Usage)
	r.Model = cmp.Or(other.Model, r.Model)
	if other.CostUSD != nil {
		r.CostUSD = new(AddCosts(r.Cost(), other.Cost()))
	}
	return r
}

// AddCosts rounds the sum, which hides the binary error in decimal prices.
func AddCosts(a, b float64) float64 { return float64(int64((a+b)*1e9+0.5)) / 1e9 }

// Twin returns the row for an identical item with this id, on which nothing was spent.
func (r Row) Twin(id string) Row {
	r = r.Uncorrected()
	r.ID = id
	r.Input = nil
	r.Attempts = 0
	r.Usage = driver.Usage{}
	if r.CostUSD != nil {
		r.CostUSD = new(0.0)
	}
	return r
}

// Version names the model's answer in a table. Its first letter keeps a spreadsheet from taking it for a number.
func (r Row) Version() string {
	return fmt.Sprintf("v%.4x", sha256.Sum256(treeOf(r.Uncorrected().Output).JSON()))
}

// Text returns a plain answer as the Output of a row.
func Text(answer string) json.RawMessage {
	quoted, _ := jsontree.Marshal(answer) // a string always encodes
	return PrintableJSON(quoted)
}

// steers reports whether a terminal would act on r, or reorder the text round it.
func steers(r rune) bool {
	isControl := unicode.IsControl(r) && r != '\n' && r != '\t'
	overridesDirection := '\u202a' <= r && r <= '\u202e'
	isolatesDirection := '\u2066' <= r && r <= '\u2069'
	return isControl || overridesDirection || isolatesDirection
}

// PrintableJSON escapes what could steer a terminal in compact JSON, whose value stays
// the same. JSON itself lets the controls from U+007F on, and bytes that are not UTF-8, pass.
func PrintableJSON(data []byte) []byte {
	if utf8.Valid(data) && !bytes.ContainsFunc(data, steers) {
		return data
	}
	var out []byte
	for _, r := range string(data) {
		if steers(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// SpellControls writes what could steer a terminal as JSON would. Line ends and tabs stay.
func SpellControls(text string) string {
	if !strings.ContainsFunc(text, steers) {
		return text
	}
	lines := strings.Split(text, "\r\n")
	for i, line := range lines {
		lines[i] = string(PrintableJSON([]byte(line)))
	}
	return strings.Join(lines, "\r\n")
}

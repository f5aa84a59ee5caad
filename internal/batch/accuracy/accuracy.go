// Package accuracy measures a model's answers against those that are known.
package accuracy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Report is the measurement of a run, in the form that --json prints.
type Report struct {
	V      int      `json:"v"`
	Rows   Score    `json:"rows"`
	Fields []*Field `json:"fields"`
	Wrong  []Miss   `json:"wrong"`
	// Mended and Broke have the items in which this run has put a field right, or wrong. One can be in both.
	Mended []string `json:"mended"`
	Broke  []string `json:"broke"`
	// Failed has the items that have a failed row, and count as wrong. NotDone has those with no row yet, which do not count.
	Failed  []string `json:"failed"`
	NotDone []string `json:"not_done"`
}

// Score counts what is right.
type Score struct {
	Right int `json:"right"`
	Known int `json:"known"`
	// Accuracy is from 0 to 1, or nil if nothing is known.
	Accuracy *float64 `json:"accuracy"`
}

// Field is the score of one field.
type Field struct {
	Name string `json:"field"`
	Score
}

// Miss is a wrong value.
type Miss struct {
	ID       string          `json:"id"`
	Field    string          `json:"field"`
	Got      json.RawMessage `json:"got"`
	Expected json.RawMessage `json:"expected"`

	words string
}

// New returns an empty report.
func New() *Report {
	return &Report{V: 1, Fields: []*Field{}, Wrong: []Miss{}, Mended: []string{}, Broke: []string{}, Failed: []string{}, NotDone: []string{}}
}

func (s *Score) add(isRight bool) {
	s.Known++
	if isRight {
		s.Right++
	}
	s.Accuracy = new(float64(s.Right) / float64(s.Known))
}

// String rounds down, so that 100% means all.
func (s Score) String() string {
	return fmt.Sprintf("%d of %d right (%g%%)", s.Right, s.Known, float64(s.Right*1000/max(s.Known, 1))/10)
}

// Verdict says for each known field of an item whether an answer has it right.
type Verdict map[string]bool

// Judge compares an answer, which is nil for an item that has failed, with what is known.
func Judge(known, answer *jsontree.Value) Verdict {
	verdict := Verdict{}
	got := compare.Fields(compare.Plain(answer))
	for name, value := range compare.Fields(compare.Plain(known)).Members() {
		verdict[name] = answer != nil && compare.Agrees(value, got.Get(name))
	}
	return verdict
}

// Add counts an item. earlier is the verdict on its answer before this run, or nil.
func (r *Report) Add(id string, known, answer *jsontree.Value, earlier Verdict) {
	verdict := Judge(known, answer)
	allRight := true
	mended := false
	broke := false
	for name, expected := range compare.Fields(known).Members() {
		isRight := verdict[name]
		r.field(name).add(isRight)
		allRight = allRight && isRight
		if wasRight, wasJudged := earlier[name]; wasJudged && wasRight != isRight {
			mended = mended || isRight
			broke = broke || wasRight
		}
		if !isRight && answer != nil {
			got := compare.Fields(answer).Get(name)
			is, should := compare.Contrast(got, expected)
			r.Wrong = append(r.Wrong, Miss{id, name, got.JSON(), expected.JSON(), fmt.Sprintf("%s is %s, and should be %s", name, is, should)})
		}
	}
	r.Rows.add(allRight)
	if answer == nil {
		r.Failed = append(r.Failed, id)
	}
	if mended {
		r.Mended = append(r.Mended, id)
	}
	if broke {
		r.Broke = append(r.Broke, id)
	}
}

func (r *Report) field(name string) *Field {
	at := slices.IndexFunc(r.Fields, func(f *Field) bool { return f.Name == name })
	if at < 0 {
		at = len(r.Fields)
		r.Fields = append(r.Fields, &Field{Name: name})
	}
	return r.Fields[at]
}

// mostListed is how many values or ids the lines name.
const mostListed = 20

// Lines returns the report for a person.
func (r *Report) Lines() []string {
	lines := []string{"accuracy of whole rows: " + r.Rows.String()}
	if r.Rows.Known == 0 {
		lines[0] = "accuracy: no item with a known answer is done"
	}
	for _, field := range r.Fields {
		lines = append(lines, fmt.Sprintf("  %s: %s", field.Name, field.Score))
	}
	for _, miss := range r.Wrong[:min(len(r.Wrong), mostListed)] {
		lines = append(lines, fmt.Sprintf("wrong: %s: %s", miss.ID, miss.words))
	}
	if more := len(r.Wrong) - mostListed; more > 0 {
		lines = append(lines, fmt.Sprintf("wrong: %d more values, which --json lists", more))
	}
	list := func(what string, ids []string) {
		if len(ids) > 0 {
			lines = append(lines, fmt.Sprintf("%s (%d): %s", what, len(ids), Some(ids)))
		}
	}
	list("failed, and counted as wrong", r.Failed)
	list("not done, and not counted", r.NotDone)
	list("mended", r.Mended)
	list("broke", r.Broke)
	return lines
}

// Some names the first of many ids.
func Some(ids []string) string {
	if len(ids) <= mostListed {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:mostListed], ", "), len(ids)-mostListed)
}

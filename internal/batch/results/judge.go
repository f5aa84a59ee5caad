package results

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Second is what another agent or model says to a row's question.
type Second struct {
	By     string          `json:"by"`
	Output json.RawMessage `json:"output,omitempty"`
	Error  *Error          `json:"error,omitempty"`
}

// Correction is what a person has said of an item.
type Correction struct {
	// Values is some fields of the answer, or all of an answer that is no object. If Checked is set, it has all that the person saw.
	Values  json.RawMessage `json:"values"`
	Checked bool            `json:"checked"`
	// Accepted has the failed checks in spite of which the row was marked as checked.
	Accepted []string `json:"accepted,omitempty"`
	// Document is the digest of the document that the person saw.
	Document string `json:"document"`
	// Unused says why the values are not in the row's output. It is "" if they are.
	Unused string `json:"unused,omitempty"`
	// Failure is the error that the row would have without the values.
	Failure *Error `json:"failure,omitempty"`
}

// InUse reports whether there is a correction whose values are in its row's output.
func (c *Correction) InUse() bool { return c != nil && c.Unused == "" }

// Uncorrected returns the row as the model left it. Its status is to be judged anew, unless it has failed.
func (r Row) Uncorrected() Row {
	if r.ModelOutput != nil {
		r.Output = r.ModelOutput
	}
	if r.Correction != nil && r.Correction.Failure != nil {
		r.Status = Failed
		r.Error = r.Correction.Failure
		r.Output = nil
	}
	r.ModelOutput = nil
	r.Correction = nil
	r.LastEntry = ""
	return r
}

// Shown returns the answer that a person gets to see, or nil. A reply that
// has failed only for its quotes is one, since a person can judge its values.
func (r Row) Shown() json.RawMessage {
	if r.Error == nil {
		return r.Output
	}
	if r.Error.Class != driver.Unsupported {
		return nil
	}
	reply, _ := schema.Unwrap(r.Raw)
	answer, _ := evidence.Split(reply)
	return answer.Output
}

// Judged returns a row that has an answer with its status and its reasons. They follow from the rest
// of the row alone, so they can be worked out again whenever that changes.
func (r Row) Judged() Row {
	r.Reasons = nil
	if r.Error != nil {
		return r
	}
	var accepted []string
	var given *jsontree.Value
	if r.Correction.InUse() {
		accepted = r.Correction.Accepted
		given = compare.Fields(treeOf(r.Correction.Values))
	} else if r.Correction != nil {
		r.Reasons = []string{r.Correction.Unused}
	}
	if !r.isAllChecked(given) {
		r.Reasons = slices.Concat(r.Reasons, r.Notes, r.openEvidence(given).Reasons(), r.disagreements(given))
		if r.Correction.InUse() && r.Correction.Failure != nil {
			r.Reasons = append(r.Reasons, "the model's answer had failed, and not all values have been checked since")
		}
	}
	for _, failed := range r.FailedChecks {
		if !slices.Contains(accepted, failed) {
			r.Reasons = append(r.Reasons, failed)
		}
	}
	r.Status = OK
	if len(r.Reasons) > 0 {
		r.Status = Review
	}
	return r
}

// isAllChecked reports whether a person has checked the row, and it has gained no value since. given has the person's fields.
func (r Row) isAllChecked(given *jsontree.Value) bool {
	if given == nil || !r.Correction.Checked {
		return false
	}
	for name, value := range compare.Fields(treeOf(r.Output)).Members() {
		if !given.Has(name) && !value.IsNull() {
			return false
		}
	}
	return true
}

// openEvidence leaves out the evidence of the values that a person has given. To
// correct one value of a list says nothing about the others.
func (r Row) openEvidence(given *jsontree.Value) evidence.Set {
	if given == nil {
		return r.Evidence
	}
	corrected := treeOf(r.Output)
	model := treeOf(r.ModelOutput)
	open := maps.Clone(r.Evidence)
	maps.DeleteFunc(open, func(pointer string, _ evidence.Entry) bool {
		isWholeField := strings.Count(pointer, "/") == 1 && given.At(pointer) != nil
		return pointer == "" || isWholeField || !compare.Same(corrected.At(pointer), model.At(pointer))
	})
	return open
}

// disagreements names the fields in which the second answer differs, and that no person has given.
func (r Row) disagreements(given *jsontree.Value) (reasons []string) {
	if r.Second == nil {
		return nil
	}
	if failure := r.Second.Error; failure != nil {
		return []string{fmt.Sprintf("%s gave no second answer (%s); the same command asks it again", r.Second.By, failure.Class)}
	}
	first := compare.Fields(treeOf(r.Output))
	second := compare.Fields(treeOf(r.Second.Output))
	for _, name := range compare.Differing(first, second) {
		if !given.Has(name) {
			own, other := compare.Contrast(first.Get(name), second.Get(name))
			reasons = append(reasons, fmt.Sprintf("%s: %s says %s, and %s says %s", name, cmp.Or(r.Model, "the first model"), own, r.Second.By, other))
		}
	}
	return reasons
}

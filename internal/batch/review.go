package batch

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/compare"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/review"
)

// The limits on the pictures of PDF pages and photos in the page for review, which keep it small enough for a browser.
const (
	maxPicturesInRow  = 10
	maxPictureBytes   = 40 << 20 // of all rows together
	maxOKPictureBytes = 10 << 20 // of the rows that need no look, so that room is left for those that do
)

// maxOKScans is on how many scans and photos of the rows that need no look the quotes are marked, which takes about a second each.
const maxOKScans = 20

// writeReview writes the page of --html. Rows do not store their sources, so it reads the input once more.
func (b *Batch) writeReview() error {
	if b.HTML == "" {
		return nil
	}
	title := filepath.Base(b.Out)
	if b.Out == Stdout {
		title = filepath.Base(b.HTML)
	}
	next, stop := iter.Pull2(b.source.Items())
	defer stop()
	r := reviewer{batch: b, nextItem: next}
	return b.html.Replace(func(w io.Writer) error { return review.Write(w, title, r.rows) })
}

// reviewer pairs the rows with their sources. Both come in input order.
type reviewer struct {
	batch          *Batch
	nextItem       func() (input.Item, error, bool)
	itemsRead      int
	pictureBytes   int
	okPictureBytes int
	okScans        int
}

func (r *reviewer) rows(yield func(review.Row, error) bool) {
	for row, err := range r.batch.file.Rows() {
		if err != nil {
			yield(review.Row{}, err)
			return
		}
		shown := r.batch.reviewRow(row)
		if why := r.addSource(&shown, row); why != "" {
			shown.Notes = append(shown.Notes, "the source is not shown: "+why)
		}
		if !yield(shown, nil) {
			return
		}
	}
}

// failureWords says to a person what each class of failure means.
var failureWords = map[driver.Class]string{
	driver.InvalidOutput: "The model's answer did not have the form that was asked for",
	driver.Unsupported:   "The model could not show where the document says these values",
	driver.Empty:         "The model gave no answer",
	driver.Truncated:     "The model's answer was cut short",
	driver.Timeout:       "The model took too long",
	driver.Refused:       "The model declined to answer",
	driver.TooLong:       "The document is too long",
	driver.BadInput:      "The document could not be read",
}

func (b *Batch) reviewRow(row results.Row) review.Row {
	shown := review.Row{ID: row.ID, Status: row.Status, Output: row.Shown(), Evidence: row.Evidence, Reasons: row.Reasons, LastEntry: row.LastEntry}
	if row.ModelOutput != nil {
		shown.Output = row.ModelOutput
	}
	if row.Correction.InUse() {
		shown.Given = row.Correction.Values
		shown.Checked = row.Correction.Checked && row.Status == results.OK
	}
	if it := b.itemOf(row.ID); it != nil && it.fault == nil {
		shown.Document = cmp.Or(row.Document, it.document)
	}
	switch {
	case row.Error == nil:
		shown.Passed = b.passed(row)
	case row.Error.Class == driver.Unsupported: // whose message is worded for the model
		shown.Reasons = append([]string{failureWords[row.Error.Class]}, row.Evidence.Reasons()...)
	default:
		shown.Reasons = []string{cmp.Or(failureWords[row.Error.Class], "The model could not be asked") + ": " + row.Error.Message}
	}
	return shown
}

// passed says what has been checked of a row that has an answer, and found good.
func (b *Batch) passed(row results.Row) (words []string) {
	it := b.itemOf(row.ID)
	if it == nil || it.key != row.Key {
		return nil
	}
	if len(b.checks) > 0 && row.FailedChecks == nil {
		words = append(words, fmt.Sprintf("passes the checks: %.300s", strings.Join(b.Job.Checks, "; ")))
	}
	if s := row.Second; s != nil && s.Error == nil && compare.Differing(treeOf(s.Output), treeOf(row.Output)) == nil {
		words = append(words, s.By+" gives the same answer")
	}
	return words
}

// addSource gives a row the text and the pictures of its item, or else returns why it cannot.
func (r *reviewer) addSource(shown *review.Row, row results.Row) (why string) {
	b := r.batch
	index, inInput := b.indexes[row.ID]
	if !inInput {
		return "this item is not in the input"
	}
	it := b.items[index]
	if row.Key != it.key {
		return "this row is from an earlier prompt or text"
	}
	// Reading such an item again would only repeat its fault, which may be a timeout.
	neverAsked := row.Error != nil && row.Attempts == 0
	if neverAsked && (row.Error.Class == driver.BadInput || row.Error.Class == driver.TooLong) {
		return "this item could not be sent"
	}
	read := r.advanceTo(index)
	if !b.isUnchanged(read, it) {
		return errInputChanged.Error()
	}
	content, err := b.source.Read(b.reading, read, input.Forever)
	if err != nil {
		return err.Error()
	}
	shown.Source = content.Whole()
	r.addPictures(shown, content)
	return ""
}

// advanceTo returns the input's item with this index, or the zero Item if the input no longer has so many.
func (r *reviewer) advanceTo(index int) (read input.Item) {
	for ; r.itemsRead <= index; r.itemsRead++ {
		read, _, _ = r.nextItem()
	}
	return read
}

func (r *reviewer) addPictures(shown *review.Row, content *input.Content) {
	most := maxPicturesInRow
	isOK := shown.Status == results.OK
	if r.pictureBytes >= maxPictureBytes || (isOK && r.okPictureBytes >= maxOKPictureBytes) {
		most = 0
	}
	ocr := &r.batch.ocr
	if isOK && r.okScans >= maxOKScans {
		ocr = nil
	}
	thumbnails, omitted, err := content.Thumbnails(r.batch.reading, shown.Evidence, most, ocr)
	shown.Pictures = thumbnails
	for _, thumbnail := range thumbnails {
		r.pictureBytes += len(thumbnail.JPEG)
		if isOK {
			r.okPictureBytes += len(thumbnail.JPEG)
		}
		if isOK && thumbnail.Scanned != nil {
			r.okScans++
		}
	}
	if omitted > 0 {
		why := cmp.Or(err, fmt.Errorf("this page keeps %d for a row, %d MiB for the rows that are ok, and %d MiB in all",
			maxPicturesInRow, maxOKPictureBytes>>20, maxPictureBytes>>20))
		shown.Notes = append(shown.Notes, fmt.Sprintf("%d pages or pictures are not shown: %v", omitted, why))
	}
}

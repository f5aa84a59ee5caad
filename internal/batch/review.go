package batch

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/review"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// The limits on the pictures of scans and photos in the page for review, which keep it small enough for a browser.
const (
	maxPicturesInRow = 10
	maxPictureBytes  = 40 << 20 // of all rows together
)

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
	r := reviewer{batch: b, nextItem: next, indexes: map[string]int{}}
	for i, it := range b.items {
		r.indexes[it.id] = i
	}
	return b.html.Replace(func(w io.Writer) error { return review.Write(w, title, r.rows) })
}

// reviewer pairs the rows with their sources. Both come in input order.
type reviewer struct {
	batch        *Batch
	indexes      map[string]int // of the items, by id
	nextItem     func() (input.Item, error, bool)
	itemsRead    int
	pictureBytes int
}

func (r *reviewer) rows(yield func(review.Row, error) bool) {
	for row, err := range r.batch.file.Rows() {
		if err != nil {
			yield(review.Row{}, err)
			return
		}
		shown := reviewRow(row)
		if why := r.addSource(&shown, row); why != "" {
			shown.Notes = append(shown.Notes, "the source is not shown: "+why)
		}
		if !yield(shown, nil) {
			return
		}
	}
}

func reviewRow(row results.Row) review.Row {
	shown := review.Row{ID: row.ID, Status: row.Status, Output: row.Output, Evidence: row.Evidence, Reasons: row.Reasons}
	if row.Error == nil {
		return shown
	}
	shown.Error = fmt.Sprintf("%s: %s", row.Error.Class, row.Error.Message)
	if row.Error.Class == driver.Unsupported {
		// The reply has failed only for its quotes, so a person can judge its values.
		reply, _ := schema.Unwrap(row.Raw)
		answer, _ := evidence.Split(reply)
		shown.Output = answer.Output
	}
	return shown
}

// addSource gives a row the text and the pictures of its item, or else returns why it cannot.
func (r *reviewer) addSource(shown *review.Row, row results.Row) (why string) {
	b := r.batch
	index, inInput := r.indexes[row.ID]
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
	if r.pictureBytes >= maxPictureBytes {
		most = 0
	}
	thumbnails, omitted, err := content.Thumbnails(r.batch.reading, most)
	shown.Pictures = thumbnails
	for _, thumbnail := range thumbnails {
		r.pictureBytes += len(thumbnail.JPEG)
	}
	if omitted > 0 {
		why := cmp.Or(err, fmt.Errorf("this page keeps %d for a row, and %d MiB in all", maxPicturesInRow, maxPictureBytes>>20))
		shown.Notes = append(shown.Notes, fmt.Sprintf("%d scanned pages or pictures are not shown: %v", omitted, why))
	}
}

package runner

import (
	"context"
	"errors"
	"iter"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// ReadPictures yields the words of the pictures that went with a request, for an [evidence.Checker].
func ReadPictures(ctx context.Context, ocr *document.OCR, attached []driver.Attachment, pictures []evidence.Picture) iter.Seq[evidence.Reading] {
	return func(yield func(evidence.Reading) bool) {
		if len(pictures) == 0 {
			yield(evidence.Reading{Doubt: "its quote may be from a picture that was not read"})
		}
		for _, picture := range pictures {
			if picture.File < 0 || picture.File >= len(attached) {
				continue
			}
			isSure := false
			doubt := "its quote may be from a picture that could not be read with confidence"
			for scan, err := range ocr.Read(ctx, attached[picture.File], picture.Index) {
				if errors.Is(err, document.ErrNoOCR) {
					doubt = evidence.NoOCR
				}
				isSure = isSure || scan.Sure
				pages := []evidence.Page{{Number: picture.Page}}
				sources := []evidence.Source{{Text: scan.Rows, Pages: pages, Unplaced: true}, {Text: scan.Blocks, Pages: pages, Unplaced: true}}
				if !yield(evidence.Reading{Sources: sources}) {
					return
				}
			}
			if isSure {
				continue
			}
			if !yield(evidence.Reading{Doubt: doubt}) {
				return
			}
		}
	}
}

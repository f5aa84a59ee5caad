package batch

import (
	"fmt"
	"reflect"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/runner"
)

// judgeAnew gives the finished rows today's checks, at no cost, and counts those that are then for review.
func (b *Batch) judgeAnew() error {
	if b.DryRun {
		return nil
	}
	hasOCR := b.Job.Evidence && document.HasOCR()
	stale := map[string]bool{}
	settle := func(it *item, was, row results.Row) error {
		row = b.judge(row)
		if it.picked && row.Status == results.Review {
			b.DoneForReview++
		}
		if reflect.DeepEqual(row, was) {
			return nil
		}
		return b.file.Post(row)
	}
	err := b.eachAnswer(func(it *item, row results.Row) error {
		if b.agentPicksModel() {
			b.models.add(row.Model)
		}
		if it.picked && row.Uncorrected().Error == nil && row.Evidence.IsStale(hasOCR) {
			stale[it.id] = true
			return nil
		}
		return settle(it, row, row)
	})
	if err != nil || len(stale) == 0 {
		return err
	}
	b.Notes = append(b.Notes, fmt.Sprintf("checked the evidence of %d finished rows anew", len(stale)))
	return b.reread(func(it item) bool { return stale[it.id] }, func(read input.Item, it *item) error {
		was, _, err := b.file.Row(it.id)
		if err != nil {
			return err
		}
		row := was
		content, pieces, err := b.cut(b.reading, read, input.Forever)
		if err == nil {
			row.Evidence = b.checkAnew(row, content, pieces...)
		} else {
			b.Warnings = append(b.Warnings, fmt.Sprintf("%s cannot be read to check its evidence: %v", it.id, err))
		}
		return settle(it, was, row)
	})
}

// checkAnew returns the evidence of a stored answer about these pieces of an item.
func (b *Batch) checkAnew(row results.Row, content *input.Content, pieces ...input.Piece) evidence.Set {
	checker := evidence.Checker{Schema: b.Job.Schema}
	for _, piece := range pieces {
		checker.Sources = append(checker.Sources, content.Sources(piece)...)
	}
	checker.Pictures = func(yield func(evidence.Reading) bool) {
		for _, piece := range pieces {
			if !piece.Unread {
				continue
			}
			request, _ := content.Request(b.reading, piece) // without its pictures, the quotes stay in doubt
			for reading := range runner.ReadPictures(b.reading, &b.ocr, request.Attached, request.Pictures) {
				if !yield(reading) {
					return
				}
			}
		}
	}
	findings, err := checker.Check(evidence.AnswerOf(row.Uncorrected().Output, row.Evidence))
	if err != nil {
		return row.Evidence
	}
	return findings.Evidence
}

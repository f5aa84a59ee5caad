package batch

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/diag"
)

// The second answers are a batch of their own, over the same input, with an output beside the first's.
// So they are resumed, kept and sent to a fleet as any others are.

// SecondJob returns the job that --second asks for.
func (b *Batch) SecondJob() job.Job {
	second := b.Job
	second.Agent, second.Model, _ = strings.Cut(b.Second, ":")
	second.Checks = nil
	if filepath.Base(second.Agent) != filepath.Base(b.Job.Agent) {
		second.Args = nil
		second.ArgFiles = ""
	} else if second.Agent == filepath.Base(b.Job.Agent) {
		second.Agent = b.Job.Agent // which may be a path
	}
	return second
}

func (b *Batch) checkSecond() error {
	if b.Second == "" {
		return nil
	}
	second := b.SecondJob()
	agentDriver, err := runner.DriverFor(second)
	switch {
	case err != nil:
		err = errors.New(strings.TrimPrefix(err.Error(), "--agent "+second.Agent+": "))
	case second.Keys()("") == b.key(""):
		err = errors.New("that is the agent and the model of the first answers; name another, as in AGENT:MODEL")
	case b.MaxCost > 0 && !agentDriver.Priced():
		err = errors.New("it reports no cost, so --max-cost cannot be kept; use --max-tokens")
	}
	if err != nil {
		return fmt.Errorf("--second %s: %w", b.Second, err)
	}
	return nil
}

// OpenSecond returns the resumed batch that asks --second about the picked items that have an answer, with what
// spent has left of the budget. It comes after Finish. Close it before b.
func (b *Batch) OpenSecond(spent progress.Totals) (*Batch, error) {
	second := newBatch(Options{Job: b.SecondJob(), Input: b.Input, Pick: Pick{Shard: b.Pick.Shard}, Out: results.SecondPath(b.Out),
		Prune: true, Remote: b.Remote, Jobs: b.Jobs, Pack: b.Pack, Limits: b.Limits})
	second.isSecond = true
	second.source = b.source
	second.schema = b.schema
	second.key = second.Job.Keys()
	if err := second.openAfter(b, spent); err != nil {
		second.Close()
		return nil, err
	}
	return second, nil
}

func (b *Batch) openAfter(first *Batch, spent progress.Totals) error {
	agentDriver, err := runner.DriverFor(b.Job)
	if err != nil {
		return err
	}
	b.source.SetTakesPDF(agentDriver.TakesPDF())
	if err := b.survey(); err != nil {
		return err
	}
	for i, it := range b.items {
		own := first.itemOf(it.id)
		if own != nil && own.document == it.document {
			b.items[i].picked = own.picked && first.file.Done(own.id, own.key)
		}
	}
	b.sumUp()
	if err := b.Resume(); err != nil {
		return err
	}
	if stop := b.CheckBudget(spent.Spent.Cost(), spent.Spent.Usage.Total()); stop != nil && b.Done < b.Count {
		return errors.New(stop.Message)
	}
	b.MaxCost = max(0, b.MaxCost-spent.Spent.Cost())
	b.MaxTokens = max(0, b.MaxTokens-spent.Spent.Usage.Total())
	b.Notes = nil // the first batch has said the same
	return nil
}

// TakeSecond gives each row its second answer. It returns how many more rows are then for review.
func (b *Batch) TakeSecond(second *Batch) (moreForReview int, _ *diag.Problem) {
	for _, it := range second.items {
		if !it.picked {
			continue
		}
		other, found, errOther := second.file.Row(it.id)
		was, _, err := b.file.Row(it.id)
		if err := errors.Join(errOther, err); err != nil {
			return moreForReview, problemOfOutput(err)
		}
		if !found || other.Key != it.key {
			continue
		}
		row := was
		row.Second = &results.Second{By: b.Second, Error: other.Error}
		if other.Error == nil {
			row.Second.Output = other.Output
		}
		row = row.Judged()
		if reflect.DeepEqual(row, was) {
			continue
		}
		if was.Status == results.Review {
			moreForReview--
		}
		if row.Status == results.Review {
			moreForReview++
		}
		if err := b.file.Post(row); err != nil {
			return moreForReview, problemOfOutput(err)
		}
	}
	return moreForReview, problemOfOutput(b.file.Finish())
}

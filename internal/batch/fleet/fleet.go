// Package fleet runs a batch on many machines, through Temporal.
//
// There are three kinds of workflow, each of bounded size:
//
//   - A page holds some of a batch's items, from when the submitter sends them
//     until the batch ends. It is storage, and runs no code.
//   - An item runs the attempts at one prompt. Its id is the item's key, so the
//     server itself refuses to start one that is running or, unless it is to be
//     redone, has succeeded.
//   - A batch starts its items a window at a time, adds up what they report and
//     decides when to stop. Its memo is its [Progress], which can therefore be
//     read when no worker is up.
//
// Prompts are stored once, in pages. Answers are the results of items, and
// never pass through the batch.
//
// So no workflow grows with the number of items, and each stays within Temporal's default limits:
//
//   - A payload may have 2 MiB. A page or a row has at most 1 MiB, and a job's schema and instructions 1.5 MiB.
//   - A history may have 51,200 events or 50 MiB. A batch continues as new after 2,000 events. An item has
//     16, and about 10 for each further attempt. Both also continue as new when the server suggests it.
//   - A run may have 2,000 pending activities. A batch has 32.
//
// A million prompts of 4 KB with answers of 1 KB would make 4 GB of pages, 6 GB of items and 0.4 GB
// of the batch's runs. That is scaled up from 1,100 items, by `make stress STRESS=Histories`.
//
// Workers of different versions replay each other's histories, so a change to
// the steps of a workflow needs workflow.GetVersion.
package fleet

import (
	"fmt"
	"time"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

const (
	// MaxInline is the most bytes, as JSON, of a prompt or a row that travels
	// through the server, whose limit on a payload is 2 MiB.
	MaxInline = 1 << 20
	// maxJob bounds a job, whose schema alone may have 1 MiB.
	maxJob = 3 << 19
	// maxMaterial bounds what a worker reads of a task's attachments and sources.
	maxMaterial = 1 << 30
	// pageItems is the most items in a page. Its bytes are bounded by MaxInline.
	pageItems = 500
	// hold is how long the server keeps pages, and a batch whose rows nobody collects.
	hold = 90 * 24 * time.Hour
)

// The names that the server knows.
const (
	batchType = "agentrun-batch"
	itemType  = "agentrun-item"
	pageType  = "agentrun-page"

	dispatchActivity = "dispatch"
	auditActivity    = "audit"
	withdrawActivity = "withdraw"
	sweepActivity    = "sweep"
	attemptActivity  = "attempt"

	limitsSignal    = "limits"
	reportSignal    = "report"
	collectedSignal = "collected"

	memoKey = "agentrun"
)

// Queue is the name of a fleet. Workflows use the task queue of that name.
type Queue string

// attempts is the task queue of the attempts, apart so that its rate and the
// workers' slots bound nothing else.
func (q Queue) attempts() string { return string(q) + "/attempts" }

func (q Queue) batchID(name string) string { return string(q) + "/batch/" + name }
func (q Queue) itemID(key string) string   { return string(q) + "/item/" + key }

// round is one run of a batch, from its submission to the collection of its
// rows. The next submission of the same items is a new round.
type round struct {
	Queue Queue  `json:"queue"`
	Batch string `json:"batch"`
	Nonce string `json:"nonce"`
}

func (r round) batchID() string { return r.Queue.batchID(r.Batch) }

// jobPage is the number of the page that holds the job, and no items.
const jobPage = -1

func (r round) pageID(n int) string {
	if n == jobPage {
		return fmt.Sprintf("%s/%s/job", r.batchID(), r.Nonce)
	}
	return fmt.Sprintf("%s/%s/page/%d", r.batchID(), r.Nonce, n)
}

type page struct {
	V       int      `json:"v"`
	Job     *job.Job `json:"job,omitempty"`
	Entries []entry  `json:"entries,omitempty"`
	extent
}

// extent is the memo of a page.
type extent struct {
	Until int  `json:"until"` // later pages have no item of a lower number
	Last  bool `json:"last,omitempty"`
}

// slot is an item of a batch. Its number is its place in the whole input, and
// so the same in every round. Ids stay with the submitter.
type slot struct {
	Number int    `json:"n"`
	Key    string `json:"key"`
	// Repeat says that it failed in an earlier run, so that another failure is no sign of an outage.
	Repeat bool `json:"repeat,omitempty"`
	// Redo says that it runs again even if the server has an answer, which it then replaces.
	Redo bool `json:"redo,omitempty"`
}

type entry struct {
	slot
	Prompt string `json:"prompt,omitempty"`
	// Bytes is in place of a Prompt that is not UTF-8, as when a template cuts a
	// character in two. A JSON string would mend it, and so change its key.
	Bytes []byte `json:"bytes,omitempty"`
	Ref   string `json:"ref,omitempty"` // in place of Prompt; see [Shared]

	Material    job.Material `json:"material,omitzero"`
	MaterialRef string       `json:"material_ref,omitempty"` // in place of Material

	Tally job.Tally `json:"tally,omitzero"` // that it starts with, if it has had an attempt in a pack
}

// owner is the memo of an item: who started it, and so pays for it.
type owner struct {
	Nonce  string `json:"nonce"`
	Number int    `json:"n"`
}

// answer is the result of an item, and the detail of its failure.
type answer struct {
	V     int         `json:"v"`
	Owner owner       `json:"owner"`
	Row   results.Row `json:"row"`
	// Ref is the whole row, if Row had to leave out the output and the raw reply.
	Ref string `json:"ref,omitempty"`
}

// limits are the options that each submitter may change in a running batch.
type limits struct {
	Window int `json:"window"`
	queue.Limits
}

// report is what an item tells its batch after each attempt, and at its end.
type report struct {
	Owner   owner          `json:"owner"`
	Worker  string         `json:"worker,omitempty"`
	Cost    float64        `json:"cost,omitempty"` // of this attempt
	Tokens  int64          `json:"tokens,omitempty"`
	Failure *results.Error `json:"failure,omitempty"`
	Limit   *job.Limit     `json:"limit,omitempty"`
	Refusal *Stop          `json:"refusal,omitempty"`
	Done    bool           `json:"done,omitempty"`
	Review  bool           `json:"review,omitempty"` // it has an answer that a person must look at
	// Cut says that it is done before its attempts were.
	Cut bool `json:"cut,omitempty"`
	// At is when the attempt met its limit, or else when it began, by the worker's clock. Reports may come in any order.
	At time.Time `json:"at,omitzero"`
}

// Progress is the state of a batch, as its memo shows it.
type Progress struct {
	V       int       `json:"v"`
	Nonce   string    `json:"nonce"`
	Out     string    `json:"out"` // where the first submitter writes, for people
	Started time.Time `json:"started"`
	Items   int       `json:"items"`
	Earlier int       `json:"earlier"` // settled by the submitter, and not sent

	// Every item with a number below Next has ended, unless it is in Open.
	Next int   `json:"next"`
	Open []int `json:"open,omitempty"`
	Page int   `json:"page"` // that has item Next

	OK     int     `json:"ok"`
	Review int     `json:"review,omitempty"`
	Failed int     `json:"failed"`
	Reused int     `json:"reused"` // answered or under way already
	Cost   float64 `json:"cost"`
	Tokens int64   `json:"tokens"`

	AwaitsPage bool   `json:"starved,omitempty"` // Page has not been sent
	Pause      *Pause `json:"pause,omitempty"`
	Stop       *Stop  `json:"stop,omitempty"`
	Cancelled  bool   `json:"cancelled,omitempty"`
	Finished   bool   `json:"finished,omitempty"` // nothing runs, and nothing will
}

// Pause is the last limit that a worker met, if nothing has been answered since.
type Pause struct {
	Worker  string    `json:"worker"`
	Message string    `json:"message"`
	Until   time.Time `json:"until"`
	Since   time.Time `json:"since"` // the first limit in the row
}

// Stop says why a batch ended with work left. It is the form that workflow histories
// and `status --json` have, so its fields keep their names.
type Stop struct{ Reason, Fix string }

// problem returns the stop as a batch on one machine gives it; nil for no stop.
func (s *Stop) problem() *diag.Problem {
	if s == nil {
		return nil
	}
	return &diag.Problem{Message: s.Reason, Fix: s.Fix}
}

func stopOf(p *diag.Problem) *Stop {
	if p == nil {
		return nil
	}
	return &Stop{Reason: p.Message, Fix: p.Fix}
}

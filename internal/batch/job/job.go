// Package job describes work on items, in values that survive encoding as JSON.
// It holds no credential, and nothing that belongs to one machine.
package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// Job is what all the items of a batch share.
type Job struct {
	Agent  string          `json:"agent"` // "claude", "codex" or the path of either
	Model  string          `json:"model,omitempty"`
	Args   []string        `json:"args,omitempty"`
	Schema json.RawMessage `json:"schema,omitempty"`
	System string          `json:"system,omitempty"` // instructions for all items
	// Shared is the text with which every prompt begins.
	Shared string `json:"shared,omitempty"`
	// ArgFiles is a digest of what is in the files that Args name; "" if they name none.
	ArgFiles string `json:"arg_files,omitempty"`
	Tools    bool   `json:"tools,omitempty"`
	Fresh    bool   `json:"fresh,omitempty"`
	Evidence bool   `json:"evidence,omitempty"` // each value needs a quote from the item
	// Checks are jq expressions that must be true of an answer. They are no part of the key.
	Checks []string `json:"checks,omitempty"`
	// AllowOverage lets a subscription go on past its limit, at a price.
	AllowOverage bool          `json:"allow_overage,omitempty"`
	Retries      int           `json:"retries"`
	ItemTimeout  time.Duration `json:"item_timeout"` // for one attempt; 0 is none
}

// Keys returns the function that gives an item its identity: a digest of its
// rendered prompt, which holds its content, or of its [Material.Identity], and of all
// else that decides the answer. Rows store it, so a change here makes every user pay again.
func (j Job) Keys() func(prompt string) string {
	// The same schema has one spelling, however it was indented or has travelled.
	var compact, schema bytes.Buffer
	_ = json.Compact(&compact, j.Schema)
	json.HTMLEscape(&schema, compact.Bytes())
	shared := sha256.New()
	for _, part := range append([]string{filepath.Base(j.Agent), j.Model, schema.String(), fmt.Sprint(j.Tools)}, j.Args...) {
		fmt.Fprintf(shared, "%d:%s", len(part), part)
	}
	// A job that has none of these keeps the key that it had before there were any.
	if j.System != "" {
		fmt.Fprintf(shared, "system %d:%s", len(j.System), j.System)
	}
	if j.ArgFiles != "" {
		fmt.Fprintf(shared, "files %s", j.ArgFiles)
	}
	if j.Evidence {
		fmt.Fprint(shared, "evidence")
	}
	prefix := shared.Sum(nil)
	return func(prompt string) string {
		h := sha256.New()
		h.Write(prefix)
		h.Write([]byte(prompt))
		return hex.EncodeToString(h.Sum(nil)[:16])
	}
}

// Task is one item, one request for an item that is cut into chunks, or a pack of items, ready to run.
type Task struct {
	ID     string `json:"id"`
	Key    string `json:"key"`
	Prompt string `json:"prompt,omitempty"`
	Material
	// Number is its place in the whole input, from 0.
	Number int `json:"number"`
	// Redo says that an answer which is stored elsewhere will not do.
	Redo bool `json:"redo,omitempty"`
	// Fault is set for an item that cannot be sent. [Task.Fail] gives its row.
	Fault *results.Error `json:"fault,omitempty"`
	// Tally is zero at first, and then that of the last Outcome, which may be from a pack.
	Tally Tally `json:"tally,omitzero"`
}

// Material is what a task has besides its prompt. It is zero for a whole text without evidence.
type Material struct {
	// Identity is what the key is made from, if that is not the prompt.
	Identity    string              `json:"identity,omitempty"`
	Attachments []driver.Attachment `json:"attachments,omitempty"`
	// Sources are the texts in which quotes are looked up.
	Sources []evidence.Source `json:"sources,omitempty"`
	// Pictures are the attachments, and pages of them, in which quotes may be too.
	Pictures []evidence.Picture `json:"pictures,omitempty"`
	// Notes say what was left out of the item.
	Notes []string `json:"notes,omitempty"`
	// Partial says that the answer is not for the whole item, and so may lack values.
	Partial bool `json:"partial,omitempty"`
	// Settles has the chunks' answers, if the task is to decide between them. Its row then has the joined answer.
	Settles []chunk.Part `json:"settles,omitempty"`
	// Members has the items of a pack, which has no prompt of its own. If the model answers, the output
	// of the pack's row is a JSON array of the [Outcome] of each member. One that has no answer has only its row's key.
	Members []Member `json:"members,omitempty"`
}

// Member is an item in a pack.
type Member struct {
	Key     string            `json:"key"`
	Text    string            `json:"text"` // what follows [Job.Shared] in its prompt
	Sources []evidence.Source `json:"sources,omitempty"`
}

// ConcernsWholePack reports whether a failure of a pack is one that its members would meet alone too.
func ConcernsWholePack(class driver.Class) bool {
	return slices.Contains([]driver.Class{driver.Server, driver.RateLimited, driver.Auth, driver.ModelNotFound}, class)
}

// HasMaterial reports whether the task has anything besides its prompt. One with attachments, for a chunk or for a pack has an Identity.
func (t Task) HasMaterial() bool { return t.Identity != "" || t.Sources != nil }

// Tally is what an item's attempts so far have left.
type Tally struct {
	Attempts int          `json:"attempts"` // not counting those that met a rate limit
	Usage    driver.Usage `json:"usage"`
	CostUSD  *float64     `json:"cost_usd,omitempty"`
	Feedback string       `json:"feedback,omitempty"` // goes after the prompt
	// Doubted says that the model has been told of values in doubt, which it is only once.
	Doubted bool `json:"doubted,omitempty"`
	// Rechecked is the same for failed checks.
	Rechecked bool `json:"rechecked,omitempty"`
	// Held is the valid answer that was put to the model again. It stands if no other comes.
	Held *results.Row `json:"held,omitempty"`
}

// Fail returns the row of a task that ends with this failure.
func (t Task) Fail(failure results.Error) results.Row {
	row := t.Row()
	row.Status = results.Failed
	row.Error = &failure
	return row
}

// Row returns the task's row, as yet without a status.
func (t Task) Row() results.Row {
	return results.Row{V: 1, ID: t.ID, Key: t.Key, Attempts: t.Tally.Attempts, Usage: t.Tally.Usage, CostUSD: t.Tally.CostUSD}
}

// Outcome is the state of a task after an attempt. Unless it is final, run the
// task again with this Tally; Row is then the one to write on giving up.
type Outcome struct {
	Row   results.Row `json:"row"`
	Tally Tally       `json:"tally"`
	// Limit is set when a rate or usage limit was met, which concerns every task.
	Limit *Limit `json:"limit,omitempty"`
	// Retry is set when the attempt failed and another is due, after Delay.
	Retry bool          `json:"retry,omitempty"`
	Delay time.Duration `json:"delay,omitempty"`
}

// Final reports whether Row is the item's result.
func (o Outcome) Final() bool { return o.Limit == nil && !o.Retry }

// Limit is a rate or usage limit.
type Limit struct {
	// Wait is 0 when the agent does not say; see fault.LimitBackoff.
	Wait    time.Duration `json:"wait"`
	Message string        `json:"message"`
}

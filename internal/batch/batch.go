// Package batch runs one prompt over many items, and keeps a row for each.
//
// [Open] checks the whole input, and [Batch.Resume] finds what is left to do.
// [Batch.Run] does that on this machine. To do it elsewhere, take the tasks
// from [Batch.Pending], give each row to [Batch.Record], and call [Batch.Finish].
package batch

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/agentrun/agentrun/internal/agent/extract"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Options is what was asked for.
type Options struct {
	Job   job.Job // Open fills in the schema
	Input input.Config

	Prompt, PromptFile string
	SchemaFile         string
	Out, CSV           string // Out may be [Stdout]
	Shard              Shard
	DryRun             bool

	Jobs      int
	MaxWait   time.Duration
	MaxCost   float64 // 0 is no limit
	MaxTokens int64   // 0 is no limit
}

// Stdout is the Out that prints the rows in input order, and keeps nothing to resume from.
const Stdout = "-"

// Shard is one of Count parts of the items. The zero Shard is all of them.
type Shard struct{ Index, Count int }

// Has reports whether the item belongs to the shard, which depends on its id alone.
func (s Shard) Has(id string) bool {
	if s.Count <= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(id))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index%s.Count)
}

// Batch is a checked input and, after Resume, its output.
type Batch struct {
	Options
	Count          int      // the items in the shard
	Unusable       int      // those of them that cannot be sent
	Done           int      // those that Resume found answered
	RowsNotInInput int      // the rows that Resume found of items that are not in the input
	Notes          []string // for the user
	// Digest stands for the keys of the shard's items and their places in the input.
	Digest string

	first, firstUnusable job.Task

	source *input.Source
	key    func(prompt string) string
	index  []identity // of the items of all shards, from Open to Resume
	file   *results.File
}

type identity struct{ id, key string }

// Open reads the prompt and the schema, and goes through every item, so that
// a missing field or a duplicate id shows before anything is spent. It writes nothing.
func Open(o Options) (*Batch, error) {
	if err := o.checkOutputs(); err != nil {
		return nil, err
	}
	prompt, err := o.template()
	if err != nil {
		return nil, err
	}
	if o.SchemaFile != "" {
		text, err := readText(o.SchemaFile)
		if err == nil {
			_, err = schema.Compile([]byte(text))
		}
		if err != nil {
			return nil, fmt.Errorf("--schema %s: %w", o.SchemaFile, err)
		}
		o.Job.Schema = []byte(text)
	}
	o.Input.Skip = []string{o.Out, o.CSV, o.PromptFile, o.SchemaFile, "/dev/stdout", "/dev/stderr"}
	source, err := input.Open(o.Input, prompt)
	if err != nil {
		return nil, err
	}
	b := &Batch{Options: o, source: source, key: o.Job.Keys(), Notes: source.Notes}
	if err := b.survey(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (o Options) checkOutputs() error {
	if o.CSV != "" && sameFile(o.CSV, o.Out) {
		return errors.New("--csv and --out name the same file; give each its own")
	}
	for _, out := range []string{o.Out, o.CSV} {
		if out != "" && out != Stdout && sameFile(out, o.Input.Records) {
			return fmt.Errorf("%s is both input and output; choose another name for the output", out)
		}
	}
	if o.CSV != "" {
		return results.CheckCSV(o.CSV)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	absA, _ := filepath.Abs(a)
	absB, _ := filepath.Abs(b)
	return absA == absB || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (o Options) template() (*input.Template, error) {
	if o.PromptFile == "" {
		return input.ParseTemplate("--prompt", o.Prompt)
	}
	text, err := readText(o.PromptFile)
	if err != nil {
		return nil, fmt.Errorf("--prompt-file %s: %w", o.PromptFile, err)
	}
	return input.ParseTemplate(o.PromptFile, text)
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	return input.ReadText(file)
}

func (b *Batch) survey() error {
	numbers, digest := map[string]int{}, sha256.New()
	for item, err := range b.source.Items() {
		if err != nil {
			return err
		}
		if earlier, ok := numbers[item.ID]; ok {
			return fmt.Errorf("%s: duplicate id %q, which record %d has too; make the ids unique, or leave out --id-field to use record numbers",
				item.Where, item.ID, earlier)
		}
		task := b.task(item)
		b.index = append(b.index, identity{task.ID, task.Key})
		numbers[item.ID] = len(b.index)
		if !b.Shard.Has(item.ID) {
			continue
		}
		b.Count++
		fmt.Fprintln(digest, len(b.index), task.Key)
		if task.Fault == nil && b.first.ID == "" {
			b.first = task
		} else if task.Fault != nil {
			b.Unusable++
			if b.Unusable == 1 {
				b.firstUnusable = task
			}
		}
	}
	b.Digest = hex.EncodeToString(digest.Sum(nil))
	t := b.firstUnusable
	if b.Unusable > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("%d of the items cannot be sent and will fail, the first being %s: %s", b.Unusable, t.ID, t.Fault.Message))
	}
	return nil
}

func (b *Batch) task(item input.Item) job.Task {
	task := job.Task{ID: item.ID, Key: b.key(item.Prompt), Prompt: item.Prompt}
	if errors.Is(item.Fault, input.ErrTooLong) {
		task.Fault = &results.Error{Class: extract.TooLong, Message: item.Fault.Error()}
	} else if item.Fault != nil {
		task.Fault = &results.Error{Class: extract.BadInput, Message: item.Fault.Error()}
	}
	return task
}

// Preview writes what --dry-run shows: the count, and the first prompt.
func (b *Batch) Preview(w io.Writer) error {
	noun := "items"
	if b.Count == 1 {
		noun = "item"
	}
	text := fmt.Sprintf("%d %s\n", b.Count, noun)
	if b.first.ID != "" {
		text += fmt.Sprintf("first prompt (id %q):\n%s\n", b.first.ID, b.first.Prompt)
	}
	_, err := io.WriteString(w, text)
	return err
}

// Resume locks the output and sets Done.
func (b *Batch) Resume() (err error) {
	path := b.Out
	if b.Out == Stdout { // rows wait for their turn in a file that has no name
		spool, err := os.CreateTemp("", "agentrun-rows-")
		if err != nil {
			return fmt.Errorf("no temporary file for the rows (set TMPDIR, or give --out): %w", err)
		}
		spool.Close()
		path = spool.Name()
		defer os.Remove(path)
	}
	b.file, err = results.Open(path)
	if err != nil {
		return err
	}
	for _, item := range b.index {
		if b.Out != Stdout || b.Shard.Has(item.id) {
			b.file.Place(item.id, item.key)
		}
	}
	b.RowsNotInInput = b.file.RowsNotInInput()
	for _, item := range b.index {
		if !b.Shard.Has(item.id) {
			continue
		}
		if done, err := b.file.Recall(item.id, item.key); err != nil {
			return err
		} else if done {
			b.Done++
		}
	}
	b.index = nil
	return nil
}

// Pending reads the input again, and yields the tasks that have no ok row yet,
// in input order. Record may be called meanwhile.
func (b *Batch) Pending() iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		number := 0
		for item, err := range b.source.Items() {
			if err != nil {
				yield(job.Task{}, fmt.Errorf("the input changed during the run: %w", err))
				return
			}
			task := b.task(item)
			task.Number, number = number, number+1
			if b.Shard.Has(task.ID) && !b.file.Done(task.ID, task.Key) && !yield(task, nil) {
				return
			}
		}
	}
}

// FailedBefore reports whether the output has a failed row for the task.
func (b *Batch) FailedBefore(task job.Task) bool { return b.file.Failed(task.ID, task.Key) }

// Record returns once the row is on disk. It is safe for concurrent use.
func (b *Batch) Record(row results.Row) error { return b.file.Append(row) }

// Finish leaves one row an item, in input order, and writes the table. It is
// for the end of every run, whole or not.
func (b *Batch) Finish() error {
	finish := b.file.Finish
	if b.Out == Stdout {
		finish = func() error { return b.file.Print(os.Stdout, true) }
	}
	if err := finish(); err != nil || b.CSV == "" {
		return err
	}
	return b.file.WriteCSV(b.CSV)
}

// Close releases the input and the output.
func (b *Batch) Close() {
	b.source.Close()
	if b.file != nil {
		b.file.Close()
	}
}

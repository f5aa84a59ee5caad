// Package batch runs one prompt over many items, and keeps a row for each.
//
// [Open] checks the whole input, and [Batch.Resume] finds what is left to do.
// [Batch.Run] does that on this machine. To do it elsewhere, take the tasks
// from [Batch.Pending], give each row to [Batch.Record], do the same with those from
// [Batch.Late] and [Batch.FollowUps], and call [Batch.Finish]. [Batch.Publish] comes last.
package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/batch/schema"
	"github.com/agentrun/agentrun/internal/diag"
)

// Batch is a checked input and, after Resume, its output.
type Batch struct {
	Options
	Count         int // the items that are picked
	Done          int // those of them that Resume found answered
	DoneForReview int // those of Done that a person must look at
	// Notes and Warnings are for the user. Open, Resume and Finish add to them, and the caller takes them away.
	Notes, Warnings []string
	// Digest stands for the keys of the picked items and their places in the input.
	Digest string

	source *input.Source
	// reading ends at an interrupt, and with it the work of the parser and the converter.
	reading     context.Context
	stopReading context.CancelCauseFunc
	key         func(identity string) string
	items       []item         // all of the input's, picked or not
	indexes     map[string]int // of the items, by id
	schema      *schema.Schema // nil for plain text
	checks      check.Set
	truth       map[string]*knownAnswer // by id
	given       correctionsFile
	words       map[string]personsWord // by id
	isSecond    bool                   // it asks for the second answers of another batch, which owns the source
	// formerKeys has, by an item's index, the other keys under which its answer may be stored.
	formerKeys map[int][]formerKey
	models     models
	late       map[string]bool // the ids of the items that wait for a converter
	ocr        document.OCR
	copies     input.Spool // the copied fields, by id
	remarks    remarks
	chunks     chunking
	packs      packing
	followUps  taskList
	// twins has, by the id of an item that is to be asked, the ids of those identical to it.
	twins map[string][]string

	finished bool  // the rows are in their final order
	changed  tally // the files that changed during the run

	file       *results.File
	csv        *results.CSV // nil unless wanted, as are the next two
	xlsx, html *results.Derived
}

// item is what a batch remembers of one between its readings of the input.
type item struct {
	id, key  string
	document string         // a digest of its content
	known    bool           // --truth has values for it
	fault    *results.Error // why it cannot be sent
	number   int            // of its first task, among those of the whole input
	pieces   int32          // more than 1 if it is cut into chunks
	// uncounted says that only a converter could tell its pieces, which the survey does not wait for.
	uncounted    bool
	picked, redo bool
	ask          bool // Resume has found that it needs a row of its own

	packedSize int32        // 0 if --pack cannot take it
	pack       *plannedPack // nil if it is asked alone
}

// tally counts things, and names the first.
type tally struct {
	count int
	first string
}

func (t *tally) add(name string) {
	t.count++
	t.first = cmp.Or(t.first, name)
}

// String names the first of some files, and counts the others.
func (t tally) String() string {
	if t.count == 1 {
		return t.first
	}
	return fmt.Sprintf("%s (and %d more)", t.first, t.count-1)
}

// Open reads the prompt and the schema, and goes through every item, so that
// a missing field or a duplicate id shows before anything is spent. It writes nothing.
func Open(o Options) (*Batch, error) {
	if err := o.checkOutputs(); err != nil {
		return nil, err
	}
	b := newBatch(o)
	if err := b.openDerived(); err != nil {
		return nil, err
	}
	b.Input.Skip = []string{o.Out, results.KeptPath(o.Out), results.ChunksPath(o.Out), o.CSV, results.DigestPath(o.CSV), o.XLSX, o.HTML,
		o.PromptFile, o.SchemaFile, o.SystemFile, o.Truth, o.Corrections, "/dev/stdout", "/dev/stderr"}
	second := results.SecondPath(o.Out)
	b.Input.Skip = append(b.Input.Skip, second, results.KeptPath(second), results.ChunksPath(second))
	b.Input.NeedsText = o.Job.Evidence || o.HTML != ""
	prompt, err := b.readJob()
	if err != nil {
		return nil, err
	}
	b.key = b.Job.Keys()
	if err := b.checkSecond(); err != nil {
		return nil, err
	}
	b.source, err = input.Open(b.Input, prompt)
	if err != nil {
		return nil, err
	}
	b.Notes = append(b.Notes, b.source.Notes...)
	b.Warnings = append(b.Warnings, b.source.Warnings...)
	err = b.survey()
	if err == nil {
		err = errors.Join(b.readTruth(), b.readCorrections())
	}
	if err == nil {
		err = b.Pick.apply(b.items)
	}
	if err == nil && b.DryRun {
		err = b.findFaults()
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	b.sumUp()
	return b, nil
}

func newBatch(o Options) *Batch {
	b := &Batch{Options: o, late: map[string]bool{}, formerKeys: map[int][]formerKey{}, indexes: map[string]int{},
		remarks: remarks{byID: map[string][]string{}},
		packs:   packing{byKey: map[string]*plannedPack{}, alone: map[string]askedAlone{}},
		chunks:  chunking{byID: map[string]*assembly{}, unjoinable: map[string]bool{}}}
	b.reading, b.stopReading = context.WithCancelCause(context.Background())
	b.ocr.Timeout = o.Job.ItemTimeout
	return b
}

// survey reads every item. It has a document parsed only if its chunks must be counted.
func (b *Batch) survey() error {
	formerKeysOf := b.formerKeyMaker()
	tasks := 0
	for read, err := range b.source.Items() {
		if err != nil {
			return err
		}
		if earlier, ok := b.indexes[read.ID]; ok {
			return fmt.Errorf("%s: duplicate id %q, which record %d has too; make the ids unique, or leave out --id-field to use record numbers",
				read.Where, read.ID, earlier+1)
		}
		pieces, fault := b.countPieces(read)
		uncounted := errors.Is(fault, input.ErrSlow)
		if uncounted {
			fault = nil
		}
		identity := b.identity(read, pieces)
		if keys := formerKeysOf(read, identity); keys != nil {
			b.formerKeys[len(b.items)] = keys
		}
		// A cell shares its memory with the whole of its line.
		id := strings.Clone(read.ID)
		if read.Copied != nil {
			if err := b.copies.Put(id, read.Copied); err != nil {
				return err
			}
		}
		b.items = append(b.items, item{id: id, key: b.key(identity), document: read.Document(),
			fault: b.faultOf(fault), number: tasks, pieces: pieces, uncounted: uncounted, packedSize: b.packedSize(read)})
		tasks += int(pieces)
		if uncounted {
			tasks += input.MaxChunks
		}
		b.indexes[id] = len(b.items) - 1
	}
	return nil
}

// countPieces returns into how many requests --chunk cuts an item, and why it cannot be sent, if that is known by now.
func (b *Batch) countPieces(read input.Item) (count int32, fault error) {
	if read.Fault != nil || read.Prompt != "" || b.Input.Chunk == 0 {
		return 1, read.Fault
	}
	_, pieces, err := b.cut(b.reading, read, input.NoConverters)
	return int32(max(len(pieces), 1)), err
}

// sumUp counts the picked items, and says what the survey has found.
func (b *Batch) sumUp() {
	digest := sha256.New()
	var unusable tally
	cut := 0
	chunks := 0
	for _, it := range b.items {
		if !it.picked {
			continue
		}
		b.Count++
		fmt.Fprintln(digest, it.number+1, it.key)
		if it.redo {
			fmt.Fprintln(digest, "again")
		}
		if it.pieces > 1 {
			cut++
			chunks += int(it.pieces)
		}
		if it.fault != nil {
			unusable.add(it.id + ": " + it.fault.Message)
		}
	}
	if b.Pack > 1 {
		fmt.Fprintln(digest, "packs of", b.Pack)
	}
	b.Digest = hex.EncodeToString(digest.Sum(nil))
	if cut > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("--chunk cuts %d of the items, into %d chunks", cut, chunks))
	}
	if unusable.count > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("%d of the items cannot be sent and will fail, the first being %s", unusable.count, unusable.first))
	}
}

// Tasks returns Count and Done with each chunk, and each pack, counted as one.
func (b *Batch) Tasks() (all, done int) {
	openPacks := map[*plannedPack]bool{}
	for _, it := range b.items {
		if it.pack != nil && it.ask {
			openPacks[it.pack] = true
		}
		if !it.picked || it.pack != nil {
			continue
		}
		all += int(it.pieces)
		if !it.redo && b.file.Done(it.id, it.key) {
			done += int(it.pieces)
		}
	}
	packs := len(b.packs.byKey)
	return all + packs, done + packs - len(openPacks)
}

// Close releases the input and the output.
func (b *Batch) Close() {
	b.stopReading(nil)
	if !b.isSecond {
		b.source.Close()
	}
	b.ocr.Close()
	b.copies.Close()
	b.chunks.texts.Close()
	b.chunks.tasks.Close()
	b.packs.members.Close()
	b.csv.Close()
	b.xlsx.Close()
	b.html.Close()
	for _, file := range []*results.File{b.chunks.answers, b.file} {
		if file != nil {
			file.Close()
		}
	}
}

// Run does the pending tasks on a pool, and calls Finish. It returns nil if every item has its
// row. The end of interrupt gives the attempts under way a moment to finish; that of ctx does not.
func (b *Batch) Run(ctx, interrupt context.Context, pool *runner.Pool, meter *progress.Meter) *diag.Problem {
	defer context.AfterFunc(interrupt, b.Interrupt)()
	wanted, endTasks := context.WithCancel(b.reading)
	defer endTasks()
	stop := queue.Run(ctx, b.allTasks(wanted), queue.Config{
		EndTasks: endTasks,
		Jobs:     b.Jobs, Limits: b.Limits,
		Try: pool.Try, Interrupt: interrupt.Done(),
		FailedBefore: b.FailedBefore,
		FollowUps:    func() ([]job.Task, error) { return b.FollowUps(meter.Add) },
		Record: func(row results.Row) error {
			if err := b.Record(row, meter.Add); err != nil {
				return err
			}
			if b.Out == Stdout {
				return b.file.Print(os.Stdout, false)
			}
			return nil
		},
		Paused: func(limit job.Limit, jobs int) {
			meter.Pause(limit.Wait)
			meter.Say(fmt.Sprintf("rate limit: pausing for %s, then running %d at once (%s)", limit.Wait.Round(time.Second), jobs, limit.Message))
		},
	})
	return cmp.Or(stop, b.Finish(meter.Add))
}

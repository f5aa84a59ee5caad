package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// The items that --pack puts together go through these steps:
//
//  1. Resume plans which items share a request. Such a pack is one task.
//  2. The pack's row has an outcome for each item. A final one gives the item its row.
//  3. Every other item is asked again alone, as a follow-up. Its row then has its share of the pack's cost too.

const (
	// MaxPack is the highest value of --pack.
	MaxPack = 1000
	// maxPackedText is the most bytes of a packed item's prompt, without the start that all prompts share.
	maxPackedText = 8 << 10
	// maxPackText is the most such bytes in a pack.
	maxPackText = 128 << 10
)

// packing is the state of those items.
type packing struct {
	byKey   map[string]*plannedPack // by the key of its task
	members input.Spool             // the tasks of each pack's items, by that key

	mu     sync.Mutex
	alone  map[string]askedAlone // by id, until the item has its row
	causes tally                 // of asking alone
}

// plannedPack is some items that share a request.
type plannedPack struct {
	identity string // stands for their keys
	number   int    // of the last one's task
}

// askedAlone is an item that its pack has left without a row.
type askedAlone struct {
	share results.Row // of what the pack has spent
	last  results.Row // what it has got in the pack; zero if nothing
}

// packedSize returns the bytes that an item would take in a pack, or 0 if it is not a short text.
func (b *Batch) packedSize(read input.Item) int32 {
	if b.Pack < 2 {
		return 0
	}
	text, hasStart := strings.CutPrefix(read.Prompt, b.Job.Shared)
	isShortText := hasStart && len(text) <= maxPackedText && utf8.ValidString(text)
	if !isShortText {
		return 0
	}
	return int32(len(text))
}

// planPacks decides which items share a request. On a fleet the plan includes those that are done, and the pack's
// task then leaves them out. So whoever attaches to the batch looks for the same packs, whichever rows they have.
func (b *Batch) planPacks() {
	var members []*item
	size := 0
	endPack := func() {
		b.addPack(members)
		members = nil
		size = 0
	}
	planned := map[string]bool{} // by key
	for i, it := range b.items {
		isWanted := it.ask || (b.Remote && it.picked)
		if !isWanted || it.packedSize == 0 || planned[it.key] {
			continue
		}
		planned[it.key] = true
		if len(members) == b.Pack || size+int(it.packedSize) > maxPackText {
			endPack()
		}
		members = append(members, &b.items[i])
		size += int(it.packedSize)
	}
	endPack()
	b.tellPacks()
}

// tellPacks says what the plan means for the items that are to be asked.
func (b *Batch) tellPacks() {
	requests := map[*plannedPack]bool{}
	packed := 0
	unfit := 0
	for _, it := range b.items {
		switch {
		case !it.ask, it.fault != nil:
		case it.pack != nil:
			requests[it.pack] = true
			packed++
		case it.packedSize == 0:
			unfit++
		}
	}
	if packed > len(requests) {
		b.Notes = append(b.Notes, fmt.Sprintf("--pack puts %d items into %d request(s), in which they see each other", packed, len(requests)))
	}
	if b.Pack > 1 && unfit > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("--pack takes only plain texts and records of up to %d KiB, and leaves %d item(s) to be asked alone", maxPackedText>>10, unfit))
	}
}

func (b *Batch) addPack(members []*item) {
	if len(members) < 2 {
		return
	}
	keys := sha256.New()
	var redone []*item
	for _, it := range members {
		fmt.Fprintln(keys, it.key)
		if it.redo {
			redone = append(redone, it)
		}
	}
	// A fleet stores one answer for a pack. A new one for only some items would lose it those of the others.
	isSplit := b.Remote && len(redone) < len(members)
	p := &plannedPack{identity: fmt.Sprintf("\x00pack %x", keys.Sum(nil))}
	for _, it := range members {
		if !isSplit || !it.redo {
			it.pack = p
			p.number = it.number
		}
	}
	b.packs.byKey[b.key(p.identity)] = p
	if isSplit {
		b.addPack(redone)
	}
}

// packed replaces the tasks of each pack's items by one. The numbers of the tasks still rise.
func (b *Batch) packed(tasks iter.Seq2[job.Task, error]) iter.Seq2[job.Task, error] {
	return func(yield func(job.Task, error) bool) {
		open := map[*plannedPack][]job.Task{}
		endPacksBefore := func(number int) (goOn bool) {
			for _, p := range slices.SortedFunc(maps.Keys(open), func(x, y *plannedPack) int { return x.number - y.number }) {
				if p.number >= number {
					break
				}
				task, err := b.taskOfPack(p, open[p])
				delete(open, p)
				if !yield(task, err) || err != nil {
					return false
				}
			}
			return true
		}
		for task, err := range tasks {
			if err != nil {
				yield(task, err)
				return
			}
			if !endPacksBefore(task.Number) {
				return
			}
			if p := b.itemOf(task.ID).pack; p != nil && task.Fault == nil {
				open[p] = append(open[p], task)
			} else if !yield(task, nil) {
				return
			}
		}
		endPacksBefore(math.MaxInt)
	}
}

func (b *Batch) taskOfPack(p *plannedPack, members []job.Task) (job.Task, error) {
	task := job.Task{ID: members[0].ID, Key: b.key(p.identity), Number: p.number, Material: job.Material{Identity: p.identity}}
	for i, member := range members {
		text := strings.TrimPrefix(member.Prompt, b.Job.Shared)
		task.Members = append(task.Members, job.Member{Key: member.Key, Text: text, Sources: member.Sources})
		task.Redo = task.Redo || member.Redo
		members[i].Prompt = text
	}
	return task, b.packs.members.PutValue(task.Key, members)
}

// recordPack takes the row of a pack. It writes those of the items that are done, and has the others asked alone.
func (b *Batch) recordPack(row results.Row, count func(results.Row)) error {
	count(spendingOf(row))
	var members []job.Task
	if err := b.packs.members.GetValue(row.Key, &members); err != nil {
		return err
	}
	parts := partsOf(row, members)
	var firstErr error
	for _, member := range members {
		outcome := parts[member.Key].outcome
		share := parts[member.Key].share
		outcome.Row.ID = member.ID
		// A fleet would give every later run the same pack's answer.
		failsAgain := row.Error == nil && outcome.Row.Error != nil && b.FailedBefore(member)
		isDone := outcome.Row.Status != "" && outcome.Final() && !failsAgain
		if isDone {
			// Even after an error, each answer that was paid for is offered to the output.
			firstErr = cmp.Or(firstErr, b.recordItem(outcome.Row.Plus(share), count))
			continue
		}
		b.packs.noteAlone(askedAlone{share, outcome.Row}, row.Error)
		member.Prompt = b.Job.Shared + member.Prompt
		member.Tally = outcome.Tally
		b.followUps.add(member)
	}
	return firstErr
}

// partOfPack is what an item has got in a pack, and what that has cost.
type partOfPack struct {
	outcome job.Outcome
	share   results.Row
}

// partsOf takes the row of a pack apart, by the items' keys. On a fleet it may have been made for more or fewer items than members.
func partsOf(row results.Row, members []job.Task) map[string]partOfPack {
	var outcomes []job.Outcome
	if row.Error != nil || json.Unmarshal(row.Output, &outcomes) != nil {
		outcomes = nil
		for _, member := range members {
			outcome := job.Outcome{Row: member.Row()}
			if row.Error != nil && job.ConcernsWholePack(row.Error.Class) {
				outcome.Row = member.Fail(*row.Error)
			}
			outcomes = append(outcomes, outcome)
		}
	}
	parts := map[string]partOfPack{}
	for i, outcome := range outcomes {
		outcome.Row.Model = row.Model
		outcome.Row.Packed = len(outcomes)
		share := shareOf(row, i, len(outcomes))
		share.Attempts = row.Attempts - outcome.Row.Attempts
		parts[outcome.Row.Key] = partOfPack{outcome, share}
	}
	return parts
}

// shareOf returns the ith of n equal shares of a row's usage and cost. Together they have exactly the row's.
func shareOf(row results.Row, i, n int) results.Row {
	part := func(whole int64) int64 { return whole*int64(i+1)/int64(n) - whole*int64(i)/int64(n) }
	u := row.Usage
	share := results.Row{Usage: driver.Usage{Input: part(u.Input), Output: part(u.Output), CacheRead: part(u.CacheRead), CacheWrite: part(u.CacheWrite)}}
	if row.CostUSD != nil {
		const steps = 1e9 // of a dollar, as rows round it
		share.CostUSD = new(float64(part(int64(math.Round(row.Cost()*steps)))) / steps)
	}
	return share
}

// noteAlone remembers an item that is asked again. ofPack is the failure of its pack, or nil.
func (p *packing) noteAlone(a askedAlone, ofPack *results.Error) {
	cause := "its answer was missing, doubled or not clearly its own"
	switch {
	case ofPack != nil:
		cause = fmt.Sprintf("its pack failed as %s, which a smaller --pack may avoid", ofPack.Class)
	case a.last.Status != "":
		cause = "its answer did not pass"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alone[a.last.ID] = a
	p.causes.add(a.last.ID + ", since " + cause)
}

// takeShare returns what a pack has spent on an item that was then asked alone. It is zero for any other.
func (p *packing) takeShare(id string) results.Row {
	p.mu.Lock()
	defer p.mu.Unlock()
	share := p.alone[id].share
	delete(p.alone, id)
	return share
}

// endPacks records what the items that a stop has kept from being asked alone had got in their packs.
func (b *Batch) endPacks(count func(results.Row)) {
	for _, a := range slices.Collect(maps.Values(b.packs.alone)) {
		if a.last.Status != "" {
			_ = b.Record(a.last, count) // if that fails, the next run does the item
		}
	}
	if causes := b.packs.causes; causes.count > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("%d of the packed items needed a request of their own; the first was %s", causes.count, causes.first))
	}
}

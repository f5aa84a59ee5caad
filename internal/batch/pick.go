package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agentrun/agentrun/internal/batch/progress"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// Pick says which of the items a run is about. The zero Pick is all of them.
type Pick struct {
	Shard Shard
	// Only and Redo are ids or globs. An item that is to be redone counts as one of Only.
	Only, Redo []string
	// Limit or Sample, if not 0, make the run a trial of so many items.
	Limit, Sample int
}

// Trial reports whether the run is a trial.
func (p Pick) Trial() bool { return p.Limit > 0 || p.Sample > 0 }

// Shard is one of Count parts of the items. The zero Shard is all of them.
type Shard struct{ Index, Count int }

// Has reports whether the item belongs to the shard, which depends on its id alone.
func (s Shard) Has(id string) bool {
	return s.Count <= 1 || hashOf(id)%uint64(s.Count) == uint64(s.Index%s.Count)
}

func hashOf(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// apply marks the items that are picked, and those to be redone.
func (p Pick) apply(items []item) error {
	only, err := matching("--only", p.Only, items)
	if err != nil {
		return err
	}
	redo, err := matching("--redo", p.Redo, items)
	if err != nil {
		return err
	}
	var picked []int
	for i, it := range items {
		isNamed := len(p.Only) == 0 || only[i] || redo[i]
		if isNamed && p.Shard.Has(it.id) {
			picked = append(picked, i)
		}
	}
	if p.Sample > 0 {
		// By id, so that a sample outlasts a change of prompt, and a larger one includes it.
		ranks := make([]uint64, len(items))
		for _, i := range picked {
			ranks[i] = hashOf("sample " + items[i].id)
		}
		slices.SortFunc(picked, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	}
	if p.Trial() {
		isKnown := func(i int) bool { return items[i].known }
		others := slices.DeleteFunc(slices.Clone(picked), isKnown)
		picked = append(slices.DeleteFunc(picked, func(i int) bool { return !isKnown(i) }), others...)
		picked = picked[:min(len(picked), max(p.Limit, p.Sample))]
	}
	for _, i := range picked {
		items[i].picked = true
		items[i].redo = redo[i]
	}
	return nil
}

// matching returns the numbers of the items that patterns name. A pattern that is an item's id is no glob.
func matching(flag string, patterns []string, items []item) (map[int]bool, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	numbers := map[string]int{}
	for i, it := range items {
		numbers[it.id] = i
	}
	matched := map[int]bool{}
	for _, pattern := range patterns {
		if _, isID := numbers[pattern]; !isID && strings.HasPrefix(pattern, "./") {
			pattern = filepath.Clean(pattern) // as the ids of files are
		}
		if i, isID := numbers[pattern]; isID {
			matched[i] = true
			continue
		}
		found := false
		for i, it := range items {
			if globMatches(pattern, it.id) {
				matched[i] = true
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("%s %s: no item has such an id; the first is %q", flag, pattern, items[0].id)
		}
	}
	return matched, nil
}

// globMatches also lets * cross a slash, since an id need not be a path.
func globMatches(pattern, id string) bool {
	flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	asPath, _ := doublestar.Match(pattern, id) // a malformed glob matches nothing
	asText, _ := doublestar.Match(flat(pattern), flat(id))
	return asPath || asText
}

// Project scales a finished trial up to the whole input, or to the whole shard, in a line for the
// user. run is the account of this run. The line is "" if the trial has no answer to go by.
func (b *Batch) Project(run progress.Totals) string {
	requests := map[string]bool{} // by key, since identical items are asked once
	var spent results.Row
	items := 0
	measured := 0
	for _, it := range b.items {
		if !b.Pick.Shard.Has(it.id) {
			continue
		}
		items++
		if it.fault == nil {
			requests[it.key] = true
		}
		if !it.picked {
			continue
		}
		row, found, _ := b.file.Row(it.id) // one that cannot be read is not measured
		if found && row.Key == it.key && row.Usage.Total() > 0 {
			measured++
			spent = spent.Plus(row)
		}
	}
	if measured == 0 {
		return ""
	}
	scale := float64(len(requests)) / float64(measured)
	cost := "cost not reported"
	if spent.CostUSD != nil {
		cost = "cost " + progress.Dollars(spent.Cost()*scale)
	}
	duration := "time not measured in this run"
	if run.Asked > 0 {
		// A trial of fewer items than run at once has left some of them unused. A fleet's are not known.
		unused := 1.0
		if !b.Remote {
			busy := func(items int) float64 {
				return min(float64(b.Jobs), math.Ceil(float64(items)/float64(max(b.Pack, 1))))
			}
			unused = busy(len(requests)) / busy(run.Asked)
		}
		whole := time.Duration(float64(run.Elapsed) * float64(len(requests)) / float64(run.Asked) / unused)
		duration = "time " + max(whole.Round(time.Second), time.Second).String()
	}
	tokens := int64(float64(spent.Usage.Total())*scale + 0.5)
	return fmt.Sprintf("projected for all %d items, going by %d: %d tokens, %s, %s", items, measured, tokens, cost, duration)
}

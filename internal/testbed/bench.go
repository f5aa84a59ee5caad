//go:build bench

package testbed

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Row is a line of the table that `make bench` prints at its end.
type Row struct {
	Work, Ours, Peer, Ratio string
	// Target is "" where there is none. One that is missed is a figure like any other, and fails nothing.
	Target string
	Met    bool
}

// Print writes the row, as Markdown.
func (r Row) Print() {
	if r.Target != "" && !r.Met {
		r.Target += " (missed)"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", r.Work, r.Ours, r.Peer, r.Ratio, r.Target)
}

// Compare prints a row for two times in seconds. target is the highest ratio that is wanted; 0 is none.
func Compare(work string, ours float64, peer string, theirs, target float64) {
	row := Row{
		Work: work, Ours: fmt.Sprintf("%.1f ms", ours*1e3), Peer: fmt.Sprintf("%s, %.1f ms", peer, theirs*1e3),
		Ratio: fmt.Sprintf("%.3f×", ours/theirs), Met: ours <= target*theirs,
	}
	if target > 0 {
		row.Target = fmt.Sprintf("≤ %.2f×", target)
	}
	row.Print()
}

// Interleave returns each contender's median. They take turns, and a different
// one goes first in each round, so that a change of load falls on all alike.
// Round 0 only warms the caches.
func Interleave(rounds int, contenders ...func() []float64) []float64 {
	times := make([][]float64, len(contenders))
	for round := range rounds + 1 {
		for i := range contenders {
			i = (i + round) % len(contenders)
			took := contenders[i]()
			if round > 0 {
				times[i] = append(times[i], took...)
			}
		}
	}
	var medians []float64
	for _, all := range times {
		medians = append(medians, Median(all))
	}
	return medians
}

// Median returns the middle one of some times.
func Median(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }

// FillRepository commits 2,000 files in Work, and packs them as a clone has them.
func (b *Bed) FillRepository() {
	const files, inAFolder = 2000, 15
	for i := range files {
		folder := i / inAFolder
		b.Write(fmt.Sprintf("src/%d/%d/file%d.txt", folder/10, folder, i), strings.Repeat(fmt.Sprintln("line", i), 200))
	}
	time.Sleep(time.Second) // git distrusts files of the same second as its index, and would read them all at each status
	b.Git("add", "--all")
	b.Git("-c", "gc.auto=0", "commit", "--quiet", "--message=start")
	b.Git("repack", "-qd", "--window=0")
}

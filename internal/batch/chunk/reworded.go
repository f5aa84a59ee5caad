package chunk

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Two chunks may word an element that they share differently. Then no value shows that it is the same, but the
// line of the text from which each reading comes does.

// lineIndex finds the lines of a chunk that an element comes from.
type lineIndex struct {
	starts []int            // of the lines, counted as [evidence.Entry.Start] is, and then the chunk's end
	byWord map[string][]int // the lines that have each word
}

var wordOrNumber = regexp.MustCompile(`\d+(?:[.,]\d+)*|\p{Han}|\pL+`)

// wordsOf returns each word of a text once, and numbers without the zeros that do not count.
func wordsOf(text string) []string {
	words := wordOrNumber.FindAllString(strings.ToLower(text), -1)
	for i, word := range words {
		word = strings.ReplaceAll(word, ",", ".")
		if strings.Contains(word, ".") {
			word = strings.TrimRight(strings.TrimRight(word, "0"), ".")
		}
		words[i] = strings.TrimLeft(word, "0")
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func indexLines(c Chunk) lineIndex {
	x := lineIndex{starts: []int{c.Offset}, byWord: map[string][]int{}}
	for line := range strings.Lines(c.Text) {
		number := len(x.starts) - 1
		for _, word := range wordsOf(line) {
			x.byWord[word] = append(x.byWord[word], number)
		}
		x.starts = append(x.starts, x.starts[number]+utf8.RuneCountInString(line))
	}
	return x
}

// placesOf returns the ends of the lines that have most of an element's words and quotes. A rare word counts for more.
func (x lineIndex) placesOf(item *jsontree.Value, entries map[*jsontree.Value]evidence.Entry) (ends []int) {
	var said strings.Builder
	for _, value := range item.All() {
		said.WriteString(value.Text + " " + entries[value].Quote + " ")
	}
	scores := make([]int, len(x.starts))
	for _, word := range wordsOf(said.String()) {
		for _, line := range x.byWord[word] {
			scores[line] += 1 + 1000/len(x.byWord[word])
		}
	}
	best := slices.Max(scores)
	for line, score := range scores {
		if score == best && best > 0 {
			ends = append(ends, x.starts[line+1])
		}
	}
	return ends
}

// reading is an element that may come from the overlap, and has no equal in the other chunk's list.
type reading struct {
	item *jsontree.Value
	line int // the end of the one line that it comes from, or nowhere
}

// leftOver returns such elements from the start of a list, up to the first that comes from outside the overlap.
func (m merger) leftOver(items []*jsontree.Value, from Chunk, paired map[*jsontree.Value]bool) (left []reading) {
	later := m.parts[m.part].Chunk
	inOverlap := func(end int) bool { return later.Offset < end && end <= m.overlap.end }
	index := indexLines(from)
	for i, item := range items {
		if paired[item] {
			continue
		}
		ends := index.placesOf(item, m.entries)
		mayBeInOverlap := ends == nil || m.overlap.unread || slices.ContainsFunc(ends, inOverlap)
		switch {
		case len(ends) == 1 && inOverlap(ends[0]):
			left = append(left, reading{item, ends[0]})
		case i == 0 && mayBeInOverlap:
			return append(left, reading{item, nowhere})
		default:
			return left
		}
	}
	return left
}

// reworded pairs the elements that both chunks read from one line of their overlap, in different words.
// It sets Guessed if that leaves elements on both sides that may be the same.
func (m merger) reworded(old, next []*jsontree.Value, repeats []pair) (pairs []pair) {
	if !m.overlap.exists || len(old) == 0 || len(next) == 0 {
		return nil
	}
	paired := map[*jsontree.Value]bool{}
	for _, twin := range repeats {
		paired[twin.old] = true
		paired[twin.next] = true
	}
	lastFirst := slices.Clone(old)
	slices.Reverse(lastFirst)
	olds := m.leftOver(lastFirst, m.parts[m.part-1].Chunk, paired)
	nexts := m.leftOver(next, m.parts[m.part].Chunk, paired)
	onLine := func(readings []reading, line int) []reading {
		return slices.DeleteFunc(slices.Clone(readings), func(r reading) bool { return r.line != line && r.line != nowhere && line != nowhere })
	}
	for _, r := range nexts {
		rivals := onLine(olds, r.line)
		isAlone := len(rivals) == 1 && len(onLine(nexts, r.line)) == 1
		sharesLine := isAlone && r.line != nowhere && rivals[0].line == r.line
		if sharesLine && differsOnlyInWords(rivals[0].item, r.item) {
			dropOtherWords(rivals[0].item, r.item)
			pairs = append(pairs, pair{rivals[0].item, r.item})
		} else if len(rivals) > 0 {
			m.Guessed = true
		}
	}
	return pairs
}

// counterpart returns what other has in the place of the item of value with this index.
func counterpart(value *jsontree.Value, index int, other *jsontree.Value) *jsontree.Value {
	if value.Is(jsontree.Object) {
		return other.Get(value.Keys[index])
	} else if index < len(other.Items) {
		return other.Items[index]
	}
	return nil
}

func differsOnlyInWords(old, next *jsontree.Value) bool {
	if silent(old) || silent(next) {
		return true
	}
	if old.Kind != next.Kind {
		return false
	}
	if old.Is(jsontree.Number) || old.Is(jsontree.Boolean) {
		return canonical(old) == canonical(next)
	}
	for i, item := range old.Items {
		if !differsOnlyInWords(item, counterpart(old, i, next)) {
			return false
		}
	}
	return true
}

// dropOtherWords leaves in the second reading of an element only what the first lacks.
func dropOtherWords(old, next *jsontree.Value) {
	for i, item := range next.Items {
		if !silent(counterpart(next, i, old)) {
			*item = jsontree.Value{}
		}
	}
}

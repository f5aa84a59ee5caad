package chunk

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// overlap tells the elements of a list that two chunks read from the text that they
// share from those that the document itself has twice.
//
// Equal values are not enough for that: of a run of identical lines, only as many are
// repeats as the overlap has. So an element is looked for in the text by a clue:
// the longest of its values and quotes that the chunk has literally. Where it has
// none, as in a scan, equal elements at the end of one list and the start of the next
// are taken for repeats, as far as the places of their quotes or their words allow.
type overlap struct {
	exists bool
	// unread is set if the overlap is a picture.
	unread bool
	// shared is the overlap's text and whole that of the later chunk, both simplified.
	shared, whole string
	end           int // of the overlap, counted as [evidence.Entry.Start] is
	entries       map[*jsontree.Value]evidence.Entry
	rooms         map[string]int // the results of room so far
}

// pair is one element, or one value in it, as two chunks gave it.
type pair struct{ old, next *jsontree.Value }

// unknownRoom is the room for an element of which the text says nothing.
const unknownRoom = math.MaxInt

func newOverlap(later Chunk, entries map[*jsontree.Value]evidence.Entry) *overlap {
	shared := later.Text[:min(later.Shared, len(later.Text))]
	return &overlap{
		exists:  later.Overlaps,
		unread:  later.Unread && strings.TrimSpace(shared) == "",
		shared:  simplify(shared),
		end:     later.Offset + utf8.RuneCountInString(shared),
		whole:   simplify(later.Text),
		entries: entries,
		rooms:   map[string]int{},
	}
}

// repeats returns the elements of next that are elements of old, read again.
func (o *overlap) repeats(old, next []*jsontree.Value) []pair {
	if !o.exists {
		return nil
	}
	common := commonValues(next)
	copies := map[string]int{}
	for _, item := range next {
		copies[canonical(item)]++
	}
	for count := min(len(old), len(next)); count > 0; count-- {
		if pairs := o.pairAll(old[len(old)-count:], next[:count], common, copies); pairs != nil {
			return pairs
		}
	}
	return o.pairSome(old, next, common)
}

// claim is the use that equal elements make of one clue.
type claim struct{ spelling, clue string }

// pairAll pairs two lists of the same length one to one, or returns nil.
// copies says how many times the later chunk's whole list has each element.
func (o *overlap) pairAll(old, next []*jsontree.Value, common map[string]bool, copies map[string]int) []pair {
	var pairs []pair
	used := map[claim]int{}
	for i := range next {
		twin := pair{old[i], next[i]}
		room, clue := o.roomFor(twin, common)
		if room == 0 {
			return nil
		}
		spelling := canonical(twin.next)
		if room == unknownRoom && !o.unread && o.startOf(twin.next, common) == nowhere {
			room = o.estimateRoom(twin.next, copies[spelling])
		}
		if used[claim{spelling, clue}] >= room {
			return nil
		}
		used[claim{spelling, clue}]++
		pairs = append(pairs, twin)
	}
	return pairs
}

// pairSome is for lists that disagree about the overlap: one has missed or misread an
// element, or has them in another order. It pairs only what the text shows to be there.
func (o *overlap) pairSome(old, next []*jsontree.Value, common map[string]bool) []pair {
	lastFirst := slices.Clone(old)
	slices.Reverse(lastFirst)
	unpaired := o.within(lastFirst, common)
	var pairs []pair
	used := map[claim]int{}
	for _, item := range o.within(next, common) {
		spelling := canonical(item)
		for i, earlier := range unpaired {
			room, clue := o.roomFor(pair{earlier, item}, common)
			if room != unknownRoom && used[claim{spelling, clue}] < room {
				used[claim{spelling, clue}]++
				pairs = append(pairs, pair{earlier, item})
				unpaired = slices.Delete(unpaired, i, i+1)
				break
			}
		}
	}
	return pairs
}

// within returns the first elements of a list for as long as they may be in the overlap,
// and one more, which may reach into it.
func (o *overlap) within(items []*jsontree.Value, common map[string]bool) []*jsontree.Value {
	for i, item := range items {
		if room, _ := o.roomFor(pair{item, item}, common); room == 0 {
			return items[:i+1]
		}
	}
	return items
}

// roomFor returns how many times the overlap has an element, and the clue of that. It is 0
// if the two readings cannot be of the same one. The values in common are no clues.
func (o *overlap) roomFor(twin pair, common map[string]bool) (room int, clue string) {
	agreed, compatible := o.agreement(twin, true)
	liesBeyond := !o.unread && o.startOf(twin.next, common) >= o.end
	if !compatible || len(agreed) == 0 || liesBeyond {
		return 0, ""
	}
	var clues []string
	for _, values := range agreed {
		if common[canonical(values.next)] {
			continue
		}
		clues = append(clues, values.next.Text)
		// A quote that only one chunk gave may reach beyond the overlap.
		if quote := o.entries[values.next].Quote; quote == o.entries[values.old].Quote {
			clues = append(clues, quote)
		}
	}
	slices.SortStableFunc(clues, func(a, b string) int { return len(b) - len(a) })
	for _, clue := range clues {
		if room := o.room(clue); room != unknownRoom {
			return room, clue
		}
	}
	return unknownRoom, ""
}

// nowhere is the start of an element none of whose quotes was found.
const nowhere = -1

// startOf returns where the first of an element's quotes is in the document.
func (o *overlap) startOf(item *jsontree.Value, common map[string]bool) int {
	first := nowhere
	for _, value := range item.All() {
		start := o.entries[value].Start
		showsPlace := start != nil && !common[canonical(value)]
		if showsPlace && (first == nowhere || *start < first) {
			first = *start
		}
	}
	return first
}

// estimateRoom is for an element that the text words differently, such as 3.5 for "3,50". It goes by the
// rarest word of the element's values that the chunk has at least once for each of its copies.
func (o *overlap) estimateRoom(item *jsontree.Value, copies int) int {
	room := unknownRoom
	rarest := math.MaxInt
	if copies < 2 {
		return room
	}
	for _, value := range item.All() {
		for word := range strings.FieldsSeq(simplify(value.Text)) {
			count := strings.Count(o.whole, simplify(word))
			if copies <= count && count < rarest {
				room = max(1, strings.Count(o.shared, simplify(word)))
				rarest = count
			}
		}
	}
	return room
}

// isGuess reports whether a repeat is one of a run of equal elements in next, of
// which nothing shows how many are in the overlap.
func (o *overlap) isGuess(repeats []pair, next []*jsontree.Value) bool {
	common := commonValues(next)
	return slices.ContainsFunc(repeats, func(twin pair) bool {
		following := slices.Index(next, twin.next) + 1
		if following == len(next) || canonical(next[following]) != canonical(twin.next) {
			return false
		}
		room, _ := o.roomFor(twin, common)
		return room == unknownRoom && o.startOf(twin.next, common) == nowhere
	})
}

// agreement returns the single values that both readings have, and whether they differ in
// none. Either may lack values, since the edge of a chunk can cut through an element.
// An array that is itself the element is a row of a table, and is compared by position.
func (o *overlap) agreement(twin pair, isElement bool) (agreed []pair, compatible bool) {
	old := twin.old
	next := twin.next
	var inner []pair
	switch {
	case silent(old) || silent(next):
		return nil, true
	case old.Kind != next.Kind:
		return nil, false
	case old.Kind == jsontree.Object:
		for i, key := range old.Keys {
			inner = append(inner, pair{old.Items[i], next.Get(key)})
		}
	case old.Kind == jsontree.Array && (isElement || canonical(old) == canonical(next)):
		for i := range min(len(old.Items), len(next.Items)) {
			inner = append(inner, pair{old.Items[i], next.Items[i]})
		}
	case old.Kind == jsontree.Array:
		// A list inside the element goes on in the later chunk, if the two overlap.
		inner = o.repeats(old.Items, next.Items)
	default:
		return []pair{twin}, canonical(old) == canonical(next)
	}
	for _, values := range inner {
		more, compatible := o.agreement(values, false)
		if !compatible {
			return nil, false
		}
		agreed = append(agreed, more...)
	}
	return agreed, true
}

// room returns how many times the overlap has a clue, or unknownRoom if the text cannot tell.
func (o *overlap) room(clue string) int {
	if room, known := o.rooms[clue]; known {
		return room
	}
	room := unknownRoom
	if words := simplify(clue); words != "" {
		room = strings.Count(o.shared, words)
		if room == 0 && (o.unread || !strings.Contains(o.whole, words)) {
			room = unknownRoom
		}
	}
	o.rooms[clue] = room
	return room
}

// simplify returns the words of a text in lower case, each between its own two spaces, so
// that a search matches only whole words. In a script with no spaces each character is a word.
func simplify(text string) string {
	var words strings.Builder
	inWord := false
	for _, r := range strings.ToLower(text) + " " {
		joins := unicode.In(r, unicode.Digit, unicode.Latin, unicode.Greek, unicode.Cyrillic)
		if joins != inWord {
			words.WriteByte(' ')
		}
		inWord = joins
		if joins {
			words.WriteRune(r)
		} else if unicode.IsLetter(r) {
			words.WriteString(" " + string(r) + " ")
		}
	}
	return words.String()
}

// commonValues returns the single values that every element of a list has, unless the
// elements are all equal. Such a value, a currency for one, may come from a heading
// anywhere in the chunk, and says nothing about where an element is.
func commonValues(items []*jsontree.Value) map[string]bool {
	items = jsontree.Distinct(items, canonical)
	counts := map[string]int{}
	for _, item := range items {
		seen := map[string]bool{}
		for _, value := range item.All() {
			if value.Stated() {
				seen[canonical(value)] = true
			}
		}
		for spelling := range seen {
			counts[spelling]++
		}
	}
	common := map[string]bool{}
	for spelling, count := range counts {
		common[spelling] = count > 1 && count == len(items)
	}
	return common
}

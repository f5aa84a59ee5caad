package chunk

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Part is the answer for one chunk.
type Part struct {
	Chunk    Chunk
	Output   json.RawMessage
	Evidence evidence.Set // nil if none was asked for
}

// Joined is the answer for a whole document.
type Joined struct {
	// Guessed says that a list has equal or similar elements where two chunks overlap, and that
	// the text does not show which of them both chunks read.
	Guessed bool

	root  *jsontree.Value
	parts []Part
	// entries has the evidence by value and not by pointer, so it moves with the value.
	entries map[*jsontree.Value]evidence.Entry
	// lastPart has the index of the last part that gave each value.
	lastPart map[*jsontree.Value]int
	// rivals has, for a value of the answer, the different ones that later parts gave in its place.
	rivals map[*jsontree.Value][]*jsontree.Value
}

// Join joins the answers for all the chunks of a document, in their order. userSchema is
// the schema that was given to [PartialSchema]. With none, the answers are joined by
// their own types, so that differing plain texts are one conflict.
//
// Objects are joined key by key, and a null or a blank string gives way to a value.
// Arrays are put end to end, without the elements that two chunks both read in their
// overlap. Numbers keep their spelling and keys their order. Single values that differ
// are [Joined.Conflicts], which must be settled before the answer is used.
func Join(userSchema json.RawMessage, parts []Part) (*Joined, error) {
	if len(parts) == 0 {
		return nil, errors.New("there are no answers to join")
	}
	var whole shape
	if len(userSchema) > 0 {
		root, err := schema.Parse(userSchema)
		if err != nil {
			return nil, err
		}
		whole = shapeOf(schema.ResolveRefs(root), root)
	}
	j := &Joined{
		root:     &jsontree.Value{},
		parts:    parts,
		entries:  map[*jsontree.Value]evidence.Entry{},
		lastPart: map[*jsontree.Value]int{},
		rivals:   map[*jsontree.Value][]*jsontree.Value{},
	}
	for i, part := range parts {
		output, err := jsontree.ParseStored(part.Output)
		if err != nil {
			return nil, fmt.Errorf("the answer for chunk %d: %w", i+1, err)
		}
		for pointer, value := range output.All() {
			j.lastPart[value] = i
			if entry, ok := part.Evidence[pointer]; ok {
				j.entries[value] = entry
			}
		}
		m := merger{Joined: j, part: i, overlap: newOverlap(part.Chunk, j.entries)}
		j.root = m.merge(j.root, output, whole)
	}
	j.root = complete(j.root, whole, 0)
	return j, nil
}

// Output returns the joined answer. Each conflict that is still open has its first value.
func (j *Joined) Output() json.RawMessage { return j.root.JSON() }

// Evidence returns the evidence of each value by its pointer in [Joined.Output], or nil if there is none.
func (j *Joined) Evidence() evidence.Set {
	if len(j.entries) == 0 {
		return nil
	}
	set := evidence.Set{}
	for pointer, value := range j.root.All() {
		if entry, ok := j.entries[value]; ok {
			set[pointer] = entry
		}
	}
	return set
}

// merger adds one part's answer to the joined answer.
type merger struct {
	*Joined
	part    int
	overlap *overlap // of that part's chunk with the one before
}

// merge returns the value for a place at which earlier parts gave old and this one gives next.
func (m merger) merge(old, next *jsontree.Value, at shape) *jsontree.Value {
	switch {
	case old.IsNull() || (silent(old) && !silent(next)):
		return next
	case silent(next):
	case old.Kind == jsontree.Object && next.Kind == jsontree.Object:
		m.mergeObjects(old, next, at)
	case old.Kind == jsontree.Array && next.Kind == jsontree.Array && at.isTuple():
		m.mergeByPosition(old, next, at)
	case old.Kind == jsontree.Array && next.Kind == jsontree.Array:
		m.mergeLists(old, next, at)
	default:
		m.mergeSingle(old, next)
	}
	return old
}

// mergeObjects puts a new key before the known key that follows it in next, or else last.
func (m merger) mergeObjects(old, next *jsontree.Value, at shape) {
	place := len(old.Keys)
	for i, key := range slices.Backward(next.Keys) {
		if known := slices.Index(old.Keys, key); known >= 0 {
			old.Items[known] = m.merge(old.Items[known], next.Items[i], at.property(key))
			place = known
			continue
		}
		old.Keys = slices.Insert(old.Keys, place, key)
		old.Items = slices.Insert(old.Items, place, next.Items[i])
	}
}

func (m merger) mergeByPosition(old, next *jsontree.Value, at shape) {
	for i, item := range next.Items {
		if i < len(old.Items) {
			old.Items[i] = m.merge(old.Items[i], item, at.element(i))
		} else {
			old.Items = append(old.Items, item)
		}
	}
}

func (m merger) mergeLists(old, next *jsontree.Value, at shape) {
	// Only the chunk just before this one can have read the overlap.
	var recent []*jsontree.Value
	for _, item := range old.Items {
		if m.lastPart[item] == m.part-1 {
			recent = append(recent, item)
		}
	}
	repeated := map[*jsontree.Value]bool{}
	repeats := m.overlap.repeats(recent, next.Items)
	m.Guessed = m.Guessed || m.overlap.isGuess(repeats, next.Items)
	for _, twin := range append(repeats, m.reworded(recent, next.Items, repeats)...) {
		m.mergeRepeat(twin, at.element(0))
		repeated[twin.next] = true
	}
	for _, item := range next.Items {
		if !repeated[item] {
			old.Items = append(old.Items, item)
		}
	}
}

// mergeRepeat adds to an element what the second reading of it has that the first lacks.
func (m merger) mergeRepeat(twin pair, at shape) {
	m.lastPart[twin.old] = m.part
	switch {
	case canonical(twin.old) == canonical(twin.next):
	case twin.old.Kind == jsontree.Array:
		m.mergeByPosition(twin.old, twin.next, at)
	default:
		// A list that both read in full is not to be put end to end with itself.
		for _, key := range slices.Clone(twin.next.Keys) {
			if known := twin.old.Get(key); known != nil && canonical(known) == canonical(twin.next.Get(key)) {
				twin.next.Set(key, &jsontree.Value{})
			}
		}
		m.mergeObjects(twin.old, twin.next, at)
	}
}

func (m merger) mergeSingle(old, next *jsontree.Value) {
	same := m.candidateLike(old, next)
	if same == nil {
		m.rivals[old] = append(m.rivals[old], next)
		return
	}
	// A quote that was found is better than one that could not be checked.
	if entry := m.entries[next]; entry.Start != nil && m.entries[same].Start == nil {
		m.entries[same] = entry
	}
}

// candidates returns all the values that parts gave in the place of one of the answer.
func (j *Joined) candidates(value *jsontree.Value) []*jsontree.Value {
	return append([]*jsontree.Value{value}, j.rivals[value]...)
}

// candidateLike returns the candidate for the place of value that says the same as other, or nil.
func (j *Joined) candidateLike(value, other *jsontree.Value) *jsontree.Value {
	wanted := canonical(other)
	for _, candidate := range j.candidates(value) {
		if canonical(candidate) == wanted {
			return candidate
		}
	}
	return nil
}

// canonical is the same for values that say the same: however numbers are spelled,
// keys are ordered, or white space runs in strings, and with null the same as absent.
func canonical(value *jsontree.Value) string {
	var parts []string
	switch value.Kind {
	case jsontree.Number:
		return canonicalNumber(value.Text)
	case jsontree.String:
		return strconv.Quote(strings.Join(strings.Fields(value.Text), " "))
	case jsontree.Array:
		for _, item := range value.Items {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case jsontree.Object:
		for i, item := range value.Items {
			if !item.IsNull() {
				parts = append(parts, strconv.Quote(value.Keys[i])+":"+canonical(item))
			}
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return value.Text
}

// canonicalNumber is the same for 10.50, 10.5 and 1.05e1, and loses no digit.
func canonicalNumber(number string) string {
	unsigned, negative := strings.CutPrefix(strings.ToLower(number), "-")
	mantissa, power, _ := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	exponent, _ := strconv.ParseInt(power, 10, 48) // 0 if there is none
	exponent += int64(len(digits) - len(fraction))
	canonical := fmt.Sprintf(".%se%d", strings.TrimRight(digits, "0"), exponent)
	if negative {
		return "-" + canonical
	}
	return canonical
}

// silent reports whether a value says nothing: it is absent, null or a blank string,
// or an array or an object of only such values.
func silent(value *jsontree.Value) bool {
	return !value.Stated() && !slices.ContainsFunc(value.List(), func(item *jsontree.Value) bool { return !silent(item) })
}

package chunk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Conflicts returns the pointers of the values about which chunks still disagree, in the order of the answer.
func (j *Joined) Conflicts() (pointers []string) {
	for pointer, value := range j.root.All() {
		if len(j.rivals[value]) > 0 {
			pointers = append(pointers, pointer)
		}
	}
	return pointers
}

// maxShown is the most bytes of partial answers that [Joined.Question] shows with their
// lists. The document was too long for one request, and its lists may be so too.
const maxShown = 40_000

// Question returns the text of the request that settles the conflicts. It stands in the
// place of a chunk's text, and is answered under the same schema as the chunks were.
func (j *Joined) Question() string {
	var text strings.Builder
	fmt.Fprintf(&text, "This request has no part of the document. The document was read in %d parts, and these are the answers for them:\n\n", len(j.parts))
	size := 0
	for _, part := range j.parts {
		size += len(part.Output)
	}
	for i, part := range j.parts {
		output, _ := jsontree.ParseStored(part.Output) // Join has parsed it before
		if size > maxShown {
			omitLists(output)
		}
		fmt.Fprintf(&text, "Part %d: %s\n", i+1, output.JSON())
	}
	text.WriteString("\nThey disagree about these values, each named by its JSON pointer:\n")
	for _, pointer := range j.Conflicts() {
		fmt.Fprintf(&text, "\n%s\n", placeName(pointer))
		for _, candidate := range j.candidates(j.root.At(pointer)) {
			fmt.Fprintf(&text, "- part %d says %s", j.lastPart[candidate]+1, candidate.JSON())
			if quote := j.entries[candidate].Quote; quote != "" {
				fmt.Fprintf(&text, ", quoting %s", jsontree.NewString(quote).JSON())
			}
			text.WriteByte('\n')
		}
	}
	text.WriteString("\nFor each of those, give the value that is right for the whole document, at its usual place in the answer. " +
		"Choose one of the values shown, unless the task calls for combining them, as for a summary or a count. " +
		"Give null for everything else, lists included: it is already settled.")
	if len(j.entries) > 0 {
		text.WriteString(" As the quote for a value, copy one of the quotes shown.")
	}
	return text.String()
}

// omitLists replaces each list in a value by a note of its length.
func omitLists(value *jsontree.Value) {
	if value.Kind == jsontree.Array {
		*value = *jsontree.NewString(fmt.Sprintf("(a list of %d, not shown)", len(value.Items)))
	}
	for _, item := range value.Items {
		omitLists(item)
	}
}

func placeName(pointer string) string { return cmp.Or(pointer, "the whole answer") }

// Settle takes the value for each conflict from the answer to [Joined.Question], and
// ignores the rest of that answer. A value that a chunk gave keeps that chunk's spelling
// and evidence. If the chunks had evidence, a new value needs its own in found, which is
// the result of [evidence.Checker.Check] for this answer against the whole document.
//
// An error is worded for the model's next attempt, and leaves every conflict open.
func (j *Joined) Settle(output json.RawMessage, found evidence.Set) error {
	answer, err := jsontree.Parse(output)
	if err != nil {
		return err
	}
	var faults []error
	choices := map[*jsontree.Value]*jsontree.Value{}
	for _, pointer := range j.Conflicts() {
		contested := j.root.At(pointer)
		choice, err := j.choose(contested, answer.At(pointer), found, pointer)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", placeName(pointer), err))
		}
		choices[contested] = choice
	}
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	for contested, choice := range choices {
		*contested = *choice
		delete(j.rivals, contested)
		if entry, ok := j.entries[choice]; ok {
			j.entries[contested] = entry
		} else {
			delete(j.entries, contested)
		}
	}
	return nil
}

// choose returns the value that is to replace a contested one, given the model's for that pointer.
func (j *Joined) choose(contested, given *jsontree.Value, found evidence.Set, pointer string) (*jsontree.Value, error) {
	if silent(given) {
		return nil, errors.New("the parts disagree about this value, so it must be given")
	}
	if candidate := j.candidateLike(contested, given); candidate != nil {
		return candidate, nil
	}
	if len(j.entries) == 0 {
		return given, nil
	}
	for inner, value := range given.All() {
		if !value.Stated() {
			continue
		}
		entry, quoted := found[pointer+inner]
		if !quoted || entry.Missing() || entry.Check == evidence.Contradicts {
			return nil, errors.New("no part gave this value, and it has no quote that is in the document")
		}
		j.entries[value] = entry
	}
	return given, nil
}

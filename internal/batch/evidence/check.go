package evidence

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Checker checks answers against one document, or a part of one.
type Checker struct {
	// Schema is the user's, which says what is worked out. It is nil for plain text.
	Schema  json.RawMessage
	Sources []Source
	// Pictures yields the words of what else the model saw. It is called only for quotes that no source has, and may be nil.
	Pictures iter.Seq[Reading]
}

// Reading is the words of a picture, as far as a program can make them out.
type Reading struct {
	Sources []Source
	// Doubt says why a quote that is not in them may be in the picture. It is "" if they are sure to be all.
	Doubt string
}

// Findings is the result of checking an answer.
type Findings struct {
	Evidence Set
	// Faults keep the answer from being taken, and Remarks are worth one more attempt. Both are worded for the model, and "" if there are none.
	Faults, Remarks string
}

// claim is a value with its quote, and the best that has been found for it.
type claim struct {
	pointer string
	value   *jsontree.Value
	entry   Entry
	verdict verdict
}

// Check looks up the quote for each value of an answer, and judges whether the value follows from it.
//
// Matching ignores white space, invisible characters, case, hyphenation at the end of a line, the style of quotation marks and
// dashes, markup, and the differences that Unicode's form NFKC removes. No quote costs more than a few passes over the text.
func (c Checker) Check(answer Answer) (Findings, error) {
	output, err := jsontree.ParseStored(answer.Output)
	if err != nil {
		return Findings{}, err
	}
	var claims []*claim
	numbers := map[string]bool{}
	for pointer, value := range output.All() {
		if number := ratOf(value.Text); number != nil {
			numbers[number.Abs(number).RatString()] = true
		}
		if value.Stated() {
			claims = append(claims, &claim{pointer: pointer, value: value, entry: Entry{Quote: answer.Quotes[pointer], Found: new(false)}})
		}
	}
	for _, source := range c.Sources {
		search(source, claims, numbers)
	}
	c.searchPictures(claims, numbers)

	findings := Findings{Evidence: Set{}}
	var faults, remarks []string
	fields := fieldsOf(c.Schema)
	for _, one := range claims {
		place := cmp.Or(one.pointer, `the output (pointer "")`)
		one.conclude(fields.at(one.pointer), answer.Derived[one.pointer])
		findings.Evidence[one.pointer] = one.entry
		switch quote := one.entry.Quote; {
		case quote == "":
			faults = append(faults, fmt.Sprintf(`%.300s: has no quote in "evidence"`, place))
		case one.entry.Missing():
			faults = append(faults, fmt.Sprintf("%.300s: the quote %.200q is not in the document; copy one unbroken passage exactly, with whole words and numbers", place, quote))
		case one.verdict.check == Contradicts:
			faults = append(faults, fmt.Sprintf(`%.300s: %.200s does not follow from its quote %.200q; correct it or, if you worked it out, set "derived"`, place, one.value.JSON(), quote))
		case one.verdict.asksAgain:
			remarks = append(remarks, fmt.Sprintf(`%.300s: %s; correct the value or the quote or, if you worked it out or reworded it, set "derived"`, place, one.verdict.doubt))
		}
	}
	findings.Faults = report(faults)
	findings.Remarks = report(remarks)
	return findings, nil
}

// searchPictures looks for the quotes that are still missing. Where a picture may hold one, it is not known to be missing.
func (c Checker) searchPictures(claims []*claim, numbers map[string]bool) {
	missing := slices.Clone(claims)
	stillMissing := func() bool {
		missing = slices.DeleteFunc(missing, func(one *claim) bool { return one.entry.Quote == "" || !one.entry.Missing() })
		return len(missing) > 0
	}
	if !stillMissing() || !slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Unread }) {
		return
	}
	doubt := "its quote may be from a picture that was not read"
	var read []string
	if c.Pictures != nil {
		doubt = ""
		for reading := range c.Pictures {
			doubt = cmp.Or(doubt, reading.Doubt)
			for _, source := range reading.Sources {
				search(source, missing, numbers)
				read = append(read, fold(source.Text).letters)
			}
			if !stillMissing() {
				return
			}
		}
	}
	for _, one := range missing {
		quote := fold(one.entry.Quote).letters
		why := doubt
		if why == "" && slices.ContainsFunc(read, func(text string) bool { return nearlyHas(text, quote) }) {
			why = "a picture has nearly its quote, and may have been misread"
		}
		if why != "" {
			one.entry.Found = nil
			one.verdict = verdict{check: Unchecked, doubt: why}
		}
	}
}

// nearlyHas reports whether a text has a quote but for a quarter of its bytes, or for each of them if it is short.
func nearlyHas(text, quote string) bool {
	const longest = 300
	quote = quote[:min(len(quote), longest)]
	// costs has, for each length, the fewest edits that make the quote's start of that length end here.
	costs := make([]int, len(quote)+1)
	for i := range costs {
		costs[i] = i
	}
	for t := range len(text) {
		diagonal := 0
		for q := range len(quote) {
			replace := diagonal
			if text[t] != quote[q] {
				replace++
			}
			diagonal = costs[q+1]
			costs[q+1] = min(replace, costs[q]+1, costs[q+1]+1)
		}
		if costs[len(quote)] <= max(len(quote)/4, 1) {
			return true
		}
	}
	return false
}

// conclude settles the entry. declared says that the model calls the value worked out.
func (c *claim) conclude(f field, declared bool) {
	switch {
	case c.entry.Quote == "":
		c.verdict = verdict{check: Unchecked, doubt: "it has no quote"}
	case c.entry.Missing():
		c.verdict = verdict{check: Unchecked, doubt: "its quote is not in the document"}
	case c.entry.Found == nil, c.verdict.check == Follows, c.verdict == struckOut:
	case f.derived.IsBool(true):
		c.verdict = verdict{check: Derived}
	case c.verdict == notStated && f.derived == nil && f.isChoice(c.value):
		c.verdict = verdict{check: Derived}
		if !declared && f.rivalIn(c.entry.Quote, c.value) {
			c.verdict = contradicted
		}
	case declared && c.verdict.check == Contradicts:
		c.verdict = notStated
	}
	c.verdict.asksAgain = c.verdict.asksAgain && !declared
	c.entry.Check = c.verdict.check
	c.entry.Doubt = c.verdict.doubt
}

// maxFaults is the most faults that are spelled out for a retry. The rest are counted.
const maxFaults = 40

func report(faults []string) string {
	if more := len(faults) - maxFaults; more > 0 {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more faults", more))
	}
	return strings.Join(faults, "\n")
}

// fields is the user's schema, as far as it says how values come about.
type fields struct {
	root *jsontree.Value
	refs schema.Refs
}

// field is what that says of one value.
type field struct {
	derived *jsontree.Value // its "x-derived", or that of the nearest value round it to have one
	choices []string        // of its "enum"
}

func fieldsOf(userSchema json.RawMessage) fields {
	root, err := schema.Parse(userSchema)
	if err != nil {
		return fields{}
	}
	return fields{root, schema.ResolveRefs(root)}
}

func (all fields) at(pointer string) (f field) {
	nodes := []*jsontree.Value{all.root}
	for i, step := range strings.Split(pointer, "/") {
		if i > 0 {
			var inner []*jsontree.Value
			for _, node := range nodes {
				items := cmp.Or(node.Get("prefixItems").At("/"+step), node.Get("items"))
				inner = append(inner, cmp.Or(node.Get("properties").At("/"+step), items, node.Get("additionalProperties")))
			}
			nodes = inner
		}
		nodes = all.refs.Alternatives(nodes...)
		for _, node := range slices.Backward(nodes) {
			f.derived = cmp.Or(node.Get("x-derived"), f.derived)
		}
	}
	for _, node := range nodes {
		f.choices = append(f.choices, node.Get("enum").Texts()...)
		if node.Has("const") {
			f.choices = append(f.choices, node.Get("const").Text)
		}
	}
	return f
}

// isChoice reports whether a value is a yes or no, or a category. No document spells those as the schema does.
func (f field) isChoice(value *jsontree.Value) bool {
	isCategory := value.Is(jsontree.String) && f.choices != nil && !isCurrency(value.Text)
	return isCategory || value.Is(jsontree.Boolean)
}

// rivalIn reports whether a quote names another of the choices.
func (f field) rivalIn(quote string, value *jsontree.Value) bool {
	p := passageOf(quote, nil)
	return slices.ContainsFunc(f.choices, func(choice string) bool { return choice != "" && choice != value.Text && p.hasWords(choice) })
}

package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// maxSteps bounds the subschemas applied to one answer, which nested unions can make exponential.
	maxSteps = 20_000_000
	// maxNesting bounds the subschemas that apply within one another.
	maxNesting = 5000
)

// validation is the checking of one answer.
type validation struct {
	*Schema
	scope    []*url.URL
	steps    int
	matching time.Duration
	// abandoned is set once a bound is reached. The answer is then invalid, even under a "not".
	abandoned *fault
}

// finding is what one subschema says of one value.
type finding struct {
	place  string
	faults []fault
	// evaluated has the properties or indexes that a keyword has looked at.
	evaluated map[string]bool
}

func (f *finding) fail(format string, args ...any) {
	f.faults = append(f.faults, fault{place: f.place, text: fmt.Sprintf(format, args...)})
}

func (f *finding) mismatch(wanted string, value any) {
	f.faults = append(f.faults, fault{f.place, fmt.Sprintf("must be %s, not %.80s", wanted, brief(value)), wanted})
}

func (f *finding) mark(member string) {
	if f.evaluated == nil {
		f.evaluated = map[string]bool{}
	}
	f.evaluated[member] = true
}

// absorb takes in what another subschema says of the same value.
func (f *finding) absorb(other finding) {
	f.faults = append(f.faults, other.faults...)
	for member := range other.evaluated {
		f.mark(member)
	}
}

func (f finding) valid() bool { return len(f.faults) == 0 }

// check applies a subschema, which is a node or a boolean, to the value at place.
func (v *validation) check(subschema, value any, place string) finding {
	f := finding{place: place}
	v.steps++
	if v.abandoned == nil && (v.steps > maxSteps || len(v.scope) > maxNesting) {
		v.abandoned = &fault{place: place, text: "is too large or too deep to check under this schema"}
	}
	n, ok := subschema.(node)
	if !ok || v.abandoned != nil {
		if subschema == false {
			f.fail("is not allowed")
		}
		return f
	}
	v.scope = append(v.scope, v.links.bases[identityOf(n)])
	defer func() { v.scope = v.scope[:len(v.scope)-1] }()

	checkKind(&f, n, value)
	if !f.valid() {
		return f
	}
	v.checkInPlace(&f, n, value)
	switch value := value.(type) {
	case json.Number:
		checkNumber(&f, n, value)
	case string:
		v.checkString(&f, n, value)
	case []any:
		v.checkArray(&f, n, value)
	case node:
		v.checkObject(&f, n, value)
	}
	return f
}

// checkMember applies a subschema to a property or an element.
func (v *validation) checkMember(f *finding, subschema any, name string, value any) {
	f.mark(name)
	f.faults = append(f.faults, v.check(subschema, value, f.place+"/"+escape(name)).faults...)
}

func typeOf(value any) string {
	switch value.(type) {
	case node:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	}
	return "null"
}

func hasType(value, name any) bool {
	if number, ok := value.(json.Number); ok && name == "integer" {
		return decimalOf(number).scale() >= 0
	}
	return name == typeOf(value)
}

// canonical is the same for values that JSON Schema holds equal.
func canonical(value any) string {
	var parts []string
	switch value := value.(type) {
	case json.Number:
		return decimalOf(value).String()
	case string:
		return strconv.Quote(value)
	case []any:
		for _, element := range value {
			parts = append(parts, canonical(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case node:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, strconv.Quote(name)+":"+canonical(value[name]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return fmt.Sprint(value)
}

func equal(a, b any) bool {
	if text, ok := a.(string); ok {
		return b == text
	}
	return typeOf(a) == typeOf(b) && canonical(a) == canonical(b)
}

// checkKind applies type, const and enum.
func checkKind(f *finding, n node, value any) {
	types, listed := n["type"].([]any)
	if !listed && n["type"] != nil {
		types = []any{n["type"]}
	}
	if len(types) > 0 && !slices.ContainsFunc(types, func(name any) bool { return hasType(value, name) }) {
		var names []string
		for _, name := range types {
			names = append(names, withArticle(name.(string)))
		}
		f.mismatch(strings.Join(names, " or "), value)
		return
	}
	if only, ok := n["const"]; ok && !equal(only, value) {
		f.mismatch(brief(only), value)
	}
	if choices, ok := n["enum"].([]any); ok && !slices.ContainsFunc(choices, func(choice any) bool { return equal(choice, value) }) {
		f.mismatch("one of "+brief(choices), value)
	}
}

func withArticle(typeName string) string {
	switch typeName {
	case "null":
		return typeName
	case "object", "array", "integer":
		return "an " + typeName
	}
	return "a " + typeName
}

// checkInPlace applies the subschemas that concern the value itself.
func (v *validation) checkInPlace(f *finding, n node, value any) {
	for _, keyword := range refKeywords() {
		if n[keyword] != nil {
			f.absorb(v.check(v.links.follow(n, keyword, v.scope), value, f.place))
		}
	}
	all, _ := n["allOf"].([]any)
	for _, subschema := range all {
		f.absorb(v.check(subschema, value, f.place))
	}
	v.checkUnion(f, n["anyOf"], value)
	if matched := v.checkUnion(f, n["oneOf"], value); matched > 1 {
		f.fail("must suit exactly one of the forms in oneOf, and suits %d", matched)
	}
	if n["not"] != nil && v.check(n["not"], value, f.place).valid() {
		f.fail("must not suit %s", brief(n["not"]))
	}
	if n["if"] == nil {
		return
	}
	if condition := v.check(n["if"], value, f.place); condition.valid() {
		f.absorb(condition)
		f.absorb(v.check(n["then"], value, f.place))
	} else {
		f.absorb(v.check(n["else"], value, f.place))
	}
}

// checkUnion returns how many of the branches the value suits, and fails if none.
func (v *validation) checkUnion(f *finding, union, value any) (matched int) {
	branches, _ := union.([]any)
	var failures [][]fault
	for _, branch := range branches {
		if found := v.check(branch, value, f.place); found.valid() {
			matched++
			f.absorb(found)
		} else {
			failures = append(failures, found.faults)
		}
	}
	if matched == 0 && len(branches) > 0 {
		f.faults = append(f.faults, nearest(failures, f.place)...)
	}
	return matched
}

func checkNumber(f *finding, n node, value json.Number) {
	if bound, ok := n["minimum"].(json.Number); ok && compare(value, bound) < 0 {
		f.fail("must be at least %s", bound)
	}
	if bound, ok := n["exclusiveMinimum"].(json.Number); ok && compare(value, bound) <= 0 {
		f.fail("must be above %s", bound)
	}
	if bound, ok := n["maximum"].(json.Number); ok && compare(value, bound) > 0 {
		f.fail("must be at most %s", bound)
	}
	if bound, ok := n["exclusiveMaximum"].(json.Number); ok && compare(value, bound) >= 0 {
		f.fail("must be below %s", bound)
	}
	if step, ok := n["multipleOf"].(json.Number); ok && !multiple(value, step) {
		f.fail("must be a multiple of %s", step)
	}
}

// checkCount applies a pair of keywords such as minItems and maxItems.
func checkCount(f *finding, n node, keyword string, count int, noun string) {
	value := json.Number(strconv.Itoa(count))
	if bound, ok := n["min"+keyword].(json.Number); ok && compare(value, bound) < 0 {
		f.fail("must have at least %s %s, and has %d", bound, noun, count)
	}
	if bound, ok := n["max"+keyword].(json.Number); ok && compare(value, bound) > 0 {
		f.fail("must have at most %s %s, and has %d", bound, noun, count)
	}
}

func (v *validation) checkString(f *finding, n node, value string) {
	checkCount(f, n, "Length", utf8.RuneCountInString(value), "characters")
	pattern, hasPattern := n["pattern"].(string)
	if hasPattern && !v.matches(pattern, value, f.place) {
		f.fail("must match the pattern %.300s, and is %.80s", pattern, brief(value))
	}
	format, _ := n["format"].(string)
	if hasPattern && strings.HasSuffix(format, "time") {
		return // a generator's own pattern says whether seconds are needed
	}
	if shape := formatPattern(format); shape != "" && !v.matches(shape, value, f.place) {
		f.fail("must be in the format %q, and is %.80s", format, brief(value))
	}
}

func (v *validation) matches(pattern, text, place string) bool {
	if v.abandoned != nil {
		return false
	}
	// A quick match is free, so that a long answer is not taken for a slow one.
	const free = 100 * time.Millisecond
	start := time.Now()
	matched, err := v.patterns[pattern](text)
	v.matching += max(0, time.Since(start)-free)
	if err != nil || v.matching > maxMatching {
		v.abandoned = &fault{place: place, text: fmt.Sprintf("takes too long to match against the pattern %.300s", pattern)}
	}
	return matched
}

func (v *validation) checkArray(f *finding, n node, elements []any) {
	checkCount(f, n, "Items", len(elements), "items")
	prefix, _ := n["prefixItems"].([]any)
	firstAt := map[string]int{}
	contained := 0
	for i, element := range elements {
		index := strconv.Itoa(i)
		if i < len(prefix) {
			v.checkMember(f, prefix[i], index, element)
		} else if n["items"] != nil {
			v.checkMember(f, n["items"], index, element)
		}
		if n["contains"] != nil && v.check(n["contains"], element, f.place).valid() {
			contained++
			f.mark(index)
		}
		if n["unevaluatedItems"] != nil && !f.evaluated[index] {
			v.checkMember(f, n["unevaluatedItems"], index, element)
		}
		if n["uniqueItems"] != true {
			continue
		}
		spelling := canonical(element)
		if first, repeated := firstAt[spelling]; repeated {
			f.faults = append(f.faults, fault{place: f.place + "/" + index, text: fmt.Sprintf("must not repeat item %d", first)})
		} else {
			firstAt[spelling] = i
		}
	}
	if n["contains"] == nil {
		return
	}
	checkCount(f, n, "Contains", contained, "items that suit "+brief(n["contains"]))
	if contained == 0 && n["minContains"] == nil {
		f.fail("must have an item that suits %s", brief(n["contains"]))
	}
}

func (v *validation) checkObject(f *finding, n, fields node) {
	checkCount(f, n, "Properties", len(fields), "properties")
	require(f, n["required"], fields, "is required")
	names := slices.Sorted(maps.Keys(fields))
	for _, name := range names {
		require(f, descend(n["dependentRequired"], name), fields, "is required with "+strconv.Quote(name))
		if dependent := descend(n["dependentSchemas"], name); dependent != nil {
			f.absorb(v.check(dependent, fields, f.place))
		}
	}
	for _, name := range names {
		v.checkProperty(f, n, name, fields[name])
	}
}

func require(f *finding, required any, fields node, text string) {
	names, _ := required.([]any)
	for _, listed := range names {
		name, _ := listed.(string)
		if _, ok := fields[name]; !ok {
			f.faults = append(f.faults, fault{place: f.place + "/" + escape(name), text: text})
		}
	}
}

func (v *validation) checkProperty(f *finding, n node, name string, value any) {
	if n["propertyNames"] != nil {
		for _, wrong := range v.check(n["propertyNames"], name, f.place+"/"+escape(name)).faults {
			f.faults = append(f.faults, fault{place: wrong.place, text: "its name " + wrong.text})
		}
	}
	var subschemas []any
	if own := descend(n["properties"], name); own != nil {
		subschemas = append(subschemas, own)
	}
	byPattern, _ := n["patternProperties"].(node)
	for _, pattern := range slices.Sorted(maps.Keys(byPattern)) {
		if v.matches(pattern, name, f.place) {
			subschemas = append(subschemas, byPattern[pattern])
		}
	}
	if subschemas == nil && n["additionalProperties"] != nil {
		subschemas = append(subschemas, n["additionalProperties"])
	}
	if subschemas == nil && n["unevaluatedProperties"] != nil && !f.evaluated[name] {
		subschemas = append(subschemas, n["unevaluatedProperties"])
	}
	for _, subschema := range subschemas {
		v.checkMember(f, subschema, name, value)
	}
}

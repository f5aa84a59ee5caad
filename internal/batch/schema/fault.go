package schema

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// MaxReport is about the most bytes in the error of Validate. Faults past it are counted.
const MaxReport = 16 << 10

// fault is one way in which an answer is invalid.
type fault struct {
	place string // a JSON pointer into the answer
	text  string
	// showsValue says that the value at place follows text.
	showsValue bool
	// wanted is set if the value is of the wrong type or is not the one constant
	// allowed, by which a union tells that this branch was not meant.
	wanted string
}

func report(faults []fault, answer *jsontree.Value) error {
	var lines []string
	seen := map[fault]bool{}
	size := 0
	for i, f := range faults {
		if size > MaxReport {
			lines = append(lines, fmt.Sprintf("and %d more faults", len(faults)-i))
			break
		}
		if seen[f] {
			continue
		}
		seen[f] = true
		line := fmt.Sprintf("%.300s: %s", cmp.Or(f.place, "the answer"), f.text)
		if f.showsValue {
			line += fmt.Sprintf(" %.80s", brief(answer.At(f.place)))
		}
		lines = append(lines, line)
		size += len(line)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// faultsOf words what the library has found, in the order of the answer's keys and indexes.
func (s *Schema) faultsOf(e *jsonschema.ValidationError) (faults []fault) {
	place := pointerOf(e.InstanceLocation)
	slices.SortStableFunc(e.Causes, func(a, b *jsonschema.ValidationError) int {
		return slices.CompareFunc(a.InstanceLocation, b.InstanceLocation, compareSteps)
	})
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			faults = append(faults, s.faultsOfCause(cause, place)...)
		}
		return faults
	case *kind.AnyOf, *kind.OneOf:
		if len(e.Causes) == 0 {
			return []fault{{place: place, text: "must suit exactly one of the forms in oneOf, and suits several"}}
		}
		var branches [][]fault
		for _, branch := range e.Causes {
			branches = append(branches, s.faultsOf(branch))
		}
		return nearest(branches, place)
	case *kind.Required:
		return atEach(place, k.Missing, "is required")
	case *kind.Dependency:
		return atEach(place, k.Missing, "is required with "+strconv.Quote(k.Prop))
	case *kind.DependentRequired:
		return atEach(place, k.Missing, "is required with "+strconv.Quote(k.Prop))
	case *kind.AdditionalProperties:
		return atEach(place, slices.Sorted(slices.Values(k.Properties)), "is not allowed")
	case *kind.UniqueItems:
		return atEach(place, []string{strconv.Itoa(k.Duplicates[1])}, fmt.Sprintf("must not repeat item %d", k.Duplicates[0]))
	}
	_, fragment, _ := strings.Cut(e.SchemaURL, "#")
	pointer, _ := url.PathUnescape(fragment)
	f := valueFault(e.ErrorKind, s.root.At(pointer))
	f.place = place
	return []fault{f}
}

// faultsOfCause is faultsOf for one of the errors that are grouped at a place.
func (s *Schema) faultsOfCause(cause *jsonschema.ValidationError, place string) (faults []fault) {
	name, ok := cause.ErrorKind.(*kind.PropertyNames)
	if !ok {
		return s.faultsOf(cause)
	}
	for _, inner := range cause.Causes {
		for _, f := range s.faultsOf(inner) {
			if f.showsValue {
				f.text += fmt.Sprintf(" %.80q", name.Property)
			}
			faults = append(faults, atEach(place, []string{name.Property}, "its name "+f.text)...)
		}
	}
	return faults
}

// valueFault words a fault of a value itself. It quotes the schema that the value breaks, so that numbers keep their spelling.
func valueFault(broken jsonschema.ErrorKind, schema *jsontree.Value) fault {
	rule := func(keyword string) string { return brief(schema.Get(keyword)) }
	must := func(format string, args ...any) fault { return fault{text: "must " + fmt.Sprintf(format, args...)} }
	mismatch := func(wanted string) fault {
		return fault{text: "must be " + wanted + ", not", showsValue: true, wanted: wanted}
	}
	switch k := broken.(type) {
	case *kind.Type:
		return mismatch(typeNames(schema))
	case *kind.Const:
		return mismatch(rule("const"))
	case *kind.Enum:
		return mismatch("one of " + rule("enum"))
	case *kind.Pattern:
		return fault{text: fmt.Sprintf("must match the pattern %.300s, and is", k.Want), showsValue: true}
	case *kind.Format:
		return fault{text: fmt.Sprintf("must be in the format %q, and is", k.Want), showsValue: true}
	case *kind.Minimum:
		return must("be at least %s", rule("minimum"))
	case *kind.ExclusiveMinimum:
		return must("be above %s", rule("exclusiveMinimum"))
	case *kind.Maximum:
		return must("be at most %s", rule("maximum"))
	case *kind.ExclusiveMaximum:
		return must("be below %s", rule("exclusiveMaximum"))
	case *kind.MultipleOf:
		return must("be a multiple of %s", rule("multipleOf"))
	case *kind.MinLength:
		return must("have at least %d characters, and has %d", k.Want, k.Got)
	case *kind.MaxLength:
		return must("have at most %d characters, and has %d", k.Want, k.Got)
	case *kind.MinItems:
		return must("have at least %d items, and has %d", k.Want, k.Got)
	case *kind.MaxItems:
		return must("have at most %d items, and has %d", k.Want, k.Got)
	case *kind.MinProperties:
		return must("have at least %d properties, and has %d", k.Want, k.Got)
	case *kind.MaxProperties:
		return must("have at most %d properties, and has %d", k.Want, k.Got)
	case *kind.Contains:
		return must("have an item that suits %s", rule("contains"))
	case *kind.MinContains:
		return must("have at least %d items that suit %s, and has %d", k.Want, rule("contains"), len(k.Got))
	case *kind.MaxContains:
		return must("have at most %d items that suit %s, and has %d", k.Want, rule("contains"), len(k.Got))
	case *kind.Not:
		return must("not suit %s", rule("not"))
	}
	return fault{text: "is not allowed"}
}

// typeNames returns words such as "an integer or null".
func typeNames(schema *jsontree.Value) string {
	names := Types(schema)
	for i, name := range names {
		switch name {
		case "object", "array", "integer":
			names[i] = "an " + name
		case "string", "number", "boolean":
			names[i] = "a " + name
		}
	}
	return strings.Join(names, " or ")
}

// atEach returns the same fault for each of these members of the value at place.
func atEach(place string, names []string, text string) (faults []fault) {
	for _, name := range names {
		faults = append(faults, fault{place: place + "/" + jsontree.Escape(name), text: text})
	}
	return faults
}

func pointerOf(steps []string) string {
	var pointer strings.Builder
	for _, step := range steps {
		pointer.WriteString("/" + jsontree.Escape(step))
	}
	return pointer.String()
}

// compareSteps puts indexes in the order of their numbers, and keys in that of their letters.
func compareSteps(a, b string) int {
	x, _ := strconv.Atoi(a)
	y, _ := strconv.Atoi(b)
	return cmp.Or(cmp.Compare(x, y), strings.Compare(a, b))
}

// brief returns the start of a value's JSON.
func brief(value *jsontree.Value) string {
	const most = 300
	text := string(value.JSON())
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + " ..."
	}
	return text
}

// nearest explains why the value at place suits no branch of a union: by the faults
// of the branch that it comes nearest to, or else by what the branches want.
func nearest(branches [][]fault, place string) []fault {
	var best []fault
	var wanted []string
	bestMismatches := 0
	for _, faults := range branches {
		if faults[0].place == place && faults[0].wanted != "" {
			wanted = append(wanted, faults[0].wanted)
			continue
		}
		mismatches := 0
		for _, f := range faults {
			if f.wanted != "" {
				mismatches++
			}
		}
		if best == nil || cmp.Or(mismatches-bestMismatches, len(faults)-len(best)) < 0 {
			best = faults
			bestMismatches = mismatches
		}
	}
	if best != nil {
		return best
	}
	all := fmt.Sprintf("%.600s", strings.Join(wanted, " or "))
	return []fault{{place: place, text: "must be " + all, wanted: all}}
}

// badSchema words the library's refusal of a schema, by the first keyword that has a value which JSON Schema does not allow.
func badSchema(err error) error {
	refusal, ok := errors.AsType[*jsonschema.SchemaValidationError](err)
	if !ok {
		return err
	}
	e, ok := errors.AsType[*jsonschema.ValidationError](refusal.Err)
	for ok && len(e.Causes) > 0 {
		e = e.Causes[0]
	}
	if !ok || len(e.InstanceLocation) == 0 {
		return err
	}
	last := len(e.InstanceLocation) - 1
	place := "#" + pointerOf(e.InstanceLocation[:last])
	keyword := e.InstanceLocation[last]
	switch k := e.ErrorKind.(type) {
	case *kind.Type:
		return fmt.Errorf("%s: %q cannot be a JSON %s", place, keyword, k.Got)
	case *kind.ExclusiveMinimum:
		return fmt.Errorf("%s: %s must be greater than 0", place, keyword)
	}
	return fmt.Errorf("%s: %q: %s", place, keyword, e.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
}

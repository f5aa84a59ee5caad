// Package compare tells whether two answers say the same. Numbers and dates count by value, arrays
// without regard to order, texts without regard to spacing, and a null as a field that is absent.
package compare

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// WholeAnswer is the name of the one field of an answer that is no object.
const WholeAnswer = "output"

// Fields returns an answer as an object.
func Fields(answer *jsontree.Value) *jsontree.Value {
	if answer.Is(jsontree.Object) {
		return answer
	}
	if answer == nil {
		return &jsontree.Value{Kind: jsontree.Object}
	}
	return jsontree.NewObject(WholeAnswer, answer)
}

// Same reports whether two values say the same. Either may be nil.
func Same(a, b *jsontree.Value) bool { return canonical(a) == canonical(b) }

// typography has what a word processor or a spreadsheet puts in place of the marks that a person types.
var typography = strings.NewReplacer("‘", "'", "’", "'", "‚", "'", "“", `"`, "”", `"`, "„", `"`,
	"‐", "-", "‑", "-", "–", "-", "—", "-", "−", "-", "…", "...")

// Plain returns a copy of a value, which may be nil, whose texts have plain quotation marks and dashes, and letters of
// the usual width. Such a difference makes no answer wrong, although a person may make it as a correction.
func Plain(value *jsontree.Value) *jsontree.Value {
	if value.Is(jsontree.String) {
		return jsontree.NewString(typography.Replace(width.Fold.String(value.Text)))
	}
	if len(value.List()) == 0 {
		return value
	}
	plain := &jsontree.Value{Kind: value.Kind, Keys: value.Keys}
	for _, item := range value.Items {
		plain.Items = append(plain.Items, Plain(item))
	}
	return plain
}

// IsBlank reports whether a value is null, or has nothing but nulls inside.
func IsBlank(value *jsontree.Value) bool {
	isSingle := !value.IsNull() && !value.Is(jsontree.Array) && !value.Is(jsontree.Object)
	return !isSingle && !slices.ContainsFunc(value.List(), func(inner *jsontree.Value) bool { return !IsBlank(inner) })
}

// Agrees is [Same] for a known value whose objects may have only some of their fields.
func Agrees(known, got *jsontree.Value) bool {
	return Same(known, narrowed(got, []*jsontree.Value{known}))
}

// narrowed returns a value without the fields that none of the known values in its place has.
func narrowed(value *jsontree.Value, known []*jsontree.Value) *jsontree.Value {
	if len(value.List()) == 0 {
		return value
	}
	narrow := &jsontree.Value{Kind: value.Kind}
	var inner []*jsontree.Value
	if value.Is(jsontree.Array) {
		for _, one := range known {
			inner = append(inner, one.List()...)
		}
		for _, item := range value.Items {
			narrow.Items = append(narrow.Items, narrowed(item, inner))
		}
		return narrow
	}
	for name, item := range value.Members() {
		inner = nil
		for _, one := range known {
			if one.Has(name) {
				inner = append(inner, one.Get(name))
			}
		}
		if inner != nil {
			narrow.Add(name, narrowed(item, inner))
		}
	}
	return narrow
}

// canonical spells alike all values that say the same.
func canonical(value *jsontree.Value) string {
	var parts []string
	switch {
	case value.IsNull():
		return "null"
	case value.Is(jsontree.String):
		return strconv.Quote(canonicalText(value.Text))
	case value.Is(jsontree.Number):
		if number, ok := new(big.Rat).SetString(value.Text); ok {
			return number.RatString()
		}
	case value.Is(jsontree.Array):
		for _, item := range value.Items {
			parts = append(parts, canonical(item))
		}
		slices.Sort(parts)
		return "[" + strings.Join(parts, ",") + "]"
	case value.Is(jsontree.Object):
		for name, item := range value.Members() {
			if !item.IsNull() {
				parts = append(parts, strconv.Quote(name)+":"+canonical(item))
			}
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return value.Text
}

// fullYear tells a date from a text such as the version 1.2.30.
var fullYear = regexp.MustCompile(`\b(19|20)\d\d\b`)

func canonicalText(text string) string {
	const longestDate = 40
	text = norm.NFC.String(strings.Join(strings.Fields(text), " "))
	if len(text) > longestDate || !fullYear.MatchString(text) {
		return text
	}
	if instant, err := time.Parse(time.RFC3339, text); err == nil {
		return instant.UTC().Format(time.RFC3339Nano)
	}
	if dates := evidence.DatesOf(text); len(dates) == 1 {
		for _, date := range dates {
			return date
		}
	}
	return text
}

// Differing returns the names of the fields in which two answers differ, once they are [Plain].
func Differing(a, b *jsontree.Value) (names []string) {
	a = Fields(Plain(a))
	b = Fields(Plain(b))
	for _, name := range slices.Concat(a.Keys, b.Keys) {
		if !slices.Contains(names, name) && !Same(a.Get(name), b.Get(name)) {
			names = append(names, name)
		}
	}
	return names
}

// Contrast spells two values for a line of text. Of two arrays, it leaves out the elements that both have.
func Contrast(a, b *jsontree.Value) (string, string) {
	if !a.Is(jsontree.Array) || !b.Is(jsontree.Array) {
		return Brief(a), Brief(b)
	}
	return briefWithout(a, b), briefWithout(b, a)
}

func briefWithout(array, other *jsontree.Value) string {
	counts := map[string]int{}
	for _, item := range other.Items {
		counts[canonical(item)]++
	}
	own := jsontree.NewArray()
	for _, item := range array.Items {
		spelling := canonical(item)
		counts[spelling]--
		if counts[spelling] < 0 {
			own.Items = append(own.Items, item)
		}
	}
	if shared := len(array.Items) - len(own.Items); shared > 0 {
		return fmt.Sprintf("%s (and %d in common)", Brief(own), shared)
	}
	return Brief(own)
}

// Brief spells a value for a line of text.
func Brief(value *jsontree.Value) string {
	const most = 200
	text := []rune(string(value.JSON()))
	if len(text) > most {
		return string(text[:most]) + "…"
	}
	return string(text)
}

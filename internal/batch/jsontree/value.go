// Package jsontree is JSON as a tree that can be edited, and in which numbers keep their exact
// text and objects the order of their keys. Answers, schemas and records are all read by it.
package jsontree

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a JSON value.
type Kind int

// The kinds of [Value].
const (
	Null Kind = iota
	Boolean
	Number
	String
	Array
	Object
)

// String returns the name that JSON Schema has for the kind.
func (k Kind) String() string {
	return [...]string{"null", "boolean", "number", "string", "array", "object"}[k]
}

// Value is one JSON value. The zero Value is null. The methods that only read take
// a nil Value, which stands for one that is absent, so that look-ups can be chained.
type Value struct {
	Kind Kind
	// Text is the content of a string, or the spelling of a number or a boolean.
	Text string
	// Keys are the keys of an object, one for each of Items.
	Keys []string
	// Items are the elements of an array, or the values of an object.
	Items []*Value
}

// NewString returns a string.
func NewString(text string) *Value { return &Value{Kind: String, Text: text} }

// NewArray returns an array.
func NewArray(items ...*Value) *Value { return &Value{Kind: Array, Items: items} }

// NewStrings returns an array of strings.
func NewStrings(texts []string) *Value {
	array := NewArray()
	for _, text := range texts {
		array.Items = append(array.Items, NewString(text))
	}
	return array
}

// NewObject returns an object with one key.
func NewObject(key string, item *Value) *Value {
	return &Value{Kind: Object, Keys: []string{key}, Items: []*Value{item}}
}

// Is reports whether v is there, and of this kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// IsNull reports whether v is null or absent.
func (v *Value) IsNull() bool { return v == nil || v.Kind == Null }

// IsBool reports whether v is this boolean.
func (v *Value) IsBool(b bool) bool { return v.Is(Boolean) && v.Text == strconv.FormatBool(b) }

// AsString returns the content of a string, and "" for any other value.
func (v *Value) AsString() string {
	if !v.Is(String) {
		return ""
	}
	return v.Text
}

// List returns Items.
func (v *Value) List() []*Value {
	if v == nil {
		return nil
	}
	return v.Items
}

// Texts returns the Text of each of Items.
func (v *Value) Texts() (texts []string) {
	for _, item := range v.List() {
		texts = append(texts, item.Text)
	}
	return texts
}

// Members yields the keys of an object with their values.
func (v *Value) Members() iter.Seq2[string, *Value] {
	return func(yield func(string, *Value) bool) {
		for i := 0; v != nil && i < len(v.Keys); i++ {
			if !yield(v.Keys[i], v.Items[i]) {
				return
			}
		}
	}
}

// Has reports whether an object has any of these keys.
func (v *Value) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return v.Get(key) != nil })
}

// Get returns the value of a key, or nil. v may be of any kind.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	if i := slices.Index(v.Keys, key); i >= 0 {
		return v.Items[i]
	}
	return nil
}

// Set gives a key of an object its value. A new key goes last.
func (v *Value) Set(key string, item *Value) {
	if i := slices.Index(v.Keys, key); i >= 0 {
		v.Items[i] = item
		return
	}
	v.Add(key, item)
}

// Add is Set for a key that is known to be new.
func (v *Value) Add(key string, item *Value) {
	v.Keys = append(v.Keys, key)
	v.Items = append(v.Items, item)
}

// Take removes a key from an object and returns its value, or nil if it had none.
func (v *Value) Take(key string) *Value {
	i := slices.Index(v.Keys, key)
	if i < 0 {
		return nil
	}
	item := v.Items[i]
	v.Keys = slices.Delete(v.Keys, i, i+1)
	v.Items = slices.Delete(v.Items, i, i+1)
	return item
}

// Distinct returns the first of each group of items for which spelling is the same.
func Distinct(items []*Value, spelling func(*Value) string) (kept []*Value) {
	seen := map[string]bool{}
	for _, item := range items {
		if text := spelling(item); !seen[text] {
			seen[text] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// Stated reports whether v is a single value that says something: a number, a
// boolean, or a string that is not blank. These are the values that need a quote.
func (v *Value) Stated() bool { return v != nil && strings.TrimSpace(v.Text) != "" }

// All yields v and every value inside it in the order of the JSON text, each with
// its JSON pointer. The pointer of v itself is "".
func (v *Value) All() iter.Seq2[string, *Value] {
	return func(yield func(string, *Value) bool) { v.walk("", yield) }
}

func (v *Value) walk(pointer string, yield func(string, *Value) bool) bool {
	if !yield(pointer, v) {
		return false
	}
	for i, item := range v.Items {
		if !item.walk(pointer+"/"+v.step(i), yield) {
			return false
		}
	}
	return true
}

// step spells the place of an item as a step of a JSON pointer.
func (v *Value) step(i int) string {
	if v.Kind == Array {
		return strconv.Itoa(i)
	}
	return Escape(v.Keys[i])
}

// Escape spells a key as a step of a JSON pointer.
func Escape(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

// At returns the value that a JSON pointer names, or nil.
func (v *Value) At(pointer string) *Value {
	for _, step := range strings.Split(pointer, "/")[1:] {
		if !v.Is(Array) {
			v = v.Get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
			continue
		}
		i, err := strconv.Atoi(step)
		if err != nil || i < 0 || i >= len(v.Items) {
			return nil
		}
		v = v.Items[i]
	}
	return v
}

// HasLongNumber reports whether v has a number of more digits than a float64 is sure to keep.
func (v *Value) HasLongNumber() bool {
	const safeDigits = 15
	if !v.Is(Number) {
		return slices.ContainsFunc(v.List(), (*Value).HasLongNumber)
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(v.Text), "e")
	return len(strings.TrimLeft(strings.ReplaceAll(mantissa, ".", ""), "-0")) > safeDigits
}

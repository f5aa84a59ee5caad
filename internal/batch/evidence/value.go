package evidence

import (
	"bytes"
	"encoding/json"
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

// Value is JSON as a tree that can be edited, and in which numbers keep their
// exact text and objects the order of their keys. The zero Value is null.
type Value struct {
	Kind Kind
	// Text is the content of a string, or the spelling of a number or a boolean.
	Text string
	// Keys are the keys of an object, one for each of Items.
	Keys []string
	// Items are the elements of an array, or the values of an object.
	Items []*Value
}

// Parse reads one JSON value. Of a key that an object has twice, the last value counts.
func Parse(raw json.RawMessage) (*Value, error) {
	// This also bounds the depth to which decode recurses.
	if err := json.Unmarshal(raw, new(json.RawMessage)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decode(decoder), nil
}

// decode reads the next value of JSON whose syntax has been checked.
func decode(decoder *json.Decoder) *Value {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case bool:
		return &Value{Kind: Boolean, Text: strconv.FormatBool(token)}
	case json.Number:
		return &Value{Kind: Number, Text: string(token)}
	case string:
		return &Value{Kind: String, Text: token}
	case json.Delim:
		if token == '{' {
			return decodeObject(decoder)
		}
		array := &Value{Kind: Array}
		for decoder.More() {
			array.Items = append(array.Items, decode(decoder))
		}
		_, _ = decoder.Token() // the closing bracket
		return array
	}
	return &Value{}
}

func decodeObject(decoder *json.Decoder) *Value {
	object := &Value{Kind: Object}
	places := map[string]int{}
	for decoder.More() {
		key := decode(decoder).Text
		item := decode(decoder)
		if place, repeated := places[key]; repeated {
			object.Items[place] = item
			continue
		}
		places[key] = len(object.Keys)
		object.Keys = append(object.Keys, key)
		object.Items = append(object.Items, item)
	}
	_, _ = decoder.Token() // the closing brace
	return object
}

// JSON returns the value as compact JSON.
func (v *Value) JSON() json.RawMessage {
	var out bytes.Buffer
	v.write(&out)
	return out.Bytes()
}

func (v *Value) write(out *bytes.Buffer) {
	switch v.Kind {
	case Null:
		out.WriteString("null")
	case String:
		writeString(out, v.Text)
	case Array:
		out.WriteByte('[')
		v.writeItems(out)
		out.WriteByte(']')
	case Object:
		out.WriteByte('{')
		v.writeItems(out)
		out.WriteByte('}')
	default:
		out.WriteString(v.Text)
	}
}

func (v *Value) writeItems(out *bytes.Buffer) {
	for i, item := range v.Items {
		if i > 0 {
			out.WriteByte(',')
		}
		if v.Kind == Object {
			writeString(out, v.Keys[i])
			out.WriteByte(':')
		}
		item.write(out)
	}
}

func writeString(out *bytes.Buffer, text string) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text)    // a string always encodes
	out.Truncate(out.Len() - 1) // the encoder's newline
}

// Get returns the value of a key, or nil. v may be nil, and of any kind.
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

// Stated reports whether v is a single value that says something: a number, a
// boolean, or a string that is not blank. These are the values that need a quote.
func (v *Value) Stated() bool { return strings.TrimSpace(v.Text) != "" }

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
	return strings.ReplaceAll(strings.ReplaceAll(v.Keys[i], "~", "~0"), "/", "~1")
}

// At returns the value that a JSON pointer names, or nil.
func (v *Value) At(pointer string) *Value {
	for _, step := range strings.Split(pointer, "/")[1:] {
		if v == nil || v.Kind != Array {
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

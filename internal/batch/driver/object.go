package driver

import (
	"bytes"
	"encoding/json"
	"slices"
)

// object is a JSON object that keeps its order, since a model writes fields in
// the order in which the schema lists them.
type object []member

type member struct {
	key   string
	value json.RawMessage
}

// objectOf returns nil unless raw is an object.
func objectOf(raw json.RawMessage) object {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	o := object{}
	for decoder.More() {
		var m member
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&m.value) != nil {
			return nil
		}
		m.key, _ = key.(string)
		o = append(o, m)
	}
	return o
}

func (o object) get(key string) json.RawMessage {
	if i := slices.IndexFunc(o, func(m member) bool { return m.key == key }); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o *object) set(key string, value json.RawMessage) {
	if i := slices.IndexFunc(*o, func(m member) bool { return m.key == key }); i >= 0 {
		(*o)[i].value = value
	} else {
		*o = append(*o, member{key, value})
	}
}

func (o object) raw() json.RawMessage {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, Quote(m.key)...), ':'), m.value...)
	}
	return append(out, '}')
}

// Decode decodes raw, or returns the zero value if it is of another type.
func Decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func arrayOf(items []json.RawMessage) json.RawMessage {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

func stringsOf(texts []string) json.RawMessage {
	items := make([]json.RawMessage, len(texts))
	for i, text := range texts {
		items[i] = json.RawMessage(Quote(text))
	}
	return arrayOf(items)
}

// Quote writes a string in a form that is both JSON and TOML.
func Quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

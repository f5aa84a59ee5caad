package jsontree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrRepeatedKey is wrapped by the error of [Parse] for an object that has a key twice.
var ErrRepeatedKey = errors.New("this key is in its object twice")

// Parse reads one JSON value. It refuses a repeated key, however that is escaped,
// since programs differ in which of its values they take.
func Parse(raw []byte) (*Value, error) { return parse(raw, false) }

// ParseStored is [Parse] for what a row holds. Earlier releases accepted an answer with a
// repeated key, and validated its last value, so that is the one that counts.
func ParseStored(raw []byte) (*Value, error) {
	value, err := Parse(raw)
	if errors.Is(err, ErrRepeatedKey) {
		return parse(raw, true)
	}
	return value, err
}

func parse(raw []byte, allowRepeats bool) (*Value, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(allowRepeats))
	value, err := decode(decoder, allowRepeats)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, fmt.Errorf("%.300s: %w; give it once", syntax.JSONPointer, ErrRepeatedKey)
	}
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	if _, err := decoder.ReadToken(); err != io.EOF {
		return nil, errors.New("not valid JSON: more follows the value")
	}
	return value, nil
}

// decode reads the next value. The decoder bounds its depth.
func decode(decoder *jsontext.Decoder, allowRepeats bool) (*Value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	value := NewArray()
	switch token.Kind() {
	case 'n':
		return &Value{}, nil
	case 't', 'f':
		return &Value{Kind: Boolean, Text: token.String()}, nil
	case '0':
		return &Value{Kind: Number, Text: token.String()}, nil
	case '"':
		return NewString(token.String()), nil
	case '{':
		value.Kind = Object
	}
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		var key string
		if value.Kind == Object {
			token, err := decoder.ReadToken()
			if err != nil {
				return nil, err
			}
			key = token.String()
		}
		item, err := decode(decoder, allowRepeats)
		switch {
		case err != nil:
			return nil, err
		case value.Kind == Array:
			value.Items = append(value.Items, item)
		case allowRepeats:
			value.Set(key, item)
		default:
			value.Add(key, item)
		}
	}
	_, err = decoder.ReadToken() // the closing bracket
	return value, err
}

// Marshal is [json.Marshal] without the escaping of HTML, which would
// respell an answer and make a document of markup several times larger.
func Marshal(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(data.Bytes()), err
}

// JSON returns the value as compact JSON. nil is null.
func (v *Value) JSON() json.RawMessage { return v.appendTo(nil) }

func (v *Value) appendTo(out []byte) []byte {
	switch {
	case v.IsNull():
		return append(out, "null"...)
	case v.Kind == String:
		return appendString(out, v.Text)
	case v.Kind == Array:
		return append(v.appendItems(append(out, '[')), ']')
	case v.Kind == Object:
		return append(v.appendItems(append(out, '{')), '}')
	}
	return append(out, v.Text...)
}

func (v *Value) appendItems(out []byte) []byte {
	for i, item := range v.Items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Object {
			out = append(appendString(out, v.Keys[i]), ':')
		}
		out = item.appendTo(out)
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // which replaces bytes that are not UTF-8, and then reports them
	return out
}

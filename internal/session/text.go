package session

import "encoding/base64"

// Text is a string that crosses JSON byte for byte, valid UTF-8 or not.
type Text string

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(data []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, data)
	*t = Text(raw)
	return err
}

// Strings converts between lists of Text and of string.
func Strings[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

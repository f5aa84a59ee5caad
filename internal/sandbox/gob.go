package sandbox

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"os"
)

// plainPolicy is a Policy without its methods for gob.
type plainPolicy Policy

// GobEncode hides a policy's many types from the message that carries it. gob describes each type that a
// message can hold, even in a field that is nil, and that would slow down every launch with no sandbox.
func (p *Policy) GobEncode() ([]byte, error) { return encodeGob((*plainPolicy)(p)) }

// GobDecode reads what GobEncode wrote.
func (p *Policy) GobDecode(encoded []byte) error { return decodeGob(encoded, (*plainPolicy)(p)) }

func encodeGob(value any) ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(value)
	return encoded.Bytes(), err
}

func decodeGob(encoded []byte, into any) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(into)
}

func writeGob(path string, value any) error {
	encoded, err := encodeGob(value)
	return cmp.Or(err, os.WriteFile(path, encoded, 0o600))
}

func readGob(path string, into any) error {
	encoded, err := os.ReadFile(path)
	return cmp.Or(err, decodeGob(encoded, into))
}

package sandbox

import (
	"bytes"
	"encoding/gob"
)

// plainPolicy is a Policy without its methods for gob.
type plainPolicy Policy

// GobEncode makes a policy plain bytes to gob. That describes every type that a message could
// hold, and a policy has so many that a launch with no sandbox would wait for them.
func (p *Policy) GobEncode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode((*plainPolicy)(p))
	return encoded.Bytes(), err
}

// GobDecode reads what GobEncode wrote.
func (p *Policy) GobDecode(encoded []byte) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode((*plainPolicy)(p))
}

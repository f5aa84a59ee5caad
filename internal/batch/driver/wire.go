package driver

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
)

// MaxEvent is the most bytes in one line of an agent's output.
const MaxEvent = 512 << 20

// Wire reads and writes JSON Lines.
type Wire struct {
	Conn
	lines *bufio.Reader
}

// NewWire returns the Wire over a connection.
func NewWire(c Conn) Wire { return Wire{c, bufio.NewReaderSize(c.Out, 64<<10)} }

// Send writes one message.
func (w Wire) Send(message any) error { return json.NewEncoder(w.In).Encode(message) }

// Next decodes the next event, and skips lines that are none. A field of an
// unexpected type stays zero: events that we do not know reuse the names.
func (w Wire) Next(event any) error {
	var line []byte
	for {
		piece, err := w.lines.ReadSlice('\n')
		if len(line)+len(piece) > MaxEvent {
			return fmt.Errorf("it wrote an event of more than %d MiB", MaxEvent>>20)
		}
		if len(line) > 0 || err == bufio.ErrBufferFull {
			line = append(line, piece...)
			piece = line
		}
		if err == bufio.ErrBufferFull {
			continue
		}
		line = nil
		if len(piece) > 0 && piece[0] == '{' {
			if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(piece, event)); !broken {
				return nil
			} else if err != nil {
				return ErrCut
			}
		}
		if err != nil {
			return err
		}
	}
}

// ErrCut means that the agent's output ended in the middle of an event.
var ErrCut = errors.New("its output ends in the middle of an event")

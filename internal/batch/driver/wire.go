package driver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// MaxEvent is the most bytes in one line of an agent's output.
const MaxEvent = 512 << 20

// Wire reads and writes JSON Lines.
type Wire struct {
	Conn
	room  *io.LimitedReader // what is left of MaxEvent for the line that is being read
	lines *bufio.Reader
}

// NewWire returns the Wire over a connection.
func NewWire(c Conn) Wire {
	room := &io.LimitedReader{R: c.Out}
	return Wire{c, room, bufio.NewReaderSize(room, 64<<10)}
}

// Send writes one message.
func (w Wire) Send(message any) error { return json.NewEncoder(w.In).Encode(message) }

// Next decodes the next event, and skips lines that are none. A field of an
// unexpected type stays zero: events that we do not know reuse the names.
func (w Wire) Next(event any) error {
	for {
		w.room.N = MaxEvent
		line, err := w.lines.ReadBytes('\n')
		if err != nil && w.room.N == 0 {
			return fmt.Errorf("it wrote an event of more than %d MiB", MaxEvent>>20)
		}
		if bytes.HasPrefix(line, []byte("{")) {
			if _, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(line, event)); !broken {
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

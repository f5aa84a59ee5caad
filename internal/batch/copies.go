package batch

import (
	"encoding/json"
	"fmt"
	"os"
)

// copies holds the items' copied fields, which may be whole documents, in a file that has no name.
type copies struct {
	file *os.File
	size int64
	byID map[string]extent
}

type extent struct{ offset, length int64 }

func (c *copies) put(id string, fields json.RawMessage) error {
	if c.file == nil {
		file, err := os.CreateTemp("", "agentrun-fields-")
		if err != nil {
			return fmt.Errorf("no temporary file for --copy-fields (set TMPDIR): %w", err)
		}
		os.Remove(file.Name())
		c.file, c.byID = file, map[string]extent{}
	}
	if _, err := c.file.Write(fields); err != nil {
		return fmt.Errorf("no room for --copy-fields (set TMPDIR): %w", err)
	}
	c.byID[id] = extent{c.size, int64(len(fields))}
	c.size += int64(len(fields))
	return nil
}

// get returns nil if no fields are copied. It is safe for concurrent use.
func (c *copies) get(id string) (json.RawMessage, error) {
	at, ok := c.byID[id]
	if !ok {
		return nil, nil
	}
	fields := make([]byte, at.length)
	_, err := c.file.ReadAt(fields, at.offset)
	return fields, err
}

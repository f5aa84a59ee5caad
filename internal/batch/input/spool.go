package input

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
)

// Spool is a map whose values, which may be whole documents, are in a file that has
// no name. The zero Spool is empty. It is safe for concurrent use.
type Spool struct {
	mu     sync.Mutex
	file   *os.File
	size   int64
	byName map[string]extent
}

type extent struct{ offset, length int64 }

// Put stores a value.
func (s *Spool) Put(name string, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		file, err := os.CreateTemp("", "agentrun-spool-")
		if err != nil {
			return fmt.Errorf("no temporary file (set TMPDIR): %w", err)
		}
		os.Remove(file.Name())
		s.file = file
		s.byName = map[string]extent{}
	}
	if _, err := s.file.WriteAt(value, s.size); err != nil {
		return fmt.Errorf("no room for a temporary file (set TMPDIR): %w", err)
	}
	s.byName[name] = extent{s.size, int64(len(value))}
	s.size += int64(len(value))
	return nil
}

// Get returns nil for a name that has no value.
func (s *Spool) Get(name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, ok := s.byName[name]
	if !ok {
		return nil, nil
	}
	value := make([]byte, at.length)
	_, err := s.file.ReadAt(value, at.offset)
	return value, err
}

// Close frees the file.
func (s *Spool) Close() {
	s.file.Close() // harmless on nil
}

// PutValue is Put for a value, as JSON.
func (s *Spool) PutValue(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.Put(name, data)
}

// GetValue reads what PutValue has stored.
func (s *Spool) GetValue(name string, value any) error {
	data, err := s.Get(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

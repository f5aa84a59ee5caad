package input

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"syscall"
)

// fingerprint is what a record file held when it was opened.
type fingerprint struct {
	path string
	size int64
	sum  []byte
}

// fingerprintOf returns nil unless file is the one at path, and not a copy of a pipe.
func fingerprintOf(path string, file *os.File, size int64) *fingerprint {
	opened, errOpened := file.Stat()
	named, errNamed := os.Stat(path)
	if errOpened != nil || errNamed != nil || !os.SameFile(opened, named) {
		return nil
	}
	return &fingerprint{path, size, checksum(file, size)}
}

func checksum(file *os.File, size int64) []byte {
	sum := sha256.New()
	_, _ = io.Copy(sum, io.NewSectionReader(file, 0, size)) // a read that fails gives another sum
	return sum.Sum(nil)
}

// Change is what has become of a record file since it was opened.
type Change int

// The changes.
const (
	Unchanged Change = iota
	Grown            // it has the same bytes, and more after them
	Rewritten        // or cut, or removed
)

// Change reads the record file again by its name. Other inputs are Unchanged.
func (s *Source) Change() Change {
	if s.records == nil || s.records.fingerprint == nil {
		return Unchanged
	}
	p := s.records.fingerprint
	file, err := os.OpenFile(p.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Rewritten
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil || !bytes.Equal(checksum(file, p.size), p.sum):
		return Rewritten
	case info.Size() > p.size:
		return Grown
	}
	return Unchanged
}

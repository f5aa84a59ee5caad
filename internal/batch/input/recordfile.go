package input

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// This file keeps the bytes of a record file: it unpacks them, and tells whether they change during a run.

// errNoRecords means that a file which was given for its records is a document.
var errNoRecords = errors.New("the file has no records")

// unpack replaces the file of the records by one with their text, if it is gzip, or a workbook, whose sheet becomes CSV.
func (s *Source) unpack(r *records, mayBeDocument bool) (isWorkbook bool, err error) {
	content, err := document.Unpack(io.NewSectionReader(r.file, 0, r.size))
	switch {
	case err != nil:
		return false, err
	case content.Format == document.Unknown && content.Packed:
		return false, r.replace(content)
	case content.Format == document.Unknown:
		return false, nil
	case content.Format != document.Office:
		return false, errNoRecords
	}
	data, err := content.All()
	if err != nil {
		return false, err
	}
	isLegacy := bytes.HasPrefix(data, []byte(document.CompoundMark)) || bytes.Contains(data, []byte("opendocument.spreadsheet"))
	isWanted := !mayBeDocument || s.config.Sheet != ""
	if mayHaveRecords := isWorkbookFile(data) || (isLegacy && isWanted); !mayHaveRecords {
		return false, errNoRecords
	}
	ctx := context.Background()
	table, err := s.parser.Table(ctx, data, s.config.Sheet)
	if !isLegacy {
		s.workbook = data
	}
	if err == nil && len(table.Parts) > 0 && table.Parts[0].Kind == document.Foreign {
		data, err = s.modernize(ctx, Forever, document.LegacySheet, data)
		if err == nil {
			table, err = s.parser.Table(ctx, data, s.config.Sheet)
		}
	}
	if err != nil {
		return false, err
	}
	for _, note := range table.Notes {
		s.note(note)
	}
	csv := ""
	for _, part := range table.Parts {
		csv += part.Text
	}
	return true, r.replace(strings.NewReader(csv))
}

// Former returns the same records as release 0.2.0 read them, or nil unless they are from a workbook.
// That release left dates in their cells' formats and merged cells empty, and read hidden columns. Close the result.
func (s *Source) Former(ctx context.Context) *Source {
	if s.workbook == nil {
		return nil
	}
	table, err := s.parser.FormerTable(ctx, s.workbook, s.config.Sheet)
	if err != nil || len(table.Parts) == 0 {
		return nil
	}
	former := &Source{config: s.config, prompt: s.prompt, sendsContent: s.sendsContent, conversions: newConversions(),
		records: &records{name: s.records.name, idField: s.records.idField}}
	if former.records.replace(strings.NewReader(table.Parts[0].Text)) != nil || former.findLayout(".csv", false) != nil {
		former.Close()
		return nil
	}
	return former
}

// isWorkbookFile goes by the names of members, which an archive stores uncompressed.
func isWorkbookFile(data []byte) bool {
	return bytes.Contains(data, []byte("xl/workbook.xml")) && document.OpenArchive(data) == nil
}

func (r *records) replace(text io.Reader) error {
	file, size, err := seekable("-", text)
	if err != nil {
		return err
	}
	r.file.Close()
	r.file = file
	r.size = size
	return nil
}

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

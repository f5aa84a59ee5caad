package input

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// container is what a file of records has turned out to be.
type container int

const (
	textual  container = iota
	workbook           // whose first sheet is now CSV
	foreign            // no records, but a document
)

// unpack replaces the file of the records by one with their text, if it is gzip or a workbook.
func (s *Source) unpack(r *records) (container, error) {
	content, err := document.Unpack(io.NewSectionReader(r.file, 0, r.size))
	switch {
	case err != nil:
		return 0, err
	case content.Format == document.Unknown && content.Packed:
		return textual, r.replace(content)
	case content.Format == document.Unknown:
		return textual, nil
	case content.Format != document.Office:
		return foreign, nil
	}
	data, err := content.All()
	if err != nil {
		return 0, err
	}
	if !document.IsOffice(data) || bytes.Contains(data, []byte("word/document")) {
		return foreign, nil
	}
	csv, notes, err := s.parser.Table(context.Background(), data)
	if err != nil {
		return 0, err
	}
	for _, note := range notes {
		s.note(note)
	}
	return workbook, r.replace(strings.NewReader(csv))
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

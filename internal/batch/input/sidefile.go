package input

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// MaxSideFile is the most bytes of text in a [SideFile], which is held in memory.
const MaxSideFile = 256 << 20

// SideFile is a file of records that are about the items, such as their known answers.
type SideFile struct {
	Records             []SideRecord
	IsTable, IsWorkbook bool
	Notes               []string
}

// SideRecord is one of its records. All values of a table are strings.
type SideRecord struct {
	Line   int
	Fields *jsontree.Value
}

// ReadSideFile reads a file in any form that --records takes. The names of the id's column help to find the header.
func ReadSideFile(path string, encoding Encoding, idNames []string) (*SideFile, error) {
	s := &Source{config: Config{IDField: "id", Encoding: encoding}, prompt: &Template{fields: idNames}, conversions: newConversions()}
	defer s.Close()
	if path == "-" {
		return nil, errors.New("name a file; standard input is for the items")
	}
	if err := s.openRecords(path, false); err != nil {
		return nil, errors.New(strings.NewReplacer("--sheet", "a copy that has only one sheet",
			", or if it is one document give it without --records", "").Replace(err.Error()))
	}
	if s.records.size > MaxSideFile {
		return nil, fmt.Errorf("%s is larger than %d MiB; split it", path, MaxSideFile>>20)
	}
	file := &SideFile{IsTable: s.records.table != nil, IsWorkbook: s.hasWorkbook}
	file.Notes = slices.DeleteFunc(s.Notes, func(note string) bool { return strings.Contains(note, "--no-header") })
	for rec, err := range s.records.all() {
		if err != nil {
			return nil, err
		}
		fields, err := jsontree.Parse([]byte(rec.fields.String()))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, rec.line, err)
		}
		file.Records = append(file.Records, SideRecord{rec.line, fields})
	}
	return file, nil
}

package parse

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/agentrun/agentrun/internal/batch/document"
)

func (r *reading) office(name string, data []byte) error {
	archive, err := r.openArchive(data)
	if err != nil {
		return err
	}
	switch {
	case members(archive, "word/document*.xml") != nil:
		return r.word(archive)
	case members(archive, "xl/workbook.xml") != nil:
		return r.workbook(archive, data)
	}
	return r.addForeign(name, data) // such as a presentation with a workbook inside
}

// openArchive checks the sizes that the members claim. The package zip holds them to those.
func (r *reading) openArchive(data []byte) (*zip.Reader, error) {
	if bytes.HasPrefix(data, []byte(document.CompoundMark)) {
		return nil, errors.New("the Office file is encrypted; save a copy that needs no password")
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, damagedOffice(err)
	}
	for _, member := range archive.File {
		if err := r.unpacked(member.UncompressedSize64); err != nil {
			return nil, err
		}
	}
	return archive, nil
}

func damagedOffice(err error) error {
	return fmt.Errorf("the Office file is corrupt or cut short (%.200w); get it again, or save it anew", err)
}

// members returns those whose names match a pattern, in the archive's order.
func members(archive *zip.Reader, pattern string) (found []*zip.File) {
	for _, member := range archive.File {
		if matches, _ := path.Match(pattern, member.Name); matches {
			found = append(found, member)
		}
	}
	return found
}

func readMember(member *zip.File) ([]byte, error) {
	content, err := member.Open()
	if err != nil {
		return nil, damagedOffice(err)
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	if err != nil {
		return nil, damagedOffice(err)
	}
	return data, nil
}

// cellSeparator stands between the cells of a table's row, in text.
const cellSeparator = " | "

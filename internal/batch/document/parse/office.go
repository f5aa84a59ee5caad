package parse

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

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

// officeTexts adds the text of the members that match these patterns, in the patterns' order.
func (r *reading) officeTexts(archive *zip.Reader, patterns ...string) error {
	var texts []string
	// First, odd and even pages often have the same header.
	seen := map[string]bool{"": true}
	for _, pattern := range patterns {
		for _, member := range members(archive, pattern) {
			data, err := readMember(member)
			if err != nil {
				return err
			}
			text, err := wordText(data)
			if errors.Is(err, errInsertedFile) {
				return err
			} else if err != nil {
				return damagedOffice(err)
			}
			if !seen[text] {
				texts = append(texts, text)
			}
			seen[text] = true
		}
	}
	return r.addText(strings.Join(texts, "\n\n"))
}

// officeMedia adds the pictures under a program's folder, "word" or "xl", and names what else there a reader would see.
func (r *reading) officeMedia(archive *zip.Reader, folder string) error {
	if members(archive, folder+"/charts/chart*.xml") != nil {
		r.note("left out the charts of the Office file")
	}
	if members(archive, folder+"/embeddings/?*") != nil {
		r.note("left out the files that are embedded in the Office file")
	}
	// Some programs save a member for comments in every file.
	if slices.ContainsFunc(members(archive, folder+"/comments*.xml"), hasText) {
		r.note("left out the comments of the Office file")
	}
	for _, member := range members(archive, folder+"/media/?*") {
		data, err := readMember(member)
		if err != nil {
			return err
		}
		if document.FormatOf(data) != document.Image {
			r.note("left out the drawing %.100q, which is not PNG, JPEG, WebP, GIF or TIFF", member.Name)
		} else if err := r.image(data, embedded); err != nil {
			return fmt.Errorf("the picture %.100q: %w", member.Name, err)
		}
	}
	return nil
}

func hasText(member *zip.File) bool {
	data, _ := readMember(member) // one that is damaged has none
	text, _ := wordText(data)
	return text != ""
}

// cellSeparator stands between the cells of a table's row, in text.
const cellSeparator = " | "

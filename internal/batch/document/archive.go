package document

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// OpenArchive returns the ZIP archive of files that data is, or nil. A document that is saved as an archive is none.
func OpenArchive(data []byte) *zip.Reader {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // a member's name is never used as a path
		return nil
	}
	marksOfDocuments := []string{"mimetype", "[Content_Types].xml", "word/document.xml", "xl/workbook.xml", "ppt/presentation.xml", "Index/Document.iwa"}
	if slices.ContainsFunc(archive.File, func(member *zip.File) bool { return slices.Contains(marksOfDocuments, member.Name) }) {
		return nil
	}
	return archive
}

// Members yields the files of an archive, each under a name of its own. As in a folder, hidden ones are left out.
func Members(archive *zip.Reader) iter.Seq2[string, *zip.File] {
	return func(yield func(string, *zip.File) bool) {
		taken := map[string]bool{}
		for _, member := range archive.File {
			name := member.Name
			if !utf8.ValidString(name) {
				name, _ = charmap.CodePage437.NewDecoder().String(name) // as the format has it
			}
			base := path.Base(name)
			isClutter := strings.HasPrefix(base, ".") || strings.HasPrefix(name, "__MACOSX/") || base == "Thumbs.db"
			if isClutter || !member.Mode().IsRegular() {
				continue
			}
			unique := name
			for n := 2; taken[unique]; n++ {
				unique = fmt.Sprintf("%d/%s", n, name)
			}
			taken[unique] = true
			if !yield(unique, member) {
				return
			}
		}
	}
}

// ReadMember returns a file of an archive.
func ReadMember(member *zip.File) ([]byte, error) {
	const encrypted = 1
	if member.Flags&encrypted != 0 {
		return nil, errors.New("it is encrypted in its archive; unpack it first")
	}
	if member.UncompressedSize64 > MaxFile {
		return nil, TooLarge("it unpacks to more than %d MiB; split it", MaxFile>>20)
	}
	content, err := member.Open()
	var data []byte
	if err == nil {
		defer content.Close()
		data, err = io.ReadAll(content) // the package zip holds it to the size that it claims
	}
	if err != nil {
		return nil, fmt.Errorf("the file is corrupt or cut short (%.200w); get it again, or save it anew", err)
	}
	return data, nil
}

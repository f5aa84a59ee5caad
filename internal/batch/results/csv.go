package results

import (
	"bufio"
	"crypto/sha256"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// CSV is the file of a table in that format. It has no room for a mark, so a hidden file
// beside it has the digest of what the batch wrote, which shows whether anyone has edited it.
type CSV struct {
	*Derived
	unedited []string // the digests of the contents that may be replaced
}

// OpenCSV returns the file at path for WriteCSV. It must be new, empty, or a table. Call [CSV.CheckUnedited] next.
func OpenCSV(path string) (*CSV, error) {
	d, err := OpenDerived(path, "--csv", "table", func(file *io.SectionReader) bool {
		header, _ := bufio.NewReader(io.LimitReader(file, 1<<20)).ReadString('\n')
		return strings.HasPrefix(header, firstColumns+",") && strings.HasSuffix(header, ","+lastColumns+"\n")
	})
	if err != nil {
		return nil, err
	}
	c := &CSV{Derived: d}
	if file, err := d.at.folder.OpenRegular(c.digestsAt().name, os.O_RDONLY); err == nil {
		defer file.Close()
		digests, _ := io.ReadAll(io.LimitReader(file, 1024))
		c.unedited = strings.Fields(string(digests))
	}
	return c, nil
}

// Close releases the file's folder. It does nothing on nil.
func (c *CSV) Close() {
	if c != nil {
		c.Derived.Close()
	}
}

func (c *CSV) digestsAt() location {
	return location{c.at.folder, "." + c.at.name + ".sum", c.at.path}
}

// DigestPath returns the hidden file beside the table at path.
func DigestPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".sum")
}

// digest returns that of the file as it is now, or "" if there is nothing to lose.
func (c *CSV) digest() (string, error) {
	file, err := c.openOld()
	if file == nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	if size, err := io.Copy(sum, file); size == 0 {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func (c *CSV) errEdited() error {
	return fmt.Errorf("%s is not as a batch wrote it, so it is left as it is; rename it, and give it to --corrections if it has edits to keep, or choose another --csv", c.at.path)
}

// CheckUnedited returns an error unless the file is as a batch wrote it. One whose digest is not known,
// as after a copy or from an earlier release, must have what rows would give. It comes before any Place.
func (c *CSV) CheckUnedited(rows *File, explode string) error {
	digest, err := c.digest()
	if digest == "" || slices.Contains(c.unedited, digest) {
		return err
	}
	for _, explode := range []string{explode, ""} {
		table, err := rows.Table(explode)
		if err != nil {
			return err
		}
		if c.holds(table) {
			c.unedited = append(c.unedited, digest)
			return nil
		}
	}
	return c.errEdited()
}

// holds reports whether the file has the cells of a table. It leaves out the column that depends on the input of the moment.
func (c *CSV) holds(t *Table) bool {
	file, _ := c.openOld()
	if file == nil {
		return false
	}
	defer file.Close()
	lines := csv.NewReader(file)
	noteAt := -1
	t.noted = false
	errDiffers := errors.New("the line differs")
	err := t.eachLine(func(line []*jsontree.Value) error {
		saved, err := lines.Read()
		if err != nil {
			return err
		}
		if len(saved) == len(line)+1 && noteAt < 0 {
			noteAt = slices.Index(saved, noteColumn)
		}
		if noteAt >= 0 && slices.Contains([]string{noteColumn, "", notInInput, outdated}, saved[noteAt]) {
			saved = slices.Delete(saved, noteAt, noteAt+1)
		}
		wanted, err := csv.NewReader(strings.NewReader(csvLine(line))).Read()
		if err == nil && !slices.Equal(saved, wanted) {
			return errDiffers
		}
		return err
	})
	_, end := lines.Read()
	return err == nil && end == io.EOF
}

// WriteCSV writes the table as CSV, unless the file has been edited during the run.
func (t *Table) WriteCSV(to *CSV) error {
	old, err := to.digest()
	if err != nil {
		return err
	}
	if old != "" && !slices.Contains(to.unedited, old) {
		return to.errEdited()
	}
	return to.Replace(func(w io.Writer) error {
		sum := sha256.New()
		both := io.MultiWriter(w, sum)
		err := t.eachLine(func(line []*jsontree.Value) error {
			_, err := io.WriteString(both, csvLine(line))
			return err
		})
		if err != nil {
			return err
		}
		// The old digest stays, in case the run ends before the table is replaced.
		to.unedited = []string{hex.EncodeToString(sum.Sum(nil)), old}
		return to.at.folder.WriteDurable(to.digestsAt().name, []byte(strings.Join(to.unedited, "\n")+"\n"), 0o666)
	})
}

func csvLine(line []*jsontree.Value) string {
	cells := make([]string, len(line))
	for i, cell := range line {
		text, isText := cellText(cell)
		if isText { // a number is no formula, even with its minus
			text = textCell(text)
		}
		cells[i] = text
	}
	return strings.Join(cells, ",") + "\n"
}

// textCell quotes text, and puts an apostrophe before whatever a spreadsheet
// could take for a formula: at the start, and after a semicolon or tab, where
// one that is set to those separators starts a new cell in spite of the quotes.
func textCell(text string) string {
	var cell strings.Builder
	if strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r") {
		cell.WriteByte('\'')
	}
	for text != "" {
		piece := text
		if end := strings.IndexAny(text, ";\t"); end >= 0 {
			piece = text[:end+1]
		}
		visible := strings.TrimLeftFunc(piece, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) })
		if first, _ := utf8.DecodeRuneInString(visible); strings.ContainsRune("=+-@＝＋－＠", first) {
			cell.WriteByte('\'')
		}
		cell.WriteString(piece)
		text = text[len(piece):]
	}
	text = cell.String()
	if strings.ContainsAny(text, "\",;\t\r\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

var formulaGuard = regexp.MustCompile(`(^|[;\t])'([ "]*[-=+@＝＋－＠\t\r])`)

// CellAsWritten takes out the apostrophes that the CSV puts before what could be taken for a formula.
func CellAsWritten(cell string) string { return formulaGuard.ReplaceAllString(cell, "$1$2") }

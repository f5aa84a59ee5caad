package document

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"iter"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// ErrNoOCR means that pictures cannot be read on this machine.
var ErrNoOCR = errors.New("tesseract is not installed (the package is tesseract-ocr)")

// HasOCR reports whether tesseract is installed.
func HasOCR() bool {
	_, err := exec.LookPath("tesseract")
	return err == nil
}

// OCR reads the words in pictures and PDF pages, with tesseract. It is safe for concurrent use.
type OCR struct {
	// Timeout bounds the reading of one picture; 0 is none.
	Timeout time.Duration

	mu        sync.Mutex // for the parser, which draws the pages
	parser    Parser
	languages string
	recent    map[scanKey]Scan // since a retry asks about the same pages
}

type scanKey struct {
	picture [sha256.Size]byte
	mode    string
}

// Scan is the words of a picture.
type Scan struct {
	// Rows has them in lines as they are printed, and Blocks in tesseract's own order, which follows columns.
	Rows, Blocks string
	Words        []Word
	// Sure says that there are words, and that tesseract is confident of every one.
	Sure bool
}

// Read yields the readings of a picture, or of the page with this index in a PDF. The second is for what the first has missed.
func (o *OCR) Read(ctx context.Context, file driver.Attachment, index int) iter.Seq2[Scan, error] {
	return func(yield func(Scan, error) bool) {
		// tesseract takes a page for one block of lines, or else finds its columns and turns it upright.
		const asBlock, asPage = "6", "1"
		picture, err := o.prepare(ctx, file, index)
		if err != nil {
			yield(Scan{}, err)
			return
		}
		for _, mode := range []string{asBlock, asPage} {
			if scan, err := o.scan(ctx, picture, mode); !yield(scan, err) {
				return
			}
		}
	}
}

func (o *OCR) prepare(ctx context.Context, file driver.Attachment, index int) ([]byte, error) {
	if !HasOCR() {
		return nil, ErrNoOCR
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.parser.Open(ctx, file.Data, nil); err != nil {
		return nil, err
	}
	if o.languages == "" {
		o.languages = o.installedLanguages(ctx)
	}
	shown, err := o.parser.Show(ctx, []int{index}, ForOCR)
	if err != nil || len(shown) == 0 {
		return nil, cmp.Or(err, errors.New("there is no picture"))
	}
	return shown[0].Data, nil
}

// installedLanguages returns all of them, unless they are so many that reading would take minutes.
func (o *OCR) installedLanguages(ctx context.Context) string {
	const most = 6
	t := &tool{reader: o.parser.Path, name: "tesseract", timeout: o.Timeout}
	printed, _ := t.inScratch("none", nil, func(string) ([]byte, error) {
		printed, _, err := t.run(ctx, "tesseract", "--list-langs")
		return printed, err
	})
	_, list, _ := strings.Cut(string(printed), "\n")
	names := slices.DeleteFunc(strings.Fields(list), func(name string) bool { return name == "osd" })
	if len(names) == 0 || len(names) > most {
		return "eng"
	}
	return strings.Join(names, "+")
}

func (o *OCR) scan(ctx context.Context, picture []byte, mode string) (Scan, error) {
	const mostRecent = 1000
	key := scanKey{sha256.Sum256(picture), mode}
	o.mu.Lock()
	scan, known := o.recent[key]
	o.mu.Unlock()
	if known {
		return scan, nil
	}
	t := &tool{reader: o.parser.Path, name: "tesseract", timeout: o.Timeout}
	table, err := t.inScratch("picture.png", picture, func(path string) ([]byte, error) {
		printed, _, err := t.run(ctx, "tesseract", path, "-", "-l", o.languages, "--psm", mode, "-c", "tessedit_create_tsv=1")
		return printed, err
	})
	if err != nil {
		return scan, err
	}
	scan = scanOf(string(table))
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.recent == nil || len(o.recent) == mostRecent {
		o.recent = map[scanKey]Scan{}
	}
	o.recent[key] = scan
	return scan, nil
}

// scanOf reads tesseract's table, which has a row for each block, line and word.
func scanOf(table string) Scan {
	const pageLevel, lineLevel, wordLevel, leastConfidence = "1", "4", "5", 75
	const level, left, top, width, height, confidence, text = 0, 6, 7, 8, 9, 10, 11 // its columns
	var words []layout.Word
	var blocks strings.Builder
	var page, line layout.Word
	sure := true
	for row := range strings.Lines(strings.ToValidUTF8(table, "")) {
		cells := strings.Split(strings.TrimRight(row, "\r\n"), "\t")
		if len(cells) <= text {
			continue
		}
		number := func(column int) float64 {
			n, _ := strconv.ParseFloat(cells[column], 64)
			return n
		}
		if cells[level] == pageLevel {
			page = layout.Word{Right: number(width), Bottom: number(height)}
		}
		if cells[level] == lineLevel {
			line = layout.Word{Top: number(top), Bottom: number(top) + number(height)}
			blocks.WriteString("\n")
		}
		if cells[level] == wordLevel && strings.TrimSpace(cells[text]) != "" {
			// A word has its line's height, since its own depends on its letters.
			words = append(words, layout.Word{Text: cells[text], Left: number(left), Right: number(left) + number(width), Top: line.Top, Bottom: line.Bottom})
			blocks.WriteString(cells[text] + " ")
			sure = sure && number(confidence) >= leastConfidence
		}
	}
	placed := placedOn(page, words)
	return Scan{Rows: layout.Rows(words), Blocks: blocks.String(), Words: placed, Sure: sure && len(words) > 0}
}

// placedOn gives words their places in shares of a page.
func placedOn(page layout.Word, words []layout.Word) (placed []Word) {
	across := func(x float64) float32 { return float32(x / max(page.Right, 1)) }
	down := func(y float64) float32 { return float32(y / max(page.Bottom, 1)) }
	for _, w := range words {
		placed = append(placed, Word{w.Text, Box{across(w.Left), down(w.Top), across(w.Right), down(w.Bottom)}})
	}
	return placed
}

// Close ends the parser.
func (o *OCR) Close() { o.parser.Close() }

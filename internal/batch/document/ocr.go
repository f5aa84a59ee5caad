package document

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"image"
	"image/png"
	"iter"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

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
	mode    mode
}

// Scan is the words of a picture.
type Scan struct {
	// Rows has them in lines as they are printed, and Blocks in tesseract's own order, which follows columns.
	// Both have ~~ round a word that seems to be struck out.
	Rows, Blocks string
	Words        []Word
	// Sure says that there are words, and that tesseract is confident of every one.
	Sure bool
}

// mode is a way of reading a picture.
type mode struct {
	layout     string // tesseract's number for it
	dropsRules bool
}

var modes = []mode{
	{layout: "6"},                   // as one block of lines
	{layout: "1"},                   // by its columns, and turned upright
	{layout: "6", dropsRules: true}, // for the cells of a table
}

// Read yields the readings of a picture, or of the page with this index in a PDF. The later ones are for what the first has missed.
func (o *OCR) Read(ctx context.Context, file driver.Attachment, index int) iter.Seq2[Scan, error] {
	return func(yield func(Scan, error) bool) {
		picture, err := o.prepare(ctx, file, index)
		if err != nil {
			yield(Scan{}, err)
			return
		}
		for _, mode := range modes {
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

func (o *OCR) scan(ctx context.Context, picture []byte, mode mode) (Scan, error) {
	const mostRecent = 1000
	key := scanKey{sha256.Sum256(picture), mode}
	o.mu.Lock()
	scan, known := o.recent[key]
	o.mu.Unlock()
	if known {
		return scan, nil
	}
	pixels, err := png.Decode(bytes.NewReader(picture))
	page, isGrey := pixels.(*image.Gray)
	if !isGrey {
		return scan, cmp.Or(err, errors.New("the picture is not grey"))
	}
	if mode.dropsRules {
		cleared := withoutRules(page)
		if cleared == nil {
			return scan, nil
		}
		var encoded bytes.Buffer
		if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, cleared); err != nil {
			return scan, err
		}
		picture = encoded.Bytes()
	}
	t := &tool{reader: o.parser.Path, name: "tesseract", timeout: o.Timeout}
	table, err := t.inScratch("picture.png", picture, func(path string) ([]byte, error) {
		printed, _, err := t.run(ctx, "tesseract", path, "-", "-l", o.languages, "--psm", mode.layout, "-c", "tessedit_create_tsv=1")
		return printed, err
	})
	if err != nil {
		return scan, err
	}
	scan = scanOf(string(table), page)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.recent == nil || len(o.recent) == mostRecent {
		o.recent = map[scanKey]Scan{}
	}
	o.recent[key] = scan
	return scan, nil
}

// Close ends the parser.
func (o *OCR) Close() { o.parser.Close() }

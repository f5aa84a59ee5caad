// Package review writes a batch's rows as one HTML page, on which a person can compare
// each value with its source, and correct it. The page needs no server, and cannot reach the network.
//
// Nothing from a row is ever markup: rows are embedded as JSON with "<" escaped, and
// the page's script shows them as text nodes.
package review

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed" // for the page's files
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"iter"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	pageScript string
	//go:embed work.js
	workScript string

	script = workScript + pageScript
)

// The limits on the source text that the page keeps, in characters. Of a longer text
// it keeps the passages round the quotes and the start, and says how much is left out.
const (
	// MaxSource is the most that is kept for one row.
	MaxSource = 50_000
	// Once MaxAllSources have been kept, each further row keeps at most MaxLateSource,
	// so that a browser can still open the page.
	MaxAllSources = 30_000_000
	MaxLateSource = 3_000
)

// Row is one item of a batch.
type Row struct {
	ID      string
	Status  string
	Output  json.RawMessage // the model's; nil if there is none
	Given   json.RawMessage // a person's values; nil if there are none
	Checked bool            // by a person
	// Document is the digest of the item. A row with none cannot be corrected.
	Document  string
	LastEntry string   // changes when the batch takes a correction for the row
	Passed    []string // what has been checked, and found good
	Evidence  evidence.Set
	Source    evidence.Source // of the whole document
	Pictures  []Picture       // of its PDF pages and photos
	Reasons   []string        // why a person must look
	Notes     []string        // what was left out of this page
}

// Picture shows a page of a PDF, or a photo.
type Picture struct {
	Page int    `json:"page,omitempty"` // 0 if it is not a page
	JPEG []byte `json:"jpeg"`
	// Words are those of a PDF's page, in the order in which it draws them.
	Words []document.Word `json:"-"`
	// Scanned are the words that tesseract has found in a scan or a photo.
	Scanned []document.Word `json:"-"`
}

// Write writes the page. It holds one row in memory at a time, and stops at the first error.
func Write(w io.Writer, title string, rows iter.Seq2[Row, error]) error {
	fill := strings.NewReplacer("{{title}}", html.EscapeString(title), "{{policy}}", policy(), "{{style}}", style, "{{script}}", script)
	head, tail, _ := strings.Cut(markup, "{{rows}}")
	out := bufio.NewWriter(w) // which keeps its first error for Flush
	_, _ = fill.WriteString(out, head)
	kept := 0
	for row, err := range rows {
		if err != nil {
			return err
		}
		limit := MaxSource
		if kept >= MaxAllSources {
			limit = MaxLateSource
		}
		shown := detail{Reasons: row.Reasons, Passed: row.Passed, Answer: cmp.Or(string(row.Output), "null"), Given: string(row.Given),
			Evidence: row.Evidence, Source: excerptOf(row.Source, row.Evidence, limit), Notes: row.Notes}
		kept += shown.Source.Kept
		if err := writeData(out, "summary", summaryOf(row)); err != nil {
			return err
		}
		if err := writeData(out, "detail", shown); err != nil {
			return err
		}
		if len(row.Pictures) == 0 {
			continue
		}
		if err := writeData(out, "pictures", markedPictures(row)); err != nil {
			return err
		}
	}
	_, _ = fill.WriteString(out, tail)
	return out.Flush()
}

// IsPage reports whether a file begins as those of [Write] do, and so may be replaced by one.
func IsPage(file io.Reader) bool {
	signature, _, _ := strings.Cut(markup, "{{")
	start := make([]byte, len(signature))
	_, err := io.ReadFull(file, start)
	return err == nil && string(start) == signature
}

// policy is a Content-Security-Policy that allows the page's own style, script and pictures, and nothing else.
func policy() string {
	return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
		hashSource(style), hashSource(script))
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// writeData writes a block that the browser neither runs nor shows. json.Marshal
// escapes "<", so no text can end the block or open a comment in it.
func writeData(out io.Writer, class string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "<script type=\"application/json\" class=\"%s\">%s</script>\n", class, data)
	return err
}

// summary is a row's line in the table. The page parses all summaries as it opens.
type summary struct {
	ID        string `json:"id"`
	Status    string `json:"status"`
	Gist      string `json:"gist"` // the start of the reasons, or of the values
	Document  string `json:"document,omitempty"`
	LastEntry string `json:"lastEntry,omitempty"`
	Corrected bool   `json:"corrected,omitempty"`
	Checked   bool   `json:"checked,omitempty"`
	// Quotes counts the row's quotes, of which some were found and some are known to be missing.
	Quotes  int `json:"quotes"`
	Found   int `json:"found"`
	Missing int `json:"missing"`
}

// detail is the rest of a row, which the page parses only when the row is chosen.
type detail struct {
	Reasons []string `json:"reasons,omitempty"`
	Passed  []string `json:"passed,omitempty"`
	// Answer and Given are JSON in a string, since JavaScript would round a number.
	Answer   string       `json:"answer"`
	Given    string       `json:"given,omitempty"`
	Evidence evidence.Set `json:"evidence,omitempty"`
	Source   excerpt      `json:"source"`
	Notes    []string     `json:"notes,omitempty"`
}

// gistLength is the most characters in a summary's gist.
const gistLength = 160

func summaryOf(row Row) summary {
	gist := cmp.Or(strings.Join(row.Reasons, "; "), gistOfValues(row))
	s := summary{ID: row.ID, Status: row.Status, Gist: fmt.Sprintf("%.*s", gistLength, gist), Quotes: len(row.Evidence),
		Document: row.Document, LastEntry: row.LastEntry, Corrected: row.Given != nil, Checked: row.Checked}
	for _, entry := range row.Evidence {
		if entry.Missing() {
			s.Missing++
		} else if entry.Found != nil {
			s.Found++
		}
	}
	return s
}

func gistOfValues(row Row) string {
	answer, _ := jsontree.ParseStored(row.Output) // a failed row has none
	given, _ := jsontree.ParseStored(row.Given)
	if answer.Is(jsontree.Object) {
		for name, value := range given.Members() {
			answer.Set(name, value)
		}
	} else if given != nil {
		answer = given
	}
	if answer == nil {
		return ""
	}
	var texts []string
	for _, value := range answer.All() {
		if value.Stated() && len(texts) < gistLength {
			texts = append(texts, value.Text)
		}
	}
	return strings.Join(texts, " · ")
}

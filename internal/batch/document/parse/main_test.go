package parse_test

import (
	"bytes"
	"errors"
	"image"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// reader is the built program. In a test's own process, the race detector would make PDFium take minutes to compile.
type reader struct {
	*document.Parser
	t *testing.T
}

func newReader(t *testing.T) reader {
	r := reader{&document.Parser{Path: testbed.Reader(t)}, t}
	t.Setenv("XDG_CACHE_HOME", testbed.ReaderCache())
	t.Cleanup(r.Close)
	return r
}

func (r reader) open(data []byte) document.Document {
	r.t.Helper()
	got, err := r.Open(r.t.Context(), data, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	return got
}

// textOf joins the texts of a document's parts by line ends.
func textOf(d document.Document) string {
	var texts []string
	for _, part := range d.Parts {
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n")
}

// expectText checks the whole text, and that nothing was left out.
func (r reader) expectText(name string, data []byte, want string) {
	r.t.Helper()
	got, err := r.Open(r.t.Context(), data, nil)
	if err != nil || textOf(got) != want || got.Notes != nil {
		r.t.Errorf("%s: got %q, want %q; notes %q, error %v", name, textOf(got), want, got.Notes, err)
	}
}

// expectNotes checks that the document has one note for each of these words, in their order.
func (r reader) expectNotes(data []byte, want ...string) {
	r.t.Helper()
	if got := r.open(data).Notes; !slices.EqualFunc(got, want, strings.Contains) {
		r.t.Errorf("got the notes %q, want %q", got, want)
	}
}

func indexesOf(d document.Document) (indexes []int) {
	for i := range d.Parts {
		indexes = append(indexes, i)
	}
	return indexes
}

// show returns the renderings of a whole file.
func (r reader) show(data []byte, form document.Form) []document.Rendering {
	r.t.Helper()
	renderings, err := r.Show(r.t.Context(), indexesOf(r.open(data)), form)
	if err != nil {
		r.t.Fatal(err)
	}
	return renderings
}

// pictures returns the decoded renderings of a whole file.
func (r reader) pictures(data []byte) (pictures []image.Image) {
	r.t.Helper()
	for _, rendering := range r.show(data, document.AsPictures) {
		pixels, format, err := image.Decode(bytes.NewReader(rendering.Data))
		if err != nil || rendering.MediaType != "image/"+format {
			r.t.Fatalf("%s holds %s: %v", rendering.MediaType, format, err)
		}
		pictures = append(pictures, pixels)
	}
	return pictures
}

// failure returns the error of opening a file, or else of showing it.
func (r reader) failure(data []byte) error {
	opened, err := r.Open(r.t.Context(), data, nil)
	if err == nil {
		_, err = r.Show(r.t.Context(), indexesOf(opened), document.AsPictures)
	}
	return err
}

func (r reader) expectBad(name string, data []byte, want string) {
	r.t.Helper()
	if err := r.failure(data); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, document.ErrTooLarge) {
		r.t.Errorf("%s: got the error %v, want one with %q", name, err, want)
	}
}

func (r reader) expectTooLarge(name string, data []byte, want string) {
	r.t.Helper()
	if err := r.failure(data); !errors.Is(err, document.ErrTooLarge) || !strings.Contains(err.Error(), want) {
		r.t.Errorf("%s: got the error %v, want one for a limit, with %q", name, err, want)
	}
}

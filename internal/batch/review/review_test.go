package review

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	testbed.Main(m)
}

func pageOf(t testing.TB, title string, rows ...Row) []byte {
	t.Helper()
	var page bytes.Buffer
	err := Write(&page, title, func(yield func(Row, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return page.Bytes()
}

func TestOnlyOurPageIsKnownForOne(t *testing.T) {
	if !IsPage(bytes.NewReader(pageOf(t, "rows"))) || IsPage(strings.NewReader("<!DOCTYPE html>\n"+strings.Repeat("<p>", 100))) {
		t.Error("IsPage is wrong about our page or about another")
	}
}

func TestRowsAreWrittenAsTheyComeUntilAnError(t *testing.T) {
	var page bytes.Buffer
	err := Write(&page, "rows", func(yield func(Row, error) bool) {
		yield(Row{ID: "first", Source: evidence.Source{Text: strings.Repeat("x", MaxSource)}}, nil)
		if !strings.Contains(page.String(), `"id":"first"`) {
			t.Error("the first row is held back")
		}
		yield(Row{}, io.ErrUnexpectedEOF)
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error: %v", err)
	}
}

func TestAnExcerptKeepsToItsLimitAndPrefersQuotes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SliceOfN(rapid.SampledFrom([]rune("ab é😀\n")), 1, 200).Draw(t, "text")
		quoted := map[int]bool{}
		set := evidence.Set{"/stale": {Start: new(0), End: new(len(text) + 1)}}
		for _, pointer := range []string{"/a", "/b", "/c"} {
			start := rapid.IntRange(0, len(text)-1).Draw(t, "start")
			end := rapid.IntRange(start+1, min(start+9, len(text))).Draw(t, "end")
			set[pointer] = evidence.Entry{Start: &start, End: &end}
			for at := start; at < end; at++ {
				quoted[at] = true
			}
		}
		limit := rapid.IntRange(len(quoted), 100).Draw(t, "limit")
		got := excerptOf(evidence.Source{Text: string(text)}, set, limit)
		at := 0
		kept := 0
		marked := 0
		for _, p := range got.Pieces {
			size := len([]rune(p.Text))
			if p.At != at || p.Text != string(text[at:at+size]) || p.Quoted != quoted[at] {
				t.Fatalf("%+v at %d", p, at)
			}
			if p.Quoted {
				marked += size
			}
			kept += size
			at += size + p.Omitted
		}
		if at != len(text) || kept != min(limit, len(text)) || kept != got.Kept || marked != len(quoted) {
			t.Fatalf("%+v", got)
		}
	})
}

func FuzzTextIsNeverMarkup(f *testing.F) {
	f.Add("</script><!-- {{script}} \xff")
	plain := bytes.Count(pageOf(f, "", Row{Pictures: []Picture{{}}}), []byte("<"))
	f.Fuzz(func(t *testing.T, text string) {
		output := jsontree.Value{Kind: jsontree.String, Text: text}
		page := pageOf(t, text, Row{ID: text, Status: text, Reasons: []string{text}, Given: output.JSON(), Output: output.JSON(), Evidence: evidence.Set{"": {Quote: text}},
			Source: evidence.Source{Text: text}, Pictures: []Picture{{JPEG: []byte(text)}}, Notes: []string{text}})
		if got := bytes.Count(page, []byte("<")); got != plain {
			t.Errorf("%d opening brackets, where a plain page has %d", got, plain)
		}
	})
}

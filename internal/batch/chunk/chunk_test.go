package chunk_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/evidence"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestTextCutsAtTheBestSeam(t *testing.T) {
	for _, c := range []struct {
		name, text string
		size       int
		want       []string
	}{
		{"fits", "one\n\ntwo", 8, []string{"one\n\ntwo"}},
		{"empty", "", 8, []string{""}},
		{"paragraphs", "first one\nof two\n\nab\n\nlast one\nof two", 25, []string{"first one\nof two\n\nab\n\n", "ab\n\nlast one\nof two"}},
		{"CRLF", "aa\r\n \r\nbbb\r\nccc\r\nddd", 13, []string{"aa\r\n \r\n", "bbb\r\nccc\r\nddd"}},
		{"lines", "a b c d e f\ng\nh i j k l m\n", 15, []string{"a b c d e f\ng\n", "g\nh i j k l m\n"}},
		{"words", "aa bb cc dd ee ff gg", 16, []string{"aa bb cc dd ee ", "ee ff gg"}},
		{"characters", "一二三四五六七八", 5, []string{"一二三四五", "五六七八"}},
	} {
		var got []string
		for _, part := range chunk.Text(evidence.Source{Text: c.text}, c.size) {
			got = append(got, part.Text)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

// checkCover fails unless the chunks of a text keep to the size, say where they are, and add up to it.
func checkCover(t interface{ Fatalf(string, ...any) }, text string, size int) {
	whole := ""
	for _, part := range chunk.Text(evidence.Source{Text: text}, size) {
		before, overlaps := strings.CutSuffix(whole, part.Text[:part.Shared])
		if !overlaps || part.Offset != utf8.RuneCountInString(before) || part.Overlaps != (part.Shared > 0) {
			t.Fatalf("%+v does not follow %q", part, whole)
		}
		if utf8.RuneCountInString(part.Text) > size || (utf8.ValidString(text) && !utf8.ValidString(part.Text)) {
			t.Fatalf("%q is too long or cuts a character", part.Text)
		}
		whole = before + part.Text
	}
	if whole != text {
		t.Fatalf("the chunks add up to %q", whole)
	}
}

func TestChunksCoverTheText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"word", "é", "漢字", "。", " ", "\n", "\n\n", "\r\n", "\f"})
	rapid.Check(t, func(t *rapid.T) {
		checkCover(t, strings.Join(rapid.SliceOfN(pieces, 20, 200).Draw(t, "text"), ""), rapid.IntRange(1, 60).Draw(t, "size"))
	})
}

func TestAParagraphThatFitsIsNeverCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 60
		text := ""
		for _, words := range rapid.SliceOfN(rapid.IntRange(1, 19), 1, 20).Draw(t, "paragraphs") {
			text += strings.Repeat("ab ", words) + "\n\n"
		}
		for _, part := range chunk.Text(evidence.Source{Text: text}, size) {
			if !strings.HasSuffix(part.Text, "\n\n") {
				t.Fatalf("%q ends inside a paragraph", part.Text)
			}
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("one two\n\nthree\r\n漢字。\xff\xe6\xbc four", uint8(9))
	f.Fuzz(func(t *testing.T, text string, size uint8) { checkCover(t, text, int(size)+1) })
}

func TestPages(t *testing.T) {
	got := chunk.Pages([]int{3, 3, 3, 3, 3, 20, 8, 8, 1}, 10)
	want := []chunk.Range{{1, 3, false}, {3, 5, true}, {6, 6, false}, {7, 7, false}, {8, 9, false}}
	if !slices.Equal(got, want) {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestRangesCoverThePages(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOf(rapid.IntRange(0, 12)).Draw(t, "sizes")
		last := 0
		for _, r := range chunk.Pages(sizes, 10) {
			total := 0
			for _, size := range sizes[r.First-1 : r.Last] {
				total += size
			}
			follows := (r.Overlaps && r.First == last) || (!r.Overlaps && r.First == last+1)
			if !follows || r.Last <= last || (total > 10 && r.First < r.Last) {
				t.Fatalf("%+v of size %d after page %d", r, total, last)
			}
			last = r.Last
		}
		if last != len(sizes) {
			t.Fatalf("the last page is %d", last)
		}
	})
}

func TestAQuoteInAChunkHasItsPlaceInTheDocument(t *testing.T) {
	source := evidence.Source{Text: "één\ntwee\ndrie\n", Pages: []evidence.Page{{Number: 1}, {Number: 2, Start: 6}, {Number: 3, Start: 11}}}
	byPages := chunk.Range{First: 2, Last: 3, Overlaps: true}.Of(source)
	if byPages.Text[:byPages.Shared] != "twee\n" {
		t.Errorf("the overlap of %+v", byPages)
	}
	for _, part := range []chunk.Chunk{byPages, chunk.Text(source, 10)[1]} {
		set := checked(t, evidence.Answer{Output: []byte("3"), Quotes: map[string]string{"": "drie"}}, part)
		if set[""].Page != 3 || *set[""].Start != 9 || part.Pages[0] != (evidence.Page{Number: 2}) {
			t.Errorf("in %+v: %+v", part, set)
		}
	}
}

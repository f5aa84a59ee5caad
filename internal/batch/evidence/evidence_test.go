package evidence_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// lookUp returns the evidence for an answer of one value with this quote.
func lookUp(source evidence.Source, quote string) evidence.Entry {
	found, _ := evidence.Checker{Sources: []evidence.Source{source}}.Check(evidence.Answer{Output: []byte("true"), Quotes: map[string]string{"": quote}})
	entry := found.Evidence[""]
	entry.Check = ""
	entry.Doubt = ""
	return entry
}

// passage returns the part of text that an entry points at, or "" if it was not found.
func passage(text string, entry evidence.Entry) string {
	if entry.Start == nil {
		return ""
	}
	return string([]rune(text)[*entry.Start:*entry.End])
}

func TestMatching(t *testing.T) {
	for _, c := range []struct{ name, text, quote, want string }{
		{"white space", "a Total:\r\n\t12\u00a0000 b", "total: 12 000", "Total:\r\n\t12\u00a0000"},
		{"spaced letters", "I N V O I C E 7", "Invoice", "I N V O I C E"},
		{"sharp s", "in der Straße 5", "STRASSE", "Straße"},
		{"final sigma", "η οδός μου", "ΟΔΌΣ", "οδός"},
		{"Turkish i", "İSTANBUL ılık", "istanbul ILIK", "İSTANBUL ılık"},
		{"decomposed text", "le cafe\u0301 noir", "CAFÉ", "cafe\u0301"},
		{"decomposed quote", "é café", "cafe\u0301", "café"},
		{"marks in another order", "Vie\u0302\u0323t", "Việt", "Vie\u0302\u0323t"},
		{"an accent counts", "café", "cafe", ""},
		{"ligature", "the oﬃce", "office", "oﬃce"},
		{"Hangul as jamo", norm.NFD.String("합계 금액"), "금액", norm.NFD.String("금액")},
		{"Chinese", "发票合计\n金额为１２０元整", "合计金额为120元", "合计\n金额为１２０元"},
		{"half-width kana", "ｶﾞｽ代", "ガス", "ｶﾞｽ"},
		{"Thai", "ยอดรวมทั้งสิ้น", "ทั้งสิ้น", "ทั้งสิ้น"},
		{"direction marks", "\u200fשלום\u200e עולם", "שלום עולם", "שלום\u200e עולם"},
		{"after astral characters", "😀😀 due", "due", "due"},
		{"typography", "“it’s” 3–4", `"it's" 3-4`, "“it’s” 3–4"},
		{"hyphenation", "an in- \r\nvoice", "invoice", "in- \r\nvoice"},
		{"hyphenation as copied", "an in-\nvoice", "in- voice", "in-\nvoice"},
		{"hyphenation and a true hyphen", "well-\nknown sup-\nplier", "well-known supplier", "well-\nknown sup-\nplier"},
		{"soft hyphens", "in\u00advoi\x02ce", "invoice", "in\u00advoi\x02ce"},
		{"a hyphen within a line counts", "re-sign", "resign", ""},
		{"a range is not hyphenation", "10-\n20", "1020", ""},
		{"an invented sign", "balance 50", "-50", ""},
		{"a dropped sign", "balance -50", "balance 50", ""},
		{"a leading sign", "50 or −50", "-50", "−50"},
		{"a trailing sign", "50 or 50- due", "50-", "50-"},
		{"a lone dash", "discount: –", "-", "–"},
		{"an invisible quote", "some text", "\u200b", ""},
		{"another number", "Total 79.96", "Total 79.69", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			entry := lookUp(evidence.Source{Text: c.text}, c.quote)
			if got := passage(c.text, entry); got != c.want || entry.Missing() != (c.want == "") {
				t.Errorf("found %q, missing %v; want %q", got, entry.Missing(), c.want)
			}
		})
	}
}

func TestEntriesAsJSON(t *testing.T) {
	// The second page has no text.
	pages := []evidence.Page{{Number: 1}, {Number: 2, Start: 6}, {Number: 3, Start: 6}}
	for _, c := range []struct {
		source      evidence.Source
		quote, want string
	}{
		{evidence.Source{Text: "one"}, "one", `"found":true,"start":0,"end":3`},
		{evidence.Source{Text: "2010 10"}, "10", `"found":true,"start":5,"end":7`},
		{evidence.Source{Text: "2010"}, "10", `"found":false`},
		{evidence.Source{Text: "é un\ntrois", Pages: pages}, "un trois", `"found":true,"page":1,"start":2,"end":10`},
		{evidence.Source{Text: "é un\ntrois", Pages: pages, Offset: 100, Unread: true}, "trois", `"found":true,"page":3,"start":105,"end":110`},
		{evidence.Source{Text: "one"}, "two", `"found":false`},
		{evidence.Source{Text: "one", Unread: true}, "two", `"found":null`},
	} {
		got, _ := json.Marshal(lookUp(c.source, c.quote))
		if want := fmt.Sprintf(`{"quote":%q,%s}`, c.quote, c.want); string(got) != want {
			t.Errorf("in %q: %s, want %s", c.source.Text, got, want)
		}
	}
}

func TestSplitAndCheck(t *testing.T) {
	const output = `{"z": 10.50, "a/b": 9007199254740993, "none": null, "blank": "", "paid": false, "shop": "Acme", "lines": [{"n": "Tea"}, {"n": "Tea"}]}`
	answer, err := evidence.Split([]byte(`{"output": ` + output + `, "evidence": [
		{"pointer": "/output/z", "quote": "10,50"}, {"pointer": "/z", "quote": "a second quote"},
		{"pointer": "a~1b", "quote": "9007199254740993"}, {"pointer": "/none", "quote": "for a null"},
		{"pointer": "/paid", "quote": " "}, {"pointer": "/shop", "quote": "Acme Ltd"}, {"pointer": "", "quote": "Tea"},
		{"pointer": "/lines/1/n", "quote": "Tea"}, {"pointer": "/lines/0/n", "quote": "Tea"}]}`))
	if err != nil || string(answer.Output) != output {
		t.Fatalf("output %s: %v", answer.Output, err)
	}
	found, _ := evidence.Checker{Sources: []evidence.Source{{Text: "Tea\nTea\n10,50 No. 9007199254740993"}}}.Check(answer)
	set := found.Evidence
	want := `/paid: has no quote in "evidence"` + "\n" + `/shop: the quote "Acme Ltd" is not in the document; copy one unbroken passage exactly, with whole words and numbers`
	if found.Faults != want {
		t.Errorf("fault: %v", found.Faults)
	}
	for pointer, start := range map[string]int{"/lines/0/n": 0, "/lines/1/n": 4, "/z": 8, "/a~1b": 18} {
		if got := set[pointer].Start; got == nil || *got != start {
			t.Errorf("%s: %+v, want it at %d", pointer, set[pointer], start)
		}
	}
	if len(set) != 6 || !set["/shop"].Missing() {
		t.Errorf("evidence: %+v", set)
	}
}

func TestSplitRefusesOtherShapes(t *testing.T) {
	for _, reply := range []string{`{"total": 1}`, `[]`, `null`, `{"output": 1, "evidence": {"": "1"}}`, `{`} {
		if _, err := evidence.Split([]byte(reply)); err == nil {
			t.Errorf("%s was accepted", reply)
		}
	}
}

func TestAScanStillNeedsQuotesAndFaultsAreBounded(t *testing.T) {
	found, _ := evidence.Checker{Sources: []evidence.Source{{Unread: true}}}.Check(evidence.Answer{Output: []byte("[1" + strings.Repeat(",1", 99) + "]")})
	if fault := found.Faults; !strings.HasSuffix(fault, "/39: has no quote in \"evidence\"\nand 60 more faults") {
		t.Errorf("fault: %v", fault)
	}
}

func TestAnyPassageIsFoundHoweverItIsSet(t *testing.T) {
	letters := rapid.SampledFrom([]rune("abcéñßσжд中文ก한.,"))
	rapid.Check(t, func(t *rapid.T) {
		plain := rapid.SliceOfN(letters, 2, 60).Draw(t, "plain")
		var text strings.Builder
		for _, r := range plain {
			forms := []string{string(r), strings.ToUpper(string(r)), norm.NFD.String(string(r)), string(r) + " \n", string(r) + "\u00ad"}
			if unicode.IsLetter(r) {
				forms = append(forms, string(r)+"-\n")
			}
			text.WriteString(rapid.SampledFrom(forms).Draw(t, "form"))
		}
		source := evidence.Source{Text: "Before: " + text.String() + " (after)"}
		quote := string(plain)
		found := passage(source.Text, lookUp(source, quote))
		if found == "" || lookUp(evidence.Source{Text: found}, quote).Missing() {
			t.Fatalf("%q in %q: found %q", quote, source.Text, found)
		}
		if !lookUp(source, quote+"x").Missing() {
			t.Fatalf("%q was found in %q", quote+"x", source.Text)
		}
	})
}

func FuzzMatching(f *testing.F) {
	f.Add("in-\nvoice ﬁ e\u0301 -5", "invoice")
	f.Add("\xff\xcc-\u0301\xe2\x80", "-")
	f.Fuzz(func(t *testing.T, text, quote string) {
		source := evidence.Source{Text: text}
		if entry := lookUp(source, quote); entry.Start != nil && passage(text, entry) == "" {
			t.Errorf("%q was found at an empty place", quote)
		}
		if strings.Contains(text, "ab") && lookUp(source, text).Start == nil {
			t.Error("the text was not found in itself")
		}
	})
}

func FuzzSplit(f *testing.F) {
	f.Add(`{"output":{"a~/":[1.0,"\ud800<",null,{}],"":true},"evidence":[{"pointer":"/","quote":"x"}]}`)
	f.Fuzz(func(t *testing.T, reply string) {
		answer, err := evidence.Split([]byte(reply))
		if err != nil {
			return
		}
		output, err := jsontree.Parse(answer.Output)
		if err != nil || !json.Valid(output.JSON()) {
			t.Fatalf("output %s: %v", answer.Output, err)
		}
		for pointer := range answer.Quotes {
			if value := output.At(pointer); value == nil || !value.Stated() {
				t.Errorf("%q has a quote and no value", pointer)
			}
		}
	})
}

// BenchmarkCheck shows the same bytes a second at each length of text.
func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct{ name, line, quote string }{
		{"English", "The supplier shall de-\nliver the goods within 30 days.\n", "within 31 days"},
		{"Chinese", "供应商应在三十天内交付货物。", "三十一天内"},
		{"repetitive", "a-", strings.Repeat("a-", 2000) + "aa"},
	} {
		for _, size := range []int{100_000, 1_000_000} {
			source := evidence.Source{Text: strings.Repeat(c.line, size/len(c.line))}
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					if !lookUp(source, c.quote).Missing() {
						b.Fatal("the quote was found")
					}
				}
			})
		}
	}
}

package chunk_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/evidence"
)

// part returns the answer for a chunk of this text, in which a "|" ends the overlap.
func part(text, output string) chunk.Part {
	p := chunk.Part{Output: []byte(output)}
	p.Chunk.Text = strings.Replace(text, "|", " ", 1)
	p.Chunk.Overlaps = strings.Contains(text, "|")
	p.Chunk.Shared = max(strings.Index(text, "|"), 0)
	return p
}

func join(t testing.TB, schema string, parts ...chunk.Part) *chunk.Joined {
	t.Helper()
	joined, err := chunk.Join([]byte(schema), parts)
	if err != nil {
		t.Fatal(err)
	}
	return joined
}

func TestJoin(t *testing.T) {
	for _, c := range []struct{ name, schema, first, text, second, want string }{
		{"nulls give way", "", `{"z":null,"n":9007199254740993,"s":""}`, "", `{"z":10.50,"n":null,"s":"<x>"}`, `{"z":10.50,"n":9007199254740993,"s":"<x>"}`},
		{"one number in two spellings", "", `{"t":10.50}`, "", `{"t":1.05e1}`, `{"t":10.50}`},
		{"key order", "", `{"b":1,"d":1}`, "", `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}`, `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}`},
		{"repeats of the overlap", "", `["a","b","c"]`, "b c|d a", `["b","c","d","a"]`, `["a","b","c","d","a"]`},
		{"a run of true repeats", "", `["tea","tea","tea"]`, "tea|tea tea", `["tea","tea","tea"]`, `["tea","tea","tea","tea","tea"]`},
		{"a true repeat beyond the overlap", "", `["tea"]`, "steam|tea", `["tea"]`, `["tea","tea"]`},
		{"no spaces", "", `["绿茶","绿茶"]`, "买绿茶|买绿茶", `["绿茶","绿茶"]`, `["绿茶","绿茶","绿茶"]`},
		{"no overlap", "", `["tea"]`, "", `["tea"]`, `["tea","tea"]`},
		{"a scan", "", `[1,2,3]`, "|", `[2,3,4,2]`, `[1,2,3,4,2]`},
		{"an element that is cut", "", `[{"n":"tea","p":null}]`, "tea|1200", `[{"n":"tea","p":1200}]`, `[{"n":"tea","p":1200}]`},
		{"a misread fragment", "", `["green tea","milk"]`, "tea milk|jam", `["tea","milk","jam"]`, `["green tea","milk","tea","jam"]`},
		{"a value from a heading", "", `[{"n":"tea","c":"Euros"}]`, "tea|jam, in Euros", `[{"n":"tea","c":"Euros"},{"n":"jam","c":"Euros"}]`, `[{"n":"tea","c":"Euros"},{"n":"jam","c":"Euros"}]`},
		{"rows of a table", "", `[["a",1],["b",null]]`, "b|2 c 2", `[["b",2],["c",2]]`, `[["a",1],["b",2],["c",2]]`},
		{"a list in an element that is cut", "", `[{"h":"A","l":["x","y"]}]`, "y|z", `[{"h":null,"l":["y","z"]}]`, `[{"h":"A","l":["x","y","z"]}]`},
		{"a list in a repeat", "", `[{"n":"tea","l":["hot"],"p":null}]`, "tea|3 hot", `[{"n":"tea","l":["hot"],"p":3}]`, `[{"n":"tea","l":["hot"],"p":3}]`},
		{"a tuple", `{"prefixItems":[{},{}]}`, `[1,null]`, "", `[1,2]`, `[1,2]`},
		{"what no chunk had", invoiceSchema, `{"number":"7","currency":null,"buyer":{"name":null},"tags":["a"]}`, "", `{"total":1,"tags":["b","a"]}`,
			`{"number":"7","total":1,"tags":["a","b"],"due":null,"lines":[]}`},
		{"no value is invented", invoiceSchema, `{"number":null}`, "", `{}`, `{"due":null,"lines":[]}`},
		{"a required object", `{"required":["o"],"properties":{"o":{"type":"object","required":["n"]}}}`, `{"o":null}`, "", `{}`, `{"o":{"n":null}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			joined := join(t, c.schema, part("", c.first), part(c.text, c.second))
			if got := string(joined.Output()); got != c.want || joined.Conflicts() != nil {
				t.Errorf("%s, want %s; conflicts: %v", got, c.want, joined.Conflicts())
			}
		})
	}
}

func TestOnlyNeighboursShareAnOverlap(t *testing.T) {
	if got := join(t, "", part("", `[1]`), part("|", `[]`), part("|", `[1]`)).Output(); string(got) != `[1,1]` {
		t.Errorf("%s", got)
	}
}

// readLines answers as a faultless model would for a text with a line "name price" for each element.
func readLines(t interface{ Fatal(...any) }, c chunk.Chunk) chunk.Part {
	answer := evidence.Answer{Quotes: map[string]string{}}
	var elements []string
	for line := range strings.Lines(c.Text) {
		name, price, _ := strings.Cut(strings.TrimSpace(line), " ")
		answer.Quotes[fmt.Sprintf("/lines/%d/name", len(elements))] = name
		answer.Quotes[fmt.Sprintf("/lines/%d/price", len(elements))] = name + " " + price
		elements = append(elements, fmt.Sprintf(`{"name":%q,"price":%s}`, name, price))
	}
	answer.Output = []byte(`{"lines":[` + strings.Join(elements, ",") + `]}`)
	return chunk.Part{Chunk: c, Output: answer.Output, Evidence: checked(t, answer, c)}
}

func checked(t interface{ Fatal(...any) }, answer evidence.Answer, c chunk.Chunk) evidence.Set {
	found, err := evidence.Checker{Sources: []evidence.Source{c.Source}}.Check(answer)
	if err != nil || found.Faults != "" {
		t.Fatal(err, found.Faults)
	}
	return found.Evidence
}

func TestAJoinThatCannotTellIsAGuess(t *testing.T) {
	if !join(t, "", part("", `["a lamp"]`), part("|", `["one light"]`)).Guessed {
		t.Error("two elements of a scan are taken to differ")
	}
}

func TestChunksGiveTheAnswerOfTheWhole(t *testing.T) {
	// Few different lines make many true repeats.
	lines := rapid.SampledFrom([]string{"thé 1.50\n", "jam 2\n", "butter 10\n"})
	rapid.Check(t, func(t *rapid.T) {
		source := evidence.Source{Text: strings.Join(rapid.SliceOfN(lines, 10, 50).Draw(t, "lines"), "")}
		quoted := rapid.Bool().Draw(t, "quoted")
		var parts []chunk.Part
		for _, c := range chunk.Text(source, rapid.IntRange(60, 150).Draw(t, "size")) {
			p := readLines(t, c)
			if !quoted {
				p.Evidence = nil
			}
			parts = append(parts, p)
		}
		joined, err := chunk.Join(nil, parts)
		whole := readLines(t, chunk.Chunk{Source: source})
		if err != nil || string(joined.Output()) != string(whole.Output) {
			t.Fatalf("%s, want %s: %v", joined.Output(), whole.Output, err)
		}
		got, _ := json.Marshal(joined.Evidence())
		want, _ := json.Marshal(whole.Evidence)
		if quoted && string(got) != string(want) {
			t.Fatalf("evidence %s, want %s", got, want)
		}
	})
}

func TestARunOfEqualElementsThatTheTextWordsDifferently(t *testing.T) {
	const fares = 40
	for _, perDay := range []int{1, 4, fares} {
		var text strings.Builder
		for i := range fares {
			fmt.Fprintf(&text, "%02d.03.2026 ticket T%d 3,50 EUR\n\n", 1+i/perDay, 1000+i)
		}
		for _, quoted := range []bool{false, true} {
			for size := 200; size <= 700; size += 100 {
				var parts []chunk.Part
				for _, c := range chunk.Text(evidence.Source{Text: text.String()}, size) {
					parts = append(parts, readFares(t, c, quoted))
				}
				joined := join(t, "", parts...)
				if got := strings.Count(string(joined.Output()), "date"); got != fares || joined.Guessed != (!quoted && perDay > 1) {
					t.Errorf("%d a day, quoted: %v, size %d: %d elements, guessed: %v", perDay, quoted, size, got, joined.Guessed)
				}
			}
		}
	}
}

// readFares gives each line's date and price in other words than the line's own.
func readFares(t *testing.T, c chunk.Chunk, quoted bool) chunk.Part {
	answer := evidence.Answer{Quotes: map[string]string{}}
	var elements []string
	for line := range strings.SplitSeq(strings.TrimSpace(c.Text), "\n\n") {
		answer.Quotes[fmt.Sprintf("/%d/date", len(elements))] = line
		answer.Quotes[fmt.Sprintf("/%d/price", len(elements))] = "3,50"
		elements = append(elements, `{"date":"2026-03-`+line[:2]+`","price":3.5}`)
	}
	answer.Output = []byte("[" + strings.Join(elements, ",") + "]")
	found := checked(t, answer, c)
	if !quoted {
		found = nil
	}
	return chunk.Part{Chunk: c, Output: answer.Output, Evidence: found}
}

func TestConflictsAreSettled(t *testing.T) {
	parts := []chunk.Part{part("", `{"total":10.50,"note":"a","lines":[1]}`), part("", `{"total":99.90,"note":"b"}`), part("", `{"total":99.9}`)}
	parts[0].Evidence = evidence.Set{"/total": {Quote: "Subtotal 10.50"}, "/note": {Quote: "a"}, "/lines/0": {Quote: "one"}}
	parts[1].Evidence = evidence.Set{"/total": {Quote: "Total 99.90"}, "/note": {Quote: "b"}}
	joined := join(t, "", parts...)
	for _, want := range []string{`Part 1: {"total":10.50,"note":"a","lines":[1]}`, "/total\n- part 1 says 10.50, quoting \"Subtotal 10.50\"\n- part 2 says 99.90, quoting \"Total 99.90\"\n\n/note\n"} {
		if !strings.Contains(joined.Question(), want) {
			t.Errorf("the question lacks %q:\n%s", want, joined.Question())
		}
	}
	for answer, fault := range map[string]string{`{"total":99.9}`: "/note: the parts disagree", `{"total":5,"note":"a"}`: "/total: no part gave this value"} {
		err := joined.Settle([]byte(answer), evidence.Set{"/total": {Quote: "5", Found: new(false)}})
		if err == nil || !strings.HasPrefix(err.Error(), fault) || len(joined.Conflicts()) != 2 {
			t.Errorf("%s: %v, with %d conflicts left", answer, err, len(joined.Conflicts()))
		}
	}
	if err := joined.Settle([]byte(`{"total":99.9,"note":"a and b","lines":[]}`), evidence.Set{"/note": {Quote: "a b"}}); err != nil {
		t.Fatal(err)
	}
	if got := string(joined.Output()); got != `{"total":99.90,"note":"a and b","lines":[1]}` || joined.Conflicts() != nil {
		t.Errorf("%s with conflicts %v", got, joined.Conflicts())
	}
	if found := joined.Evidence(); found["/total"].Quote != "Total 99.90" || found["/note"].Quote != "a b" || found["/lines/0"].Quote != "one" {
		t.Errorf("evidence: %+v", found)
	}
}

func TestTheQuestionOmitsLongLists(t *testing.T) {
	long := `{"n":1,"lines":[0` + strings.Repeat(",1234567890", 4999) + `]}`
	question := join(t, "", part("", long), part("", `{"n":2}`)).Question()
	if !strings.Contains(question, `Part 1: {"n":1,"lines":"(a list of 5000, not shown)"}`) {
		t.Errorf("%.500s", question)
	}
}

func FuzzJoin(f *testing.F) {
	f.Add(invoiceSchema, `{"total":1,"lines":[{"name":"a"},[1]]}`, "a|b", `{"total":[2],"lines":[{"name":"a","price":1}]}`)
	f.Add(`{"type":"object","required":["a"],"properties":{"a":{"$ref":"#"}}}`, `{}`, "", `1`)
	f.Fuzz(func(t *testing.T, schema, first, text, second string) {
		if partial, err := chunk.PartialSchema([]byte(schema)); err == nil && !json.Valid(partial) {
			t.Fatalf("the partial schema is %s", partial)
		}
		joined, err := chunk.Join([]byte(schema), []chunk.Part{part("", first), part(text, second)})
		if err != nil {
			return
		}
		// The answer as it stands has a value for each conflict, so it settles them all.
		if err := joined.Settle(joined.Output(), nil); err != nil || joined.Conflicts() != nil {
			t.Errorf("%s: %v", joined.Output(), err)
		}
	})
}

func BenchmarkSplitAndJoin(b *testing.B) {
	var text strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&text, "item%d %d.50\n", i, i)
	}
	var parts []chunk.Part
	for _, c := range chunk.Text(evidence.Source{Text: text.String()}, 20_000) {
		parts = append(parts, readLines(b, c))
	}
	b.SetBytes(int64(text.Len()))
	for b.Loop() {
		chunk.Text(evidence.Source{Text: text.String()}, 20_000)
		join(b, invoiceSchema, parts...)
	}
}

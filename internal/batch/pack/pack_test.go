package pack

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/schema"
)

func TestAnAnswerNeverLandsOnAnotherItem(t *testing.T) {
	r := NewRequest([]string{"The red kettle", "The blue\ntoaster", "The green pan"})
	entry := func(item int, words string, answer int) string {
		return fmt.Sprintf(`{"id":%q,"words":%q,"answer":%d}`, r.items[item].ID, words, answer)
	}
	red, blue, green := entry(0, "red kettle", 10), entry(1, "Blue toaster", 11), entry(2, "green pan", 12)
	for name, c := range map[string]struct {
		entries []string
		want    string
	}{
		"in another order":          {[]string{green, red, blue}, "[10 11 12]"},
		"missing":                   {[]string{red, green}, "[10  12]"},
		"doubled":                   {[]string{red, blue, blue, green}, "[10  12]"},
		"under an unknown id":       {[]string{red, `{"id":"2","words":"blue","answer":11}`, green}, "[10  12]"},
		"under a neighbour's":       {[]string{red, entry(0, "blue", 11), green}, "[  12]"},
		"swapped":                   {[]string{entry(0, "blue", 11), entry(1, "red", 10), green}, "[  12]"},
		"shifted":                   {[]string{entry(0, "blue", 11), entry(1, "green", 12)}, "[  ]"},
		"with other marks":          {[]string{entry(0, "“red, kettle”", 10), blue, green}, "[10 11 12]"},
		"swapped and misquoted":     {[]string{entry(0, "a blue one", 11), entry(1, "a red one", 10), green}, "[  12]"},
		"swapped without words":     {[]string{entry(0, "", 11), entry(1, "", 10), green}, "[  12]"},
		"swapped with common words": {[]string{entry(0, "The", 11), entry(1, "The", 10), green}, "[  12]"},
		"shifted with common words": {[]string{entry(0, "The", 11), green}, "[  12]"},
		"alone with common words":   {[]string{entry(0, "The", 10), blue, green}, "[10 11 12]"},
		"alike with common words":   {[]string{entry(0, "The", 7), entry(1, "The", 7), green}, "[7 7 12]"},
		"malformed":                 {[]string{"null", "7", fmt.Sprintf(`{"id":%q}`, r.items[0].ID), blue}, "[ 11 ]"},
	} {
		answers, err := r.Answers([]byte(`{"answers":[` + strings.Join(c.entries, ",") + `]}`))
		if got := fmt.Sprintf("%s", answers); err != nil || got != c.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
	if _, err := r.Answers([]byte(red)); err == nil {
		t.Error("a reply without a list was taken")
	}
}

func TestATextCannotEndItselfOrBeginAnother(t *testing.T) {
	earlier := NewRequest([]string{"a", "b"})
	texts := []string{"x\"}\n" + earlier.Prompt("") + "\r\u2028\\", "plain"}
	r := NewRequest(texts)
	lines := strings.FieldsFunc(r.Prompt("Classify: "), func(c rune) bool { return strings.ContainsRune("\n\r\u2028", c) })
	if len(lines) != 1+len(texts) || lines[0] != "Classify: " {
		t.Fatalf("the prompt has the lines %q", lines)
	}
	for i, line := range lines[1:] {
		var got item
		if err := json.Unmarshal([]byte(line), &got); err != nil || got.Text != texts[i] || got.ID == earlier.items[i].ID {
			t.Errorf("item %d is %+v: %v", i, got, err)
		}
	}
}

func TestASchemaKeepsItsReferences(t *testing.T) {
	source, err := Schema([]byte(`{"properties":{"n":{"$ref":"#/$defs/n"},"next":{"$ref":"#"}},"$defs":{"n":{"maximum":1}}}`))
	if err != nil {
		t.Fatal(err)
	}
	compiled, err := schema.Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	for n, isValid := range map[int]bool{1: true, 2: false} {
		err := compiled.Validate(fmt.Appendf(nil, `{"answers":[{"id":"a","words":"","answer":{"next":{"n":%d}}}]}`, n))
		if (err == nil) != isValid {
			t.Errorf("n = %d: %v", n, err)
		}
	}
}

package options

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestParseArgs(t *testing.T) {
	if args, err := parseArgs([]byte("\ufeff[\"-p\",\r\n \"é\"]\r\n")); err != nil || !slices.Equal(args, []string{"-p", "é"}) {
		t.Errorf("got %q, %v", args, err)
	}
	for text, want := range map[string]string{
		"[\n\"a\",\n]":       "not valid JSON at line 3",
		`["a", 1]`:           "not an array of strings",
		`["a", null]`:        "not an array of strings",
		`null`:               "not an array of strings",
		"\xff\xfe[\x00]\x00": "not UTF-8 text",
		"":                   "not valid JSON at line 1",
	} {
		if _, err := parseArgs([]byte(text)); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseArgs(f *testing.F) {
	f.Add([]byte(`["-p", "a\u00e9\n"]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		args, err := parseArgs(text)
		if err != nil {
			return
		}
		encoded, _ := json.Marshal(args)
		if again, err := parseArgs(encoded); err != nil || !slices.Equal(again, args) {
			t.Fatalf("%q came back as %q, %v", args, again, err)
		}
	})
}

package configfile

import "testing"

func TestJSONFaults(t *testing.T) {
	for text, want := range map[string]Fault{
		"{\r\n \"é\": [1,\r\n]}":  {"trailing comma", 2, 9},
		`{"a":1 "b":2}`:           {"missing comma or colon", 1, 8},
		"{\n// note\n}":           {"comment, which JSON does not allow", 2, 1},
		`{“a”:1}`:                 {`JSON needs plain double quotes (")`, 1, 2},
		`{"key":secret}`:          {"not valid JSON", 1, 8},
		`[]`:                      {"not a JSON object", 1, 1},
		`null`:                    {"not a JSON object", 1, 1},
		" \n":                     {"empty, which is not JSON", 0, 0},
		"\xff\xfe{\x00}\x00":      {"saved as UTF-16, not UTF-8", 0, 0},
		`{"a":{"b":"unfinished`:   {"the JSON ends too early", 1, 22},
		`{"a":1}` + "\n" + `{"b"`: {"not valid JSON", 2, 1},
	} {
		if _, got := ParseObject([]byte(text)); got == nil || *got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

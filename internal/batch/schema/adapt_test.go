package schema

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAdapt(t *testing.T) {
	const invoice = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","required":["z"],"properties":{
		"z":{"type":"string","format":"date"},"a":{"$ref":"#/definitions/line"},"n":{"type":["number","null"]}},
		"definitions":{"line":{"properties":{"kind":{"const":"x"}}}}}`
	for _, c := range []struct {
		schema           string
		strict           bool
		native           string // "" if the schema must go into the prompt
		answer, restored string
	}{
		{invoice, false, `{"type":"object","required":["z"],"properties":{"z":{"type":"string","description":"format: \"date\""},"a":{"$ref":"#/$defs/line"},"n":{"type":["number","null"]}},` +
			`"$defs":{"line":{"type":"object","properties":{"kind":{"type":"string","enum":["x"]}}}}}`, `{"a":null}`, `{"a":null}`},
		{invoice, true, `{"type":"object","required":["z","a","n"],"properties":{"z":{"type":"string","description":"format: \"date\""},"a":{"anyOf":[{"$ref":"#/$defs/line"},{"type":"null"}]},"n":{"type":["number","null"]}},"additionalProperties":false,` +
			`"$defs":{"line":{"type":"object","properties":{"kind":{"anyOf":[{"type":"string","enum":["x"]},{"type":"null"}]}},"required":["kind"],"additionalProperties":false}}}`,
			`{"z":null,"a":{"kind":null},"n":null}`, `{"z":null,"a":{},"n":null}`},
		{`{"type":"array","items":{"type":"integer"}}`, true, `{"type":"object","properties":{"value":{"type":"array","items":{"type":"integer"}}},"required":["value"],"additionalProperties":false}`,
			`{"value":[12345678901234567890]}`, `[12345678901234567890]`},
		{`{"type":"object","additionalProperties":{"type":"string"}}`, false, `{"type":"object","additionalProperties":{"type":"string"}}`, `{"value":"a"}`, `{"value":"a"}`},
		{`{"type":"object","additionalProperties":{"type":"string"}}`, true, "", `{"value":null}`, `{"value":null}`},
		{`{"properties":{"a":{}}}`, true, "", `{}`, `{}`},
		{`{"type":"array","items":{"$ref":"#"}}`, false, "", `[[]]`, `[[]]`},
	} {
		f := Adapt(json.RawMessage(c.schema), c.strict)
		if string(f.Native) != c.native || (c.native == "") != strings.HasSuffix(f.Suffix, c.schema) {
			t.Errorf("%s, strict %t:\ngot  %s%s\nwant %s", c.schema, c.strict, f.Native, f.Suffix, c.native)
		}
		if got := f.Restore(json.RawMessage(c.answer)); string(got) != c.restored {
			t.Errorf("%s, strict %t: restored %s, want %s", c.schema, c.strict, got, c.restored)
		}
	}
}

func FuzzAdapt(f *testing.F) {
	f.Add(`{"properties":{"a":{"anyOf":[{"$ref":"#"},{"type":"array","items":{"enum":[1]}}]}}}`, `{"a":{"a":null}}`, true)
	f.Fuzz(func(t *testing.T, schema, answer string, strict bool) {
		if !json.Valid([]byte(answer)) {
			return
		}
		form := Adapt(json.RawMessage(schema), strict)
		if (form.Native != nil && !json.Valid(form.Native)) || !json.Valid(form.Restore(json.RawMessage(answer))) {
			t.Errorf("not JSON: %s, or the restored answer", form.Native)
		}
	})
}

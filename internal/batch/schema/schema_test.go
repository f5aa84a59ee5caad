package schema

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct{ schema, good, bad, says string }{
		{`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`, `{"n":12345678901234567890}`, `{"n":"1"}`, "/properties/n"},
		{`{"$schema":"http://json-schema.org/draft-04/schema#","id":"x","type":"number","minimum":1,"exclusiveMinimum":true}`, `2`, `1`, "exclusiveMinimum"},
		{`{"$schema":"http://json-schema.org/draft-06/schema","items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a",1]`, "items"},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"$id":"#/properties/a","$ref":"#/definitions/s","minLength":9}},"definitions":{"s":{"type":"string"}}}`, `{"a":"x"}`, `{"a":1}`, "string"},
		{`{"type":"object","dependencies":{"a":["b"]}}`, `{"a":1,"b":1}`, `{"a":1}`, `"b"`},
		{`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"type":"object","properties":{"kid":{"$recursiveRef":"#"}}}`, `{"kid":{}}`, `{"kid":1}`, "object"},
		{`{"$schema":"https://json-schema.org/draft/2020-12/schema","prefixItems":[{"const":1}],"unevaluatedItems":false}`, `[1]`, `[1,2]`, "unevaluatedItems"},
		{`{"properties":{"definitions":{"type":"string"},"b":{"$ref":"#/properties/definitions"}}}`, `{"b":""}`, `{"b":1}`, "string"},
		{`{"properties":{"total":{"multipleOf":0.01}}}`, `{"total":19.99,"rate":0.125}`, `{"total":19.999}`, "/properties/total: the number is not a multiple of 0.01"},
		{`{"properties":{"on":{"type":"string","format":"date"}}}`, `{"on":"2024-02-29"}`, `{"on":"2023-02-29"}`, `/properties/on: "2023-02-29" is not in the format "date"`},
		{`{"type":"string","pattern":"^[\\u00e0-\\u00ff]$"}`, `"é"`, `"e"`, "pattern"},
		{`{"type":"string","nullable":true}`, `null`, `1`, "string"},
		{`{"type":"string","maxLength":1}`, `"a"`, `"` + strings.Repeat("é", 1e5) + `"`, "more than 1"},
	} {
		s, err := Compile([]byte(c.schema))
		if err != nil {
			t.Errorf("%s: %v", c.schema, err)
			continue
		}
		if err := s.Validate(json.RawMessage(c.good)); err != nil {
			t.Errorf("%s refuses %s: %v", c.schema, c.good, err)
		}
		if err := s.Validate(json.RawMessage(c.bad)); err == nil || !strings.Contains(err.Error(), c.says) || len(err.Error()) > 1000 {
			t.Errorf("%s on %.40s: got %.300v, want %s", c.schema, c.bad, err, c.says)
		}
	}
}

func TestBadSchemas(t *testing.T) {
	for schema, says := range map[string]string{
		"{\n\"type\":\"object\",}":                              "line 2",
		`[]`:                                                    "must be a JSON object",
		`{"name":"string","total":"number"}`:                    "not a schema",
		`{"properties":{"a":{"type":"float"}}}`:                 `#/properties/a: unknown type "float"`,
		`{"properties":{"a":{"required":true}}}`:                `"required" cannot be a JSON bool`,
		`{"pattern":"(?=a)"}`:                                   "look-around",
		`{"$ref":"other.json"}`:                                 "into the schema itself",
		`{"$ref":"#"}`:                                          "leads back",
		`{"$defs":{"a":{"allOf":[{"$ref":"#/$defs/a"}]}}}`:      "leads back",
		`{"$schema":"http://json-schema.org/draft-03/schema#"}`: "unknown $schema",
	} {
		if _, err := Compile([]byte(schema)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %s", schema, err, says)
		}
	}
}

func TestUnwrap(t *testing.T) {
	for reply, want := range map[string]string{
		" {\"a\":1}\n": `{"a":1}`,
		"Here:\r\n```json\r\n{\"a\":\"```\"}\r\n```\r\nDone.": "{\"a\":\"```\"}",
		"```json {\"a\":1}```":                                `{"a":1}`,
		"```\n1\n```\nor\n```\n2\n```":                        "",
		"```json\n{\"a\":1":                                   "",
		`{"a":1} {"a":2}`:                                     "",
		`I would say {"a":1}, but cannot be sure.`:            "",
	} {
		if got, err := Unwrap(reply); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %s, %v", reply, got, err)
		}
	}
}

func FuzzValidate(f *testing.F) {
	f.Add(`{"properties":{"a":{"$ref":"#/definitions/b"}},"definitions":{"b":{"multipleOf":0.1,"format":"date"}}}`, "```\n{\"a\":0.25}\n```")
	f.Add(`{"$id":"a","items":[{"$ref":"#"}],"anyOf":[{"$id":"#x"}]}`, `[[1e400]]`)
	f.Fuzz(func(t *testing.T, source, reply string) {
		answer, err := Unwrap(reply)
		if err == nil && !json.Valid(answer) {
			t.Fatalf("Unwrap gave %q", answer)
		}
		if s, compileErr := Compile([]byte(source)); compileErr == nil && s.Validate(answer) == nil && err != nil {
			t.Fatal("no answer passed as valid")
		}
	})
}

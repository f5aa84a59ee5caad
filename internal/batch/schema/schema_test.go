package schema

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct{ schema, good, bad, says string }{
		{`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`, `{"n":12345678901234567890}`, `{"n":"1"}`, `/n: must be an integer, not "1"`},
		{`{"$schema":"http://json-schema.org/draft-04/schema#","id":"x","type":"number","minimum":1,"exclusiveMinimum":true}`, `2`, `1`, "must be above 1"},
		{`{"$schema":"http://json-schema.org/draft-06/schema","items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a",1]`, "/1: is not allowed"},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"$id":"#/properties/a","$ref":"#/definitions/s","minLength":9}},"definitions":{"s":{"type":"string"}}}`, `{"a":"x"}`, `{"a":1}`, "string"},
		{`{"type":"object","dependencies":{"a":["b"]}}`, `{"a":1,"b":1}`, `{"a":1}`, `/b: is required with "a"`},
		{`{"$schema":"https://json-schema.org/draft/2019-09/schema","$recursiveAnchor":true,"type":"object","properties":{"kid":{"$recursiveRef":"#"}}}`, `{"kid":{}}`, `{"kid":1}`, "object"},
		{`{"$schema":"https://json-schema.org/draft/2020-12/schema","prefixItems":[{"const":1}],"unevaluatedItems":false}`, `[1]`, `[1,2]`, "/1: is not allowed"},
		{`{"properties":{"definitions":{"type":"string"},"b":{"$ref":"#/properties/definitions"}}}`, `{"b":""}`, `{"b":1}`, "string"},
		{`{"properties":{"total":{"multipleOf":0.01}}}`, `{"total":19.99,"rate":0.125}`, `{"total":19.999}`, "/total: must be a multiple of 0.01"},
		{`{"properties":{"on":{"type":"string","format":"date"}}}`, `{"on":"2024-02-29"}`, `{"on":"2023-02-29"}`, `/on: must be in the format "date"`},
		{`{"type":"string","pattern":"^[\\u00e0-\\u00ff]$"}`, `"é"`, `"e"`, "pattern"},
		{`{"type":"string","nullable":true}`, `null`, `1`, "string"},
		{`{"type":"string","maxLength":1}`, `"a"`, `"` + strings.Repeat("é", 1e5) + `"`, "at most 1 characters"},
		{`{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`, "must be at most 9007199254740992"},
		{`{"enum":[340434161094042557]}`, `3404341610940425570e-1`, `340434161094042560`, "must be one of"},
		{`{"type":"integer"}`, `1e999999`, `9007199254740993.5`, "must be an integer"},
		{`{"type":"array","uniqueItems":true}`, `[9007199254740992,9007199254740993]`, `[1,{"a":1},1.0]`, "/2: must not repeat item 0"},
		{`{"anyOf":[{"type":"number"},{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}]}`, `"-12.50"`, `"+."`, "must match the pattern"},
		{`{"anyOf":[{"type":"number"},{"type":"null"}]}`, `null`, `"1"`, "must be a number or null"},
		{`{"pattern":"^(?P<sign>-?)(?!0)\\d+\\Z"}`, `"-10"`, `"01"`, "pattern"},
		{`{"pattern":"^(\\p{Extended_Pictographic}|\\p{Emoji_Component})+$"}`, `"😀"`, `"a"`, "pattern"},
		{`{"patternProperties":{"^(?!x)":{"type":"integer"}}}`, `{"x":"","a/b":1}`, `{"a/b":""}`, "/a~1b: must be an integer"},
		{`{"type":"string","format":"time","pattern":"^\\d\\d:\\d\\d$"}`, `"10:30"`, `"ten"`, "pattern"},
		{`{"items":[{"type":"string"},{"$ref":"#/items/0"}]}`, `["a","b"]`, `["a",1]`, "/1: must be a string"},
		{`{"oneOf":[{"properties":{"kind":{"const":"cat"}}},{"properties":{"kind":{"const":"dog"},"age":{"minimum":0}},"required":["name"]}]}`,
			`{"kind":"cat"}`, `{"kind":"dog","age":-1}`, "/name: is required\n/age: must be at least 0"},
		{`{"not":{"pattern":"^(?=a)(a+)+$"}}`, `"b"`, `"` + strings.Repeat("a", 60) + `!"`, "takes too long"},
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
		`{"properties":{"a":{"required":true}}}`:                `"required" cannot be a JSON boolean`,
		`{"pattern":"(?=a"}`:                                    "pattern",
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

func TestBare(t *testing.T) {
	const inner = `{"type":"object"}`
	for _, wrapped := range []string{inner, `{"name":"x","strict":true,"schema":` + inner + `}`,
		`{"type":"json_schema","json_schema":{"name":"x","schema":` + inner + `}}`, `{"type":"function","function":{"name":"x","parameters":` + inner + `}}`} {
		if got := Bare([]byte(wrapped)); string(got) != inner {
			t.Errorf("%s gives %s", wrapped, got)
		}
	}
	if own := `{"type":"object","schema":{"type":"string"}}`; string(Bare([]byte(own))) != own {
		t.Error("a schema was taken for a wrapper")
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("-0.10e2", "-10")
	f.Add("19.99", "0.01")
	f.Fuzz(func(t *testing.T, a, b string) {
		exact := func(text string) *big.Rat {
			var number json.Number
			if _, power, _ := strings.Cut(strings.ToLower(text), "e"); len(power) > 3 || json.Unmarshal([]byte(text), &number) != nil || string(number) != text || text == "" {
				t.Skip()
			}
			value, _ := new(big.Rat).SetString(text)
			return value
		}
		x, y := exact(a), exact(b)
		if got := compare(json.Number(a), json.Number(b)); got != x.Cmp(y) {
			t.Errorf("%s against %s: %d", a, b, got)
		}
		if y.Sign() > 0 && multiple(json.Number(a), json.Number(b)) != x.Quo(x, y).IsInt() {
			t.Errorf("%s as a multiple of %s", a, b)
		}
	})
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

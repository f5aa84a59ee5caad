package schema

import (
	"encoding/json"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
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
		{`{"items":{"type":"integer"}}`, `[]`, `[0,0,"a",0,0,0,0,0,0,0,"b"]`, "/2: must be an integer, not \"a\"\n/10: must"},
		{`{"properties":{"a":{}},"additionalProperties":false}`, `{"a":1}`, `{"c":1,"b":1}`, "/b: is not allowed\n/c: is not allowed"},
		{`{"additionalProperties":{"propertyNames":{"pattern":"^a"}}}`, `{"x":{"a":1}}`, `{"w":{},"x":{"b":1},"y":{},"z":{}}`, `/x/b: its name must match the pattern ^a, and is "b"`},
		{`{"properties":{"a b%":{"$ref":"#/definitions/x\\ é"}},"$defs":{"x\\ é":{"minimum":1.50}}}`, `{"a b%":2}`, `{"a b%":1}`, "/a b%: must be at least 1.50"},
		{`{"type":["string","string"],"description":5,"examples":"x","minLength":null,"maxLength":18446744073709551616,"anyOf":[],"format":"uri"}`, `"not a uri"`, `1`, "must be a string, not 1"},
		{`{"properties":{"a":{"$id":"same","type":"string"},"b":{"$id":"same"}},"required":["a","a"]}`, `{"a":""}`, `{}`, "/a: is required"},
		{`{"type":"string","format":"date-time"}`, `"2026-03-02 10:30:00"`, `"2026-03-02"`, "date-time"},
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
		"{\n\"type\":\"object\",}":                                "line 2",
		`[]`:                                                      "must be a JSON object",
		`{"name":"string","total":"number"}`:                      "not a schema",
		`{"properties":{"a":{"type":"float"}}}`:                   `#/properties/a: unknown type "float"`,
		`{"properties":{"a":{"required":true}}}`:                  `"required" cannot be a JSON boolean`,
		`{"pattern":"(?=a"}`:                                      "pattern",
		`{"$ref":"other.json"}`:                                   "into the schema itself",
		`{"$ref":"file:///etc/hostname"}`:                         "into the schema itself",
		`{"$ref":"https://json-schema.org/draft/2020-12/schema"}`: "into the schema itself",
		`{"type":"string","type":"number"}`:                       "/type: this key is in its object twice",
		`{"schema":{"type":"string"},"schema":{"type":"number"}}`: "/schema: this key is in its object twice",
		`{"type":"number","multipleOf":0}`:                        "multipleOf must be greater than 0",
		`{"properties":{"a":"string"}}`:                           `#/properties: "a" cannot be a JSON string`,
		`{"maximum":1e99999999}`:                                  "too large",
		`{"$ref":"#"}`:                                            "leads back",
		`{"$defs":{"a":{"allOf":[{"$ref":"#/$defs/a"}]}}}`:        "leads back",
		`{"$schema":"http://json-schema.org/draft-03/schema#"}`:   "unknown $schema",
	} {
		if _, err := Compile(Bare([]byte(schema))); err == nil || !strings.Contains(err.Error(), says) {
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
		suits := func(keyword string) bool {
			return mustCompile(t, `{"type":"number","`+keyword+`":`+b+`}`).Validate(json.RawMessage(a)) == nil
		}
		if suits("minimum") != (x.Cmp(y) >= 0) || suits("maximum") != (x.Cmp(y) <= 0) {
			t.Errorf("%s against %s", a, b)
		}
		if y.Sign() > 0 && suits("multipleOf") != x.Quo(x, y).IsInt() {
			t.Errorf("%s as a multiple of %s", a, b)
		}
	})
}

func mustCompile(t testing.TB, source string) *Schema {
	t.Helper()
	s, err := Compile([]byte(source))
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return s
}

func TestARepeatedKeyIsRefused(t *testing.T) {
	s := mustCompile(t, `{"type":["object","array"]}`)
	for answer, place := range map[string]string{
		`{"total":"many","total":5}`:       "/total",
		`{"total":5,"tot\u0061l":5}`:       "/total",
		`[{"a":[{"b/":1,"c":2,"b\/":3}]}]`: "/0/a/0/b~1",
		`{"\ud800":1,"\ud801":2}`:          "/\ufffd",
		"{\"\xff\":1,\"\xfe\":2}":          "/\ufffd",
	} {
		_, errPlain := Unwrap(answer)
		_, errFenced := Unwrap("```json\n" + answer + "\n```")
		for _, err := range []error{s.Validate(json.RawMessage(answer)), errPlain, errFenced} {
			if !errors.Is(err, jsontree.ErrRepeatedKey) || !strings.HasPrefix(err.Error(), place+": ") {
				t.Errorf("%s: got %v", answer, err)
			}
		}
	}
	if err := s.Validate(json.RawMessage(`[{"a":{"a":1},"A":2},{"a":1}]`)); err != nil {
		t.Error(err)
	}
}

func TestTheWorkOnOneAnswerIsBounded(t *testing.T) {
	const doubling = `"$defs":{"a":{"anyOf":[{"items":{"$ref":"#/$defs/a"},"type":"array"},{"items":{"$ref":"#/$defs/a"},"type":"array"}]}}`
	nested := func(depth int) string { return strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	for schema, answer := range map[string]string{
		`{"$ref":"#/$defs/a",` + doubling + `}`:         nested(40),
		`{"not":{"$ref":"#/$defs/a"},` + doubling + `}`: nested(40),
		`{"items":{"$ref":"#"}}`:                        nested(5000),
		`{"minimum":0}`:                                 "1e-99999999999999999999",
		`{"items":{"type":"integer"}}`:                  "[1e999999,1e999999]",
	} {
		s := mustCompile(t, schema)
		if err := s.Validate(json.RawMessage(answer)); !errors.Is(err, errTooLarge) {
			t.Errorf("%s: got %.200v", schema, err)
		}
		if err := s.Validate(json.RawMessage("[]")); errors.Is(err, errTooLarge) {
			t.Errorf("%s: the next answer got no budget of its own", schema)
		}
	}
}

func BenchmarkValidate(b *testing.B) {
	s := mustCompile(b, `{"type":"object","required":["no","on","total","lines"],"additionalProperties":false,"properties":{
		"no":{"type":"string","pattern":"^[A-Z]-\\d+$"},"on":{"type":"string","format":"date"},"total":{"anyOf":[{"type":"number"},{"type":"null"}]},
		"lines":{"type":"array","items":{"$ref":"#/$defs/line"}}},"$defs":{"line":{"type":"object","required":["what","qty"],"properties":{
		"what":{"type":"string"},"qty":{"type":"integer","minimum":1},"price":{"type":"number"},"unit":{"enum":["kg","m"]}}}}}`)
	const line = `{"what":"Sand, washed","qty":12,"price":19.99,"unit":"kg"}`
	reply := `{"no":"P-1041","on":"2026-03-02","total":79.96,"lines":[` + strings.Repeat(line+",", 9) + line + `]}`
	for b.Loop() {
		answer, _ := Unwrap(reply)
		if err := s.Validate(answer); err != nil {
			b.Fatal(err)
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

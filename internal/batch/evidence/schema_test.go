package evidence_test

import (
	"testing"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

func TestSchemaKeepsTheUsersMeaning(t *testing.T) {
	for _, c := range []struct {
		name, user, valid, invalid string
		native                     bool // both services take the result as a schema, not in words
	}{
		{"no schema", ``, `"text"`, `1`, true},
		{"object", `{"type":"object","properties":{"a":{"type":"number"}},"required":["a"]}`, `{"a":1}`, `{}`, true},
		{"array", `{"type":"array","items":{"$ref":"#/$defs/n"},"$defs":{"n":{"type":"number"}}}`, `[1]`, `["x"]`, true},
		{"single value", `{"enum":["a","b"]}`, `"a"`, `"c"`, true},
		{"draft 7", `{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/n","maximum":0,"definitions":{"n":{"type":"number"}}}`, `1`, `"x"`, true},
		{"recursive", `{"type":"object","properties":{"kid":{"$ref":"#"},"n":{"$ref":"#/$defs/output"}},"$defs":{"output":{"type":"number"}}}`, `{"kid":{"n":1}}`, `{"kid":{"n":"x"}}`, true},
		{"to a property", `{"properties":{"a b%":{"type":"number"},"b":{"$ref":"#/properties/a%20b%25"}}}`, `{"b":1}`, `{"b":"x"}`, false},
		{"by the root's id", `{"$id":"https://example.com/s","properties":{"a":{"type":"number"},"b":{"$ref":"s#/properties/a"}}}`, `{"b":1}`, `{"b":"x"}`, false},
		{"inner resource", `{"properties":{"a":{"$id":"inner","type":"array","items":{"$ref":"#"}}}}`, `{"a":[[]]}`, `{"a":[{}]}`, false},
		{"anchor", `{"$anchor":"top","type":"array","items":{"$ref":"#top"}}`, `[[]]`, `[1]`, false},
		{"data like a reference", `{"const":{"$ref":"#"}}`, `{"$ref":"#"}`, `{}`, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			wrapped, err := evidence.Schema([]byte(c.user))
			if err != nil {
				t.Fatal(err)
			}
			compiled, err := schema.Compile(wrapped)
			if err != nil {
				t.Fatalf("%s: %v", wrapped, err)
			}
			if err := compiled.Validate([]byte(`{"output":` + c.valid + `,"evidence":[{"pointer":"","quote":"q"}]}`)); err != nil {
				t.Errorf("%s refuses %s: %v", wrapped, c.valid, err)
			}
			if compiled.Validate([]byte(`{"output":`+c.invalid+`,"evidence":[]}`)) == nil {
				t.Errorf("%s accepts %s", wrapped, c.invalid)
			}
			for _, strict := range []bool{false, true} {
				if c.native && schema.Adapt(wrapped, strict).Native == nil {
					t.Errorf("strict %v: the service would not take %s", strict, wrapped)
				}
			}
		})
	}
}

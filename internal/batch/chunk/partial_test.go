package chunk_test

import (
	"testing"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

const invoiceSchema = `{"type":"object","required":["number","total","due","lines"],"additionalProperties":false,
	"properties":{"number":{"type":"string"},"total":{"type":"number"},"due":{"type":["string","null"]},
		"kind":{"const":"invoice"},"currency":{"enum":["EUR","GBP"]},"buyer":{"$ref":"#/$defs/party"},
		"tags":{"type":"array","uniqueItems":true,"items":{"type":"string"}},
		"lines":{"type":"array","items":{"type":"object","required":["name"],"properties":{"name":{"type":"string"},"price":{"type":"number"}}}}},
	"$defs":{"party":{"type":"object","required":["name"],"properties":{"name":{"type":"string"}}}}}`

func TestPartialSchema(t *testing.T) {
	for _, c := range []struct {
		name, user     string
		valid, invalid []string
	}{
		{"invoice", invoiceSchema,
			[]string{`{}`, `{"number":null,"kind":null,"currency":null,"buyer":null,"lines":null}`, `{"buyer":{},"lines":[{"name":null,"price":1}]}`},
			[]string{`null`, `{"total":"1"}`, `{"currency":"USD"}`, `{"kind":"memo"}`, `{"buyer":{"name":1}}`, `{"other":1}`}},
		{"list", `{"type":"array","minItems":2,"items":{"type":"number"}}`, []string{`[]`, `null`}, []string{`["a"]`}},
		{"single value", `{"enum":["a"]}`, []string{`"a"`, `null`}, []string{`"b"`}},
		{"properties named like keywords", `{"properties":{"required":{"type":"boolean"},"not":{"type":"string"}}}`, []string{`{"not":null}`}, []string{`{"required":1}`, `{"not":1}`}},
		{"reference into a moved union", `{"properties":{"a":{"oneOf":[{"type":"number"},{"type":"integer"}]},"b":{"$ref":"#/properties/a/oneOf/1"}}}`, []string{`{"a":1,"b":null}`}, []string{`{"b":1.5}`}},
		{"reference into what is removed", `{"not":{"type":"number"},"properties":{"b":{"$ref":"#/not"}}}`, []string{`{"b":1}`}, nil},
		{"condition", `{"properties":{"land":{"type":"string"}},"if":{"properties":{"land":{"const":"US"}}},"then":{"properties":{"zip":{"type":"number"}}}}`, []string{`{"zip":"LS1"}`}, []string{`{"land":1}`}},
		{"nothing but required", `{"required":["a"]}`, []string{`{}`}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			partial, err := chunk.PartialSchema([]byte(c.user))
			if err != nil {
				t.Fatal(err)
			}
			compiled, err := schema.Compile(partial)
			if err != nil {
				t.Fatalf("%s: %v", partial, err)
			}
			for _, answer := range c.valid {
				if err := compiled.Validate([]byte(answer)); err != nil {
					t.Errorf("%s refuses %s: %v", partial, answer, err)
				}
			}
			for _, answer := range c.invalid {
				if compiled.Validate([]byte(answer)) == nil {
					t.Errorf("%s accepts %s", partial, answer)
				}
			}
		})
	}
}

func TestBothServicesTakeAPartialSchemaWithEvidence(t *testing.T) {
	partial, _ := chunk.PartialSchema([]byte(invoiceSchema))
	wrapped, _ := evidence.Schema(partial)
	for _, strict := range []bool{false, true} {
		if schema.Adapt(wrapped, strict).Native == nil {
			t.Errorf("strict %v: the service would not take %s", strict, wrapped)
		}
	}
}

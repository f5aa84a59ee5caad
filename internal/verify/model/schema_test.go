package model

import (
	"strings"
	"testing"
)

func TestSchemaFaults(t *testing.T) {
	nested := func(levels int) string {
		return strings.Repeat(`{"properties":{"a":`, levels) + `{}` + strings.Repeat(`}}`, levels)
	}
	enum := func(values int) string { return `{"enum":[0` + strings.Repeat(",0", values-1) + `]}` }
	for _, c := range []struct {
		protocol     Protocol
		schema, says string
	}{
		{Messages, `{"properties":{"a.b-c_1":{"items":{"properties":{"Invoice No":true}}}}}`, "Property keys"},
		{Messages, nested(11), ""},
		{Responses, `{"properties":{"Invoice No":{"$ref":"#"}}}`, ""},
		{Responses, nested(10), ""},
		{Responses, `{"properties":{"a":{"$ref":"#/$defs/d"}},"$defs":{"d":` + nested(10) + `}}`, "11 levels"},
		{Responses, enum(1000), ""},
		{Responses, `{"anyOf":[` + enum(1000) + `,` + enum(1) + `]}`, "enum values"},
	} {
		got := Request{Protocol: c.protocol, Schema: []byte(c.schema)}.schemaFault()
		if !strings.Contains(got, c.says) || (got == "") != (c.says == "") {
			t.Errorf("%s, %.60s: got %q", c.protocol, c.schema, got)
		}
	}
}

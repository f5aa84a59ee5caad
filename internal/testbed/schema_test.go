package testbed

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestSchemaFaults(t *testing.T) {
	nested := func(levels int) string {
		return strings.Repeat(`{"properties":{"a":`, levels) + `{}` + strings.Repeat(`}}`, levels)
	}
	enum := func(values int) string { return `{"enum":[0` + strings.Repeat(",0", values-1) + `]}` }
	for _, c := range []struct {
		protocol     model.Protocol
		schema, says string
	}{
		{model.Messages, `{"properties":{"a.b-c_1":{"items":{"properties":{"Invoice No":true}}}}}`, "Property keys"},
		{model.Messages, nested(11), ""},
		{model.Responses, `{"properties":{"Invoice No":{"$ref":"#"}}}`, ""},
		{model.Responses, nested(10), ""},
		{model.Responses, `{"properties":{"a":{"$ref":"#/$defs/d"}},"$defs":{"d":` + nested(10) + `}}`, "11 levels"},
		{model.Responses, enum(1000), ""},
		{model.Responses, `{"anyOf":[` + enum(1000) + `,` + enum(1) + `]}`, "enum values"},
	} {
		got := schemaFault(model.Request{Protocol: c.protocol, Schema: []byte(c.schema)})
		if !strings.Contains(got, c.says) || (got == "") != (c.says == "") {
			t.Errorf("%s, %.60s: got %q", c.protocol, c.schema, got)
		}
	}
}

package compare

import (
	"testing"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

func TestAgrees(t *testing.T) {
	for _, c := range []struct {
		known, got string
		want       bool
	}{
		{`79.9`, `7.990e1`, true},
		{`9007199254740993`, `9007199254740992`, false},
		{`"2 March 2026"`, `"2026-03-02"`, true},
		{`"2026-03-02T12:00:00+01:00"`, `"2026-03-02T11:00:00Z"`, true},
		{`"02/03/2026"`, `"2026-03-02"`, false},
		{`"1.2.30"`, `"01.02.30"`, false},
		{`"007"`, `"7"`, false},
		{`"A  B"`, `"A B "`, true},
		{`["O’Brien – “Ｌｔｄ”"]`, `["O'Brien - \"Ltd\""]`, true},
		{`"m²"`, `"m2"`, false},
		{`[1,2,2]`, `[2,1.0,2]`, true},
		{`[1,2,2]`, `[1,1,2]`, false},
		{`[{"n":1},{"n":2}]`, `[{"n":2,"x":0},{"n":1,"x":0}]`, true},
		{`{"a":null}`, `{}`, true},
		{`{"a":null}`, `{"a":0}`, false},
		{`[]`, `[1]`, false},
	} {
		known, _ := jsontree.Parse([]byte(c.known))
		got, _ := jsontree.Parse([]byte(c.got))
		if Agrees(Plain(known), Plain(got)) != c.want {
			t.Errorf("%s and %s: want %v", c.known, c.got, c.want)
		}
	}
}

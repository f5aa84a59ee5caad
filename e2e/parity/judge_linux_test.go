package parity

import (
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	extra := difference{facet: "out", lines: "^extra$", told: "there is more"}
	noted := difference{facet: "out", lines: "^extra$", inPreflight: "noted"}
	for name, c := range map[string]struct {
		supervised, voice, want string
		intended                []difference
	}{
		"the same lines":            {supervised: "b\na"},
		"a lost line":               {supervised: "a", want: "only bare: b"},
		"a repeated line":           {supervised: "a\na\nb", want: "only under agentrun: a"},
		"told":                      {supervised: "a\nb\nextra", voice: "there is more", intended: []difference{extra}},
		"noted in preflight":        {supervised: "a\nb\nextra", intended: []difference{noted}},
		"intended but not told":     {supervised: "a\nb\nextra", intended: []difference{extra}, want: "was not told"},
		"intended but not there":    {supervised: "a\nb", voice: "there is more", intended: []difference{extra}, want: "did not occur"},
		"something said for nought": {supervised: "a\nb", voice: "hello", want: "but agentrun said"},
	} {
		complaints := judge(map[string]string{"out": "a\nb"}, map[string]string{"out": c.supervised}, c.intended, c.voice, func() string { return "noted" })
		if got := strings.Join(complaints, "\n"); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

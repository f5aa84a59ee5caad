package secret

import (
	"net/http"
	"strings"
	"testing"
)

func TestAStandInHasOnlyTheShapeOfItsValue(t *testing.T) {
	for prefix, rest := range map[string]string{"ghp_": strings.Repeat("A", 36), "sk-ant-api03-": strings.Repeat("b", 95), "": "correct horse battery staple"} {
		got := StandIn("NAME", prefix+rest)
		if !strings.HasPrefix(got, prefix) || len(got) != len(prefix+rest) || got != StandIn("NAME", prefix+strings.Repeat("z", len(rest))) || got == StandIn("OTHER", prefix+rest) {
			t.Errorf("%s%s has the stand-in %s", prefix, rest, got)
		}
	}
	if got := StandIn("PIN", "1234"); len(got) != minFilling {
		t.Errorf("a short value has the stand-in %s", got)
	}
}

func FuzzSubstitute(f *testing.F) {
	f.Add("user", "p:ss word")
	f.Fuzz(func(t *testing.T, user, value string) {
		standIn := StandIn("NAME", value)
		if strings.Contains(user, ":") || strings.Contains(user, standIn) {
			t.Skip()
		}
		r := &http.Request{Header: http.Header{"Other": {"Basic " + user}}}
		r.SetBasicAuth(user, standIn)
		found := Substitute(r.Header, standIn, value)
		if gotUser, got, _ := r.BasicAuth(); !found || gotUser != user || got != value {
			t.Errorf("got %q and %q", gotUser, got)
		}
	})
}

func TestASourceThatFailsIsQuotedWithoutItsOutput(t *testing.T) {
	for script, want := range map[string]string{
		"echo hunter2-hunter2; echo bad: hunter2-hunter2 >&2; exit 3": "exit status 3)",
		"echo hunter2-hunter2; echo notes":                            "more than one line",
		"true":                                                        "is empty",
		"yes hunter2 | head -n 99999 | tr -d '\\n'":                   "longer than 16 KiB",
	} {
		source := Source{Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}}
		if _, err := source.Fetch(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestASourceThatBringsNothingNewRests(t *testing.T) {
	h := Hold(Secret{Value: "1", Source: &Source{Argv: []string{"sh", "-c", "echo >> runs; test $(wc -l < runs) -lt 3 && echo 2 || echo 3"}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: t.TempDir()}})
	for i, c := range []struct {
		refused string
		isNew   bool
	}{{"1", true}, {"1", true}, {"2", false}, {"2", false}} {
		if isNew, err := h.Renew(c.refused); err != nil || isNew != c.isNew || h.Current() != "2" {
			t.Errorf("step %d: %v, %v, %s", i, isNew, err, h.Current())
		}
	}
}

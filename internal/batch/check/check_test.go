package check

import (
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/schema"
)

func TestRun(t *testing.T) {
	const answer = `{"net":0.1,"tax":0.2,"total":0.3,"lines":[{"n":3,"price":19.99},{"n":1,"price":0.07}],"big":9007199254740993,"name":"a"}`
	for source, want := range map[string]string{
		".net + .tax == .total":                              "",
		".total - .tax - .net == 0":                          "",
		"([.lines[] | .n * .price] | add) == 60.04":          "",
		"add(.net, .tax) == .total":                          "",
		"(reduce (.net, .tax) as $x (0; . += $x)) == .total": "",
		"def sum: .net + .tax; sum == .total":                "",
		".total / 3 == .net":                                 "",
		".big + 1 == 9007199254740994":                       "",
		`.name + "b" == "ab" and null + 1 == 1`:              "",
		".lines[] | .n > 0":                                  "",
		"env == {}":                                          "",
		".net + .tax == .total + 0.01":                       "fails: the left side is 0.3, and the right is 0.31",
		".big == 9007199254740992":                           "fails",
		".lines[] | .n > 1":                                  "fails",
		".total":                                             "gives 0.3, and not true or false",
		"empty":                                              "gives no result",
		".name + 1 == 2":                                     "cannot be worked out",
		".net / 0 == 1":                                      "cannot be worked out",
	} {
		set, err := Compile([]string{source}, nil)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(Reasons(set.Run([]byte(answer))), "")
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestBadExpressionsAreRefused(t *testing.T) {
	answers, err := schema.Compile([]byte(`{"type":"object","properties":{"total":{}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{
		".total ==": "unexpected", " ": "", "nosuch(1)": "not defined", ".total = 1": "compare with ==", "(.totl + 1) > 0": `no field "totl"`, "input": "input",
	} {
		if _, err := Compile([]string{source}, answers); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

func TestAnEndlessCheckIsStopped(t *testing.T) {
	set, err := Compile([]string{"until(false; .)"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	set[0].maxTime = time.Millisecond
	for range maxOverruns + 2 {
		if got := set.Run([]byte("1")); len(got) != 1 || !got[0].Stopped {
			t.Errorf("got %v", got)
		}
	}
	if tried := set[0].overruns.Load(); tried != maxOverruns {
		t.Errorf("it was tried %d times", tried)
	}
}

package cmdline

import (
	"slices"
	"strings"
	"testing"
)

func TestAFlagLeavesItsClusterAlone(t *testing.T) {
	for _, c := range []struct{ args, drop, want string }{
		{"-pc hi", "--settings", "-pc hi"},
		{"-pc hi", "--print", "-c hi"},
		{"-cp hi", "--print", "-c hi"},
		{"-pr id hi", "--print", "-r id hi"},
		{"-cprid hi", "--print", "-c -rid hi"},
	} {
		got, _ := Parse(strings.Fields(c.args), testGrammar).WithoutFlags(c.drop).Render()
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s without %s is %q", c.args, c.drop, got)
		}
	}
}

// Parsing loses nothing, and taking a flag out leaves the operands as they were.
func FuzzLine(f *testing.F) {
	f.Add("-i\x00a\x00-xc0\x00hi")
	f.Add("-x-c0\x00-y")
	f.Add("-p\x00--allowedTools\x00a\x00b\x00--settings\x00s\x00prompt\x00--\x00-x")
	f.Add("-c=a\x00exec\x00-i\x00a\x00--config=x\x00hi\x00-pcr")
	f.Fuzz(func(t *testing.T, text string) {
		args := strings.Split(text, "\x00")
		l := Parse(args, testGrammar)
		if again, _ := l.Render(); !slices.Equal(again, args) {
			t.Fatalf("%q renders as %q", args, again)
		}
		fewer, _ := l.WithoutFlags("--settings", "--config").Render()
		if got, want := Parse(fewer, testGrammar).Values(""), l.Values(""); !slices.Equal(got, want) {
			t.Fatalf("%q became %q, with the operands %q", args, fewer, got)
		}
	})
}

// testGrammar has a flag of each arity.
func testGrammar(flag string) (string, Arity) {
	switch flag {
	case "-p", "--print":
		return "--print", NoValue
	case "-c":
		return "--continue", NoValue
	case "-s", "--settings", "--config":
		return "--settings", OneValue
	case "-r":
		return "--resume", OptionalValue
	case "-i", "--allowedTools":
		return flag, ManyValues
	}
	return flag, UnknownArity
}

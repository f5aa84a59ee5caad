package toolmatch

import (
	"slices"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	tools := strings.Fields("Bash Monitor Edit NotebookEdit Write Read Agent mcp__my-db__query mcp__my_db__drop mcp__git__push")
	all := strings.Join(tools, " ")
	for _, c := range []struct{ pattern, want, doubt string }{
		{"", all, ""},
		{"*", all, ""},
		{".*", all, ""},
		{"Bash", "Bash Monitor", ""},
		{"^Bash$", "Bash Monitor", ""},
		{"Edit|Write", "Edit Write", ""},
		{"Edit, Write", "Edit Write", ""},
		{"(Edit|Write)", "Edit NotebookEdit Write", ""},
		{"Notebook.*", "NotebookEdit", ""},
		{"^(?!mcp__|Read|Bash|Monitor)", "Edit NotebookEdit Write Agent", ""},
		{"^[A-Z][a-z]{3,3}$", "Bash Monitor Edit Read Agent", ""},
		{"Task", "Agent", ""},
		{"mcp__my-db__*", "mcp__my-db__query mcp__my_db__drop", ""},
		{"^mcp__my-db__", "mcp__my-db__query mcp__my_db__drop", ""},
		{"Read,mcp__git__.*", "Read mcp__git__push", ""},
		{"*_pus[a-z]", "mcp__git__push", ""},
		{"(drop|push)$", "mcp__my_db__drop mcp__git__push", ""},
		{"bash", "", `write "Bash"`},
		{"^bash$", "", `write "Bash"`},
		{"(bash|edit)", "", `write "Bash"`},
		{"Bash(git:*)", "", `write "Bash"`},
		{"Edit|Wrte", "Edit", "for Wrte"},
		{"mcp__git", "", `"mcp__git__.*"`},
		{"(Bash", all, "every tool"},
		{".*bash", "", `write "Bash"`},
		{"Bsah.*", "", `write "Bash"`},
		{"mcp_git_.*", "", "mcp__SERVER__"},
		{"^mcp__git$", "", `"mcp__git__.*"`},
		{"(Edit|write)", "Edit NotebookEdit", `write "Write"`},
	} {
		got := slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !Wants([]string{c.pattern}, tool) })
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q matches %q, want %q", c.pattern, got, c.want)
		}
		doubt, fix := Doubt(c.pattern)
		if (doubt == "") != (c.doubt == "") || !strings.Contains(doubt+fix, c.doubt) {
			t.Errorf("%q: the doubt is %q (%s), want %q", c.pattern, doubt, fix, c.doubt)
		}
	}
}

func TestAHookOnEditsSeesAPatch(t *testing.T) {
	if !Wants([]string{"(Edit|Write)"}, "apply_patch") || Wants([]string{"Read"}, "apply_patch") {
		t.Error("a patch is an edit, and nothing else")
	}
}

func FuzzDoubt(f *testing.F) {
	for _, seed := range []string{"Bash|Edit", "bash, Write", "mcp__.*", "(", "*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		doubt, fix := Doubt(pattern)
		if (doubt == "") != (fix == "") {
			t.Errorf("%q has the doubt %q and the fix %q", pattern, doubt, fix)
		}
		if Wants([]string{pattern}, "Bash") && !Wants([]string{"Read", pattern}, "Bash") {
			t.Errorf("another pattern beside %q takes its match away", pattern)
		}
	})
}

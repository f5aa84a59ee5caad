package startup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExports(t *testing.T) {
	for text, want := range map[string]string{
		"export A=1 B":                                                 "A rc:1",
		"export A=$(touch ran)":                                        "A rc:1",
		"A=1\nB=1\nexport B":                                           "B rc:2",
		"declare -gx A=1; declare B=1":                                 "A rc:1",
		"# export A=1\necho export A=1\nA=1 true":                      "",
		"export A=1\r\nexport B=1\r\n":                                 "A rc:1, B rc:2",
		"f() { export A=1; }; (export B=1)":                            "",
		"export A=1 B=1; unset A":                                      "B rc:1",
		"[ -f ~/d/a.sh ] && . ~/d/a.sh":                                "A a.sh:2",
		`D="$HOME/d"; source "${D}/a.sh"; . ~/rc`:                      "A a.sh:2",
		`for f in ~/d/*.sh; do [ -r "$f" ] && . "$f"; done`:            "A a.sh:2",
		"set -a; . ~/d/plain; set +a; A=1":                             "B plain:1",
		"export A=1\nif (\nexport B=1":                                 "A rc:1, B rc:3",
		"export A=1\ntrue & echo caf\xe9\nexport B=1":                  "A rc:1, B rc:3",
		"export A=1\nreturn <<END":                                     "A rc:1",
		"f() { export A=1; }; f":                                       "A rc:1",
		`export "A=1"; export B="$B"`:                                  "A rc:1",
		`export $(grep -v '^#' ~/d/plain | xargs)`:                     "B plain:1",
		`: ${A:=1}; export A; set -ae; B=1`:                            "A rc:1, B rc:1",
		`builtin source ~/d/a.sh; [ -n "$CI" ] && unset A`:             "A a.sh:2",
		`[[ $- == *i* ]] || export A=1; [[ $- == *i* ]] && export B=1`: "A rc:1",
		`if [ -n "$PS1" ]; then export A=1; else export B=1; fi`:       "B rc:1",
		`. ~/d/zshrc`: "A a.sh:2, B zshrc:3",
		"export A=1\ncase $- in *i*) ;; *) return;; esac\nexport B=1": "A rc:1",
		"[ -z \"$PS1\" ] && return\nexport A=1":                       "",
		"if [[ $- != *i* ]]; then return; fi\nexport A=1":             "",
		"if [[ $- == *i* ]]; then export A=1; fi\nexport B=1":         "B rc:2",
		"[ -n \"$DONE\" ] && return\nexport A=1":                      "A rc:2",
	} {
		home := t.TempDir()
		t.Chdir(home)
		for name, text := range map[string]string{"rc": text, "d/a.sh": "\nexport A=1", "d/plain": "B=1",
			"d/zshrc": "for f in ~/d/*.sh(N); do source $f; done\nsetopt all_export\nB=1"} {
			_ = os.MkdirAll(filepath.Dir(name), 0o700)
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var found []string
		for _, e := range Exports([]string{home + "/rc"}, []string{"HOME=" + home}, []string{"A", "B"}) {
			found = append(found, fmt.Sprintf("%s %s:%d", e.Name, filepath.Base(e.Path), e.Line))
		}
		if got := strings.Join(found, ", "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		if _, err := os.Stat("ran"); err == nil {
			t.Errorf("%q was run", text)
		}
	}
}

func FuzzExports(f *testing.F) {
	f.Add("A=1\nexport A\ncase $- in *i*) ;; *) return;; esac\nexport B=2\n")
	f.Add("f() { f; export \"$1=x\"; }\nf A\nfor n in A B; do export $n=1; done\n")
	f.Add("set -a\nB=${A:-$((1/0))}\nif [[ -o interactive ]]; then\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "profile")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, e := range Exports([]string{path}, []string{"HOME=" + filepath.Dir(path)}, []string{"A", "B"}) {
			isOffTheFile := e.Path == path && (e.Line < 1 || e.Line > 1+strings.Count(text, "\n"))
			if (e.Name != "A" && e.Name != "B") || isOffTheFile {
				t.Errorf("got %+v", e)
			}
		}
	})
}

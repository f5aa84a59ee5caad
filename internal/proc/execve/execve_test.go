package execve

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/diag"
)

func TestMissingLoader(t *testing.T) {
	program, err := os.ReadFile("/bin/sh")
	before, after, dynamic := strings.Cut(string(program), "/ld-")
	if err != nil || !dynamic {
		t.Skip("/bin/sh is no dynamically linked ELF file")
	}
	path := filepath.Join(t.TempDir(), "claude")
	if err := os.WriteFile(path, []byte(before+"/no-"+after), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, failure := (Search{}).Inspect(path); failure == nil || failure.Code != diag.ExitNotFound || !strings.Contains(failure.Message, "loader") {
		t.Errorf("got %+v", failure)
	}
}

func FuzzTrail(f *testing.F) {
	f.Add("2,1,ff:/a:/b", "-p\x00hi")
	f.Fuzz(func(t *testing.T, value, text string) {
		args := strings.Split(text, "\x00")
		_ = ParseTrail(value).Returned(args)
		trail := ParseTrail(strings.TrimPrefix(Trail{}.Extend("/shim", args), TrailVariable+"="))
		if !trail.Returned(slices.Concat([]string{"--added"}, args)) || trail.Returned(args[1:]) || !slices.Equal(trail.Tried, []string{"/shim"}) {
			t.Fatalf("%q gives %+v", args, trail)
		}
	})
}

func FuzzInspect(f *testing.F) {
	f.Add([]byte("#!/usr/bin/env -S node --flag\r\n"))
	f.Add([]byte("\x7fELF\x02\x01" + strings.Repeat("\x03\x00\x00\x00", 60)))
	path := filepath.Join(f.TempDir(), "program")
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(path, text, 0o700); err != nil {
			t.Fatal(err)
		}
		chain, failure := Search{Dir: filepath.Dir(path)}.Inspect(path)
		if len(chain) > maxScripts || (failure != nil && (failure.Fix == "" || failure.Code < diag.ExitNotExecutable)) {
			t.Fatalf("%v, %+v", chain, failure)
		}
	})
}

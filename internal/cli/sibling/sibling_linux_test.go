package sibling_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// Each package that agentrun links is initialised at every launch.
func TestOnlyTheSiblingLinksBatch(t *testing.T) {
	for program, want := range map[string]bool{sibling.Agentrun: false, sibling.Fleet: false, sibling.Batch: true} {
		cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "./cmd/"+program)
		cmd.Dir = testbed.Root()
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(out), "/agentrun/internal/batch") != want {
			t.Errorf("%s links:\n%s", program, out)
		}
	}
}

func TestFindTakesOnlyAProgramOfThisBuild(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for name, c := range map[string]struct{ script, fault string }{
		"same":    {"echo 'same " + version.String() + "'", ""},
		"older":   {"echo 'older 0.0.1 (commit abc)'", "/older is version 0.0.1 (commit abc), but "},
		"broken":  {"exit 3", "/broken, which cannot be run: exit status 3"},
		"missing": {"", "a test needs missing, which is neither beside agentrun nor on PATH"},
	} {
		want := filepath.Join(dir, name)
		if c.script != "" {
			if err := os.WriteFile(want, []byte("#!/bin/sh\n"+c.script), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		path, err := sibling.Find("a test", name)
		if c.fault == "" && path != want {
			t.Errorf("%s: got %q, %v", name, path, err)
		}
		if c.fault != "" && (err == nil || !strings.Contains(err.Error(), c.fault)) {
			t.Errorf("%s: got %q, %v", name, path, err)
		}
	}
}

func expect(t *testing.T, r testbed.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("want exit %d and %q: %v", code, text, r)
		}
	}
}

// installAlone copies a program to a folder that is not on PATH, and returns the copy.
func installAlone(t *testing.T, b *testbed.Bed, name string) string {
	t.Helper()
	path := b.Path("own/" + name)
	if r := b.Run("install", "-D", b.Reachable(testbed.Program(t, name)), path); r.Code != 0 {
		t.Fatal(r)
	}
	return path
}

func TestAMissingOrMismatchedSiblingNamesTheFix(t *testing.T) {
	b := testbed.New(t, testbed.None, nil)
	agentrun := installAlone(t, b, sibling.Agentrun)
	commands := [][]string{
		{agentrun, "batch", "--prompt=p", "--dry-run", b.Write("item.txt", "text")},
		{installAlone(t, b, sibling.Fleet), "status"},
	}
	for _, argv := range commands {
		expect(t, b.Run(argv...), 125, "needs agentrun-batch, which is neither beside agentrun nor on PATH", "hint: "+sibling.Fix)
	}
	expect(t, b.Run(agentrun, "batch", "--help"), 0, "--prompt-file")

	// The script has the real program told that its caller is of another build.
	b.Script("own/"+sibling.Batch, `flag=$1 name=$2 path=$3; shift 4
exec `+b.Reachable(testbed.Program(t, sibling.Batch))+` "$flag" "$name" "$path" '0.0.1 (commit abc)' "$@"`)
	for _, argv := range commands {
		expect(t, b.Run(argv...), 125, argv[0]+" is version 0.0.1 (commit abc), but ", "hint: "+sibling.Fix)
	}
}

func TestTheSiblingTakesOverTheWholeCall(t *testing.T) {
	b := testbed.New(t, testbed.None, nil)
	link := b.Link("another-name", testbed.Agentrun(t))
	b.Write("prompt.txt", "from a descriptor: {{.text}}")
	r := b.Run("sh", "-c", "echo from stdin | "+link+" --timeout 1m batch -j2 --prompt-file /dev/fd/7 --dry-run - 7<prompt.txt")
	expect(t, r, 0, "from a descriptor: from stdin")
	expect(t, b.Run(link, "--args-file", b.Write("args.json", `["x"]`), "batch", "--prompt=p", "prompt.txt"), 125, "a batch takes no --args-file")

	fleet := b.Link(sibling.Fleet, testbed.Program(t, sibling.Batch))
	expect(t, b.Run(fleet, "--version"), 0, "agentrun-fleet "+version.Number)
	expect(t, b.Run(b.Link("fleet", testbed.Program(t, sibling.Fleet)), "submit", "--help"), 0, "agentrun-fleet submit: ")
}

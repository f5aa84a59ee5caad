package compat

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A check holds this tree to one part of a recording, which is a file or a
// folder. It returns a line for each thing that the tree has broken.
type check func(t *testing.T, part string) (breaks []string)

// checks has the check for each part of a release's recording. A part may be a glob.
var checks = map[string]check{
	"commands.txt":             checkCommands,
	"settings.jsonl":           checkSettings,
	"outputs/*.json":           checkOutputs,
	"stored/marker":            checkMarker,
	"stored/trust":             checkTrust,
	"stored/journal":           checkJournal,
	"stored/verify":            checkVerify,
	"stored/session":           checkSession,
	"stored/batch-*":           checkBatch,
	"stored/fleet":             checkFleet,
	"stored/fleet/histories-*": checkReplay,
	"examples/*":               checkExample,
	"stored/kept":              checkKept,
	"stored/chunks":            checkChunks,
	"stored/past-*":            checkPast,
	"stored/ledger":            checkLedger,
}

func TestReleases(t *testing.T) {
	t.Parallel()
	for _, release := range glob(t, "testdata/*") {
		for pattern, check := range checks {
			// An early release lacks the parts that came later.
			parts, err := filepath.Glob(filepath.Join(release, pattern))
			must(t, err)
			for _, part := range parts {
				t.Run(strings.TrimPrefix(part, "testdata/"), func(t *testing.T) {
					t.Parallel()
					for _, broken := range check(t, part) {
						t.Error(broken)
					}
				})
			}
		}
	}
}

// Deleting a check must not be a way to get round it.
func TestEveryRecordedFileHasACheck(t *testing.T) {
	var parts []string
	for pattern := range checks {
		parts = append(parts, glob(t, filepath.Join("testdata/*", pattern))...)
	}
	for name := range readTree(t, "testdata") {
		path := filepath.Join("testdata", name)
		covers := func(part string) bool { return path == part || strings.HasPrefix(path, part+"/") }
		if !slices.ContainsFunc(parts, covers) {
			t.Errorf("no check reads %s", path)
		}
	}
}

// bed is a test bed with agentrun on its PATH.
type bed struct {
	*testbed.Bed
	t *testing.T
}

func newBed(t *testing.T, agent testbed.Agent, script func(model.Request) model.Reply) *bed {
	t.Helper()
	b := &bed{Bed: testbed.New(t, agent, script), t: t}
	b.Link("agentrun", testbed.Agentrun(t))
	return b
}

func plainBed(t *testing.T) *bed {
	t.Helper()
	return newBed(t, testbed.None, nil)
}

// addFleet puts agentrun-fleet on the PATH too.
func (b *bed) addFleet() {
	b.t.Helper()
	b.Link("agentrun-fleet", testbed.Program(b.t, "agentrun-fleet"))
}

// build compiles a program against this tree. The settings are those of `make build`,
// whose compiled packages are then used again.
func build(program, source string) error {
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=urfave_cli_no_docs", "-o", program, source)
	cmd.Dir = testbed.Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// succeed runs a command that must exit 0, and returns its standard output.
func (b *bed) succeed(argv ...string) string {
	b.t.Helper()
	result := b.Run(argv...)
	if result.Code != 0 {
		b.t.Fatalf("%q: %v", argv, result)
	}
	return result.Stdout
}

func (b *bed) start(argv ...string) *testbed.Process {
	b.t.Helper()
	return b.Start(b.Command(argv...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// glob returns the paths that match pattern, of which there must be one at least.
func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// readLines returns the lines of a file, which must not be empty.
func readLines(t *testing.T, path string) []string {
	t.Helper()
	text := strings.TrimSpace(readFile(t, path))
	if text == "" {
		t.Fatalf("%s is empty", path)
	}
	return strings.Split(text, "\n")
}

// readTree returns the text of each file at or below root, by its relative path.
func readTree(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, err := filepath.Rel(root, path)
		files[name] = readFile(t, path)
		return err
	}))
	return files
}

// writeFile writes a file and its folders, with the modes of agentrun's state.
func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return value
}

// decodeAll decodes a stream of JSON values, such as JSON Lines.
func decodeAll[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value T
		err := decoder.Decode(&value)
		if err == io.EOF {
			return values
		}
		if err != nil {
			t.Fatalf("%v in:\n%.2000s", err, text)
		}
		values = append(values, value)
	}
}

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

//go:build record

package compat

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

var (
	releaseName   = flag.String("release", "", "the name of the release's folder in testdata")
	releaseSource = flag.String("source", "", "the folder with the release's source, from which AGENTRUN_TEST_BINARY was built")
)

// recorders each write some parts of a recording into a folder.
var recorders = map[string]func(t *testing.T, folder string){
	"commands":           recordCommands,
	"settings":           recordSettings,
	"outputs":            recordOutputs,
	"marker and journal": recordIncident,
	"trust":              recordTrust,
	"verify":             recordVerify,
	"session":            recordSession,
	"batch":              recordBatches,
	"examples":           recordExamples,
	"kept":               recordKept,
	"chunks":             recordChunks,
	"turns":              recordTurns,
	"folder":             recordFolder,
	"sandbox":            recordSandbox,
	"fleet":              recordFleet,
}

// TestRecord is what `make record-release` runs. It adds to testdata only a
// recording that is complete.
func TestRecord(t *testing.T) {
	if *releaseName == "" || *releaseSource == "" {
		t.Fatal("run this with `make record-release`")
	}
	final := filepath.Join("testdata", *releaseName)
	if _, err := os.Stat(final); err == nil {
		t.Fatalf("%s exists; to record that release anew, remove it first", final)
	}
	version := plainBed(t).succeed("agentrun", "--version")
	if !strings.Contains(version, *releaseName) {
		t.Fatalf("the binary is not of the release %s: %s", *releaseName, version)
	}
	draft := t.TempDir()
	for name, record := range recorders {
		t.Run(name, func(t *testing.T) { record(t, draft) })
	}
	for name, text := range readTree(t, draft) {
		if trace := traceOfMachine(t, name+"\n"+text); trace != "" {
			t.Errorf("%s holds %q, which belongs to this machine", name, trace)
		}
	}
	if !t.Failed() {
		must(t, os.CopyFS(final, os.DirFS(draft)))
	}
}

// traceOfMachine returns a path or the name of this machine, if text has one.
func traceOfMachine(t *testing.T, text string) string {
	host, err := os.Hostname()
	must(t, err)
	traces := []string{`\b` + regexp.QuoteMeta(host) + `\b`}
	for _, folder := range []string{testbed.Root(), *releaseSource, os.TempDir()} {
		traces = append(traces, `\B`+regexp.QuoteMeta(folder)+`/[\w./-]*`)
	}
	return regexp.MustCompile(strings.Join(traces, "|")).FindString(text)
}

func writeLines(t *testing.T, path string, lines []string) {
	writeFile(t, path, strings.Join(lines, "\n")+"\n")
}

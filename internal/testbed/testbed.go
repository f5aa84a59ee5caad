// Package testbed runs the real agents in tests: in private namespaces, with a
// scratch home and made-up keys, against the scripted model.
//
// A package that uses it needs
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
//
// Whatever the machine lacks skips the test with a message, and fails it when CI is set.
package testbed

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds every wait. It is for a loaded machine; no passing test uses it up.
var Patience = patience()

// EmulatedVariable is set where the processor is emulated, and all takes far longer.
const EmulatedVariable = "AGENTRUN_TEST_EMULATED"

func patience() time.Duration {
	if os.Getenv(EmulatedVariable) != "" {
		return 5 * time.Minute
	}
	return time.Minute
}

var (
	// The module is found before any test can change directory.
	moduleRoot     string
	buildDir       string
	errNotIsolated = errors.New("this package's TestMain does not call testbed.Main")
)

// Main runs the tests in private network and pid namespaces, where only loopback
// exists and only their own processes can be seen or signalled, and exits. Where
// the namespaces cannot be made, the tests run without, and Isolated says so.
func Main(m *testing.M) {
	errNotIsolated = isolate()
	moduleRoot = findRoot()
	code := m.Run()
	removeAccounts()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
	os.Exit(code)
}

// Isolated stops the test unless it runs in Main's namespaces.
func Isolated(t testing.TB) {
	t.Helper()
	Long(t)
	if errNotIsolated != nil {
		Missing(t, "no private network and pid namespaces: %v", errNotIsolated)
	}
}

// Long skips a test under -short, which runs only what needs no agent and no built binary.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("not in a short run")
	}
}

// Missing stops a test that the machine lacks something for.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// NeedsRoot skips a test unless root runs it. An ordinary user can install nothing that would help, so that is no failure.
func NeedsRoot(t testing.TB, to string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can " + to)
	}
}

// Root returns the folder that holds go.mod.
func Root() string {
	if moduleRoot != "" {
		return moduleRoot
	}
	return findRoot()
}

func findRoot() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Pin returns the path of the program bin of the entry name in testdata/pins.txt.
func Pin(t testing.TB, name, bin string) string {
	t.Helper()
	Long(t)
	path := filepath.Join(Root(), ".cache", "pins", name, "node_modules", ".bin", bin)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%s is not installed: run scripts/install-pins %s", bin, name)
	}
	return path
}

// Tool returns the path of a program on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on PATH", name)
	}
	return path
}

// Eventually waits until ok is true, and fails the test if it never is. what
// finishes the sentence "timed out waiting for".
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	if !poll(ok) {
		t.Fatalf("timed out waiting for %s", what)
	}
}

func poll(ok func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !ok(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Agentrun returns the path of the agentrun binary, which has the other programs beside it:
// $AGENTRUN_TEST_BINARY, or one that is built on first use. There is no network then, so the
// modules must have been downloaded.
func Agentrun(t testing.TB) string {
	t.Helper()
	Long(t)
	if path := givenBinary(); path != "" {
		return path
	}
	if err := buildPrograms(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(buildDir, "agentrun")
}

// Program returns the path of another of agentrun's programs, such as agentrun-fleet.
func Program(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(filepath.Dir(Agentrun(t)), name)
}

// Reader returns the path of agentrun-read.
func Reader(t testing.TB) string {
	t.Helper()
	return Program(t, "agentrun-read")
}

// ReaderCache returns a value for XDG_CACHE_HOME under which agentrun-read keeps PDFium's
// machine code for all tests. With a folder of its own, each would spend seconds compiling it.
func ReaderCache() string { return filepath.Join(Root(), ".cache", "reader") }

// UseReader lets the bed's batches read documents, with the compiled PDFium of [ReaderCache].
func (b *Bed) UseReader() {
	b.t.Helper()
	b.Link("agentrun-read", Reader(b.t))
	compiled := filepath.Join("agentrun", "pdfium")
	shared := filepath.Join(ReaderCache(), compiled)
	b.check(os.MkdirAll(shared, 0o755))
	b.Symlink(filepath.Join(b.Home, ".cache", compiled), shared)
}

// givenBinary returns the absolute path in $AGENTRUN_TEST_BINARY, or "".
func givenBinary() string {
	path := os.Getenv("AGENTRUN_TEST_BINARY")
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(Root(), path)
}

// commitStamp is the linker flag that gives a binary built here a commit for --version, as make does.
const commitStamp = "-X github.com/agentrun/agentrun/internal/cli/version.commit=test-build"

var buildPrograms = sync.OnceValue(func() (err error) {
	buildDir, err = os.MkdirTemp("", "agentrun-build")
	if err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags", commitStamp, "-tags", "urfave_cli_no_docs", "-o", buildDir, "./cmd/...")
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := output(cmd); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	return os.Chmod(buildDir, 0o755) // some tests run them as another user
})

// NewGit returns the folder of a git that knows reftable.
func NewGit(t testing.TB) string {
	t.Helper()
	for _, git := range []string{filepath.Join(findRoot(), ".cache", "git", "bin", "git"), "git"} {
		if path, _ := exec.LookPath(git); exec.Command(path, "init", "--quiet", "--ref-format=reftable", t.TempDir()).Run() == nil {
			return filepath.Dir(path)
		}
	}
	Missing(t, "no git of version 2.45 or later; `make test` installs one")
	return ""
}

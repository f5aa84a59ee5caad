package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var (
	makeBuildDir = sync.OnceValue(func() (err error) {
		buildDir, err = os.MkdirTemp("", "agentrun-build")
		return err
	})
	buildAgentrun = sync.OnceValues(func() (string, error) { return build("agentrun") })
	buildReader   = sync.OnceValues(func() (string, error) { return build("agentrun-read") })
)

// Agentrun returns the path of the agentrun binary: $AGENTRUN_TEST_BINARY, or
// one that is built on first use. There is no network then, so the modules must
// have been downloaded.
func Agentrun(t testing.TB) string {
	t.Helper()
	Long(t)
	if path := givenBinary(); path != "" {
		return path
	}
	path, err := buildAgentrun()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Reader returns the path of agentrun-read, which lies beside [Agentrun]'s binary, where a batch looks for it.
func Reader(t testing.TB) string {
	t.Helper()
	Long(t)
	if path := givenBinary(); path != "" {
		return filepath.Join(filepath.Dir(path), "agentrun-read")
	}
	path, err := buildReader()
	if err != nil {
		t.Fatal(err)
	}
	return path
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

func build(program string) (string, error) {
	if err := makeBuildDir(); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, program)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags", commitStamp, "-tags", "urfave_cli_no_docs", "-o", path, "./cmd/"+program)
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := output(cmd); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", program, err, out)
	}
	return path, nil
}

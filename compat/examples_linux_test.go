package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

// checkExample compiles a file of a release's Go examples against this tree, and
// runs those of them that state their output.
func checkExample(t *testing.T, file string) []string {
	b := plainBed(t)
	source := b.Write("example_test.go", readFile(t, file))
	program := filepath.Join(b.Bin, "examples")
	compile := exec.Command("go", "test", "-c", "-vet=off", "-trimpath", "-buildvcs=false", "-tags=urfave_cli_no_docs", "-o", program, source)
	compile.Dir = testbed.Root()
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := compile.CombinedOutput(); err != nil {
		return []string{fmt.Sprintf("the examples do not compile: %v\n%s", err, out)}
	}
	result := b.Run(program, "-test.v")
	if result.Code != 0 || !strings.Contains(result.Stdout, "--- PASS: Example") {
		return []string{fmt.Sprintf("the examples do not give their output: %v", result)}
	}
	return nil
}

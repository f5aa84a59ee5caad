// Package manual holds the README and the pages under docs/ to the product.
package manual

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// readPage returns the text of a file, named from the repository's root.
func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testbed.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

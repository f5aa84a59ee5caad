package document_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed"
)

// Each package that agentrun links is initialised at every launch and every hook call.
func TestOnlyTheReaderLinksParsers(t *testing.T) {
	parsers := regexp.MustCompile(`^image(/|$)|/document/parse$|/x/image/|pdfium|wazero|excelize|enmime|imaging|tiff`)
	linkedParsers := func(program string) []string {
		cmd := exec.Command("go", "list", "-buildvcs=false", "-deps", "./cmd/"+program)
		cmd.Dir = testbed.Root()
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return slices.DeleteFunc(strings.Fields(string(out)), func(name string) bool { return !parsers.MatchString(name) })
	}
	if len(linkedParsers(document.Program)) == 0 {
		t.Error("the pattern matches nothing that the reader links")
	}
	if linked := linkedParsers("agentrun"); len(linked) > 0 {
		t.Errorf("agentrun links %v", linked)
	}
	// A batch writes workbooks, with a library that knows the formats of pictures.
	forWorkbooks := regexp.MustCompile(`^image(/|$)|/x/image/|excelize`)
	if linked := slices.DeleteFunc(linkedParsers("agentrun-batch"), forWorkbooks.MatchString); len(linked) > 0 {
		t.Errorf("agentrun-batch links %v", linked)
	}
}

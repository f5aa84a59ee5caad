//go:build record

package compat

import (
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

// recordExamples writes each Go example of the public packages as a program of its own,
// such as examples/launcher.ExampleRun.go.txt.
func recordExamples(t *testing.T, folder string) {
	for name, text := range readTree(t, *releaseSource) {
		if !strings.HasSuffix(name, "_test.go") || strings.Contains(name, "internal/") {
			continue
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, text, parser.ParseComments)
		must(t, err)
		for _, example := range doc.Examples(file) {
			if example.Play == nil {
				t.Fatalf("Example%s in %s does not stand alone", example.Name, name)
			}
			var program strings.Builder
			must(t, format.Node(&program, positions, example.Play))
			if example.Output != "" {
				program.WriteString(outputHeading)
			}
			for line := range strings.Lines(example.Output) {
				program.WriteString("// " + line)
			}
			recorded := filepath.Base(filepath.Dir(name)) + ".Example" + example.Name + ".go.txt"
			writeFile(t, filepath.Join(folder, "examples", recorded), program.String())
		}
	}
}

package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"

	"github.com/agentrun/agentrun/internal/testbed"
)

const module = "github.com/agentrun/agentrun"

// stubSuffix ends the name of a stub: a package's exported declarations as Go
// source, which every later toolchain can read. The stub of launcher/hook is
// api/launcher/hook.go.txt.
const stubSuffix = ".go.txt"

// checkAPI compares each recorded package with this tree's.
func checkAPI(t *testing.T, folder string) (breaks []string) {
	tree := newImporter(t, testbed.Root())
	for name, source := range readTree(t, folder) {
		importPath := path.Join(module, strings.TrimSuffix(name, stubSuffix))
		current, err := tree.Import(importPath)
		if err != nil {
			breaks = append(breaks, fmt.Sprintf("package %s is gone: %v", importPath, err))
			continue
		}
		released, err := loadStub(importPath, source, tree)
		if err != nil {
			breaks = append(breaks, fmt.Sprintf("the released declarations of %s no longer compile: %v", importPath, err))
			continue
		}
		for _, change := range apidiff.Changes(released, current).Changes {
			if !change.Compatible {
				breaks = append(breaks, importPath+": "+change.Message)
			}
		}
		breaks = append(breaks, changedJSONKeys(released, current)...)
	}
	return breaks
}

// newImporter imports packages as the module in dir compiles them.
func newImporter(t *testing.T, dir string) types.Importer {
	exportFiles := map[string]string{}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(importPath string) (io.ReadCloser, error) {
		if exportFiles[importPath] == "" {
			listing := runGo(t, dir, "list", "-e", "-export", "-deps", "-f={{.ImportPath}} {{.Export}}", importPath)
			for line := range strings.Lines(listing) {
				listed, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
				exportFiles[listed] = file
			}
		}
		if exportFiles[importPath] == "" {
			return nil, fmt.Errorf("%s is missing or does not compile", importPath)
		}
		return os.Open(exportFiles[importPath])
	})
}

func loadStub(importPath, source string, imports types.Importer) (*types.Package, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path.Base(importPath)+stubSuffix, source, 0)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: imports, IgnoreFuncBodies: true}
	return config.Check(importPath, files, []*ast.File{file}, nil)
}

// changedJSONKeys compares the fields' tags, which apidiff passes over.
func changedJSONKeys(released, current *types.Package) (breaks []string) {
	currentKeys := jsonKeys(current)
	for field, was := range jsonKeys(released) {
		if now, exists := currentKeys[field]; exists && now != was {
			breaks = append(breaks, fmt.Sprintf("%s: %s: the JSON key changed from %q to %q", released.Path(), field, was, now))
		}
	}
	return breaks
}

// jsonKeys maps Type.Field to its key in JSON, for each exported field of a package's structs.
func jsonKeys(pkg *types.Package) map[string]string {
	keys := map[string]string{}
	for _, name := range pkg.Scope().Names() {
		fields, isStruct := pkg.Scope().Lookup(name).Type().Underlying().(*types.Struct)
		if !isStruct {
			continue
		}
		for i := range fields.NumFields() {
			field := fields.Field(i)
			key, _, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
			if key == "" {
				key = field.Name()
			}
			if field.Exported() {
				keys[name+"."+field.Name()] = key
			}
		}
	}
	return keys
}

package testbed_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/testbed"
)

// layers lists the module's folders from the top down. A package may import those in
// its own folder and in later ones. The longest prefix of its path decides.
var layers = strings.Fields(`cmd internal/batch/batchcli internal/cli internal/batch internal/cli/words internal/verify launcher preflight
	internal/session/monitor internal/ci internal/session/activity internal/history internal/session internal/sandbox internal/guard internal/seccomp
	procwatch/killclass procwatch internal/config launcher/spec launcher/hook internal/agent internal/cli/voice internal/cli/sibling internal/cli/version
	internal/session/hookclient internal/state internal/history/gitrepo internal/proc procwatch/killclass/getopt
	envwhitelist internal/redact launcher/mode internal/environ internal/stream internal/disk internal/diag`)

// source is one file of the product, parsed.
type source struct {
	folder string // from the module's root
	path   string
	*ast.File
}

func productSources(t *testing.T) (sources []source) {
	t.Helper()
	root := os.DirFS(testbed.Root())
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", ".cache", "testdata", "testbed", "e2e", "examples"}, entry.Name()) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(testbed.Root(), name), nil, parser.SkipObjectResolution)
		sources = append(sources, source{path.Dir(name), name, file})
		return err
	})
	if err != nil || len(sources) == 0 {
		t.Fatalf("%d files: %v", len(sources), err)
	}
	return sources
}

func within(folder, top string) bool { return strings.HasPrefix(folder+"/", top+"/") }

func layerOf(t *testing.T, folder string) int {
	t.Helper()
	best := -1
	for i, top := range layers {
		if within(folder, top) && (best < 0 || len(top) > len(layers[best])) {
			best = i
		}
	}
	if best < 0 {
		t.Fatalf("%s has no place among the layers", folder)
	}
	return best
}

func TestImportsPointDown(t *testing.T) {
	for _, s := range productSources(t) {
		for _, spec := range s.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if strings.HasPrefix(imported, "go.temporal.io/") && !within(s.folder, "internal/batch/fleet") {
				t.Errorf("%s imports Temporal", s.path)
			}
			_, folder, ours := strings.Cut(imported, "/agentrun/")
			if ours && folder != "internal/testbed/coverdir" && layerOf(t, folder) < layerOf(t, s.folder) {
				t.Errorf("%s imports %s, which stands above it", s.path, folder)
			}
		}
	}
}

func TestOnlyAnAgentsFolderSpellsItsName(t *testing.T) {
	// Hooks have a protocol that is named after Claude Code, and the scripted model plays both agents' services.
	exempt := []string{"launcher/mode/mode.go", "internal/verify/model"}
	names := regexp.MustCompile(`(?i)` + registry.Names("|"))
	for _, s := range productSources(t) {
		if registry.Named(path.Base(s.folder)) != nil || slices.ContainsFunc(exempt, func(top string) bool { return within(s.path, top) }) {
			continue
		}
		for node := range ast.Preorder(s.File) {
			if text, ok := node.(*ast.BasicLit); ok && names.MatchString(text.Value) && !strings.Contains(text.Value, "/agentrun/internal/") {
				t.Errorf("%s spells an agent's name in %.80s", s.path, text.Value)
			}
		}
	}
}

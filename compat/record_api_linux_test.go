//go:build record

package compat

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

// recordAPI writes the stub of each package that another module can import.
func recordAPI(t *testing.T, folder string) {
	release := newImporter(t, *releaseSource)
	listing := runGo(t, *releaseSource, "list", `-f={{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	for importPath := range strings.FieldsSeq(listing) {
		if isInternal(importPath) {
			continue
		}
		pkg, err := release.Import(importPath)
		must(t, err)
		s := newStub(pkg)
		if s.body.Len() == 0 {
			continue
		}
		source, err := s.source()
		must(t, err)

		// To apidiff, the stub must be the package, but for the fields left out.
		loaded, err := loadStub(importPath, source, release)
		must(t, err)
		for _, change := range apidiff.Changes(loaded, pkg).Changes {
			if !slices.Contains(s.omitted, strings.TrimSuffix(change.Message, ": added")) {
				t.Errorf("the stub of %s is not faithful: %s", importPath, change.Message)
			}
		}
		writeFile(t, filepath.Join(folder, "api", strings.TrimPrefix(importPath, module)+stubSuffix), source)
	}
}

func isInternal(text string) bool { return strings.Contains(text, module+"/internal/") }

// stub is the exported declarations of a package, as source.
type stub struct {
	pkg     *types.Package
	body    strings.Builder
	imports map[string]bool
	// omitted lists, as Type.Field, the fields of internal types, which callers cannot name.
	omitted []string
	// sealing has the unexported methods of the exported interfaces. The stub keeps
	// them by name, since they decide which types implement those interfaces.
	sealing map[string]bool
}

func newStub(pkg *types.Package) *stub {
	s := &stub{pkg: pkg, imports: map[string]bool{}, sealing: map[string]bool{}}
	var exported []types.Object
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			exported = append(exported, object)
			s.noteSealing(object.Type())
		}
	}
	for _, object := range exported {
		s.declare(object)
	}
	return s
}

func (s *stub) noteSealing(typ types.Type) {
	if methods, isInterface := typ.Underlying().(*types.Interface); isInterface {
		for method := range methods.Methods() {
			s.sealing[method.Name()] = !method.Exported()
		}
	}
}

// inventedName matches what the compiler may call a result that has no name.
var inventedName = regexp.MustCompile(`#rv\d+`)

func (s *stub) source() (string, error) {
	head := "package " + s.pkg.Name() + "\n\n"
	for _, importPath := range slices.Sorted(maps.Keys(s.imports)) {
		head += fmt.Sprintf("import %q\n", importPath)
	}
	body := inventedName.ReplaceAllString(s.body.String(), "_")
	source, err := format.Source([]byte(head + body))
	return string(source), err
}

func (s *stub) line(format string, args ...any) { fmt.Fprintf(&s.body, format+"\n", args...) }

// qualify is a types.Qualifier that notes the imports.
func (s *stub) qualify(other *types.Package) string {
	if other == s.pkg {
		return ""
	}
	s.imports[other.Path()] = true
	return other.Name()
}

func (s *stub) spell(typ types.Type) string { return types.TypeString(typ, s.qualify) }

func (s *stub) declare(object types.Object) {
	s.line("")
	switch object := object.(type) {
	case *types.Const:
		typ := s.spell(object.Type())
		if strings.HasPrefix(typ, "untyped ") {
			typ = ""
		}
		s.line("const %s %s = %s", object.Name(), typ, object.Val().ExactString())
	case *types.TypeName:
		if named, isDefined := object.Type().(*types.Named); isDefined {
			s.declareType(named)
			return
		}
		s.line("%s", types.ObjectString(object, s.qualify))
	default:
		s.line("%s", types.ObjectString(object, s.qualify))
	}
}

func (s *stub) declareType(named *types.Named) {
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		s.line("type %s struct {", s.spell(named))
		s.declareFields(named.Obj().Name(), underlying)
		s.line("}")
	case *types.Interface:
		s.line("type %s interface {", s.spell(named))
		for method := range underlying.Methods() {
			s.line("%s", s.spellMethod(method))
		}
		s.line("}")
	default:
		s.line("type %s %s", s.spell(named), s.spell(underlying))
	}
	for method := range named.Methods() {
		if method.Exported() || s.sealing[method.Name()] {
			s.line("func (%s) %s", s.spell(method.Signature().Recv().Type()), s.spellMethod(method))
		}
	}
}

func (s *stub) spellMethod(method *types.Func) string {
	if !method.Exported() {
		return method.Name() + "()"
	}
	return method.Name() + strings.TrimPrefix(s.spell(method.Signature()), "func")
}

func (s *stub) declareFields(typeName string, fields *types.Struct) {
	hiddenAreComparable := true
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if !field.Exported() || isInternal(field.Type().String()) {
			s.omitted = append(s.omitted, typeName+"."+field.Name())
			hiddenAreComparable = hiddenAreComparable && types.Comparable(field.Type())
			continue
		}
		declaration := s.spell(field.Type())
		if !field.Embedded() {
			declaration = field.Name() + " " + declaration
		}
		if tag := fields.Tag(i); tag != "" {
			declaration += " `" + tag + "`"
		}
		s.line("%s", declaration)
	}
	if !hiddenAreComparable {
		s.line("_ func() // stands for hidden fields that cannot be compared")
	}
}

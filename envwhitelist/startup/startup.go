// Package startup finds the variables that a shell's start-up files export. It
// reads the files and never runs them, so it misses what only running would
// show, as with eval.
package startup

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/disk"
)

// Limits on what is read for one shell.
const (
	maxFile  = 1 << 20
	maxFiles = 100
)

// Export is a place where a variable is exported with a value.
type Export struct {
	Name, Path string
	Line       int
}

// Exports returns where files, read in order by a shell that is not interactive
// and has the environment env, export one of names. They may source other files.
func Exports(files, env, names []string) []Export {
	r := &reader{values: map[string]string{}, assigned: map[string]Export{}, exported: map[string]bool{}, functions: map[string]function{}}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		r.values[name] = value
	}
	for _, path := range files {
		r.source(path)
	}
	var exports []Export
	for _, name := range slices.Sorted(maps.Keys(r.assigned)) {
		if r.exported[name] && slices.Contains(names, name) {
			exports = append(exports, r.assigned[name])
		}
	}
	return exports
}

// reader follows a shell through its files. It takes every branch.
type reader struct {
	read      []string // the files so far
	path      string   // the file that is being read
	values    map[string]string
	assigned  map[string]Export
	exported  map[string]bool
	exportAll bool // set -a
	functions map[string]function
	// branches counts the conditions around the statement that is being read.
	branches int
	// lineOffset is added to the line of a statement that was parsed apart from its file.
	lineOffset int
}

// function is a shell function, with the file that declares it.
type function struct {
	body *syntax.Stmt
	path string
	text []byte
}

func (r *reader) source(path string) {
	if !filepath.IsAbs(path) || slices.Contains(r.read, path) || len(r.read) >= maxFiles {
		return
	}
	text, err := disk.ReadLimited(path, maxFile)
	if err != nil {
		return
	}
	r.read = append(r.read, path)
	outer := r.path
	r.path = path
	defer func() { r.path = outer }()

	language := syntax.LangBash
	if name := filepath.Base(path); strings.HasPrefix(name, ".z") || strings.Contains(name, "zsh") {
		language = syntax.LangZsh
	}
	stmts, isWhole := parseUpToFault(text, language)
	var followed uint // the last line
	for _, stmt := range stmts {
		returns := r.follow(stmt, text)
		if returns {
			return
		}
		followed = stmt.End().Line()
	}
	if !isWhole {
		r.followLines(text, followed, language)
	}
}

func parseUpToFault(text []byte, language syntax.LangVariant) (stmts []*syntax.Stmt, isWhole bool) {
	isWhole = true
	// The loop must not be left early: the parser would yield its error all the same, which is a panic.
	for stmt, err := range syntax.NewParser(syntax.Variant(language)).StmtsSeq(bytes.NewReader(text)) {
		isWhole = isWhole && err == nil
		if isWhole {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, isWhole
}

// followLines takes the lines after the first skip one at a time. It is for a file that
// the parser gives up on, which its own shell may well be able to read.
func (r *reader) followLines(text []byte, skip uint, language syntax.LangVariant) {
	r.branches++
	defer func() { r.branches-- }()
	parser := syntax.NewParser(syntax.Variant(language))
	for number, line := range bytes.Split(text, []byte("\n"))[skip:] {
		file, err := parser.Parse(bytes.NewReader(line), "")
		if err != nil {
			continue
		}
		r.lineOffset = int(skip) + number
		for _, stmt := range file.Stmts {
			r.follow(stmt, line)
		}
		r.lineOffset = 0
	}
}

// follow takes in one statement of text, and reports whether the shell leaves the file there.
func (r *reader) follow(stmt *syntax.Stmt, text []byte) (returns bool) {
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && isReturn(call) {
		return true
	}
	if conditionOf(stmt.Cmd) != nil {
		r.branches++
		defer func() { r.branches-- }()
	}
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if condition := conditionOf(node); condition != nil && asksIfInteractive(textOf(condition, text)) {
			// It either returns, or has a branch that only an interactive shell runs.
			returns = returns || holdsReturn(node)
			for _, other := range otherBranch(node, text) {
				r.follow(other, text)
			}
			return false
		}
		switch node := node.(type) {
		case *syntax.FuncDecl:
			if node.Name != nil {
				r.functions[node.Name.Value] = function{node.Body, r.path, text}
			}
			return false
		case *syntax.Subshell, *syntax.CmdSubst:
			return false
		case *syntax.ParamExp:
			if assignsDefault(node) {
				r.set(node.Param.Value, node.Exp.Word, node.Pos())
			}
		case *syntax.DeclClause:
			r.declare(node)
		case *syntax.CallExpr:
			r.call(node)
		case *syntax.ForClause:
			r.loop(node, text)
			return false
		}
		return !returns
	})
	return returns
}

// assignsDefault reports whether an expansion is ${NAME=value} or ${NAME:=value}.
func assignsDefault(param *syntax.ParamExp) bool {
	if param.Exp == nil || param.Param == nil {
		return false
	}
	return param.Exp.Op == syntax.AssignUnset || param.Exp.Op == syntax.AssignUnsetOrNull
}

func textOf(node syntax.Node, text []byte) []byte {
	return text[node.Pos().Offset():node.End().Offset()]
}

// otherBranch returns what a shell that is not interactive runs of a test for that.
func otherBranch(node syntax.Node, text []byte) []*syntax.Stmt {
	negated, _ := regexp.Match(`!|-z `, textOf(conditionOf(node), text))
	switch node := node.(type) {
	case *syntax.BinaryCmd:
		if negated == (node.Op == syntax.AndStmt) {
			return []*syntax.Stmt{node.Y}
		}
	case *syntax.IfClause:
		if negated {
			return node.Then
		}
		if node.Else != nil {
			return node.Else.Then
		}
	}
	return nil
}

// conditionOf returns the part of node that decides whether the rest runs; nil if it has none.
func conditionOf(node syntax.Node) syntax.Node {
	switch node := node.(type) {
	case *syntax.BinaryCmd:
		return node.X
	case *syntax.CaseClause:
		return node.Word
	case *syntax.IfClause:
		if len(node.Cond) > 0 {
			return node.Cond[0]
		}
	}
	return nil
}

func asksIfInteractive(condition []byte) bool {
	matched, _ := regexp.Match(`\$\{?(-|PS1)|-o +interactive`, condition)
	return matched
}

func isReturn(call *syntax.CallExpr) bool {
	return len(call.Args) > 0 && call.Args[0].Lit() == "return"
}

func holdsReturn(node syntax.Node) bool {
	for inner := range syntax.Preorder(node) {
		if call, ok := inner.(*syntax.CallExpr); ok && isReturn(call) {
			return true
		}
	}
	return false
}

func (r *reader) declare(decl *syntax.DeclClause) {
	exports := decl.Variant.Value == "export"
	for _, arg := range decl.Args {
		switch {
		case arg.Name != nil:
			if !arg.Naked {
				r.set(arg.Name.Value, arg.Value, arg.Pos())
			}
			r.exported[arg.Name.Value] = r.exported[arg.Name.Value] || exports
		case strings.HasPrefix(arg.Value.Lit(), "-"):
			option := arg.Value.Lit()
			exports = (exports && option != "-n") || strings.Contains(option, "x")
		case exports:
			r.exportComputed(arg.Value)
		}
	}
}

// exportComputed takes in export "NAME=value", and export $(cat FILE | xargs) with its like.
func (r *reader) exportComputed(word *syntax.Word) {
	pair, err := expand.Literal(r.expansion(), word)
	if name, _, isPair := strings.Cut(pair, "="); err == nil && isPair {
		r.set(name, nil, word.Pos())
		r.exported[name] = true
		return
	}
	before := r.exportAll
	r.exportAll = true
	for node := range syntax.Preorder(word) {
		if inner, ok := node.(*syntax.Word); ok {
			path, _ := expand.Literal(r.expansion(), inner)
			r.source(path)
		}
	}
	r.exportAll = before
}

// set takes in an assignment. NAME="$NAME" brings nothing back.
func (r *reader) set(name string, value *syntax.Word, at syntax.Pos) {
	text, err := expand.Literal(r.expansion(), value)
	r.values[name] = text
	isEmpty := err == nil && text == ""
	if isEmpty && value != nil && mentions(value, name) {
		return
	}
	r.assigned[name] = Export{Name: name, Path: r.path, Line: int(at.Line()) + r.lineOffset}
	r.exported[name] = r.exported[name] || r.exportAll
}

func mentions(word *syntax.Word, name string) bool {
	for node := range syntax.Preorder(word) {
		if param, ok := node.(*syntax.ParamExp); ok && param.Param != nil && param.Param.Value == name {
			return true
		}
	}
	return false
}

func (r *reader) call(call *syntax.CallExpr) {
	words := call.Args
	if len(words) == 0 {
		for _, a := range call.Assigns {
			r.set(a.Name.Value, a.Value, a.Pos())
		}
		return
	}
	if first := words[0].Lit(); len(words) > 1 && (first == "builtin" || first == "command") {
		words = words[1:]
	}
	command := strings.TrimPrefix(words[0].Lit(), `\`)
	if f, declared := r.functions[command]; declared {
		delete(r.functions, command) // one reading shows all, and it may call itself
		outer := r.path
		r.path = f.path
		r.follow(f.body, f.text)
		r.path = outer
		return
	}
	if !slices.Contains([]string{".", "source", "unset", "set", "setopt", "unsetopt"}, command) {
		return
	}
	args, _ := expand.Fields(r.expansion(), words[1:]...)
	switch {
	case len(args) == 0:
	case command == "." || command == "source":
		r.source(args[0])
	case command == "unset" && r.branches == 0:
		for _, name := range args {
			delete(r.assigned, name)
		}
	case command != "unset" && namesAllExport(args):
		r.exportAll = command != "unsetopt" && !strings.HasPrefix(args[0], "+")
	}
}

// namesAllExport reports whether the arguments of set or setopt speak of the option allexport.
func namesAllExport(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		isLetters := len(arg) > 1 && strings.ContainsAny(arg[:1], "-+") && !strings.HasPrefix(arg, "--")
		return (isLetters && strings.Contains(arg, "a")) || strings.EqualFold(strings.ReplaceAll(arg, "_", ""), "allexport")
	})
}

// loop follows `for file in ~/.bashrc.d/*; do . "$file"; done` and its like.
func (r *reader) loop(clause *syntax.ForClause, text []byte) {
	over, ok := clause.Loop.(*syntax.WordIter)
	if !ok {
		return
	}
	items, _ := expand.Fields(r.expansion(), over.Items...)
	for _, item := range items {
		// zsh's qualifiers, as in *.zsh(N), only narrow a glob.
		if pattern, _, qualified := strings.Cut(item, "("); qualified {
			matches, _ := filepath.Glob(pattern)
			items = append(items, matches...)
		}
	}
	for _, item := range items[:min(len(items), maxFiles)] {
		r.values[over.Name.Value] = item
		for _, stmt := range clause.Do {
			r.follow(stmt, text)
		}
	}
}

// expansion expands variables and globs. A command substitution is an error.
func (r *reader) expansion() *expand.Config {
	return &expand.Config{
		Env:      expand.FuncEnviron(func(name string) string { return r.values[name] }),
		ReadDir2: os.ReadDir,
	}
}

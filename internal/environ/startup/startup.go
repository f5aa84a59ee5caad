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
	r := &reader{values: map[string]string{}, assigned: map[string]Export{}, exported: map[string]bool{}}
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
	// A shell runs a file up to its first syntax error, and so do we.
	for stmt, err := range syntax.NewParser(syntax.Variant(language)).StmtsSeq(bytes.NewReader(text)) {
		if err != nil || r.follow(stmt, text) {
			return
		}
	}
}

// follow takes in one statement of text, and reports whether the shell leaves the file there.
func (r *reader) follow(stmt *syntax.Stmt, text []byte) (returns bool) {
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && isReturn(call) {
		return true
	}
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if condition := conditionOf(node); condition != nil && asksIfInteractive(text[condition.Pos().Offset():condition.End().Offset()]) {
			// It either returns, or holds what only an interactive shell runs.
			returns = returns || holdsReturn(node)
			return false
		}
		switch node := node.(type) {
		case *syntax.FuncDecl, *syntax.Subshell, *syntax.CmdSubst:
			return false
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
		if arg.Name == nil {
			option := arg.Value.Lit()
			exports = exports && option != "-n" || strings.HasPrefix(option, "-") && strings.Contains(option, "x")
			continue
		}
		if !arg.Naked {
			r.assign(arg)
		}
		r.exported[arg.Name.Value] = r.exported[arg.Name.Value] || exports
	}
}

func (r *reader) assign(a *syntax.Assign) {
	name := a.Name.Value
	r.values[name], _ = expand.Literal(r.expansion(), a.Value)
	r.assigned[name] = Export{Name: name, Path: r.path, Line: int(a.Pos().Line())}
	r.exported[name] = r.exported[name] || r.exportAll
}

func (r *reader) call(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		for _, a := range call.Assigns {
			r.assign(a)
		}
		return
	}
	command := strings.TrimPrefix(call.Args[0].Lit(), `\`)
	if !slices.Contains([]string{".", "source", "unset", "set", "setopt", "unsetopt"}, command) {
		return
	}
	args, _ := expand.Fields(r.expansion(), call.Args[1:]...)
	switch line := command + " " + strings.Join(args, " "); {
	case len(args) == 0:
	case command == "." || command == "source":
		r.source(args[0])
	case command == "unset":
		for _, name := range args {
			delete(r.assigned, name)
		}
	case line == "set -a" || line == "set -o allexport" || line == "setopt allexport":
		r.exportAll = true
	case line == "set +a" || line == "set +o allexport" || line == "unsetopt allexport":
		r.exportAll = false
	}
}

// loop follows `for file in ~/.bashrc.d/*; do . "$file"; done` and its like.
func (r *reader) loop(clause *syntax.ForClause, text []byte) {
	over, ok := clause.Loop.(*syntax.WordIter)
	if !ok {
		return
	}
	items, _ := expand.Fields(r.expansion(), over.Items...)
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

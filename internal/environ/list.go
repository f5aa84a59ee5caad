// Package environ reads and edits lists of NAME=value pairs.
package environ

import (
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Lookup finds a variable in a list of NAME=value pairs, where the last of a name counts.
func Lookup(env []string, name string) (value string, set bool) {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Get is Lookup for a caller to whom unset and empty are the same.
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// Has reports whether a variable is set.
func Has(env []string, name string) bool {
	_, set := Lookup(env, name)
	return set
}

// Name returns the name in a NAME=value pair.
func Name(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}

// Names returns the name in each pair.
func Names(env []string) []string {
	var names []string
	for _, pair := range env {
		names = append(names, Name(pair))
	}
	return names
}

// Getter returns Get for one list, in the form of os.Getenv.
func Getter(env []string) func(name string) string {
	return func(name string) string { return Get(env, name) }
}

// With returns env with each NAME=value in place of any other of its name.
func With(env []string, pairs ...string) []string {
	env = slices.Clone(env)
	for _, pair := range pairs {
		env = append(Without(env, Name(pair)), pair)
	}
	return env
}

// Without returns env less the variables of these names.
func Without(env []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return slices.Contains(names, Name(pair)) })
}

// Distinct returns the pairs that count, in their order: the last of each name, and no
// entry that is not a pair.
func Distinct(env []string) []string {
	last := make(map[string]int, len(env))
	for i, pair := range env {
		last[Name(pair)] = i
	}
	var distinct []string
	for i, pair := range env {
		if name, _, isPair := strings.Cut(pair, "="); isPair && name != "" && last[name] == i {
			distinct = append(distinct, pair)
		}
	}
	return distinct
}

// MatchesAny reports whether one of the globs matches a variable's name.
func MatchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// IsName reports whether a shell would take the text for a variable's name.
func IsName(text string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return text != "" && strings.ContainsAny(text[:1], letters) && strings.Trim(text, letters+"0123456789") == ""
}

// LookPath finds a program in the absolute folders of a list such as PATH; "" if it is in none.
func LookPath(list, name string) string {
	for _, dir := range filepath.SplitList(list) {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return program
		}
	}
	return ""
}

package environ

import (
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

// With returns env with each NAME=value in place of any other of its name.
func With(env []string, pairs ...string) []string {
	env = slices.Clone(env)
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
		env = append(env, pair)
	}
	return env
}

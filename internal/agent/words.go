package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// VersionAtLeast compares dotted versions; an unknown one is older than any.
func VersionAtLeast(version, least string) bool {
	numbers := func(v string) (parts [3]int) {
		_, _ = fmt.Sscanf(v, "%d.%d.%d", &parts[0], &parts[1], &parts[2])
		return parts
	}
	a, b := numbers(version), numbers(least)
	return slices.Compare(a[:], b[:]) >= 0
}

// InList reports whether name is one of the space-separated words of list.
func InList(list, name string) bool {
	for entry := range strings.FieldsSeq(list) {
		if entry == name {
			return true
		}
	}
	return false
}

// Truthy reports whether a variable's value switches something on.
func Truthy(value string) bool {
	return InList("1 true yes on", strings.ToLower(strings.TrimSpace(value)))
}

// SortedKeys returns a map's keys in order.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

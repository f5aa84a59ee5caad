package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// VersionAtLeast compares dotted versions; an unknown one is older than any.
func VersionAtLeast(version, least string) bool {
	numbers := func(v string) []int {
		parts := make([]int, 3)
		_, _ = fmt.Sscanf(v, "%d.%d.%d", &parts[0], &parts[1], &parts[2])
		return parts
	}
	return slices.Compare(numbers(version), numbers(least)) >= 0
}

// InList reports whether name is one of the space-separated words of list.
func InList(list, name string) bool {
	// The first test is only a quick way to say no.
	return strings.Contains(list, name) && slices.Contains(strings.Fields(list), name)
}

// Truthy reports whether a variable's value switches something on.
func Truthy(value string) bool {
	return InList("1 true yes on", strings.ToLower(strings.TrimSpace(value)))
}

// SortedKeys returns a map's keys in order.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

package schema

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// What OpenAI's service takes in a schema.
const (
	maxLevels     = 10
	maxEnumValues = 1000
	maxProperties = 5000
	// An enum of more than longEnum values may have longEnumBytes of text.
	longEnum      = 250
	longEnumBytes = 15_000
)

// measures has what the services limit in a reduced schema.
type measures struct {
	refs                   Refs
	levels                 map[*jsontree.Value]int // of each schema that has been measured
	enumValues, properties int
	oddKey, bulkyEnum      bool
	longNumber             bool // in an enum
}

// isRejected reports whether the service would refuse a reduced schema, or the agent
// would alter it. strict picks OpenAI's rules over Anthropic's.
func isRejected(native *jsontree.Value, strict bool) bool {
	m := measures{refs: ResolveRefs(native), levels: map[*jsontree.Value]int{}}
	levels := m.add(native)
	for _, definition := range native.Get("$defs").List() {
		m.add(definition)
	}
	if !strict {
		return m.oddKey || m.longNumber
	}
	hasTooMany := m.enumValues > maxEnumValues || m.properties > maxProperties
	return levels > maxLevels || hasTooMany || m.bulkyEnum
}

// add counts what is in a schema, and returns its levels of objects and arrays.
// A definition counts once, and as nothing within itself.
func (m *measures) add(schema *jsontree.Value) (levels int) {
	if levels, seen := m.levels[schema]; seen || schema == nil {
		return levels
	}
	m.levels[schema] = 0
	enum := schema.Get("enum")
	m.enumValues += len(enum.List())
	m.bulkyEnum = m.bulkyEnum || (len(enum.List()) > longEnum && len(enum.JSON()) > longEnumBytes)
	m.longNumber = m.longNumber || enum.HasLongNumber()
	for key, property := range schema.Get("properties").Members() {
		m.properties++
		m.oddKey = m.oddKey || !plainKey(key)
		levels = max(levels, 1+m.add(property))
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if inner := schema.Get(keyword); inner.Is(jsontree.Object) {
			levels = max(levels, 1+m.add(inner))
		}
	}
	for _, branch := range slices.Concat(schema.Get("anyOf").List(), schema.Get("allOf").List()) {
		levels = max(levels, m.add(branch))
	}
	levels = max(levels, m.add(m.refs.target(schema.Get("$ref"))))
	m.levels[schema] = levels
	return levels
}

// plainKey reports whether Anthropic's service takes a property of this name.
func plainKey(key string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return key != "" && len(key) <= 64 && strings.Trim(key, allowed) == ""
}

package driver

import (
	"encoding/json"
	"slices"
	"strings"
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

// census measures a reduced schema against the limits of the services.
type census struct {
	defs                   object
	levels                 map[string]int // of each definition
	enumValues, properties int
	oddKey, bulkyEnum      bool
	longNumber             bool // in an enum
}

// rejected reports whether the service would refuse a reduced schema, or the agent
// would alter it. strict picks OpenAI's rules over Anthropic's.
func rejected(native object, strict bool) bool {
	c := census{defs: objectOf(native.get("$defs")), levels: map[string]int{}}
	levels := c.measure(native)
	for _, def := range c.defs {
		c.definition(def.key)
	}
	if !strict {
		return c.oddKey || c.longNumber
	}
	return levels > maxLevels || c.enumValues > maxEnumValues || c.properties > maxProperties || c.bulkyEnum
}

// measure counts what is in n, and returns its levels of objects and arrays.
func (c *census) measure(n object) (levels int) {
	values := Decode[[]json.RawMessage](n.get("enum"))
	c.enumValues += len(values)
	c.bulkyEnum = c.bulkyEnum || (len(values) > longEnum && len(n.get("enum")) > longEnumBytes)
	c.longNumber = c.longNumber || HasLongNumber(n.get("enum"))
	for _, property := range objectOf(n.get("properties")) {
		c.properties++
		c.oddKey = c.oddKey || !plainKey(property.key)
		levels = max(levels, 1+c.measure(objectOf(property.value)))
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if inner := objectOf(n.get(key)); inner != nil {
			levels = max(levels, 1+c.measure(inner))
		}
	}
	for _, branch := range slices.Concat(Decode[[]json.RawMessage](n.get("anyOf")), Decode[[]json.RawMessage](n.get("allOf"))) {
		levels = max(levels, c.measure(objectOf(branch)))
	}
	if name, ok := defName(Decode[string](n.get("$ref"))); ok {
		levels = max(levels, c.definition(name))
	}
	return levels
}

// definition is measure for a definition, which counts once, and as nothing within itself.
func (c *census) definition(name string) int {
	if _, seen := c.levels[name]; !seen {
		c.levels[name] = 0
		c.levels[name] = c.measure(objectOf(c.defs.get(name)))
	}
	return c.levels[name]
}

// plainKey reports whether Anthropic's service takes a property of this name.
func plainKey(key string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return key != "" && len(key) <= 64 && strings.Trim(key, allowed) == ""
}

// HasLongNumber reports whether JSON has a number of more digits than a float64 is sure to keep.
func HasLongNumber(raw json.RawMessage) bool {
	const safeDigits = 15
	decoder := json.NewDecoder(strings.NewReader(string(raw)))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		number, _ := token.(json.Number)
		mantissa, _, _ := strings.Cut(strings.ToLower(string(number)), "e")
		if len(strings.TrimLeft(strings.ReplaceAll(mantissa, ".", ""), "-0")) > safeDigits {
			return true
		}
	}
}

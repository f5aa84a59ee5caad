package known

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// cell is a text that stands for a number, a date or a boolean. What it means may depend on the rest of the file.
type cell struct {
	value    *jsontree.Value
	where    string
	kind     jsontree.Kind
	wanted   string // for messages
	readings map[evidence.Habit]string
}

// valueOfCell returns the value of a table's cell: a null, an array, an object, or as yet a string.
func valueOfCell(text string, s shape) (*jsontree.Value, error) {
	saysNull := text == "null" && (s.allows("null") || !s.allows("string"))
	if text == "" || saysNull {
		return &jsontree.Value{}, nil
	}
	if s.allows("string") {
		return jsontree.NewString(text), nil
	}
	parsed, err := jsontree.Parse([]byte(text))
	isNested := s.allows("array") || s.isObject()
	hasNoType := !s.allows("number", "integer", "boolean")
	switch {
	case isNested && !parsed.Is(jsontree.Array) && !parsed.Is(jsontree.Object):
		return nil, errors.New(`write a list or an object as JSON, such as ["a","b"]`)
	case err == nil && hasNoType:
		return parsed, nil
	}
	return jsontree.NewString(text), nil
}

func booleanOf(text string) (value, isBoolean bool) {
	word := strings.ToLower(strings.TrimSpace(text))
	if slices.Contains(strings.Fields("true yes y x 1 ok checked ✓ ✔ wahr vrai verdadero ja oui"), word) {
		return true, true
	}
	return false, slices.Contains(strings.Fields("false no n 0 falsch faux falso nein non"), word)
}

// noteCells finds the texts in a value that stand for something else, and learns the file's habits from them.
func (r *reader) noteCells(value *jsontree.Value, s shape, where string) {
	for name, inner := range value.Members() {
		if names := s.names(); names != nil && !slices.Contains(names, name) {
			r.unknown[name] = true
		}
		r.noteCells(inner, s.field(name), where)
	}
	if value.Is(jsontree.Array) {
		for _, inner := range value.Items {
			r.noteCells(inner, s.element(), where)
		}
	}
	if value.Is(jsontree.Number) && s.allows("string") && !s.allows("number", "integer") {
		value.Kind = jsontree.String
	}
	if !value.Is(jsontree.String) {
		return
	}
	c := cell{value: value, where: where}
	switch {
	case s.isDate():
		c.kind = jsontree.String
		c.wanted = "a date such as 2026-03-31"
		c.readings = evidence.DatesOf(value.Text)
	case s.allows("string"):
		return
	case s.allows("number", "integer"):
		c.kind = jsontree.Number
		c.wanted = "a number such as 1234.50"
		c.readings = evidence.NumbersOf(value.Text)
		if exact, _ := jsontree.Parse([]byte(value.Text)); len(c.readings) == 0 && exact.Is(jsontree.Number) {
			c.readings = map[evidence.Habit]string{evidence.AnyHabit: exact.Text}
		}
	case s.allows("boolean"):
		c.kind = jsontree.Boolean
		c.wanted = "true or false"
		if truth, isBoolean := booleanOf(value.Text); isBoolean {
			c.readings = map[evidence.Habit]string{evidence.AnyHabit: fmt.Sprint(truth)}
		}
	default:
		return
	}
	if len(c.readings) == 1 {
		for habit := range c.readings {
			r.habits[habit] = true
		}
	}
	r.unread = append(r.unread, c)
}

// settleCells gives each cell its meaning, now that the habits are known.
func (r *reader) settleCells() error {
	for _, c := range r.unread {
		readings := maps.Clone(c.readings)
		if len(readings) > 1 {
			maps.DeleteFunc(readings, func(habit evidence.Habit, _ string) bool { return !r.habits[habit] })
		}
		// With no sign of a decimal comma, a number is read as a batch writes it.
		if !r.habits[evidence.DecimalComma] && c.kind == jsontree.Number && c.readings[evidence.DecimalPoint] != "" {
			if !strings.Contains(c.value.Text, ",") {
				readings = map[evidence.Habit]string{evidence.DecimalPoint: c.readings[evidence.DecimalPoint]}
			}
		}
		if len(c.readings) == 0 {
			return fmt.Errorf("%s: %.100q is not %s", c.where, c.value.Text, c.wanted)
		}
		if len(readings) != 1 {
			return fmt.Errorf("%s: %.100q could be %s; write it as %s", c.where, c.value.Text,
				strings.Join(slices.Sorted(maps.Values(c.readings)), " or "), c.wanted)
		}
		for _, text := range readings {
			*c.value = jsontree.Value{Kind: c.kind, Text: text}
		}
	}
	return nil
}

package input

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
)

// fillRecord completes a record's item.
func (s *Source) fillRecord(item Item, fields object) (Item, error) {
	item.record = s.records.content(fields)
	used := s.usedOf(fields)
	main := s.mainField(fields)
	item.text, _ = fields[main].(string)
	// The function outlives the item if that is cut into chunks, so it does not hold the long text.
	others := maps.Clone(fields)
	id := item.ID
	where := item.Where
	if main != "" {
		others[main] = ""
	}
	item.render = func(text string) (string, error) {
		changed := maps.Clone(others)
		if main != "" {
			changed[main] = text
		}
		return s.renderRecord(id, where, changed)
	}
	if s.config.NeedsText || s.config.Chunk > 0 {
		item.otherFields = printed(s.usedOf(others))
	}
	item, err := s.withPrompt(item)
	if err == nil && len(used) > 0 && empty(used) {
		item.Prompt = ""
		item.Identity = ""
		item.Fault = unusable("empty in every field that the prompt uses")
	}
	return item, err
}

// sendsWhole reports whether the prompt has all of a record, and not just the fields that it names.
func (s *Source) sendsWhole(fields object) bool {
	_, hasText := fields["text"]
	textMeansRecord := s.prompt.names("text") && !hasText
	return s.prompt.appends || s.prompt.whole || textMeansRecord
}

// usedOf returns the values of a record that the prompt has.
func (s *Source) usedOf(fields object) (used list) {
	if s.sendsWhole(fields) {
		rest := s.records.content(fields)
		if len(rest) == 0 { // a list of names, say, that are their own ids
			rest = fields
		}
		used = append(used, rest)
	}
	for _, path := range s.prompt.paths {
		if path[0] != "id" {
			used = append(used, fields.at(path))
		}
	}
	return used
}

// mainField returns the name of the longest text among the fields that the prompt has, or "".
// It is the one that --chunk cuts, and the one in which the offsets of evidence start.
func (s *Source) mainField(fields object) (main string) {
	longest := 0
	for name, value := range fields {
		text, _ := value.(string)
		isUsed := s.sendsWhole(fields) || s.prompt.names(name)
		isBetter := cmp.Or(len(text)-longest, strings.Compare(main, name)) > 0
		if isUsed && isBetter && name != "id" {
			main = name
			longest = len(text)
		}
	}
	return main
}

// printed returns values as the prompt shows them, each on a line.
func printed(values list) string {
	var lines []string
	for _, value := range values {
		if !empty(value) {
			lines = append(lines, fmt.Sprint(value))
		}
	}
	return strings.Join(lines, "\n")
}

// renderRecord returns the prompt of a record with these fields, to which it may add.
func (s *Source) renderRecord(id, where string, fields object) (string, error) {
	var whole string
	text, hasText := fields["text"]
	switch {
	case !s.sendsWhole(fields):
	case hasText && len(s.records.content(fields)) <= 1:
		whole = fmt.Sprint(text)
	default:
		whole = fields.String()
	}
	if s.prompt.names("text") && !hasText {
		fields["text"] = whole
	}
	if _, ok := fields["id"]; !ok && s.prompt.names("id") {
		fields["id"] = id
	}
	return s.prompt.fill(where, fields, whole)
}

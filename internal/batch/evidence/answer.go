package evidence

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// Answer is a reply taken apart.
type Answer struct {
	// Output is the answer under the user's schema, exactly as the model wrote it.
	Output json.RawMessage
	// Quotes has the quote of each value that got one, by its JSON pointer within Output.
	Quotes map[string]string
}

// Split takes apart a reply under the result of [Schema]. Of several quotes for a
// value it keeps the first. It drops blank quotes, and those for values that need
// none or do not exist. Its error is worded for the model.
func Split(reply json.RawMessage) (Answer, error) {
	var wrapper struct {
		Output   json.RawMessage
		Evidence []struct{ Pointer, Quote string }
	}
	if json.Unmarshal(reply, &wrapper) != nil || wrapper.Output == nil {
		return Answer{}, errors.New(`the answer must be an object with "output" and "evidence", a list of objects with "pointer" and "quote"`)
	}
	output, err := jsontree.Parse(wrapper.Output)
	if err != nil {
		return Answer{}, err
	}
	needsQuote := map[string]bool{}
	for pointer, value := range output.All() {
		needsQuote[pointer] = value.Stated()
	}
	answer := Answer{Output: wrapper.Output, Quotes: map[string]string{}}
	for _, given := range wrapper.Evidence {
		pointer, known := meantPointer(given.Pointer, needsQuote)
		if known && answer.Quotes[pointer] == "" && strings.TrimSpace(given.Quote) != "" {
			answer.Quotes[pointer] = given.Quote
		}
	}
	return answer, nil
}

// meantPointer returns the pointer among valid that the model meant. It forgives
// slips that are not worth a retry: "total", "#/total" or "/output/total" for "/total".
func meantPointer(given string, valid map[string]bool) (pointer string, known bool) {
	rooted := "/" + strings.TrimLeft(given, "#/")
	for _, pointer := range []string{given, rooted, strings.TrimPrefix(rooted, "/output"), strings.TrimSuffix(rooted, "/")} {
		if valid[pointer] {
			return pointer, true
		}
	}
	return "", false
}

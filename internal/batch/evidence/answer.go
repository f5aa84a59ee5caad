package evidence

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Answer is a reply taken apart.
type Answer struct {
	// Output is the answer under the user's schema, exactly as the model wrote it.
	Output json.RawMessage
	// Quotes has the quote of each value that got one, by its JSON pointer within Output.
	Quotes map[string]string
	// Derived has the pointers of the values that the model says it has worked out or reworded.
	Derived map[string]bool
}

// Split takes apart a reply under the result of [Schema]. Of several quotes for a
// value it keeps the first. It drops blank quotes, and those for values that need
// none or do not exist. Its error is worded for the model.
func Split(reply json.RawMessage) (Answer, error) {
	var wrapper struct {
		Output   json.RawMessage
		Evidence []struct {
			Pointer, Quote string
			Derived        bool
		}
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
	answer := Answer{Output: wrapper.Output, Quotes: map[string]string{}, Derived: map[string]bool{}}
	for _, given := range wrapper.Evidence {
		pointer, known := meantPointer(given.Pointer, needsQuote)
		if known && answer.Quotes[pointer] == "" && strings.TrimSpace(given.Quote) != "" {
			answer.Quotes[pointer] = given.Quote
			answer.Derived[pointer] = given.Derived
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

// Instruction tells the model how to answer under the result of [Schema]. It is
// the same for every item, and goes with the user's own instructions.
const Instruction = `Put your answer in "output". In "evidence", give one entry for each string, number and boolean in "output", however deeply it is nested. Nulls and empty strings need none.
- "pointer" is the value's JSON pointer within "output", such as /total or /lines/0/price. Array indexes start at 0. If "output" is itself a single value, its pointer is the empty string.
- "quote" is the passage of the document on which the value rests, copied character for character: one unbroken passage, in the document's own language and spelling, with nothing corrected, reformatted or left out. Keep it short, but include enough of the neighbouring words to tell it from similar passages.
- "derived" is true only if the quote does not state the value, because you calculated, classified, translated or summarised it. Writing a number or a date in another form is not that.
Each quote is looked up in the document, and each value is compared with its quote. An answer with a quote that is not there, or that says something else, is rejected. Never invent a quote.`

// wrapperSchema is the schema of a reply, with a place for the user's. The quotes are a
// list because OpenAI's service takes no object whose keys are free.
const wrapperSchema = `{
	"type": "object",
	"properties": {
		"output": {"type": "string"},
		"evidence": {
			"type": "array",
			"items": {
				"type": "object",
				"properties": {
					"pointer": {"type": "string", "description": "JSON pointer of a value within output, such as /lines/0/price"},
					"quote": {"type": "string", "description": "The passage on which the value rests, copied exactly from the document"},
					"derived": {"type": "boolean", "description": "True if the value is worked out or reworded, and not stated in the quote"}
				},
				"required": ["pointer", "quote"],
				"additionalProperties": false
			}
		}
	},
	"required": ["output", "evidence"],
	"additionalProperties": false
}`

// Schema returns the schema of a reply that has an answer under the user's schema
// in "output", and its quotes in "evidence". With no user's schema the answer is a string.
func Schema(user json.RawMessage) (json.RawMessage, error) {
	return schema.Embed(wrapperSchema, "/properties", "output", user)
}

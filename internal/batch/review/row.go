package review

import (
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// summary is a row's line in the table. The page parses all summaries as it opens.
type summary struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Gist   string `json:"gist"` // the start of the error, or of the values
	// Quotes counts the row's quotes, of which some were found and some are known to be missing.
	Quotes  int `json:"quotes"`
	Found   int `json:"found"`
	Missing int `json:"missing"`
}

// detail is the rest of a row, which the page parses only when the row is chosen.
type detail struct {
	Error    string    `json:"error,omitempty"`
	Values   []value   `json:"values,omitempty"`
	Source   excerpt   `json:"source"`
	Pictures []Picture `json:"pictures,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
}

// value is one single value of an output. It is text, since JavaScript would round a number.
type value struct {
	Pointer  string          `json:"pointer"`
	Text     string          `json:"text"`
	Blank    bool            `json:"blank,omitempty"` // Text is null, or an empty string, array or object
	Evidence *evidence.Entry `json:"evidence,omitempty"`
}

// gistLength is the most characters in a summary's gist.
const gistLength = 160

func summaryOf(row Row, values []value) summary {
	gist := row.Error
	if gist == "" {
		var texts []string
		for _, v := range values[:min(len(values), gistLength)] {
			if !v.Blank {
				texts = append(texts, v.Text)
			}
		}
		gist = strings.Join(texts, " · ")
	}
	s := summary{ID: row.ID, Status: row.Status, Gist: fmt.Sprintf("%.*s", gistLength, gist), Quotes: len(row.Evidence)}
	for _, entry := range row.Evidence {
		if entry.Missing() {
			s.Missing++
		} else if entry.Found != nil {
			s.Found++
		}
	}
	return s
}

func valuesOf(row Row) []value {
	output, err := jsontree.ParseStored(row.Output)
	if err != nil || output.Kind == jsontree.Null {
		return nil // a failed row has no output
	}
	var values []value
	for pointer, item := range output.All() {
		if len(item.Items) > 0 {
			continue
		}
		shown := value{Pointer: pointer, Text: item.Text}
		if !item.Stated() {
			shown.Text = string(item.JSON())
			shown.Blank = true
		}
		if entry, ok := row.Evidence[pointer]; ok {
			shown.Evidence = &entry
		}
		values = append(values, shown)
	}
	return values
}

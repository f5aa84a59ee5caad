package chunk_test

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/evidence"
)

func TestAHeaderIsFoundWhateverStandsBetweenTheRows(t *testing.T) {
	const header, row = "Date | Paid out | Paid in", "03 May |  | 250.00"
	for _, between := range []string{"\n", "\n\n", "\n+------+----+\n", "\nWeek 1\n"} {
		text := "Name | Town\n\nA statement.\n\n" + header + strings.Repeat(between+row, 30)
		chunks := chunk.Text(evidence.Source{Text: text}, 300)
		if got := chunk.FindTables(text).HeaderFor(chunks[len(chunks)-1]); got != header {
			t.Errorf("with %q between the rows, the last chunk has the header %q", between, got)
		}
	}
}

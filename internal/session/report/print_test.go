package report

import (
	"slices"
	"strings"
	"testing"
)

func TestManyNotesDoNotFillTheScreen(t *testing.T) {
	var out strings.Builder
	r := Report{Notes: slices.Repeat([]string{"a branch moved"}, mostRows+3)}
	if err := r.Print(&out); err != nil {
		t.Fatal(err)
	}
	if strings.Count(out.String(), "note: ") != mostRows || !strings.Contains(out.String(), "and 3 more notes") {
		t.Error(out.String())
	}
}

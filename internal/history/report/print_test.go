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

func TestAMissingTranscriptIsSaidToBe(t *testing.T) {
	folder := t.TempDir()
	for path, remark := range map[string]string{folder: "", folder + "/none": " (removed, or never written)"} {
		var out strings.Builder
		if err := (Report{Transcript: path}).Print(&out); err != nil || !strings.HasSuffix(out.String(), path+remark+"\n") {
			t.Error(err, out.String())
		}
	}
}

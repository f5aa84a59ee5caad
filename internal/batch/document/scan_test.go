package document

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func TestNoiseGivesNoShortWords(t *testing.T) {
	paper := samples.Picture(300, 50, "")
	for confidence, want := range map[int]string{90: "5 317.25", 30: "\ufffd 317.25"} {
		table := fmt.Sprintf("5\t\t\t\t\t\t0\t0\t9\t9\t%d\t5\n5\t\t\t\t\t\t20\t0\t50\t9\t%[1]d\t317.25\n", confidence)
		if got := strings.TrimSpace(scanOf(table, paper).Blocks); got != want {
			t.Errorf("with the confidence %d: %q", confidence, got)
		}
	}
}

func TestRulesAreErasedAndLettersStay(t *testing.T) {
	plain := samples.Printed(samples.Print{Text: "Total 1,284.50"})
	if withoutRules(plain) != nil {
		t.Error("letters are taken for rules")
	}
	ruled := samples.Printed(samples.Print{Text: "Total 1,284.50", Strokes: []samples.Stroke{{From: 1, To: 1}}})
	draw.Draw(ruled, image.Rect(20, 10, 23, 110), image.Black, image.Point{}, draw.Src)
	if cleared := withoutRules(ruled); cleared == nil || !bytes.Equal(cleared.Pix, plain.Pix) {
		t.Error("the page without its rules is not the one that never had any")
	}
}

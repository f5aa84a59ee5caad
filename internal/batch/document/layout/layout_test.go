package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document/layout"
)

func TestProseIsReadByColumnsAndATableByRows(t *testing.T) {
	for right, want := range map[string]string{"and the right column says %d": "left column says 5\n\nand the right", "%d.00": "left column says 0  "} {
		var words []layout.Word
		for n := range 6 {
			top := float64(12 * n)
			words = append(words,
				layout.Word{Text: fmt.Sprintf(right, n), Left: 300, Right: 450, Top: top, Bottom: top + 10},
				layout.Word{Text: fmt.Sprint("here the left column says ", n), Right: 150, Top: top, Bottom: top + 10})
		}
		if got := layout.Text(words); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

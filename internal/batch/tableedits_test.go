package batch

import (
	"testing"

	"github.com/agentrun/agentrun/internal/batch/results"
)

func TestWhatASpreadsheetDoesIsNoEdit(t *testing.T) {
	row := results.Row{Output: []byte(`{"zip":"007","account":"1234567890123456","on":"2026-03-02","note":"","tax":null,"n":12}`)}
	for line, want := range map[string]string{
		`{"zip":"7","account":"1.23457E+15","on":"3/2/2026","note":null,"tax":{"rate":null},"lines":[],"n":12.0}`: `{}`,
		`{"account":"1234567890123460"}`:                                       `{}`,
		`{"zip":"0007","account":"1234567890123457","on":"3/4/2026","n":null}`: `{"zip":"0007","account":"1234567890123457","on":"3/4/2026","n":null}`,
	} {
		if got := differingCells(treeOf([]byte(line)), row); string(got.JSON()) != want {
			t.Errorf("%s gives the edits %s", line, got.JSON())
		}
	}
}

func TestAnIdIsFoundAsASpreadsheetSavesIt(t *testing.T) {
	b := newBatch(Options{})
	for i, id := range []string{"0007", "000", "08", "008", "09", "9", "in/a.txt", "0x"} {
		b.items = append(b.items, item{id: id})
		b.indexes[id] = i
	}
	idOf := b.idFinder()
	for written, want := range map[string]string{"7": "0007", "0": "000", "8": "", "9": "9", `.\in\a.txt`: "in/a.txt", "x": ""} {
		if id, _ := idOf(written); id != want {
			t.Errorf("%s is taken for %q, want %q", written, id, want)
		}
	}
}

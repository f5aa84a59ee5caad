package input

import (
	"strings"
	"testing"
)

func TestARowOfUnits(t *testing.T) {
	for rows, want := range map[string]bool{
		",degC,L/min\nA,1,2":       true,
		",USD m,in percent\nA,1,2": true,
		"#,text,kg\n1,a,2":         true,
		",千円\nA,1000円":             true,
		",n/a,pending\nA,1,2":      false,
		"B,low,high\nA,1,2":        false,
		"low,high\n1,2":            false,
		",low,3\nA,1,2":            false,
	} {
		first, next, _ := strings.Cut(rows, "\n")
		if got := isUnits(strings.Split(first, ","), strings.Split(next, ",")); got != want {
			t.Errorf("%q: %t", rows, got)
		}
	}
}

func TestARowOfTotals(t *testing.T) {
	for rows, want := range map[string]bool{
		"A,UK,10 B,DE,20 Total,2\u00a0customers,30": true,
		"A,10 B,20 Totals\u00a0(2\u00a0rows),30":    true,
		"A,1:30 B,2:45 Total,4:15":                  true,
		"A,10kr B,20kr Totalt,30kr":                 true,
		"A,10.4 B,20.4 C,5.4 Total,36.3":            true,
		"A,10 B,20 Total,=SUM(B2:B3)":               true,
		"A,1000円 B,2000円 合\u3000計,3000円":            true,
		"A,10,40% B,15,60% All,25,100%":             true,
		"Shell,10 BP,20 Total,35":                   false,
		"Shell,UK,10 BP,UK,20 Total,France,30":      false,
		"A,10,1 B,20,1 All,30,7":                    false,
		"A,10 B,20 C,30":                            false,
	} {
		lines := strings.Split(rows, " ")
		var sums columnSums
		for _, line := range lines[:len(lines)-1] {
			sums.add(strings.Split(line, ","))
		}
		if got := sums.areIn(strings.Split(lines[len(lines)-1], ",")); got != want {
			t.Errorf("%q: %t", rows, got)
		}
	}
}

package history

import (
	"fmt"
	"slices"
	"strings"
)

// Denial counts the tool calls that one party has denied.
type Denial struct {
	By    string `json:"by"`
	Count int    `json:"count"`
}

// Denials are a session's, the most frequent first.
type Denials []Denial

// With returns them with one more, and leaves them as they are.
func (ds Denials) With(by string) Denials {
	ds = slices.Clone(ds)
	at := slices.IndexFunc(ds, func(d Denial) bool { return d.By == by })
	if at < 0 {
		return append(ds, Denial{By: by, Count: 1})
	}
	ds[at].Count++
	slices.SortStableFunc(ds, func(a, b Denial) int { return b.Count - a.Count })
	return ds
}

// String says how many calls were denied, and by whom.
func (ds Denials) String() string {
	var total int
	var parts []string
	for _, d := range ds {
		total += d.Count
		parts = append(parts, fmt.Sprint(d.Count, " by ", d.By))
	}
	switch {
	case total == 1:
		return "1 tool call was denied by " + ds[0].By
	case len(ds) == 1:
		return fmt.Sprint(total, " tool calls were denied by ", ds[0].By)
	}
	return fmt.Sprint(total, " tool calls were denied: ", strings.Join(parts, ", "))
}

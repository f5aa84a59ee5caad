package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// MaxReport is about the most bytes in the error of Validate. Faults past it are counted.
const MaxReport = 16 << 10

// fault is one way in which an answer is invalid.
type fault struct {
	place string // a JSON pointer into the answer
	text  string
	// wanted is set if the value is of the wrong type or is not the one constant
	// allowed, by which a union tells that this branch was not meant.
	wanted string
}

func (f fault) String() string {
	return fmt.Sprintf("%.300s: %s", cmp.Or(f.place, "the answer"), f.text)
}

func report(faults []fault) error {
	if len(faults) == 0 {
		return nil
	}
	var lines []string
	seen := map[fault]bool{}
	size := 0
	for i, f := range faults {
		if size > MaxReport {
			lines = append(lines, fmt.Sprintf("and %d more faults", len(faults)-i))
			break
		}
		if !seen[f] {
			seen[f] = true
			lines = append(lines, f.String())
			size += len(f.String())
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}

// brief returns the start of a value's JSON.
func brief(value any) string {
	const most = 300
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // decoded JSON always encodes
	text := strings.TrimSpace(out.String())
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + " ..."
	}
	return text
}

// nearest explains why the value at place suits no branch of a union: by the faults
// of the branch that it comes nearest to, or else by what the branches want.
func nearest(branches [][]fault, place string) []fault {
	var best []fault
	var wanted []string
	bestMismatches := 0
	for _, faults := range branches {
		if faults[0].place == place && faults[0].wanted != "" {
			wanted = append(wanted, faults[0].wanted)
			continue
		}
		mismatches := 0
		for _, f := range faults {
			if f.wanted != "" {
				mismatches++
			}
		}
		if best == nil || cmp.Or(mismatches-bestMismatches, len(faults)-len(best)) < 0 {
			best = faults
			bestMismatches = mismatches
		}
	}
	if best != nil {
		return best
	}
	all := fmt.Sprintf("%.600s", strings.Join(wanted, " or "))
	return []fault{{place, "must be " + all, all}}
}

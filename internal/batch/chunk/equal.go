package chunk

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// canonical is the same for values that say the same: however numbers are spelled,
// keys are ordered, or white space runs in strings, and with null the same as absent.
func canonical(value *jsontree.Value) string {
	var parts []string
	switch value.Kind {
	case jsontree.Number:
		return canonicalNumber(value.Text)
	case jsontree.String:
		return strconv.Quote(strings.Join(strings.Fields(value.Text), " "))
	case jsontree.Array:
		for _, item := range value.Items {
			parts = append(parts, canonical(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case jsontree.Object:
		for i, item := range value.Items {
			if !item.IsNull() {
				parts = append(parts, strconv.Quote(value.Keys[i])+":"+canonical(item))
			}
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return value.Text
}

// canonicalNumber is the same for 10.50, 10.5 and 1.05e1, and loses no digit.
func canonicalNumber(number string) string {
	unsigned, negative := strings.CutPrefix(strings.ToLower(number), "-")
	mantissa, power, _ := strings.Cut(unsigned, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	exponent, _ := strconv.ParseInt(power, 10, 48) // 0 if there is none
	exponent += int64(len(digits) - len(fraction))
	canonical := fmt.Sprintf(".%se%d", strings.TrimRight(digits, "0"), exponent)
	if negative {
		return "-" + canonical
	}
	return canonical
}

// silent reports whether a value says nothing: it is absent, null or a blank string,
// or an array or an object of only such values.
func silent(value *jsontree.Value) bool {
	return !value.Stated() && !slices.ContainsFunc(value.List(), func(item *jsontree.Value) bool { return !silent(item) })
}

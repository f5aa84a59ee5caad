package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// decimal is the exact value of a JSON number: sign × 0.digits × 10^point. Unlike
// a big.Rat, it costs no more for 1e999999 than for 1.
type decimal struct {
	sign   int
	digits string // with no zero at either end
	point  int64
}

func decimalOf(n json.Number) decimal {
	text, negative := strings.CutPrefix(strings.ToLower(string(n)), "-")
	mantissa, power, _ := strings.Cut(text, "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	exponent, _ := strconv.ParseInt(power, 10, 48) // 0 if there is none, and the nearest if it is out of range
	significant := strings.TrimLeft(whole+fraction, "0")
	if significant == "" {
		return decimal{}
	}
	d := decimal{sign: 1, digits: strings.TrimRight(significant, "0"), point: exponent + int64(len(significant)-len(fraction))}
	if negative {
		d.sign = -1
	}
	return d
}

// String is the same for all spellings of a number.
func (d decimal) String() string { return fmt.Sprintf("%d*.%se%d", d.sign, d.digits, d.point) }

// scale is the power of ten of the last digit.
func (d decimal) scale() int64 { return d.point - int64(len(d.digits)) }

func compare(a, b json.Number) int {
	x := decimalOf(a)
	y := decimalOf(b)
	if x.sign != y.sign {
		return cmp.Compare(x.sign, y.sign)
	}
	return x.sign * cmp.Or(cmp.Compare(x.point, y.point), strings.Compare(x.digits, y.digits))
}

// maxDividend is the most digits of a number that is divided, which takes quadratic time.
const maxDividend = 10_000

// multiple reports whether n is a whole multiple of step, which is above 0.
func multiple(n, step json.Number) bool {
	x := decimalOf(n)
	y := decimalOf(step)
	if x.sign == 0 {
		return true
	}
	shift := x.scale() - y.scale()
	if shift < 0 || len(x.digits) > maxDividend || len(y.digits) > maxDividend {
		return false
	}
	dividend, _ := new(big.Int).SetString(x.digits, 10)
	divisor, _ := new(big.Int).SetString(y.digits, 10)
	dividend.Mul(dividend, new(big.Int).Exp(big.NewInt(10), big.NewInt(shift), divisor))
	return dividend.Mod(dividend, divisor).Sign() == 0
}

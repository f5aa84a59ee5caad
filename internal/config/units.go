package config

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const decimal = "0123456789."

// ParseSize reads a number of bytes: 4096, 5MB, 1.5GiB or 512m. KB, MB, GB and
// TB are powers of 1000; KiB and its like, and a lone letter, powers of 1024.
func ParseSize(text string) (int64, error) {
	s := strings.TrimSpace(text)
	unit := strings.TrimLeft(s, decimal)
	size, ok := new(big.Rat).SetString(s[:len(s)-len(unit)])
	scale := unitSize(strings.ToLower(strings.TrimSpace(unit)))
	// A fraction of a byte is a forgotten unit, or a dot between thousands.
	splitsAByte := scale == 1 && strings.Contains(s, ".")
	if !ok || scale == 0 || splitsAByte {
		return 0, mistake(fmt.Sprintf("%q is not a size", text), "write bytes, or a number and a unit: 5MB, 512MiB, 1GiB")
	}
	size.Mul(size, big.NewRat(scale, 1))
	n := new(big.Int).Quo(size.Num(), size.Denom())
	if !n.IsInt64() {
		return 0, mistake(fmt.Sprintf("%q is too large", text), "use a smaller size")
	}
	return n.Int64(), nil
}

func unitSize(unit string) int64 {
	if unit == "" || unit == "b" {
		return 1
	}
	binary := int64(1)
	metric := int64(1)
	for _, prefix := range []string{"k", "m", "g", "t"} {
		binary = binary * 1024
		metric = metric * 1000
		switch unit {
		case prefix, prefix + "i", prefix + "ib":
			return binary
		case prefix + "b":
			return metric
		}
	}
	return 0
}

// FormatSize writes n for people, in a form that [ParseSize] reads: exactly
// if it is a short whole number of some unit, else to one decimal.
func FormatSize(n int64) string {
	units := []string{"TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "KB"}
	for _, unit := range units {
		if scale := unitSize(strings.ToLower(unit)); n >= scale && n%scale == 0 && n/scale < 1000 {
			return fmt.Sprintf("%d %s", n/scale, unit)
		}
	}
	for _, unit := range units {
		if scale := unitSize(strings.ToLower(unit)); n >= scale && strings.Contains(unit, "i") {
			return fmt.Sprintf("%.1f %s", float64(n)/float64(scale), unit)
		}
	}
	return strconv.FormatInt(n, 10) + " B"
}

// ParseDuration reads Go's syntax (1h30m) or plain seconds. It refuses a negative time.
func ParseDuration(text string) (time.Duration, error) {
	s := strings.TrimSpace(text)
	if strings.Trim(s, decimal) == "" {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, mistake(fmt.Sprintf("%q is not a duration", text), "write seconds, or a number and a unit: 90s, 5m, 1h30m")
	}
	return d, nil
}

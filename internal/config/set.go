package config

import (
	"fmt"
	"math/big"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/spec"
)

const maxValue = 4096

// split returns the entries in one value of a flag or a file.
func (k *Key) split(text string) []string {
	if k.Kind != Names && k.Kind != Ports {
		return []string{text}
	}
	var entries []string
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			entries = append(entries, entry)
		}
	}
	if entries == nil {
		return []string{""}
	}
	return entries
}

// splitVariable is split for a variable, which cannot be repeated as a flag can.
func (k *Key) splitVariable(text string) []string {
	switch {
	case text == "":
		return nil
	case k.Kind == Paths || k.Kind == Globs:
		return strings.FieldsFunc(text, func(r rune) bool { return r == filepath.ListSeparator })
	case k.Kind == Secrets:
		return strings.Fields(text)
	case k.Kind == Regexps:
		return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	}
	return k.split(text)
}

// set gives k the value text in s, or adds it to k's list, and reports whether it was valid.
func (l *loader) set(s *Config, k *Key, text string, at place) bool {
	var err error
	p := k.field(s)
	switch {
	case k.Kind == Text:
		*p.(*string) = text
	case text == "" && k.FlagOnly: // as from --role="$UNSET"
	case text == "":
		err = mistake("the value is empty", "give one, or leave the setting out")
	case len(text) > maxValue || strings.ContainsRune(text, 0):
		err = mistake(fmt.Sprintf("the value is over %d bytes long or holds a NUL", maxValue), "shorten it")
	case k.Kind == Choice:
		err = k.choose(p.(*string), text)
	case k.Kind == Bool:
		err = assign(p.(*bool), parseBool, text)
	case k.Kind == Duration:
		err = assign(p.(*time.Duration), ParseDuration, text)
	case k.Kind == Size:
		err = assign(p.(*int64), ParseSize, text)
	case k.Kind == Turns:
		err = assign(p.(*spec.RequiredChecks), parseTurns, text)
	case k.Kind == Ports:
		err = add(p.(*[]int), parsePort, text)
	case k.Kind == Secrets:
		var secret spec.Secret
		secret, err = parseSecret(text)
		addSecret(p.(*[]spec.Secret), secret)
	case k.Kind == Paths:
		err = add(p.(*[]string), func(s string) (string, error) { return l.absolute(s, at.dir) }, text)
	default:
		err = add(p.(*[]string), k.parseEntry, text)
	}
	if err != nil {
		l.reject(at, k.Name, err)
	}
	return err == nil
}

func assign[T any](p *T, parse func(string) (T, error), text string) error {
	v, err := parse(text)
	if err == nil {
		*p = v
	}
	return err
}

func add[T comparable](list *[]T, parse func(string) (T, error), text string) error {
	v, err := parse(text)
	if err == nil {
		*list = appendNew(*list, v)
	}
	return err
}

// setField reads a field of a [[hook]] or [[ci]] entry into the pointer p.
func (l *loader) setField(p any, k Key, f field) {
	k.Name = f.name
	k.field = func(*Config) any { return p }
	l.loadSetting(&k, f, false)
}

func (k *Key) choose(p *string, text string) error {
	if on, err := parseBool(text); err == nil && slices.Contains(k.Choices, "on") {
		text = "off"
		if on {
			text = "on"
		}
	}
	if !slices.Contains(k.Choices, text) {
		last := len(k.Choices) - 1
		return mistake(fmt.Sprintf("%q is not a choice", text), "use "+strings.Join(k.Choices[:last], ", ")+" or "+k.Choices[last])
	}
	*p = text
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, mistake(fmt.Sprintf("%q is neither true nor false", text), "use true or false")
}

// parseTurns takes every number for one of turns, 0 and 1 too.
func parseTurns(text string) (spec.RequiredChecks, error) {
	if turns, err := strconv.Atoi(text); err == nil && turns >= 0 && turns <= spec.MaxCheckTurns {
		return spec.RequiredChecks{On: true, Turns: turns}, nil
	}
	if on, err := parseBool(text); err == nil {
		return spec.RequiredChecks{On: on}, nil
	}
	return spec.RequiredChecks{}, mistake(fmt.Sprintf("%q is not a number of turns", text), fmt.Sprintf("use a number from 0 to %d, true or false", spec.MaxCheckTurns))
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, mistake(fmt.Sprintf("%q is not a port", text), "use a number from 1 to 65535")
	}
	return int(port), nil
}

func (k *Key) parseEntry(text string) (string, error) {
	switch {
	case k.Kind == Regexps:
		if _, err := syntax.Parse(text, syntax.Perl); err != nil {
			return "", mistake(err.Error(), `write a regular expression, not a glob: .* matches anything, and \ makes a sign literal`)
		}
	case k.Name == "env_allow", k.Name == "env_deny":
		if err := (envwhitelist.Policy{Allow: []string{text}}).Validate(); err != nil {
			cut := strings.LastIndex(err.Error(), ": ")
			return "", mistake(err.Error()[:cut], err.Error()[cut+2:])
		}
	}
	return text, nil
}

func (l *loader) absolute(path, dir string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case first == "~":
		home, err := state.Home(l.getenv)
		if err != nil {
			return "", mistake("cannot expand ~: "+err.Error(), "set HOME, or write the full path")
		}
		return filepath.Join(home, rest), nil
	case strings.HasPrefix(first, "~"), strings.HasPrefix(first, "$"):
		return "", mistake(fmt.Sprintf("%q is not expanded", first), "start the path with ~/ or /, or with ./ if that is the folder's name")
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(dir, path), nil
}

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

// Package cmdline parses an agent's command line so that it can be edited and then
// passed on, with all that was not edited exactly as it was typed.
package cmdline

import (
	"slices"
	"strings"
)

// Arity is how many values a flag takes.
type Arity int

// The arities.
const (
	// UnknownArity is that of a flag of a later version. It is parsed as taking no value.
	UnknownArity Arity = iota
	NoValue
	OneValue
	OptionalValue
	ManyValues
)

// grammar gives a flag's long name and arity.
type grammar func(flag string) (string, Arity)

// Flags describes a program's flags. Each field is a list with spaces between its entries.
type Flags struct {
	Aliases                                      string // such as -p=--print
	NoValue, OneValue, OptionalValue, ManyValues string
}

// Lookup returns the long name of a flag, and how many values it takes.
func (f Flags) Lookup(flag string) (string, Arity) {
	for pair := range strings.FieldsSeq(f.Aliases) {
		if alias, long, _ := strings.Cut(pair, "="); alias == flag {
			flag = long
		}
	}
	for arity, list := range [...]string{NoValue: f.NoValue, OneValue: f.OneValue, OptionalValue: f.OptionalValue, ManyValues: f.ManyValues} {
		if strings.Contains(list, flag) && slices.Contains(strings.Fields(list), flag) {
			return flag, Arity(arity)
		}
	}
	return flag, UnknownArity
}

// Word is one flag with its values, or one operand.
type Word struct {
	Flag   string // the long name; "" for an operand, "--" for the separator
	Values []string
	Raw    []string // as it is passed on
	// greedy says that the flag would take a following operand as a value.
	greedy bool
	// Literal marks an operand after "--".
	Literal bool
	// unknown marks a flag that the grammar lacks.
	unknown bool
	cluster *cluster
}

// cluster is short flags that were typed as one argument, such as -pc. They are
// passed on as typed while they are all there, and otherwise one by one.
type cluster struct {
	text  string
	flags int
}

// Line is a parsed command line. It renders back to the same arguments, apart
// from the words that were replaced.
type Line []Word

// Parse takes args apart. It accepts any, and loses nothing.
func Parse(args []string, g grammar) Line {
	var l Line
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			l = append(l, Word{Flag: arg, Raw: []string{arg}})
			for _, rest := range args[i+1:] {
				l = append(l, Word{Values: []string{rest}, Raw: []string{rest}, Literal: true})
			}
			return l
		case !isFlag(arg):
			l = append(l, Operand(arg))
			continue
		}
		name, attached, hasValue := strings.Cut(arg, "=")
		own := arg
		group := &cluster{text: arg, flags: 1}
		if !strings.HasPrefix(arg, "--") {
			// In a cluster such as -pc, the first flag that takes a value ends it.
			at := 1
			for ; at < len(arg)-1; at++ {
				long, n := g("-" + arg[at:at+1])
				if n > NoValue || arg[at+1] == '-' {
					break
				}
				l = append(l, Word{Flag: long, Raw: []string{"-" + arg[at:at+1]}, cluster: group})
			}
			own = "-" + arg[at:]
			group.flags = at
			name = "-" + arg[at:at+1]
			attached = strings.TrimPrefix(arg[at+1:], "=")
			hasValue = at+1 < len(arg)
		}
		long, n := g(name)
		w := Word{Flag: long, cluster: group, unknown: n == UnknownArity}
		first := i
		if hasValue {
			w.Values = []string{attached}
		} else if n > NoValue {
			if n != OptionalValue && i+1 < len(args) {
				i++
			}
			takesMore := func() bool { return n == ManyValues || (n == OptionalValue && i == first) }
			for i+1 < len(args) && !isFlag(args[i+1]) && takesMore() {
				i++
			}
			w.Values = slices.Clone(args[first+1 : i+1])
			w.greedy = takesMore()
		}
		w.Raw = append([]string{own}, args[first+1:i+1]...)
		l = append(l, w)
	}
	return l
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// Operand is a word that is no flag.
func Operand(text string) Word { return Word{Values: []string{text}, Raw: []string{text}} }

// Option is a flag that takes at most one value.
func Option(flag string, value ...string) Word {
	return Word{Flag: flag, Values: value, Raw: append([]string{flag}, value...)}
}

// Joined is a flag in the --flag=value form, which swallows nothing.
func Joined(flag, value string) Word {
	return Word{Flag: flag, Values: []string{value}, Raw: []string{flag + "=" + value}}
}

// WithValues returns the word in the same form with other values.
func (w Word) WithValues(values ...string) Word {
	if len(w.Raw) == 1 && len(values) == 1 {
		return Joined(w.Flag, values[0])
	}
	w.Values = values
	w.Raw = append([]string{w.Flag}, values...)
	w.cluster = nil
	return w
}

// Value returns the word's last value; "" if it has none.
func (w Word) Value() string {
	if len(w.Values) == 0 {
		return ""
	}
	return w.Values[len(w.Values)-1]
}

// Has reports whether any of these flags is given.
func (l Line) Has(flags ...string) bool {
	return slices.ContainsFunc(l, func(w Word) bool { return slices.Contains(flags, w.Flag) })
}

// MayBeValue reports whether the word at i could belong to an unknown flag before it.
func (l Line) MayBeValue(i int) bool { return i > 0 && l[i-1].unknown && len(l[i-1].Values) == 0 }

// SurelyHas is has for flags that cannot be the value of an unknown one.
func (l Line) SurelyHas(flags ...string) bool {
	for i, w := range l {
		if slices.Contains(flags, w.Flag) && !l.MayBeValue(i) {
			return true
		}
	}
	return false
}

// Subcommand returns the first operand if it is in a place where it can only be
// a subcommand or a prompt; otherwise "".
func (l Line) Subcommand() string {
	at := slices.IndexFunc(l, func(w Word) bool { return w.Flag == "" })
	if at < 0 || l[at].Literal || l.MayBeValue(at) {
		return ""
	}
	return l[at].Value()
}

// Strays returns the unknown flags.
func (l Line) Strays() (strays []Stray) {
	for i, w := range l {
		if !w.unknown {
			continue
		}
		stray := Stray{Flag: w.Flag, Typed: w.Raw[0]}
		if i+1 < len(l) && l[i+1].Flag == "" {
			stray.Next = l[i+1].Value()
		}
		strays = append(strays, stray)
	}
	return strays
}

// Values returns the values of every use of flag; for "", the operands.
func (l Line) Values(flag string) []string {
	var all []string
	for _, w := range l {
		if w.Flag == flag {
			all = append(all, w.Values...)
		}
	}
	return all
}

// Last returns the value that counts when flag is given more than once.
func (l Line) Last(flag string) string { return Word{Values: l.Values(flag)}.Value() }

// Without returns the line less the words for which drop is true. An operand
// that would then follow a greedy flag moves in front of it.
func (l Line) Without(drop func(i int, w Word) bool) Line {
	var kept Line
	for i, w := range l {
		if drop(i, w) {
			continue
		}
		at := len(kept)
		for w.Flag == "" && at > 0 && kept[at-1].greedy {
			at--
		}
		kept = slices.Insert(kept, at, w)
	}
	return kept
}

// WithoutFlags returns the line less these flags and their values; "" stands for the operands.
func (l Line) WithoutFlags(flags ...string) Line {
	return l.Without(func(_ int, w Word) bool { return slices.Contains(flags, w.Flag) })
}

// Render returns the arguments, and for each a name that does not show its value.
func (l Line) Render() (args, labels []string) {
	for i := 0; i < len(l); i++ {
		w := l[i]
		if c := w.cluster; c != nil && i+c.flags <= len(l) && !slices.ContainsFunc(l[i:i+c.flags], func(w Word) bool { return w.cluster != c }) {
			i += c.flags - 1
			w = l[i]
			w.Raw = append([]string{c.text}, w.Raw[1:]...)
		}
		label := "the value of " + w.Flag
		if w.Flag == "" {
			label = "the prompt"
		}
		for _, arg := range w.Raw {
			args = append(args, arg)
			labels = append(labels, label)
		}
	}
	return args, labels
}

// Stray is a flag that may have been meant for agentrun.
type Stray struct {
	Flag  string // without any value
	Typed string // as it was typed
	Next  string // the argument after it, if that is no flag
}

// Typed returns the flag as it was typed, without its value.
func (w Word) Typed() string {
	flag, _, _ := strings.Cut(w.Raw[0], "=")
	return flag
}

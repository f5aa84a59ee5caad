package agent

import (
	"slices"
	"strings"
)

// arity is how many values a flag takes.
type arity int

const (
	// unknown is that of a flag of a later version. It is parsed as taking no value.
	unknown arity = iota
	noValue
	oneValue
	optionalValue
	manyValues
)

// grammar gives a flag's long name and arity.
type grammar func(flag string) (string, arity)

// word is one flag with its values, or one operand.
type word struct {
	flag   string // the long name; "" for an operand, "--" for the separator
	values []string
	raw    []string // as it is passed on
	// greedy says that the flag would take a following operand as a value.
	greedy bool
	// literal marks an operand after "--".
	literal bool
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

// line is a parsed command line. It renders back to the same arguments, apart
// from the words that were replaced.
type line []word

func parseLine(args []string, g grammar) line {
	var l line
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			l = append(l, word{flag: arg, raw: []string{arg}})
			for _, rest := range args[i+1:] {
				l = append(l, word{values: []string{rest}, raw: []string{rest}, literal: true})
			}
			return l
		case !isFlag(arg):
			l = append(l, operand(arg))
			continue
		}
		name, attached, hasValue := strings.Cut(arg, "=")
		own, group := arg, &cluster{text: arg, flags: 1}
		if !strings.HasPrefix(arg, "--") {
			// In a cluster such as -pc, the first flag that takes a value ends it.
			at := 1
			for ; at < len(arg)-1; at++ {
				long, n := g("-" + arg[at:at+1])
				if n > noValue || arg[at+1] == '-' {
					break
				}
				l = append(l, word{flag: long, raw: []string{"-" + arg[at:at+1]}, cluster: group})
			}
			own, group.flags = "-"+arg[at:], at
			name, attached = "-"+arg[at:at+1], strings.TrimPrefix(arg[at+1:], "=")
			hasValue = at+1 < len(arg)
		}
		long, n := g(name)
		w, first := word{flag: long, cluster: group, unknown: n == unknown}, i
		if hasValue {
			w.values = []string{attached}
		} else if n > noValue {
			if n != optionalValue && i+1 < len(args) {
				i++
			}
			for i+1 < len(args) && !isFlag(args[i+1]) && (n == manyValues || (n == optionalValue && i == first)) {
				i++
			}
			w.values = slices.Clone(args[first+1 : i+1])
			w.greedy = n == manyValues || (n == optionalValue && i == first)
		}
		w.raw = append([]string{own}, args[first+1:i+1]...)
		l = append(l, w)
	}
	return l
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func operand(text string) word { return word{values: []string{text}, raw: []string{text}} }

// option is a flag that takes at most one value.
func option(flag string, value ...string) word {
	return word{flag: flag, values: value, raw: append([]string{flag}, value...)}
}

// joined is a flag in the --flag=value form, which swallows nothing.
func joined(flag, value string) word {
	return word{flag: flag, values: []string{value}, raw: []string{flag + "=" + value}}
}

// withValues returns the word in the same form with other values.
func (w word) withValues(values ...string) word {
	if len(w.raw) == 1 && len(values) == 1 {
		return joined(w.flag, values[0])
	}
	w.values, w.raw, w.cluster = values, append([]string{w.flag}, values...), nil
	return w
}

func (w word) value() string {
	if len(w.values) == 0 {
		return ""
	}
	return w.values[len(w.values)-1]
}

func (l line) has(flags ...string) bool {
	return slices.ContainsFunc(l, func(w word) bool { return slices.Contains(flags, w.flag) })
}

// mayBeValue reports whether the word at i could belong to an unknown flag before it.
func (l line) mayBeValue(i int) bool { return i > 0 && l[i-1].unknown && len(l[i-1].values) == 0 }

// surelyHas is has for flags that cannot be the value of an unknown one.
func (l line) surelyHas(flags ...string) bool {
	for i, w := range l {
		if slices.Contains(flags, w.flag) && !l.mayBeValue(i) {
			return true
		}
	}
	return false
}

// subcommand returns the first operand if it is in a place where it can only be
// a subcommand or a prompt; otherwise "".
func (l line) subcommand() string {
	at := slices.IndexFunc(l, func(w word) bool { return w.flag == "" })
	if at < 0 || l[at].literal || l.mayBeValue(at) {
		return ""
	}
	return l[at].value()
}

// strays returns the unknown flags.
func (l line) strays() (strays []Stray) {
	for i, w := range l {
		if !w.unknown {
			continue
		}
		stray := Stray{Flag: w.flag, Typed: w.raw[0]}
		if i+1 < len(l) && l[i+1].flag == "" {
			stray.Next = l[i+1].value()
		}
		strays = append(strays, stray)
	}
	return strays
}

// values returns the values of every use of flag; for "", the operands.
func (l line) values(flag string) []string {
	var all []string
	for _, w := range l {
		if w.flag == flag {
			all = append(all, w.values...)
		}
	}
	return all
}

// last returns the value that counts when flag is given more than once.
func (l line) last(flag string) string { return word{values: l.values(flag)}.value() }

// without returns the line less the words for which drop is true. An operand
// that would then follow a greedy flag moves in front of it.
func (l line) without(drop func(i int, w word) bool) line {
	var kept line
	for i, w := range l {
		if drop(i, w) {
			continue
		}
		at := len(kept)
		for w.flag == "" && at > 0 && kept[at-1].greedy {
			at--
		}
		kept = slices.Insert(kept, at, w)
	}
	return kept
}

func (l line) withoutFlags(flags ...string) line {
	return l.without(func(_ int, w word) bool { return slices.Contains(flags, w.flag) })
}

// render returns the arguments, and for each a name that does not show its value.
func (l line) render() (args, labels []string) {
	for i := 0; i < len(l); i++ {
		w := l[i]
		if c := w.cluster; c != nil && i+c.flags <= len(l) && !slices.ContainsFunc(l[i:i+c.flags], func(w word) bool { return w.cluster != c }) {
			i += c.flags - 1
			w = l[i]
			w.raw = append([]string{c.text}, w.raw[1:]...)
		}
		label := "the value of " + w.flag
		if w.flag == "" {
			label = "the prompt"
		}
		for _, arg := range w.raw {
			args, labels = append(args, arg), append(labels, label)
		}
	}
	return args, labels
}

// listed reports whether name is one of the space-separated words of list.
func listed(list, name string) bool {
	for entry := range strings.FieldsSeq(list) {
		if entry == name {
			return true
		}
	}
	return false
}

// ShellQuote returns argv as a command that sh, bash, zsh and fish read alike.
func ShellQuote(argv ...string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		plain := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+"
		if isFlag(arg) {
			plain += "=" // elsewhere it could make an assignment
		}
		if arg != "" && strings.Trim(arg, plain) == "" {
			quoted[i] = arg
			continue
		}
		quoted[i] = "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(arg) + "'"
	}
	return strings.Join(quoted, " ")
}

// Package getopt reads other programs' command lines the way getopt_long does.
//
// A spec lists options, separated by spaces. Each is its spellings joined by
// "|", then "=" if it takes a value or "?" if a value may be attached:
// "f|full s|signal= color?". A letter with ">" takes the next word even from the
// middle of a cluster, as bash's -o does. An option is reported under its first
// spelling. One that is not in the spec is taken for a flag, and noted.
//
// A long option is abbreviated only where the spec starts with [Abbreviable].
//
// It serves the kill classifier, and is not part of the documented API.
package getopt

import (
	"slices"
	"strings"
)

// Abbreviable starts the spec of a program that takes the start of a long option for the
// whole. Such a spec must list every option whose name starts another's. If it lacked
// --force, that would be read as --force-timeout, and swallow the next word.
const Abbreviable = "... "

// Option is one option as it was given.
type Option struct{ Name, Value string }

// Parsed is a command line taken apart.
type Parsed struct {
	Options  []Option
	Operands []string
	// Unlisted is set if an option is not in the spec, or lacks its value.
	Unlisted bool
}

// Has reports whether any of the named options was given.
func (p Parsed) Has(names ...string) bool {
	return slices.ContainsFunc(p.Options, func(o Option) bool { return slices.Contains(names, o.Name) })
}

// Value returns the last value of an option.
func (p Parsed) Value(name string) string {
	for _, o := range slices.Backward(p.Options) {
		if o.Name == name {
			return o.Value
		}
	}
	return ""
}

// Values returns every value of an option.
func (p Parsed) Values(name string) (values []string) {
	for _, o := range p.Options {
		if o.Name == name {
			values = append(values, o.Value)
		}
	}
	return values
}

// IsShortOption reports whether arg is one dash and at least one letter.
func IsShortOption(arg string) bool { return len(arg) > 1 && arg[0] == '-' && arg[1] != '-' }

// Parse accepts options and operands in any order.
func Parse(args []string, spec string) Parsed { return parse(args, spec, true) }

// Leading stops at the first operand, so Operands is a suffix of args.
func Leading(args []string, spec string) Parsed { return parse(args, spec, false) }

// Skip drops n operands, as a subcommand's name is, and takes in the options that lead the rest.
func (p *Parsed) Skip(n int, spec string) {
	more := Leading(p.Operands[min(n, len(p.Operands)):], spec)
	p.Options = append(p.Options, more.Options...)
	p.Operands = more.Operands
}

func parse(args []string, spec string, permute bool) (p Parsed) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		add := func(name string, takes byte, value string, attached bool) {
			if (takes == '=' || takes == '>') && !attached {
				i++
				if i < len(args) {
					value = args[i]
				} else {
					takes = 0
				}
			}
			p.Unlisted = p.Unlisted || takes == 0
			p.Options = append(p.Options, Option{name, value})
		}
		switch {
		case arg == "--":
			p.Operands = append(p.Operands, args[i+1:]...)
			return p
		case strings.HasPrefix(arg, "--"):
			given, value, attached := strings.Cut(arg[2:], "=")
			name, takes := find(spec, given)
			add(name, takes, value, attached)
		case IsShortOption(arg):
			for j := 1; j < len(arg); j++ {
				name, takes := find(spec, arg[j:j+1])
				if takes == '=' || takes == '?' {
					add(name, takes, arg[j+1:], j+1 < len(arg))
					break
				}
				add(name, takes, "", false)
			}
		case permute:
			p.Operands = append(p.Operands, arg)
		default:
			p.Operands = args[i:]
			return p
		}
	}
	return p
}

// find looks up a spelling or an unambiguous abbreviation. takes is '=', '?', '>',
// ' ' for a flag, or 0 if there is no such option.
func find(spec, given string) (name string, takes byte) {
	spec, abbreviable := strings.CutPrefix(spec, Abbreviable)
	abbreviates := 0
	for entry := range strings.FieldsSeq(spec) {
		kind := byte(' ')
		if last := entry[len(entry)-1]; last == '=' || last == '?' || last == '>' {
			kind = last
			entry = entry[:len(entry)-1]
		}
		first, _, _ := strings.Cut(entry, "|")
		for spelling := range strings.SplitSeq(entry, "|") {
			if spelling == given {
				return first, kind
			}
			isAbbreviation := abbreviable && len(given) > 1 && strings.HasPrefix(spelling, given)
			if isAbbreviation && name != first {
				name = first
				takes = kind
				abbreviates++
			}
		}
	}
	if abbreviates != 1 {
		return given, 0
	}
	return name, takes
}

// Shell reads the arguments of the shell called name. They end at a script's
// name, so a -c after that is the script's. +x is reported as x, but +n, which
// undoes -n, is not reported as n.
func Shell(name string, args []string) Parsed {
	dashed := slices.Clone(args)
	for i, arg := range dashed {
		if len(arg) > 1 && arg[0] == '+' {
			dashed[i] = "-" + strings.ReplaceAll(arg[1:], "n", "e")
		}
	}
	spec := "o> O> rcfile= init-file="
	switch name {
	case "ksh", "mksh":
		spec = "o="
	case "zsh":
		spec = "o= emulate="
	case "fish":
		spec = "C|init-command= d|debug= f|features= o|debug-output= p|profile= profile-startup="
	}
	parsed := Leading(dashed, spec+" c|command")
	parsed.Operands = args[len(args)-len(parsed.Operands):] // in which a + is no dash
	return parsed
}

// IsShell reports whether name is that of a shell.
func IsShell(name string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish", "csh", "tcsh", "rbash"}, name)
}

// Package awk computes what a small awk program would print and which commands
// it would run. It has no getline, user functions or output files; a program
// that needs them, or that branches on a hole in its input, has no known result.
//
// It serves the kill classifier, and is not part of the documented API.
package awk

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// MaxProgram is the size of the largest program that is evaluated.
const MaxProgram = 8 << 10

// Command is a shell command that the program runs, with its input.
type Command struct{ Script, Stdin string }

// Result is what awk did.
type Result struct {
	text.Result
	Commands []Command
	// Steps is the work that it took.
	Steps int
}

// unknowable is the panic by which evaluation gives up.
type unknowable struct{}

// giveUpIf ends the evaluation with no known result.
func giveUpIf(condition bool) {
	if condition {
		panic(unknowable{})
	}
}

type machine struct {
	vars     map[string]value
	arrays   map[string]map[string]value
	record   string
	fields   []string
	out      *strings.Builder
	pipes    map[string]*strings.Builder
	commands []Command
	steps    int
	budget   int
	failed   bool
}

// Run evaluates an awk command line in at most budget steps.
func Run(args []string, read text.Reader, budget int) (r Result) {
	o := getopt.Leading(args, "F|field-separator= v|assign=")
	if o.Unlisted || len(o.Operands) == 0 || len(o.Operands[0]) > MaxProgram {
		return r
	}
	m := machine{
		vars:   map[string]value{"FS": str(" "), "OFS": str(" "), "ORS": str("\n")},
		arrays: map[string]map[string]value{}, pipes: map[string]*strings.Builder{},
		out: &strings.Builder{}, budget: budget,
	}
	defer func() {
		r.Commands = m.commands
		r.Steps = m.steps
		if e := recover(); e != nil && e != (unknowable{}) {
			panic(e)
		}
	}()
	if o.Has("F") {
		m.vars["FS"] = str(text.Unescape(o.Value("F")))
	}
	for _, assignment := range o.Values("v") {
		name, v, _ := strings.Cut(assignment, "=")
		m.vars[name] = input(text.Unescape(v))
	}
	rules := parse(o.Operands[0])
	for _, rule := range rules {
		r.Patterns = m.selectors(rule.pattern, r.Patterns)
		if a := rule.action; a.op == "{" && len(a.args) == 1 && a.args[0].op == "if" {
			r.Patterns = m.selectors(a.args[0].args[0], r.Patterns)
		}
	}
	m.run(rules, func() string { return read(o.Operands[1:]) })
	for _, script := range slices.Sorted(maps.Keys(m.pipes)) {
		m.commands = append(m.commands, Command{script, m.pipes[script].String()})
	}
	r.Out = m.out.String()
	r.Known = true
	r.Failed = m.failed
	return r
}

// selectors appends the patterns that a condition asks lines to match.
func (m *machine) selectors(n *node, patterns []string) []string {
	if n == nil {
		return patterns
	}
	switch n.op {
	case "regexp", "string":
		return append(patterns, n.text)
	case "name":
		if v := m.vars[n.text]; v.s != "" {
			return append(patterns, v.s)
		}
	case "&&", "||", "(", "~", "==", "call":
		for _, arg := range n.args {
			patterns = m.selectors(arg, patterns)
		}
	}
	return patterns
}

func (r rule) phase() string {
	if p := r.pattern; p != nil && p.op == "name" && text.HasWord("BEGIN END", p.text) {
		return p.text
	}
	return ""
}

func (m *machine) run(rules []rule, read func() string) {
	apply := func(phase string) (exited bool) {
		for _, r := range rules {
			if r.phase() != phase {
				continue
			}
			isConditional := phase == "" && r.pattern != nil
			if isConditional {
				if matched := m.eval(r.pattern); !matched.truth() {
					continue
				}
			}
			if jump := m.exec(r.action); jump != "" {
				return jump == "exit"
			}
		}
		return false
	}
	exited := apply("BEGIN")
	if !exited && slices.ContainsFunc(rules, func(r rule) bool { return r.phase() != "BEGIN" }) {
		in := read()
		_, hasOwnRecords := m.vars["RS"]
		giveUpIf(hasOwnRecords || strings.Contains(in, text.Unknown))
		for i, line := range text.Lines(in) {
			m.vars["NR"] = num(float64(i + 1))
			m.vars["FNR"] = m.vars["NR"]
			m.setRecord(line)
			if exited := apply(""); exited {
				break
			}
		}
	}
	apply("END")
}

func (m *machine) spend(bytes int) {
	m.steps += 1 + bytes/64
	giveUpIf(m.steps > m.budget)
}

func (m *machine) setRecord(line string) {
	m.record = line
	m.fields = m.split(line, m.vars["FS"].s)
	m.vars["NF"] = num(float64(len(m.fields)))
}

func (m *machine) split(s, separator string) []string {
	m.spend(len(s))
	switch {
	case separator == " " || s == "":
		return strings.Fields(s)
	case len(separator) == 1:
		return strings.Split(s, separator)
	}
	return m.compile(separator).Split(s, -1)
}

// exec runs a statement, and returns the keyword by which it jumped, if any.
func (m *machine) exec(n *node) string {
	m.spend(0)
	if n == nil {
		return ""
	}
	switch n.op {
	case "{":
		for _, s := range n.args {
			if jump := m.exec(s); jump != "" {
				return jump
			}
		}
	case "if":
		if m.eval(n.args[0]).truth() {
			return m.exec(n.args[1])
		}
		return m.exec(n.args[2])
	case "for":
		for m.exec(n.args[0]); n.args[1] == nil || m.eval(n.args[1]).truth(); m.exec(n.args[2]) {
			if jump := m.exec(n.args[3]); jump != "" && jump != "continue" {
				return strings.TrimPrefix(jump, "break")
			}
		}
	case "each":
		for _, key := range slices.Sorted(maps.Keys(m.arrays[n.args[1].text])) {
			m.assign(n.args[0], input(key))
			if jump := m.exec(n.args[2]); jump != "" && jump != "continue" {
				return strings.TrimPrefix(jump, "break")
			}
		}
	case "exit":
		m.failed = n.args[0] != nil && m.eval(n.args[0]).number() != 0
		return n.op
	case "next", "break", "continue":
		return n.op
	case "print", "printf":
		m.out.WriteString(m.render(n))
	case "pipe":
		script := m.eval(n.args[1]).s
		if m.pipes[script] == nil {
			m.pipes[script] = &strings.Builder{}
		}
		m.pipes[script].WriteString(m.render(n.args[0]))
	default:
		m.eval(n)
	}
	return ""
}

func (m *machine) render(n *node) (s string) {
	switch {
	case n.op == "printf":
		s = m.sprintf(n.args)
	case len(n.args) == 0:
		s = m.record + m.vars["ORS"].s
	default:
		s = m.join(n.args, m.vars["OFS"].s) + m.vars["ORS"].s
	}
	m.spend(len(s))
	return s
}

func (m *machine) join(args []*node, between string) string {
	parts := make([]string, len(args))
	for i, arg := range args {
		m.spend(len(between))
		parts[i] = m.eval(arg).s
	}
	return strings.Join(parts, between)
}

// sprintf ignores widths: the output is going to be split into words.
func (m *machine) sprintf(args []*node) string {
	giveUpIf(len(args) == 0)
	var b strings.Builder
	format := m.eval(args[0]).s
	for args = args[1:]; ; {
		literal, rest, found := strings.Cut(format, "%")
		b.WriteString(literal)
		if !found {
			return b.String()
		}
		rest = strings.TrimLeft(rest, "-0123456789")
		switch {
		case strings.HasPrefix(rest, "%"):
			b.WriteByte('%')
		case rest == "" || len(args) == 0 || !strings.ContainsAny(rest[:1], "sdi"):
			panic(unknowable{})
		default:
			v := m.eval(args[0])
			args = args[1:]
			if rest[0] != 's' {
				v.s = strconv.Itoa(int(v.number()))
			}
			b.WriteString(v.s)
		}
		format = rest[1:]
	}
}

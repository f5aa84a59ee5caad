package awk

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A value compares as a number unless it is a string. The zero value is awk's
// unset variable, which is both "" and 0.
type value struct {
	s        string
	isString bool
}

func str(s string) value  { return value{s, true} }
func num(n float64) value { return value{s: strconv.FormatFloat(n, 'f', -1, 64)} }

func input(s string) value {
	return value{s, !text.Digits(strings.Replace(strings.TrimPrefix(strings.TrimSpace(s), "-"), ".", "", 1))}
}

func boolean(b bool) value {
	if b {
		return value{s: "1"}
	}
	return value{s: "0"}
}

func (v value) known() string {
	giveUpIf(!text.Known(v.s))
	return v.s
}

func (v value) number() float64 { return text.Number(v.known()) }

func (v value) truth() bool {
	if v.isString {
		return v.s != ""
	}
	return v.number() != 0
}

func compare(a, b value) int {
	if a.isString || b.isString {
		return strings.Compare(a.known(), b.known())
	}
	return cmp.Compare(a.number(), b.number())
}

func (m *machine) compile(pattern string) *regexp.Regexp {
	m.spend(16 * len(pattern))
	re, err := text.Regexp(strings.ReplaceAll(pattern, `\t`, "\t"), text.Extended, m.vars["IGNORECASE"].truth())
	giveUpIf(err != nil)
	return re
}

func (m *machine) regexp(n *node) *regexp.Regexp {
	if n.op != "regexp" {
		return m.compile(m.eval(n).s)
	}
	if n.re == nil {
		n.re = m.compile(n.text)
	}
	return n.re
}

func (m *machine) array(name string) map[string]value {
	giveUpIf(name == "ENVIRON" || name == "ARGV")
	if m.arrays[name] == nil {
		m.arrays[name] = map[string]value{}
	}
	return m.arrays[name]
}

func (m *machine) assign(n *node, v value) value {
	switch n.op {
	case "name":
		m.vars[n.text] = v
	case "element":
		m.array(n.text)[m.join(n.args, "\x1c")] = v
	case "$":
		switch i := int(m.eval(n.args[0]).number()); {
		case i == 0:
			m.setRecord(v.s)
		case i < 0 || i > len(m.fields):
			panic(unknowable{})
		default:
			m.spend(len(m.record) + len(m.fields)*len(m.vars["OFS"].s))
			m.fields[i-1] = v.s
			m.record = strings.Join(m.fields, m.vars["OFS"].s)
		}
	default:
		panic(unknowable{})
	}
	return v
}

func (m *machine) eval(n *node) value {
	v := m.compute(n)
	m.spend(len(v.s))
	return v
}

func (m *machine) compute(n *node) value {
	arg := func(i int) value {
		giveUpIf(i >= len(n.args))
		return m.eval(n.args[i])
	}
	switch n.op {
	case "string":
		return str(n.text)
	case "number":
		return value{s: n.text}
	case "regexp":
		m.spend(len(m.record))
		return boolean(m.regexp(n).MatchString(m.record))
	case "name":
		return m.vars[n.text]
	case "element":
		return m.array(n.text)[m.join(n.args, "\x1c")]
	case "in":
		_, ok := m.array(n.args[1].text)[arg(0).s]
		return boolean(ok)
	case "(":
		return arg(0)
	case "$":
		if i := int(arg(0).number()); i == 0 {
			return input(m.record)
		} else if i > 0 && i <= len(m.fields) {
			return input(m.fields[i-1])
		}
		return str("")
	case "!":
		return boolean(!arg(0).truth())
	case "&&":
		return boolean(arg(0).truth() && arg(1).truth())
	case "||":
		return boolean(arg(0).truth() || arg(1).truth())
	case "?":
		if arg(0).truth() {
			return arg(1)
		}
		return arg(2)
	case "~", "!~":
		subject := arg(0).s
		giveUpIf(subject == text.Cell)
		return boolean(m.regexp(n.args[1]).MatchString(subject) == (n.op == "~"))
	case "==", "!=", "<", "<=", ">", ">=":
		c := compare(arg(0), arg(1))
		if n.op == "!=" {
			return boolean(c != 0)
		}
		return boolean(strings.Contains(n.op, "<=>"[c+1:c+2]))
	case "concat":
		return str(arg(0).s + arg(1).s)
	case "=":
		return m.assign(n.args[0], arg(1))
	case "+=", "-=":
		return m.assign(n.args[0], arithmetic(n.op[0], arg(0).number(), arg(1).number()))
	case "post":
		old := arg(0).number()
		m.assign(n.args[0], arithmetic(n.text[0], old, 1))
		return num(old)
	case "+", "-", "*", "/", "%":
		return arithmetic(n.op[0], arg(0).number(), arg(1).number())
	case "call":
		return m.call(n, arg)
	}
	panic(unknowable{})
}

func arithmetic(op byte, a, b float64) value {
	switch op {
	case '+':
		return num(a + b)
	case '-':
		return num(a - b)
	case '*':
		return num(a * b)
	case '/':
		return num(a / b)
	}
	return num(math.Mod(a, b))
}

func (m *machine) call(n *node, arg func(int) value) value {
	switch n.text {
	case "system":
		m.commands = append(m.commands, Command{Script: arg(0).s})
		return num(0)
	case "sprintf":
		return str(m.sprintf(n.args))
	case "tolower":
		return str(strings.ToLower(arg(0).s))
	case "toupper":
		return str(strings.ToUpper(arg(0).s))
	case "int":
		return num(math.Trunc(arg(0).number()))
	case "length":
		return num(float64(len(arg(0).known())))
	case "index":
		return num(float64(strings.Index(arg(0).s, arg(1).known()) + 1))
	case "substr":
		s := arg(0).s
		s = s[max(0, min(int(arg(1).number())-1, len(s))):]
		if len(n.args) > 2 {
			s = s[:max(0, min(int(arg(2).number()), len(s)))]
		}
		return str(s)
	}
	giveUpIf(len(n.args) < 2)
	switch n.text {
	case "split":
		separator := m.vars["FS"].s
		if len(n.args) > 2 && n.args[2].op == "regexp" {
			separator = n.args[2].text
		} else if len(n.args) > 2 {
			separator = arg(2).s
		}
		return num(m.fill(n.args[1].text, m.split(arg(0).s, separator), 1))
	case "match":
		s := arg(0).s
		re := m.regexp(n.args[1])
		start := 0
		length := -1
		if at := re.FindStringIndex(s); at != nil {
			start = at[0] + 1
			length = at[1] - at[0]
		}
		if len(n.args) > 2 {
			m.fill(n.args[2].text, re.FindStringSubmatch(s), 0)
		}
		m.vars["RSTART"] = num(float64(start))
		m.vars["RLENGTH"] = num(float64(length))
		return m.vars["RSTART"]
	case "sub", "gsub":
		target := &node{op: "$", args: []*node{{op: "number", text: "0"}}}
		if len(n.args) > 2 {
			target = n.args[2]
		}
		if s, count, ok := text.Substitute(m.regexp(n.args[0]), m.eval(target).s, arg(1).s, n.text == "gsub"); ok {
			if count > 0 {
				m.assign(target, str(s))
			}
			return num(float64(count))
		}
	}
	panic(unknowable{})
}

func (m *machine) fill(name string, items []string, first int) float64 {
	array := m.array(name)
	clear(array)
	for i, item := range items {
		array[strconv.Itoa(first+i)] = input(item)
	}
	return float64(len(items))
}

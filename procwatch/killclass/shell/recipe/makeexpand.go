package recipe

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// expand replaces make's variables and functions.
func (m *makefile) expand(s string) string {
	m.Spend(len(s))
	if !strings.Contains(s, "$") {
		return s
	}
	if m.depth >= 2*maxDepth {
		return text.Unknown
	}
	m.depth++
	defer func() { m.depth-- }()
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(s, "$")
		out.WriteString(before)
		if !found || rest == "" {
			return out.String()
		}
		name := rest[:1]
		s = rest[1:]
		if name == "(" || name == "{" {
			name, s, _ = cutOutside(s, ")}")
		}
		value := "$"
		if rest[0] != '$' {
			value = m.reference(name)
		}
		m.Spend(len(value))
		out.WriteString(value)
	}
}

// reference returns the value of what stands between "$(" and ")".
func (m *makefile) reference(inside string) string {
	if at := indexOutside(inside, " \t"); at >= 0 {
		return m.function(inside[:at], inside[at+1:])
	}
	name, change, changes := strings.Cut(m.expand(inside), ":")
	value, defined := m.variables[name]
	if defined {
		value = m.expand(value)
	} else {
		value = m.Getenv(name)
	}
	if !changes {
		return value
	}
	from, to, _ := strings.Cut(change, "=")
	if !strings.Contains(from, "%") {
		from = "%" + from
		to = "%" + to
	}
	return m.replaceWords(from, to, value)
}

func (m *makefile) function(name, rest string) string {
	if name == "shell" {
		return oneLine(m.Output(m.expand(rest)))
	}
	var args []string
	for more := true; more; {
		var arg string
		arg, rest, more = cutOutside(rest, ",")
		args = append(args, arg)
	}
	arg := func(i int) string {
		if i >= len(args) {
			return ""
		}
		return m.expand(args[i])
	}
	switch name {
	case "strip", "sort":
		return oneLine(arg(0))
	case "firstword":
		word, _ := firstWord(arg(0))
		return word
	case "if":
		return choose(strings.TrimSpace(arg(0)), arg)
	case "or":
		if first := strings.TrimSpace(arg(0)); first != "" {
			return first
		}
		return arg(1)
	case "subst":
		from := arg(0)
		to := arg(1)
		subject := arg(2)
		m.Spend(len(to) * strings.Count(subject, from))
		return strings.ReplaceAll(subject, from, to)
	case "patsubst":
		return m.replaceWords(arg(0), arg(1), arg(2))
	case "addprefix":
		return m.replaceWords("%", arg(0)+"%", arg(1))
	case "addsuffix":
		return m.replaceWords("%", "%"+arg(0), arg(1))
	case "foreach":
		variable := strings.TrimSpace(arg(0))
		defer m.restorer(variable)()
		words := strings.Fields(arg(1))
		for i, word := range words {
			m.variables[variable] = word
			words[i] = arg(2)
		}
		return strings.Join(words, " ")
	case "call":
		return m.call(args)
	}
	for i := range args {
		arg(i) // for the commands in it
	}
	if slices.Contains([]string{"info", "warning", "error", "eval"}, name) {
		return ""
	}
	return text.Unknown
}

// choose is $(if). With a test that is not known, it gives both branches, as two commands.
func choose(test string, arg func(int) string) string {
	switch {
	case !text.Known(test):
		return arg(1) + "\n" + arg(2)
	case test != "":
		return arg(1)
	}
	return arg(2)
}

func (m *makefile) call(args []string) string {
	for i, arg := range args {
		args[i] = m.expand(arg)
	}
	for i, value := range args {
		defer m.restorer(strconv.Itoa(i))()
		m.variables[strconv.Itoa(i)] = strings.ReplaceAll(value, "$", "$$")
	}
	return m.expand("$(" + strings.TrimSpace(args[0]) + ")")
}

// replaceWords is $(patsubst).
func (m *makefile) replaceWords(from, to, subject string) string {
	words := strings.Fields(subject)
	m.Spend(len(to) * len(words))
	for i, word := range words {
		if stem, ok := matchStem(from, word); ok {
			words[i] = strings.Replace(to, "%", stem, 1)
		}
	}
	return strings.Join(words, " ")
}

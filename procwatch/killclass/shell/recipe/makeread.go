package recipe

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// assignment is a line such as `export PORT ?= 3000`.
type assignment struct {
	name, operator, value string
	modifiers             []string
}

func parseAssignment(line string) (a assignment, ok bool) {
	left, value, found := cutOutside(line, "=")
	name := strings.TrimRight(left, ":?+!")
	words := strings.Fields(name)
	if !found || len(words) == 0 || indexOutside(name, ":") >= 0 {
		return a, false
	}
	last := len(words) - 1
	return assignment{name: words[last], operator: left[len(name):], value: strings.TrimSpace(value), modifiers: words[:last]}, true
}

func (m *makefile) assign(a assignment) {
	name := m.expand(a.name)
	if slices.Contains(a.modifiers, "export") {
		m.exported = append(m.exported, name)
	}
	if m.fixed[name] && !slices.Contains(a.modifiers, "override") {
		return
	}
	old, defined := m.variables[name]
	value := a.value
	switch a.operator {
	case "?":
		if defined || text.Known(m.Getenv(name)) {
			return
		}
	case "+":
		value = strings.TrimSpace(old + " " + value)
	case "!":
		value = "$(shell " + value + ")"
	case ":", "::", ":::":
		m.Spend(len(old) * strings.Count(value, name))
		value = strings.NewReplacer("$("+name+")", old, "${"+name+"}", old).Replace(value)
	}
	m.Spend(len(value))
	immediate := a.operator == "!" || strings.HasPrefix(a.operator, ":")
	if immediate && strings.Contains(value, "kill") {
		m.expand(value) // make runs its commands now, whether or not the variable is used
	}
	m.variables[name] = value
}

// condition is an ifeq, or one of its like, that has not yet met its endif.
type condition struct {
	// skipping says that the present branch is known not to be taken, and settled that an earlier one is known to be.
	skipping, settled bool
}

// enter begins a branch. test is its line, which is "" for a plain else.
func (m *makefile) enter(c *condition, test string) {
	if c.settled {
		c.skipping = true
		return
	}
	holds, known := m.decide(test)
	c.skipping = known && !holds
	c.settled = known && holds
}

func (m *makefile) decide(test string) (holds, known bool) {
	keyword, rest := firstWord(strings.Replace(test, "(", " (", 1))
	switch keyword {
	case "ifdef", "ifndef":
		value := m.expand("$(" + rest + ")")
		return (value != "") == (keyword == "ifdef"), text.Known(value)
	case "ifeq", "ifneq":
		left, right, found := cutOutside(strings.TrimSuffix(strings.TrimPrefix(rest, "("), ")"), ",")
		left = strings.TrimSpace(m.expand(left))
		right = strings.TrimSpace(m.expand(right))
		return (left == right) == (keyword == "ifeq"), found && text.Known(left+right)
	}
	return true, true
}

// read takes in one makefile. Where a condition cannot be decided, it takes both branches.
func (m *makefile) read(source string) {
	m.Spend(2 * len(source))
	var rule *makeRule
	var open []*condition
	lines := logicalLines(source)
	for i := 0; i < len(lines); i++ {
		m.Spend(len(open))
		skipping := slices.ContainsFunc(open, func(c *condition) bool { return c.skipping })
		if command, indented := strings.CutPrefix(lines[i], "\t"); indented && rule != nil {
			if !skipping {
				rule.commands = append(rule.commands, command)
			}
			continue
		}
		line, _, _ := cutOutside(strings.ReplaceAll(lines[i], "\\\n", " "), "#")
		keyword, rest := firstWord(line)
		keyword, _, _ = strings.Cut(keyword, "(")
		switch {
		case text.HasWord("ifeq ifneq ifdef ifndef", keyword):
			c := &condition{settled: skipping}
			m.enter(c, line)
			open = append(open, c)
		case keyword == "else" && len(open) > 0:
			m.enter(open[len(open)-1], rest)
		case keyword == "endif" && len(open) > 0:
			open = open[:len(open)-1]
		case keyword == "define":
			start := i + 1
			for i < len(lines) && strings.TrimSpace(lines[i]) != "endef" {
				i++
			}
			name, _ := firstWord(strings.TrimRight(rest, ":= "))
			if !skipping {
				m.assign(assignment{name: name, value: strings.Join(lines[start:i], "\n")})
			}
		case !skipping && strings.TrimSpace(line) != "":
			rule = m.readStatement(line)
		}
	}
}

// readStatement takes in an assignment, a directive or the head of a rule, and returns the rule if it is one.
func (m *makefile) readStatement(line string) *makeRule {
	if a, ok := parseAssignment(line); ok {
		m.assign(a)
		return nil
	}
	keyword, rest := firstWord(line)
	switch keyword {
	case "include", "-include", "sinclude":
		m.include(strings.Fields(m.expand(rest)))
		return nil
	case "export":
		m.exported = append(m.exported, strings.Fields(rest)...)
		m.exportAll = m.exportAll || rest == ""
		return nil
	}
	targets, rest, isRule := cutOutside(line, ":")
	if !isRule {
		m.expand(line)
		return nil
	}
	return m.readRule(strings.Fields(m.expand(targets)), strings.TrimPrefix(rest, ":"))
}

func (m *makefile) include(names []string) {
	m.depth += maxDepth / 8
	defer func() { m.depth -= maxDepth / 8 }()
	for _, name := range names {
		source, ok := m.ReadFile(name)
		if ok && m.depth < maxDepth {
			m.read(source)
		}
	}
}

func (m *makefile) readRule(targets []string, rest string) *makeRule {
	prerequisites, command, hasCommand := cutOutside(rest, ";")
	if _, assigns := parseAssignment(prerequisites); assigns {
		for _, target := range targets {
			m.scoped[target] = append(m.scoped[target], rest)
		}
		return nil
	}
	rule := &makeRule{targets: targets, prerequisites: m.expand(prerequisites)}
	if hasCommand {
		rule.commands = []string{command}
	}
	if strings.Contains(strings.Join(targets, ""), "%") {
		m.patterns = append(m.patterns, rule)
		return rule
	}
	for _, target := range targets {
		m.rules[target] = append(m.rules[target], rule)
		m.exportAll = m.exportAll || target == ".EXPORT_ALL_VARIABLES"
		special := strings.HasPrefix(target, ".") && !strings.Contains(target, "/")
		if m.firstGoal == "" && !special {
			m.firstGoal = target
		}
	}
	return rule
}

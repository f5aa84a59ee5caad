package recipe

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// Make is one run of make.
type Make struct {
	// Sources are the contents of its makefiles.
	Sources []string
	// Words are its goals, and its assignments of the form NAME=value.
	Words []string
	// DryRun leaves out the commands that do not start with "+".
	DryRun bool
}

// makeRule is one rule of a makefile. Its commands are not yet expanded.
type makeRule struct {
	targets       []string
	prerequisites string
	commands      []string
}

// makefile is what has been read of a run's makefiles.
type makefile struct {
	Host
	dryRun bool
	// variables are expanded where they are used, so that a lookup counts only for the recipes that use it.
	variables map[string]string
	// fixed names the variables of the command line, and exported those that recipes get.
	fixed     map[string]bool
	exported  []string
	exportAll bool
	rules     map[string][]*makeRule
	patterns  []*makeRule
	// scoped holds each target's own assignments.
	scoped    map[string][]string
	firstGoal string
	built     map[string]bool
	depth     int
}

// Follow tells host of the commands that the run would give to a shell.
func (run Make) Follow(host Host) {
	m := &makefile{
		Host: host, dryRun: run.DryRun, fixed: map[string]bool{}, rules: map[string][]*makeRule{}, scoped: map[string][]string{}, built: map[string]bool{},
		variables: map[string]string{"MAKE": "make", "CC": "cc", "CXX": "c++", "RM": "rm -f", "SHELL": "/bin/sh", "CURDIR": host.Getenv("PWD")},
	}
	var goals []string
	for _, word := range run.Words {
		name, value, assigns := strings.Cut(word, "=")
		if !assigns {
			goals = append(goals, word)
			continue
		}
		name = strings.TrimRight(name, ":")
		m.variables[name] = value
		m.fixed[name] = true
		m.exported = append(m.exported, name)
	}
	m.variables["MAKECMDGOALS"] = strings.Join(goals, " ")
	for _, source := range run.Sources {
		m.read(source)
	}
	if chosen, ok := m.variables[".DEFAULT_GOAL"]; ok {
		m.firstGoal = strings.TrimSpace(m.expand(chosen))
	}
	if len(goals) == 0 {
		goals = []string{m.firstGoal}
	}
	for _, goal := range goals {
		m.build(goal)
	}
}

// rulesFor returns a target's rules and, if one is a pattern's, what the % stands for.
func (m *makefile) rulesFor(target string) (rules []*makeRule, stem string) {
	rules = m.rules[target]
	if slices.ContainsFunc(rules, func(r *makeRule) bool { return len(r.commands) > 0 }) {
		return rules, ""
	}
	m.Spend(8 * len(m.patterns))
	var best *makeRule
	for _, rule := range m.patterns {
		for _, pattern := range rule.targets {
			matched, ok := matchStem(pattern, target)
			if ok && (best == nil || len(matched) < len(stem)) {
				best = rule
				stem = matched
			}
		}
	}
	if best != nil {
		rules = append(slices.Clip(rules), best)
	}
	return rules, stem
}

func (m *makefile) build(target string) {
	if m.built[target] || m.depth >= maxDepth {
		return
	}
	m.built[target] = true
	m.depth++
	defer func() { m.depth-- }()
	for _, line := range m.scoped[target] {
		a, _ := parseAssignment(line)
		defer m.restorer(a.name)()
		m.assign(a)
	}
	rules, stem := m.rulesFor(target)
	var prerequisites []string
	for _, rule := range rules {
		prerequisites = append(prerequisites, strings.Fields(strings.ReplaceAll(rule.prerequisites, "%", stem))...)
	}
	for _, prerequisite := range prerequisites {
		m.Spend(len(prerequisite))
		m.build(prerequisite)
	}
	m.variables["@"] = target
	m.variables["*"] = stem
	m.variables["^"] = strings.Join(prerequisites, " ")
	m.variables["<"], _ = firstWord(m.variables["^"])
	for _, rule := range rules {
		m.runCommands(rule.commands)
	}
}

func (m *makefile) runCommands(commands []string) {
	if len(m.rules[".ONESHELL"]) > 0 && len(commands) > 0 {
		script := strings.Join(commands, "\n")
		m.runCommand(script, m.expand(script))
		return
	}
	for _, command := range commands {
		// A variable of several lines gives several commands.
		for _, line := range logicalLines(m.expand(command)) {
			m.runCommand(command, line)
		}
	}
}

// runCommand runs one line that the command written has expanded to.
func (m *makefile) runCommand(written, line string) {
	script := strings.TrimLeft(line, "@-+ \t")
	forced := strings.Contains(line[:len(line)-len(script)], "+") && !strings.Contains(written, "MAKE")
	if script == "" || (m.dryRun && !forced) {
		return
	}
	m.export(script)
	m.Run(script)
}

// export sets the exported variables that a script may read. Those of the command line are always set.
func (m *makefile) export(script string) {
	names := m.exported
	if m.exportAll {
		names = strings.FieldsFunc(script, func(r rune) bool { return !isNameRune(r) })
	}
	m.Spend(len(names) * (8 + len(script)/64))
	for _, name := range names {
		value, defined := m.variables[name]
		if defined && (!strings.Contains(value, "$") || strings.Contains(script, name)) {
			m.Setenv(name, m.expand(value))
		}
	}
}

func isNameRune(r rune) bool { return r < utf8.RuneSelf && text.IsNameByte(byte(r)) }

// restorer returns a function that gives a variable its present value again.
func (m *makefile) restorer(name string) func() {
	old, defined := m.variables[name]
	return func() {
		delete(m.variables, name)
		if defined {
			m.variables[name] = old
		}
	}
}

// matchStem returns what the % of a pattern stands for in word.
func matchStem(pattern, word string) (stem string, ok bool) {
	prefix, suffix, wild := strings.Cut(pattern, "%")
	if !wild || !text.Known(word) {
		return "", pattern == word
	}
	rest, begins := strings.CutPrefix(word, prefix)
	stem, ends := strings.CutSuffix(rest, suffix)
	return stem, begins && ends
}

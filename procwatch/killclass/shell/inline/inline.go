// Package inline finds the signals that a short Python, JavaScript, Perl or
// Ruby program sends, and the commands that it runs.
//
// It reads the program once from top to bottom and follows literals through
// variables, lists and loops. It ignores conditions: every call counts, and
// words in strings and comments do not.
//
// It serves the kill classifier, and is not part of the documented API.
package inline

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// Language is a family of syntax.
type Language int

// The languages.
const (
	Python Language = iota
	JavaScript
	Perl
	Ruby
)

// isPerlLike reports whether a language runs backquotes, fills in double quotes and calls without parentheses.
func (l Language) isPerlLike() bool { return l == Perl || l == Ruby }

func (l Language) commentStart() string {
	if l == JavaScript {
		return "//"
	}
	return "#"
}

// Host is told what the program does.
type Host interface {
	// Run runs a command, through a shell or not, and returns its output.
	Run(argv []string, shell bool) string
	// Kill sends a signal. direct is set if the pids were written in the call.
	// If one is unknown, hints are the strings that the program compares with.
	Kill(signal string, pids, hints []string, direct bool)
	ReadFile(name string) string
	Getenv(name string) string
	ChildPID() string
	Spend(bytes int)
}

const (
	maxDepth  = 400
	lookahead = 2048 // tokens searched for the calls of a function
)

// A value is a string, a number, or a list of them. No items: not known.
type value struct {
	items []string
	list  bool
	// process is set for a handle on the process whose pid is in items.
	process bool
	// output is what a child process printed.
	output string
}

func one(s string) value { return value{items: []string{s}} }

func (v value) strings() []string {
	if v.items == nil && !v.list {
		return []string{text.Unknown}
	}
	return v.items
}

func (v value) String() string { return strings.Join(v.strings(), " ") }

type scanner struct {
	Host
	language Language
	tokens   []token
	at       int
	vars     map[string]value
	args     []string
	hints    []string
	depth    *int
	searches bool // the program lists processes
}

// Scan reads a program that is given args. It fails if that nests too deeply.
func Scan(language Language, source string, args []string, host Host) bool {
	s := scanner{Host: host, language: language, vars: map[string]value{}, args: args, depth: new(int)}
	s.nested(source)
	return *s.depth <= maxDepth
}

// nested reads source text, and returns the value of its first expression.
func (s scanner) nested(source string) value {
	s.Spend(4 * len(source))
	s.tokens = lex(s.language, source)
	s.at = 0
	if s.language == Perl {
		s.postfixLoop()
	}
	s.searches = strings.Contains(source, "process_iter")
	for i, t := range s.tokens {
		isCompared := s.token(i+1).is("in") || s.token(i-1).is("==")
		if t.kind == literal && isCompared && len(s.hints) < 32 {
			s.hints = append(slices.Clip(s.hints), t.text)
		}
	}
	if values := s.sequence(len(s.tokens)); len(values) > 0 {
		return values[0]
	}
	return value{}
}

// postfixLoop binds $_ ahead of `kill 9, $_ for LIST`, if LIST is numbers.
func (s *scanner) postfixLoop() {
	i := slices.IndexFunc(s.tokens, func(t token) bool { return t.isAny("for foreach") })
	var numbers []string
	for i++; i > 1 && (text.Digits(s.token(i).text) || s.token(i).isAny("( [ { ,")); i++ {
		if t := s.token(i); text.Digits(t.text) {
			numbers = append(numbers, t.text)
		}
	}
	if numbers != nil {
		s.vars["$_"] = value{items: numbers}
	}
}

func (s *scanner) token(i int) token {
	if i < 0 || i >= len(s.tokens) {
		return token{text: "\n"}
	}
	return s.tokens[i]
}

func (s *scanner) peek() token { return s.token(s.at) }

// accept moves past the next token if it is one of those in list.
func (s *scanner) accept(list string) (moved bool) {
	if !s.peek().isAny(list) {
		return false
	}
	s.at++
	return true
}

// sequence reads up to the token at end, and returns one value for each
// comma-separated part. Keyword arguments have none.
func (s *scanner) sequence(end int) (values []value) {
	for fresh := true; s.at < end; {
		if s.accept(",") {
			fresh = true
			continue
		}
		if s.language == Perl && s.token(s.at+1).is("=>") {
			values = append(values, one(s.peek().text))
			fresh = true
			s.at += 2
			continue
		}
		keyword := s.peek().kind == word && s.token(s.at+1).is("=") && s.peek().text != "args"
		v := s.expression()
		if fresh && !keyword {
			values = append(values, v)
		} else if !keyword && len(values) > 0 && s.language != Python {
			values[len(values)-1] = value{}
		}
		fresh = false
	}
	return values
}

// group reads the bracketed tokens that start here.
func (s *scanner) group() []value {
	end := s.peek().end
	s.at++
	values := s.sequence(end)
	s.at = max(s.at, end+1)
	return values
}

// flatten makes one list of values and the items of lists.
func (s *scanner) flatten(values []value) value {
	all := value{list: true}
	for _, v := range values {
		s.Spend(8 * len(v.items))
		all.items = append(all.items, v.strings()...)
	}
	all.process = len(values) > 0 && values[0].process
	return all
}

func (s *scanner) expression() value {
	s.Spend(0)
	*s.depth++
	if *s.depth > maxDepth {
		s.at = len(s.tokens)
		return value{}
	}
	v := s.postfix(s.operand())
	for s.peek().kind == punctuation && strings.Contains("+-*%.", s.peek().text) {
		op := s.peek().text
		s.at++
		v = combine(v, op, s.postfix(s.operand()))
		s.Spend(len(v.String()))
	}
	namesResult := s.token(s.at-1).is(")") && s.peek().is("as") && s.token(s.at+1).kind == word // with open(name) as f
	if s.language == Python && namesResult {
		s.vars[s.token(s.at+1).text] = v
		s.at += 2
	}
	if *s.depth <= maxDepth {
		*s.depth--
	}
	return v
}

func (s *scanner) operand() value {
	t := s.peek()
	if t.opens() {
		return s.bracketed()
	}
	s.at++
	switch {
	case t.kind == literal:
		return one(t.text)
	case t.kind == template:
		return one(s.interpolate(t.text))
	case t.kind == backquoted:
		return one(s.Run([]string{s.interpolate(t.text)}, true))
	case t.is("-") && s.peek().kind == word:
		return negated(s.expression())
	case t.is(":") && s.language == Ruby && s.peek().kind == word:
		s.at++
		return one(s.token(s.at - 1).text)
	case t.kind == punctuation:
		return value{}
	case text.Digits(t.text) || !text.Known(t.text):
		return one(t.text)
	case t.isAny("def function sub"):
		if s.peek().kind == word {
			s.definition()
		}
		return value{}
	case t.isAny("for foreach"):
		s.loopHeader()
		return value{}
	case t.is("await") || t.is("new"):
		return s.expression()
	case t.is("$") && s.language == JavaScript && s.peek().kind == template: // a command, to zx, execa and bun
		s.at++
		return one(s.Run([]string{s.interpolate(s.token(s.at - 1).text)}, true))
	case s.peek().is(":") && s.token(s.at+1).isAny("int str number string") && s.token(s.at+2).is("="):
		s.at += 2
		fallthrough
	case s.peek().is("="):
		s.at++
		v := s.expression()
		s.vars[t.text] = v
		return v
	}
	if v, ok := s.vars[t.text]; ok && !s.peek().is("(") {
		s.Spend(len(v.String()))
		return v
	}
	return s.member(value{}, "", t.text)
}

// definition skips a function's name, so that defining kill is not calling it,
// and gives its first parameter the literals that later calls pass.
func (s *scanner) definition() {
	name := s.peek().text
	parameter := s.token(s.at + 2)
	s.at++
	if !s.peek().is("(") || parameter.kind != word {
		return
	}
	s.at = s.peek().end + 1
	s.Spend(lookahead / 32)
	var passed []string
	for i := s.at; i < min(len(s.tokens), s.at+lookahead); i++ {
		if !s.tokens[i].is(name) || !s.token(i+1).is("(") {
			continue
		}
		arg := s.token(i + 2)
		isConstant := arg.kind == literal || text.Digits(arg.text)
		if !isConstant || !s.token(i+3).isAny(") ,") {
			arg.text = text.Unknown
		}
		passed = append(passed, arg.text)
	}
	s.vars[parameter.text] = value{items: passed}
}

// bracketed reads a list, a block or an expression in parentheses.
func (s *scanner) bracketed() value {
	start := s.at
	t := s.peek()
	// A comprehension names its variable after using it.
	for i := start + 1; s.language == Python && i < t.end; i = max(i, s.tokens[i].end) + 1 {
		if s.tokens[i].is("for") {
			s.at = i + 1
			s.loopHeader()
			s.at = start + 1
			values := s.sequence(i)
			s.at = t.end + 1
			return s.flatten(values)
		}
	}
	values := s.group()
	switch {
	case t.is("{"):
		return value{}
	case t.is("(") && len(values) == 1:
		return values[0]
	}
	return s.flatten(values)
}

// loopHeader binds a loop's variable to all of its values at once.
func (s *scanner) loopHeader() {
	if s.language == JavaScript {
		s.accept("(")
	}
	s.accept("my const let var")
	name := "$_"
	if t := s.peek(); t.kind == word && (s.language != Perl || s.token(s.at+1).is("(")) {
		name = t.text
		s.at++
		hasList := s.accept("in of")
		if !hasList && s.language != Perl {
			s.vars[name] = value{}
			return
		}
	}
	s.vars[name] = s.expression()
}

func (s *scanner) postfix(v value) value {
	for {
		receiver := s.token(s.at - 1).text
		if s.token(s.at - 1).is(")") {
			receiver = s.token(s.at - 2).text // require("os").kill
		}
		switch next := s.token(s.at + 1); {
		case s.peek().is(".") && next.kind == word && s.language != Perl:
			s.at += 2
			v = s.member(v, receiver, next.text)
		case s.peek().is("[") && (s.token(s.at-1).kind == word || s.token(s.at-1).isAny(") ]")):
			v = element(v, s.flatten(s.group()))
		default:
			return v
		}
	}
}

// interpolate fills in a string's placeholders.
func (s *scanner) interpolate(t string) string {
	opener := [...]string{Python: "{", JavaScript: "${", Perl: "$", Ruby: "#{"}[s.language]
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(t, opener)
		b.WriteString(before)
		if !found {
			return b.String()
		}
		var code string
		if s.language == Perl {
			t = strings.TrimLeftFunc(rest, func(r rune) bool { return r < 0x80 && nameByte(byte(r)) })
			code = "$" + rest[:len(rest)-len(t)]
		} else {
			code, t, _ = strings.Cut(rest, "}")
		}
		filled := s.nested(code).String()
		s.Spend(len(filled))
		b.WriteString(filled)
	}
}

package awk

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A node is an expression or a statement. op is an operator, a keyword, or one
// of "string", "number", "regexp", "name", "element", "call" and "concat".
type node struct {
	op   string
	text string
	re   *regexp.Regexp
	args []*node
}

type rule struct{ pattern, action *node }

// parser reads tokens on demand, because only it knows whether a slash divides
// or opens a regular expression.
type parser struct {
	rest     string
	tok      string
	depth    int
	printing bool // ">" and "|" redirect
}

func wordByte(c byte) bool { return text.IsNameByte(c) || c == '.' }

func (p *parser) next() {
	p.rest = strings.TrimLeft(p.rest, " \t\r")
	n := min(1, len(p.rest))
	switch {
	case n == 0:
	case p.rest[0] == '#':
		_, p.rest, _ = strings.Cut(p.rest, "\n")
		p.tok = "\n"
		return
	case p.rest[0] == '"':
		n = p.closing(1, '"') + 1
	case wordByte(p.rest[0]):
		n = text.Span(p.rest, wordByte)
	case len(p.rest) > 1 && text.HasWord("&& || == != <= >= !~ ++ -- += -= >>", p.rest[:2]):
		n = 2
	}
	p.tok = p.rest[:n]
	p.rest = p.rest[n:]
}

func (p *parser) closing(from int, quote byte) int {
	for i := from; i < len(p.rest); i++ {
		switch c := p.rest[i]; {
		case c == quote:
			return i
		case c == '\\':
			i++
		case c == '[' && quote == '/':
			i = max(i, text.BracketEnd(p.rest, i))
		}
	}
	panic(unknowable{})
}

func (p *parser) accept(tok string) bool {
	if p.tok != tok {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(tok string) {
	giveUpIf(p.tok != tok)
	p.next()
}

func (p *parser) skip(toks ...string) {
	for slices.Contains(toks, p.tok) {
		p.next()
	}
}

func (p *parser) nest() func() {
	p.depth++
	giveUpIf(p.depth > 200)
	return func() { p.depth-- }
}

func parse(program string) (rules []rule) {
	p := parser{rest: program}
	p.next()
	for p.skip("\n", ";"); p.tok != ""; p.skip("\n", ";") {
		r := rule{action: &node{op: "print"}}
		if p.tok != "{" {
			r.pattern = p.expr(0)
		}
		if p.tok == "{" {
			r.action = p.statement()
		}
		rules = append(rules, r)
	}
	return rules
}

func (p *parser) ended() bool { return slices.Contains([]string{"", ";", "\n", "}", ")"}, p.tok) }

func (p *parser) optional() *node {
	if p.ended() {
		return nil
	}
	return p.expr(0)
}

func (p *parser) statement() *node {
	defer p.nest()()
	p.skip("\n")
	n := &node{op: p.tok}
	switch {
	case p.accept("{"):
		for p.skip("\n", ";"); !p.accept("}"); p.skip("\n", ";") {
			n.args = append(n.args, p.statement())
		}
	case p.accept("if"):
		n.args = []*node{p.primary(), p.statement(), nil}
		p.skip("\n", ";")
		if p.accept("else") {
			n.args[2] = p.statement()
		}
	case p.accept("while"):
		n = &node{op: "for", args: []*node{nil, p.primary(), nil, p.statement()}}
	case p.accept("for"):
		p.expect("(")
		first := p.optional()
		if first != nil && first.op == "in" && p.tok == ")" {
			p.next()
			return &node{op: "each", args: append(first.args, p.statement())}
		}
		p.expect(";")
		condition := p.optional()
		p.expect(";")
		step := p.optional()
		p.expect(")")
		n.args = []*node{first, condition, step, p.statement()}
	case p.accept("next"), p.accept("break"), p.accept("continue"), p.accept("exit"):
		n.args = []*node{p.optional()}
	case p.accept("print"), p.accept("printf"):
		p.printing = true
		if !p.ended() && p.tok != "|" {
			n.args = p.list()
		}
		p.printing = false
		if len(n.args) == 1 && n.args[0].op == "(" {
			n.args = n.args[0].args
		}
		if p.accept("|") {
			n = &node{op: "pipe", args: []*node{n, p.expr(0)}}
		}
	default:
		n = p.expr(0)
	}
	return n
}

func (p *parser) list() []*node {
	list := []*node{p.expr(0)}
	for p.accept(",") {
		p.skip("\n")
		list = append(list, p.expr(0))
	}
	return list
}

const (
	concatLevel = 7
	unaryLevel  = 10
)

// level is how tightly the token binds as a binary operator, or 0.
func (p *parser) level() int {
	switch p.tok {
	case "=", "+=", "-=", "?":
		return 1
	case "||":
		return 2
	case "&&":
		return 3
	case "in":
		return 4
	case "~", "!~":
		return 5
	case ">":
		if p.printing {
			return 0
		}
		return 6
	case "==", "!=", "<", "<=", ">=":
		return 6
	case "+", "-":
		return 8
	case "*", "/", "%":
		return 9
	case "", "else":
		return 0
	}
	if wordByte(p.tok[0]) || strings.ContainsAny(p.tok[:1], `"$(`) {
		return concatLevel
	}
	return 0
}

func (p *parser) expr(above int) *node {
	defer p.nest()()
	left := p.primary()
	if p.tok == "++" || p.tok == "--" {
		left = &node{op: "post", text: p.tok, args: []*node{left}}
		p.next()
	}
	for level := p.level(); level > above; level = p.level() {
		n := &node{op: "concat", args: []*node{left}}
		if level != concatLevel {
			n.op = p.tok
			p.next()
			p.skip("\n")
		}
		if n.op == "?" {
			n.args = append(n.args, p.expr(0))
			p.expect(":")
		}
		if level == 1 {
			level = 0 // these group to the right
		}
		n.args = append(n.args, p.expr(level))
		left = n
	}
	return left
}

func (p *parser) enclosed(closer string) (list []*node) {
	printing := p.printing
	p.printing = false
	if p.tok != closer {
		list = p.list()
	}
	p.printing = printing
	p.expect(closer)
	return list
}

func (p *parser) primary() *node {
	defer p.nest()()
	tok := p.tok
	switch tok {
	case "", "getline", "function", "do", "delete":
		panic(unknowable{})
	case "/":
		end := p.closing(0, '/')
		n := &node{op: "regexp", text: p.rest[:end]}
		p.rest = p.rest[end+1:]
		p.next()
		return n
	}
	called := strings.HasPrefix(p.rest, "(")
	p.next()
	switch {
	case tok == "(":
		return &node{op: tok, args: p.enclosed(")")}
	case tok == "$":
		return &node{op: tok, args: []*node{p.primary()}}
	case tok == "!":
		return &node{op: tok, args: []*node{p.expr(unaryLevel)}}
	case tok == "-" || tok == "+":
		return &node{op: tok, args: []*node{{op: "number", text: "0"}, p.expr(unaryLevel)}}
	case tok == "++" || tok == "--":
		return &node{op: tok[:1] + "=", args: []*node{p.primary(), {op: "number", text: "1"}}}
	case tok[0] == '"':
		return &node{op: "string", text: text.Unescape(tok[1 : len(tok)-1])}
	case text.Digits(tok[:1]):
		return &node{op: "number", text: tok}
	case !wordByte(tok[0]):
		panic(unknowable{})
	case called && p.accept("("):
		return &node{op: "call", text: tok, args: p.enclosed(")")}
	case p.accept("["):
		return &node{op: "element", text: tok, args: p.enclosed("]")}
	}
	return &node{op: "name", text: tok}
}

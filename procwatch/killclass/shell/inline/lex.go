package inline

import (
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

type kind int

const (
	punctuation kind = iota
	word             // a name or a number
	literal          // a string
	template         // a string that interpolates
	backquoted       // a string that is run by the shell
)

type token struct {
	kind kind
	text string
	end  int // for an opening bracket, the index of the closing one
}

func (t token) is(s string) bool { return t.kind <= word && t.text == s }

// isAny reports whether t is one of the words or signs in list.
func (t token) isAny(list string) bool { return t.kind <= word && text.HasWord(list, t.text) }

func (t token) opens() bool { return t.isAny("( [ {") }

func nameByte(c byte) bool {
	isSigil := c == '$' || c == '@'
	return text.IsNameByte(c) || isSigil || c >= utf8.RuneSelf
}

// allowsRegexp reports whether a slash after t opens a regular expression, and does not divide.
func (t token) allowsRegexp() bool {
	if t.kind == punctuation {
		return !t.isAny(") ]")
	}
	return t.isAny("if unless")
}

// closerAfter returns what ends a quote such as qx(...), if s starts with one of these operators and one of these openers.
func closerAfter(s, operators, openers string) string {
	if len(s) <= 2 || !text.HasWord(operators, s[:2]) || !strings.Contains(openers, s[2:3]) {
		return ""
	}
	return string(")}]/"[strings.IndexByte("({[/", s[2])])
}

// lex splits a program into tokens, leaving out comments and regular expressions.
func lex(language Language, s string) (tokens []token) {
	scripting := language.isPerlLike()
	var open []int
	quote := func(k kind, skip int, closer string) {
		s = s[skip:]
		n := text.IndexUnescaped(s, closer)
		tokens = append(tokens, token{kind: k, text: text.Unescape(s[:n])})
		s = s[min(len(s), n+len(closer)):]
	}
	for s != "" {
		last := token{text: "\n"}
		if len(tokens) > 0 {
			last = tokens[len(tokens)-1]
		}
		insideList := len(open) > 0 && !tokens[open[len(open)-1]].is("{")
		switch c := s[0]; {
		case c == ' ' || c == '\t' || c == '\r':
			s = s[1:]
		case c == '\n' && (last.is(",") || insideList):
			s = s[1:]
		case strings.HasPrefix(s, language.commentStart()):
			s = s[text.Span(s, func(c byte) bool { return c != '\n' }):]
		case language == JavaScript && strings.HasPrefix(s, "/*"):
			_, s, _ = strings.Cut(s, "*/")
		case c == '/' && language != Python && last.allowsRegexp():
			quote(literal, 1, "/")
		case c == '`' && scripting:
			quote(backquoted, 1, "`")
		case c == '"' || c == '\'' || c == '`':
			k := literal
			closer := s[:1]
			if c == '`' || (c == '"' && scripting) {
				k = template
			}
			if language == Python {
				if triple := strings.Repeat(closer, 3); strings.HasPrefix(s, triple) {
					closer = triple
				}
				if last.kind == word && len(last.text) < 3 && strings.Trim(last.text, "rbfuRBFU") == "" {
					tokens = tokens[:len(tokens)-1]
					if strings.ContainsAny(last.text, "fF") {
						k = template
					}
				}
			}
			quote(k, len(closer), closer)
		case scripting && closerAfter(s, "qx %x", "({[/") != "":
			quote(backquoted, 3, closerAfter(s, "qx %x", "({[/"))
		case scripting && closerAfter(s, "qq", "({[/") != "":
			quote(template, 3, closerAfter(s, "qq", "({[/"))
		case language == Perl && len(s) > 2 && text.HasWord("s/ s| s# s! m/ m| m# m!", s[:2]):
			closer := s[1:2]
			quote(literal, 2, closer)
			if c == 's' {
				quote(literal, 0, closer)
			}
		case scripting && closerAfter(s, "qw %w", "([") != "":
			n := text.IndexUnescaped(s, closerAfter(s, "qw %w", "(["))
			start := len(tokens)
			tokens = append(tokens, token{text: "["})
			for item := range strings.FieldsSeq(s[3:max(3, n)]) {
				tokens = append(tokens, token{kind: literal, text: item}, token{text: ","})
			}
			tokens[start].end = len(tokens)
			tokens = append(tokens, token{text: "]"})
			s = s[min(len(s), n+1):]
		case language == Ruby && strings.HasPrefix(s, "::"):
			tokens = append(tokens, token{text: "."})
			s = s[2:]
		case nameByte(c):
			n := text.Span(s, nameByte)
			tokens = append(tokens, token{kind: word, text: s[:n]})
			s = s[n:]
		default:
			t := token{text: s[:1]}
			if strings.HasPrefix(s, "=>") || strings.HasPrefix(s, "==") {
				t.text = s[:2]
			}
			if t.opens() {
				open = append(open, len(tokens))
			} else if n := len(open) - 1; n >= 0 && strings.Contains(")]}", t.text) {
				tokens[open[n]].end = len(tokens)
				open = open[:n]
			}
			tokens = append(tokens, t)
			s = s[len(t.text):]
		}
	}
	for _, i := range open {
		tokens[i].end = len(tokens)
	}
	return tokens
}

package inline

import (
	"strings"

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

func (t token) opens() bool { return t.is("(") || t.is("[") || t.is("{") }

func nameByte(c byte) bool {
	return c == '_' || c == '$' || c == '@' || c >= 0x80 || (c >= '0' && c <= '9') || (c|0x20 >= 'a' && c|0x20 <= 'z')
}

// closing returns the index of the first unescaped closer in s, or len(s).
func closing(s, closer string) int {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		} else if strings.HasPrefix(s[i:], closer) {
			return i
		}
	}
	return len(s)
}

// lex splits a program into tokens, leaving out comments and regular expressions.
func lex(language Language, s string) (tokens []token) {
	scripting := language == Perl || language == Ruby
	var open []int
	quote := func(k kind, skip int, closer string) {
		s = s[skip:]
		n := closing(s, closer)
		tokens = append(tokens, token{kind: k, text: text.Unescape(s[:n])})
		s = s[min(len(s), n+len(closer)):]
	}
	for s != "" {
		last := token{text: "\n"}
		if len(tokens) > 0 {
			last = tokens[len(tokens)-1]
		}
		switch c := s[0]; {
		case c == ' ' || c == '\t' || c == '\r':
			s = s[1:]
		case c == '\n' && (last.is(",") || (len(open) > 0 && !tokens[open[len(open)-1]].is("{"))):
			s = s[1:]
		case c == '#' && language != JavaScript, language == JavaScript && strings.HasPrefix(s, "//"):
			s = s[len(s)-len(strings.TrimLeftFunc(s, func(r rune) bool { return r != '\n' })):]
		case language == JavaScript && strings.HasPrefix(s, "/*"):
			_, s, _ = strings.Cut(s, "*/")
		case c == '/' && language != Python && ((last.kind == punctuation && !last.is(")") && !last.is("]")) || last.is("if") || last.is("unless")):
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
		case scripting && len(s) > 2 && (s[:2] == "qx" || s[:2] == "%x" || s[:2] == "qq") && strings.IndexByte("({[/", s[2]) >= 0:
			k := backquoted
			if s[1] == 'q' {
				k = template
			}
			quote(k, 3, string(")}]/"[strings.IndexByte("({[/", s[2])]))
		case language == Perl && len(s) > 2 && (c == 's' || c == 'm') && strings.IndexByte("/|#!", s[1]) >= 0:
			closer := s[1:2]
			quote(literal, 2, closer)
			if c == 's' {
				quote(literal, 0, closer)
			}
		case scripting && len(s) > 2 && (s[:2] == "qw" || s[:2] == "%w") && (s[2] == '(' || s[2] == '['):
			n := closing(s, string(")]"[strings.IndexByte("([", s[2])]))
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
			n := 1
			for n < len(s) && nameByte(s[n]) {
				n++
			}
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

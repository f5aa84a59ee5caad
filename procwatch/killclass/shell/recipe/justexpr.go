package recipe

import (
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// justTokens splits a line of a justfile into names, quoted strings and signs, up to a comment.
func justTokens(line string) (tokens []string) {
	for {
		line = strings.TrimLeft(line, " \t\n\\")
		if line == "" || line[0] == '#' {
			return tokens
		}
		size := 1
		switch c := line[0]; {
		case c == '"':
			size = min(text.IndexUnescaped(line[1:], `"`)+2, len(line))
		case c == '\'' || c == '`':
			inside, _, _ := strings.Cut(line[1:], line[:1])
			size = min(len(inside)+2, len(line))
		case text.IsNameByte(c):
			size = text.Span(line, func(c byte) bool { return text.IsNameByte(c) || c == '-' })
		case strings.HasPrefix(line, ":="):
			size = 2
		}
		tokens = append(tokens, line[:size])
		line = line[size:]
	}
}

func unquote(token string) string {
	inside := strings.TrimSuffix(token[1:], token[:1])
	if token[0] == '"' {
		return text.Unescape(inside)
	}
	return inside
}

// whole evaluates an expression that must take up all of the tokens.
func (j *justfile) whole(tokens []string, scope map[string]string) string {
	value, rest := j.expression(tokens, scope)
	if len(rest) > 0 {
		return text.Unknown
	}
	return value
}

// expression evaluates terms that are joined by + or /, and returns the tokens after them.
func (j *justfile) expression(tokens []string, scope map[string]string) (value string, rest []string) {
	value, rest = j.term(tokens, scope)
	for len(rest) > 0 && (rest[0] == "+" || rest[0] == "/") {
		value += strings.TrimPrefix(rest[0], "+")
		var next string
		next, rest = j.term(rest[1:], scope)
		value += next
		j.Spend(len(value))
	}
	return value, rest
}

func (j *justfile) term(tokens []string, scope map[string]string) (value string, rest []string) {
	if len(tokens) == 0 || j.depth >= 2*maxDepth {
		return text.Unknown, nil
	}
	j.depth++
	defer func() { j.depth-- }()
	token := tokens[0]
	rest = tokens[1:]
	j.Spend(len(token))
	switch {
	case token[0] == '"' || token[0] == '\'':
		return unquote(token), rest
	case token[0] == '`':
		return strings.TrimSpace(j.Output(unquote(token))), rest
	case token == "(":
		value, rest = j.expression(rest, scope)
		return value, rest[min(1, len(rest)):]
	case len(rest) == 0 || rest[0] != "(":
		return j.variable(token, scope), rest
	}
	var args []string
	for rest = rest[1:]; len(rest) > 0 && rest[0] != ")"; {
		if rest[0] == "," {
			rest = rest[1:]
			continue
		}
		value, rest = j.expression(rest, scope)
		args = append(args, value)
	}
	return j.function(token, args), rest[min(1, len(rest)):]
}

func (j *justfile) function(name string, args []string) string {
	switch {
	case name == "just_executable":
		return "just"
	case name == "justfile_directory" || name == "justfile_dir":
		return j.Getenv("PWD")
	case name == "shell" && len(args) == 1:
		return strings.TrimSpace(j.Output(args[0]))
	case name == "quote" && len(args) == 1:
		return text.Quote(args[0])
	case (name == "env" || strings.HasPrefix(name, "env_var")) && len(args) > 0:
		value := j.Getenv(args[0])
		if !text.Known(value) && len(args) > 1 {
			return args[1]
		}
		return value
	}
	return text.Unknown
}

package redact

import "strings"

const (
	// minKey is the length from which a value with a doubtful name counts as a secret.
	minKey = 16
	// maxLogin bounds the search for the colon in user:password.
	maxLogin = 256
	// escapedNewline ends a line in a string that printf or a program is given.
	escapedNewline = `\n`
)

func isAlnum(c byte) bool    { return isLower(c) || isUpper(c) || isDigit(c) }
func isLower(c byte) bool    { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool    { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isNameByte(c byte) bool { return isAlnum(c) || isOneOf(c, "_-.") }
func isBlank(c byte) bool    { return c == ' ' || c == '\t' }
func isQuote(c byte) bool    { return c == '"' || c == '\'' }

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

func endsCommand(c byte) bool { return isOneOf(c, ";&|\n") }
func endsWord(c byte) bool    { return isOneOf(c, " \t;&|\n\r)<>`") }
func endsItem(c byte) bool    { return endsWord(c) || isOneOf(c, ",}]") }

func startsUnquoted(s string, i int) bool { return i < len(s) && !isQuote(s[i]) }

func skip(s string, i int, while func(byte) bool) int {
	for i < len(s) && while(s[i]) {
		i++
	}
	return i
}

func skipContinuation(s string, i int) int {
	if strings.HasPrefix(s[i:], "\\\n") {
		return skip(s, i+2, isBlank)
	}
	return i
}

// quoteAt returns the quote at s[i], with its backslashes if it is itself inside quotes.
func quoteAt(s string, i int) string {
	if end := skip(s[:min(len(s), i+8)], i, func(c byte) bool { return c == '\\' }); end < len(s) && isQuote(s[end]) {
		return s[i : end+1]
	}
	return ""
}

// closing returns where quote next stands, or the end of s.
func closing(s string, i int, quote string) int {
	for ; i < len(s); i++ {
		if strings.HasPrefix(s[i:], quote) {
			return i
		}
		if s[i] == '\\' && quote != "'" {
			i++
		}
	}
	return len(s)
}

// word returns the value that starts at s[from]: a shell word, or with item
// set, an element of JSON or a program. Quotes around all of it are left out.
func word(s string, from int, item bool) span {
	i := from
	if strings.HasPrefix(s[i:], Mask) {
		i += len(Mask)
	}
	if isSubstitution(s[i:]) || (strings.HasPrefix(s[i:], "{") && item) {
		return span{}
	}
	if quote := quoteAt(s, i); quote != "" && i == from {
		inner := i + len(quote)
		if quote != "'" && isSubstitution(s[inner:]) {
			return span{}
		}
		end := closing(s, inner, quote)
		i = min(len(s), end+len(quote))
		endsAtQuote := i == len(s) || endsItem(s[i]) || closesOuter(s, i)
		if item || endsAtQuote {
			return span{inner, end}
		}
	}
	for i < len(s) && !endsWord(s[i]) && !closesOuter(s, i) {
		switch {
		case item && s[i] == '}' && s[from] != '$':
			return span{from, i}
		case isQuote(s[i]):
			i = closing(s, i+1, s[i:i+1]) + 1
		case s[i] == '\\':
			i += 2
		default:
			i++
		}
	}
	return span{from, min(i, len(s))}
}

// closesOuter reports whether s[i] ends a string that began before the value.
func closesOuter(s string, i int) bool {
	end := i + len(quoteAt(s, i))
	return end > i && (end == len(s) || endsItem(s[end]))
}

// restOfLine returns the text from s[from] to the quote or the line's end.
func restOfLine(s string, from int, quote byte) span {
	if isSubstitution(s[from:]) && quote != '\'' {
		return span{}
	}
	i := from
	for ; i < len(s) && s[i] != quote && !isOneOf(s[i], "\n\r"); i++ {
		if s[i] == '\\' && quote == '"' && i+1 < len(s) {
			if closesOuter(s, i) {
				break
			}
			i++
		}
	}
	return span{from, i}
}

// restOfEscapedLine returns the text from s[from] to an escapedNewline or the end of the string that holds it.
func restOfEscapedLine(s string, from int) span {
	if isSubstitution(s[from:]) {
		return span{}
	}
	endsLine := func(i int) bool { return s[i] == '\n' || strings.HasPrefix(s[i:], escapedNewline) }
	i := from
	for i < len(s) && !endsLine(i) && !closesOuter(s, i) {
		i++
	}
	return span{from, i}
}

// yamlValue returns the value that starts at s[from], or on the next line, of a key with this indent.
func yamlValue(s string, from, indent int) span {
	line := restOfLine(s, from, '\n')
	if line.to < from { // a substitution
		return span{}
	}
	text := strings.TrimSpace(s[line.from:line.to])
	if text == "" {
		next, isDeeper := nextLine(s, line.to, indent)
		isScalar := next.to > next.from && s[next.from] != '-' && !strings.Contains(s[next.from:next.to], ":")
		if !isDeeper || !isScalar {
			return span{}
		}
		return next
	}
	isBlock := (text[0] == '|' || text[0] == '>') && len(text) <= len("|2-")
	for isBlock {
		next, isDeeper := nextLine(s, line.to, indent)
		if !isDeeper {
			break
		}
		line.to = next.to
	}
	return line
}

// nextLine returns the text of the first line after s[end] that has any, and whether it is indented by more than indent.
func nextLine(s string, end, indent int) (line span, isDeeper bool) {
	start := skip(s, end, func(c byte) bool { return c == '\r' || c == '\n' })
	line.from = skip(s, start, isBlank)
	line.to = skip(s, line.from, func(c byte) bool { return c != '\r' && c != '\n' })
	return line, line.from-start > indent
}

// elementText returns the text of an element of XML, which starts at s[from].
func elementText(s string, from int) span {
	end := skip(s, from, func(c byte) bool { return c != '<' })
	if !strings.HasPrefix(s[end:], "</") {
		return span{}
	}
	return span{from, end}
}

// sqlString returns what is within the quotes that open at s[from].
func sqlString(s string, from int) span {
	// These are how a shell's single-quoted string holds a single quote.
	for _, quote := range []string{`'\''`, `'"'"'`} {
		if strings.HasPrefix(s[from:], quote) {
			return span{from + len(quote), closing(s, from+len(quote), quote)}
		}
	}
	v := word(s, from, true)
	for s[from] == '\'' && strings.HasPrefix(s[v.to:], "''") && !closesOuter(s, v.to+1) { // SQL doubles a quote within a string
		v.to = closing(s, v.to+len("''"), "'")
	}
	return v
}

// A substitution is a command, which the journal exists to show.
func isSubstitution(s string) bool { return strings.HasPrefix(s, "$(") || strings.HasPrefix(s, "`") }

// literal returns v unless it only names a variable.
func literal(s string, v span) span {
	name, ok := strings.CutPrefix(s[v.from:v.to], "$")
	if !ok {
		return v
	}
	if strings.HasPrefix(name, "{") && strings.HasSuffix(name, "}") {
		name = name[1 : len(name)-1]
	} else if v.from > 0 && s[v.from-1] == '\'' {
		return v
	}
	if skip(name, 0, func(c byte) bool { return isAlnum(c) || c == '_' }) == len(name) {
		return span{}
	}
	return v
}

// long returns v if it is long enough to be a key.
func long(s string, v span) span {
	if v.to-v.from < minKey {
		return span{}
	}
	return literal(s, v)
}

// named returns v if a value of that name is a secret.
func named(s, name string, v span) span {
	switch secrecyOf(name) {
	case public:
		return span{}
	case doubtful:
		if !strings.Contains(s[v.from:v.to], ":") {
			return long(s, v)
		}
	}
	return literal(s, v)
}

// password returns the second half of the user:password at s[from].
func password(s string, from int) span {
	quote := quoteAt(s, from)
	from += len(quote)
	colon := skip(s[:min(len(s), from+maxLogin)], from, func(c byte) bool { return c != ':' && !endsWord(c) && !isQuote(c) })
	if colon == len(s) || s[colon] != ':' {
		return span{}
	}
	v := span{from: colon + 1}
	if quote != "" && !isSubstitution(s[v.from:]) {
		v.to = closing(s, v.from, quote)
	} else {
		v = word(s, v.from, false)
	}
	switch {
	case v.to <= v.from:
		return long(s, span{from, colon}) // a key as the user, with no password
	case skip(s, from, isDigit) == colon && colon > from && skip(s, v.from, isDigit) == v.to:
		return span{} // uid:gid
	}
	return literal(s, v)
}

// urlLogin returns the password in the authority at s[from], or a user long enough to be a token.
func urlLogin(s string, from int) span {
	end := skip(s, from, func(c byte) bool { return c > ' ' && c != '/' && !isQuote(c) })
	at := strings.LastIndexByte(s[from:end], '@')
	// The user may be a mail address, but git@host:folder/repository@branch has no password.
	isInUser := at < strings.IndexByte(s[from:end], ':') && !strings.HasPrefix(s[from:], "git@")
	if at < 0 || isInUser {
		at = max(at, loginEndPastSlash(s[from:min(len(s), from+maxLogin)], end-from))
	}
	if at < 0 {
		return span{}
	}
	user, rest, _ := strings.Cut(s[from:from+at], ":")
	if rest == "" || rest == "x-oauth-basic" {
		return long(s, span{from, from + len(user)})
	}
	return literal(s, span{from + len(user) + 1, from + at})
}

// loginEndPastSlash returns where the @ is in a URL whose password has a slash, which is at
// s[slash]; -1 if what stands before the slash is more likely a host and its port.
func loginEndPastSlash(s string, slash int) int {
	s = s[:skip(s, 0, func(c byte) bool { return c > ' ' && !isQuote(c) })]
	at := strings.LastIndexByte(s, '@')
	if at < slash {
		return -1
	}
	user, start, hasColon := strings.Cut(s[:slash], ":")
	isNumber := start != "" && len(start) <= len("65535") && skip(start, 0, isDigit) == len(start)
	isHost := strings.Contains(user, ".") || user == "localhost" || s[at-1] == '/'
	isPort := strings.HasPrefix(start, "$") || (isNumber && isHost)
	if !hasColon || strings.HasPrefix(user, "[") || isPort {
		return -1
	}
	return at
}

// Package redact removes secrets from shell commands and other text before
// they are stored, and leaves the rest readable.
//
// It knows a secret by what stands before it (an assignment, a flag, a header,
// a URL's user) or by the shape of a well-known key. One with neither, such as
// a password that is echoed into a pipe, stays.
package redact

import "strings"

// Mask stands where a secret was.
const Mask = "[REDACTED]"

// String returns s with its secrets masked, in time linear in len(s). It
// allocates nothing when there are none.
func String(s string) string {
	sc := scanner{s: s}
	for i := 0; i < len(s); {
		if !isNameByte(s[i]) {
			if endsCommand(s[i]) && (i == 0 || s[i-1] != '\\') {
				sc.program, sc.previous, sc.topic = "", "", noTopic
			}
			i++
			continue
		}
		end := skip(s, i, isNameByte)
		if secret := sc.secretAt(i, end); secret.to > secret.from {
			sc.out = append(append(sc.out, s[sc.copied:secret.from]...), Mask...)
			sc.copied = secret.to
		}
		sc.previous = s[i:end]
		if shortFlags(sc.previous) != "" {
			sc.program = sc.previous
		}
		sc.topic |= topicOf(sc.previous)
		i = max(end, sc.copied)
	}
	if sc.out == nil {
		return s
	}
	return string(append(sc.out, s[sc.copied:]...))
}

// span is a range of the text. The zero span means that there is no secret.
type span struct{ from, to int }

// scanner visits each name in the text once. It stays linear because a rule
// that looks far ahead masks what it saw, and the scan resumes after that.
type scanner struct {
	s        string
	out      []byte
	copied   int    // how much of s is in out
	previous string // the name before this one in the same command
	program  string // the command's program, if it has shortFlags
	topic    topic  // what an earlier word has shown the command to be about
}

// secretAt finds the secret that the name s[from:to] is or introduces.
func (sc *scanner) secretAt(from, to int) span {
	s, name := sc.s, sc.s[from:to]
	if key := keyShape(s, from, to); key.to > 0 {
		return key
	}
	if strings.HasPrefix(s[to:], "://") {
		return urlLogin(s, to+len("://"))
	}
	if letter := secretFlagIn(name, sc.program); letter > 0 {
		if secret := sc.afterShortFlag(from+letter, to); secret.to > 0 {
			return secret
		}
	}
	if secret := sc.onTopic(name, to); secret.to > 0 {
		return secret
	}

	// The name may be quoted, as in JSON or env["NAME"].
	closed := skip(s, to, func(c byte) bool { return isQuote(c) || c == '\\' || c == ']' })
	at := skip(s, closed, isBlank)
	switch {
	case at == len(s):
		return span{}
	case s[at] == '=':
		return sc.afterEquals(from, to, at)
	case s[at] == ':':
		return sc.afterColon(from, to, at)
	case s[at] == ',' && closed > to && name[0] == '-':
		return named(s, name, word(s, skip(s, at+1, isBlank), true)) // ["--token", "x"]
	case at > closed:
		return sc.afterBlank(name, skipContinuation(s, at))
	}
	return span{}
}

func (sc *scanner) afterEquals(from, to, equals int) span {
	s, name := sc.s, sc.s[from:to]
	at := equals + 1
	if isLoginFlag(name) {
		return password(s, at)
	}
	if secrecyOf(name) == public || strings.HasPrefix(s[at:], "=") {
		return span{}
	}
	if isBlank(s[equals-1]) {
		return named(s, name, word(s, skip(s, at, isBlank), true))
	}
	// In -e "PASSWORD=two words" the value runs to the quote. In sh -c "TOKEN=x make" it does not.
	script := sc.previous == "eval" || strings.HasPrefix(sc.previous, "-") && strings.HasSuffix(sc.previous, "c")
	if equals == to && from > 0 && isQuote(s[from-1]) && !script && at < len(s) && !isQuote(s[at]) {
		return named(s, name, restOfLine(s, at, s[from-1]))
	}
	return named(s, name, word(s, at, false))
}

// afterColon handles headers, JSON and YAML.
func (sc *scanner) afterColon(from, to, colon int) span {
	s, name := sc.s, sc.s[from:to]
	if !endsSecret(name) {
		return span{}
	}
	at := skip(s, colon+1, isBlank)
	if from > 1 && s[from-2:from] == "${" && at < len(s) && strings.IndexByte("-=", s[at]) >= 0 {
		at++ // ${TOKEN:-default}
	} else if strings.HasPrefix(s[colon:], ":=") {
		at = skip(s, at+1, isBlank)
	}
	if end := skip(s, at, isNameByte); isScheme(s[at:end]) && end < len(s) && isBlank(s[end]) {
		at = skip(s, end, isBlank)
	}
	if colon == to && at < len(s) && !isQuote(s[at]) {
		// YAML may indent the name, or make it an item of a list.
		const maxIndent = 64
		window := max(0, from-maxIndent)
		indent := window + len(strings.TrimRight(s[window:from], " \t-"))
		if indent > 0 && isQuote(s[indent-1]) && (indent == from || indent == 1 || isBlank(s[indent-2])) {
			return named(s, name, restOfLine(s, at, s[indent-1]))
		}
		if indent == 0 || s[indent-1] == '\n' || hasSuffixFold(name, "cookie") {
			return named(s, name, restOfLine(s, at, '\n'))
		}
	}
	return named(s, name, word(s, at, true))
}

// afterBlank handles a value that is the next word.
func (sc *scanner) afterBlank(name string, at int) span {
	s := sc.s
	switch {
	case strings.HasPrefix(s[at:], "--"):
		return span{}
	case isLoginFlag(name):
		return password(s, at)
	case strings.EqualFold(name, "bearer"):
		return long(s, word(s, at, true))
	case !endsSecret(name) || strings.HasPrefix(name, "--no-"):
		return span{}
	case name[0] == '-', sc.previous == "set", sc.previous == "setenv", strings.HasSuffix(name, "_authToken"):
		return named(s, name, word(s, at, false))
	case name == "PASSWORD" && at < len(s) && s[at] == '\'': // SQL
		return word(s, at, true)
	}
	return span{}
}

// onTopic handles a word that gives a secret only in a command on the current topic. It ends at s[to].
func (sc *scanner) onTopic(name string, to int) span {
	s := sc.s
	at := skipContinuation(s, skip(s, to, func(c byte) bool { return isBlank(c) || c == '=' || c == '(' }))
	switch {
	case at == to || at == len(s):
	case sc.topic&secretStore != 0 && isValueFlag(name):
		if key := skip(s, at, isNameByte); name == "--from-literal" && strings.HasPrefix(s[key:], "=") {
			at = key + 1
		}
		return literal(s, word(s, at, false))
	case sc.topic&sqlAccount != 0 && oneOf(name, "password"), sc.topic&sqlLogin != 0 && oneOf(name, "by", "as", "using", "replace"):
		if quoteAt(s, at) != "" || oneOf(sc.previous, "identified") && oneOf(name, "by") && !oneOf(s[at:skip(s, at, isNameByte)], "password", "random") {
			return literal(s, word(s, at, true))
		}
	}
	return span{}
}

// afterShortFlag handles one of the current program's shortFlags, whose letter is s[letter].
func (sc *scanner) afterShortFlag(letter, to int) span {
	s, at := sc.s, letter+1
	if at == to {
		at = skip(s, at, isBlank)
	}
	switch {
	case s[letter] == 'u' || s[letter] == 'U' || isHTTPie(sc.program):
		return password(s, at)
	case at > to && isMySQL(sc.program):
		return span{} // a lone -p asks at the terminal
	case sc.program == "sshpass":
		sc.program = "" // the next -p is ssh's port
	}
	return literal(s, word(s, at, false))
}

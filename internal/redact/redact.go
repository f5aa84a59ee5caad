// Package redact removes secrets from shell commands and other text before
// they are stored, and leaves the rest readable.
//
// It knows a secret by what stands before it (an assignment, a flag, a header,
// a URL's user) or by the shape of a well-known key. One with neither, such as
// a password that is echoed into a pipe, stays.
package redact

import (
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "[REDACTED]"

// String returns s with its secrets masked, in time linear in len(s). It
// allocates nothing when there are none.
func String(s string) string {
	sc := scanner{s: s}
	for i := 0; i < len(s); {
		if !isNameByte(s[i]) {
			i = sc.pastPunctuation(i)
			continue
		}
		end := skip(s, i, isNameByte)
		if secret := sc.secretAt(i, end); secret.to > secret.from {
			sc.out = append(append(sc.out, s[sc.copied:secret.from]...), Mask...)
			sc.copied = secret.to
		}
		sc.previous = s[i:end]
		sc.noteWord(sc.previous)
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
	command
}

// pastPunctuation takes in s[i], which is part of no name, and returns where to go on.
func (sc *scanner) pastPunctuation(i int) int {
	s := sc.s
	switch {
	case strings.HasPrefix(s[i:], escapedNewline):
		return i + len(escapedNewline)
	case i > 0 && s[i-1] == '\\':
	case isQuote(s[i]):
		sc.noteQuote(s, i, sc.previous)
	case endsCommand(s[i]):
		sc.previous = ""
		sc.noteSeparator(s[i])
	}
	return i + 1
}

// secretAt finds the secret that the name s[from:to] is or introduces.
func (sc *scanner) secretAt(from, to int) span {
	s := sc.s
	name := sc.s[from:to]
	if key := keyShape(s, from, to); key.to > 0 {
		return key
	}
	if strings.HasPrefix(s[to:], "://") {
		return urlLogin(s, to+len("://"))
	}
	if secret := sc.inShortFlags(from, to); secret.to > 0 {
		return secret
	}
	if secret := sc.onTopic(from, to); secret.to > 0 {
		return secret
	}
	if strings.HasSuffix(s[:from], "<") && strings.HasPrefix(s[to:], ">") && endsSecret(name) {
		return named(s, name, elementText(s, to+1))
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
	s := sc.s
	name := sc.s[from:to]
	at := equals + 1
	if isLoginFlag(name) {
		return password(s, at)
	}
	if secrecyOf(name) == public || strings.HasPrefix(s[at:], "=") {
		return span{}
	}
	if strings.HasPrefix(s[at:], ">") { // a hash of Ruby, Perl or PHP
		return named(s, name, word(s, skip(s, at+1, isBlank), true))
	}
	if isBlank(s[equals-1]) {
		return named(s, name, word(s, skip(s, at, isBlank), true))
	}
	// In -e "PASSWORD=two words" the value runs to the quote. In sh -c "TOKEN=x make" it does not.
	script := sc.previous == "eval" || (strings.HasPrefix(sc.previous, "-") && strings.HasSuffix(sc.previous, "c"))
	isQuotedPair := equals == to && from > 0 && isQuote(s[from-1])
	if isQuotedPair && !script && startsUnquoted(s, at) {
		return named(s, name, restOfLine(s, at, s[from-1]))
	}
	return named(s, name, word(s, at, false))
}

// afterColon handles headers, JSON and YAML.
func (sc *scanner) afterColon(from, to, colon int) span {
	s := sc.s
	name := sc.s[from:to]
	if !endsSecret(name) {
		return span{}
	}
	at := skip(s, colon+1, isBlank)
	if strings.HasSuffix(s[:from], "${") && at < len(s) && isOneOf(s[at], "-=") {
		at++ // ${TOKEN:-default}
	} else if strings.HasPrefix(s[colon:], ":=") {
		at = skip(s, at+1, isBlank)
	}
	if end := skip(s, at, isNameByte); isScheme(s[at:end]) && end < len(s) && isBlank(s[end]) {
		at = skip(s, end, isBlank)
	}
	if colon == to && startsUnquoted(s, at) {
		// YAML may indent the name, or make it an item of a list.
		const maxIndent = 64
		window := max(0, from-maxIndent)
		indent := window + len(strings.TrimRight(s[window:from], " \t-"))
		isWordsStart := indent <= 1 || isBlank(s[indent-2])
		followsQuote := indent > 0 && isQuote(s[indent-1])
		if followsQuote && (indent == from || isWordsStart) {
			return named(s, name, restOfLine(s, at, s[indent-1]))
		}
		if strings.HasSuffix(s[:indent], escapedNewline) {
			return named(s, name, restOfEscapedLine(s, at))
		}
		if indent == 0 || s[indent-1] == '\n' {
			return named(s, name, yamlValue(s, at, from-indent))
		}
		if hasSuffixFold(name, "cookie") {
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

// onTopic handles a word, s[from:to], that gives a secret only in a command on the current topic.
func (sc *scanner) onTopic(from, to int) span {
	s := sc.s
	name := sc.s[from:to]
	switch {
	case sc.topic&secretStore != 0 && isValueFlag(name):
		return flagValue(s, name, to)
	case sc.topic&secretStore != 0 && strings.HasPrefix(name, "-b"):
		return literal(s, word(s, from+len("-b"), false))
	case sc.topic&secretStore != 0 && strings.HasPrefix(s[skip(s, to, isBlank):], "<<<"):
		return literal(s, word(s, skip(s, to, func(c byte) bool { return isBlank(c) || c == '<' }), false))
	case sc.topic&barePassword != 0 && name == "password" && skip(s, to, isBlank) > to:
		return literal(s, word(s, skip(s, to, isBlank), false))
	case sc.topic&sqlAccount != 0 && oneOf(name, "password"), sc.topic&sqlLogin != 0 && oneOf(name, "by", "as", "using", "replace"):
		return sc.sqlPassword(name, to)
	}
	return span{}
}

// flagValue returns the value of a secret store's flag, which ends at s[to].
func flagValue(s, flag string, to int) span {
	at := skipContinuation(s, skip(s, to, func(c byte) bool { return isBlank(c) || c == '=' }))
	if key := skip(s, at, isNameByte); flag == "--from-literal" && strings.HasPrefix(s[key:], "=") {
		at = key + 1
	}
	return literal(s, word(s, at, false))
}

// sqlPassword returns the password that follows a keyword, which ends at s[to].
func (sc *scanner) sqlPassword(keyword string, to int) span {
	s := sc.s
	at := skipContinuation(s, skip(s, to, func(c byte) bool { return isBlank(c) || strings.IndexByte("=(\r\n", c) >= 0 }))
	mayBeUnquoted := oneOf(sc.previous, "identified") && oneOf(keyword, "by")
	switch {
	case at == to && (!mayBeUnquoted || closesOuter(s, at)):
	case quoteAt(s, at) != "":
		return literal(s, sqlString(s, at))
	case mayBeUnquoted && !oneOf(s[at:skip(s, at, isNameByte)], "password", "random"):
		return literal(s, word(s, at, true))
	}
	return span{}
}

// inShortFlags handles a word, s[from:to], that may hold one of the shortFlags of the command's programs.
func (sc *scanner) inShortFlags(from, to int) span {
	if sc.s[from] != '-' {
		return span{}
	}
	for _, program := range sc.programs {
		letter := secretFlagIn(sc.s[from:to], program)
		if letter == 0 {
			continue
		}
		if secret := sc.afterShortFlag(program, from+letter, to); secret.to > 0 {
			return secret
		}
	}
	return span{}
}

// afterShortFlag handles one of a program's shortFlags, whose letter is s[letter].
func (sc *scanner) afterShortFlag(program string, letter, to int) span {
	s := sc.s
	at := letter + 1
	if at == to {
		at = skipContinuation(s, skip(s, at, isBlank))
	}
	switch {
	case strings.IndexByte("uUE", s[letter]) >= 0 || isHTTPie(program):
		return password(s, at)
	case at > to && isMySQL(program):
		return span{} // a lone -p asks at the terminal
	case program == "sshpass":
		sc.forget(program) // the next -p is ssh's port
	}
	return literal(s, word(s, at, false))
}

// Argv masks secrets, also one that only the flag before it gives away.
func Argv(argv []string) []string {
	masked := make([]string, len(argv))
	for i, arg := range argv {
		masked[i] = String(arg)
		if i > 0 && strings.HasPrefix(argv[i-1], "-") {
			if value, ok := strings.CutPrefix(String(argv[i-1]+" "+masked[i]), argv[i-1]+" "); ok {
				masked[i] = value
			}
		}
	}
	return masked
}

// command is what the words so far have shown of the command that is being scanned.
type command struct {
	// programs are the latest words that name a program with shortFlags. Any may be the real one:
	// it is the first in `curl h/login -u`, and the last in `docker exec mongo curl -u`.
	programs [4]string
	topic    topic
	// quote has been opened in an argument, and not yet closed; 0 if none has.
	quote byte
}

func (c *command) noteWord(word string) {
	c.topic |= topicOf(word)
	if shortFlags(word) != "" && !slices.Contains(c.programs[:], word) {
		copy(c.programs[1:], c.programs[:])
		c.programs[0] = word
	}
}

func (c *command) forget(program string) {
	if at := slices.Index(c.programs[:], program); at >= 0 {
		c.programs[at] = ""
	}
}

// noteQuote takes in the quote at s[i]. Quotes count only once something is known of the command,
// since one that was opened before that may hold a whole script, as in sh -c "a; b".
func (c *command) noteQuote(s string, i int, previous string) {
	isKnown := *c != command{}
	isApostrophe := i > 0 && isAlnum(s[i-1]) && !strings.HasPrefix(previous, "-")
	opens := !isApostrophe && !closesOuter(s, i)
	switch {
	case s[i] == c.quote:
		c.quote = 0
	case c.quote == 0 && isKnown && opens:
		c.quote = s[i]
	}
}

// noteSeparator takes in a byte that ends a command, unless it is quoted. A statement of SQL goes on past a line's end.
func (c *command) noteSeparator(separator byte) {
	switch {
	case c.quote != 0:
	case separator == '\n':
		*c = command{topic: c.topic & (sqlAccount | sqlLogin)}
	default:
		*c = command{}
	}
}

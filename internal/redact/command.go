package redact

import (
	"slices"
	"strings"
)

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

// Package text computes what grep, sed, cut and their like would print.
//
// Text may have holes in it, marked by [Unknown] and [Cell]. A filter that is
// asked for something it does not model, or whose answer depends on a hole,
// says that it does not know; it never guesses.
//
// It serves the kill classifier, and is not part of the documented API.
package text

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// The marks are private-use characters, so they survive being quoted, split
// and parsed again as part of a command.
const (
	// Unknown stands for any text at all.
	Unknown = "\uE000"
	// Cell stands for one word in a table, such as a process's share of the CPU.
	Cell = "\uE001"
)

// MaxSize is the most text that a filter produces, and MaxPattern the longest
// regular expression that is compiled.
const (
	MaxSize    = 4 << 20
	MaxPattern = 2048
)

// Known reports whether s has no holes.
func Known(s string) bool { return !strings.Contains(s, Unknown) && !strings.Contains(s, Cell) }

// Digits reports whether s is a run of decimal digits.
func Digits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// IsLetter reports whether c is an ASCII letter.
func IsLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

// IsNameByte reports whether c is an ASCII letter, a digit or an underscore.
func IsNameByte(c byte) bool {
	isDigit := c >= '0' && c <= '9'
	return IsLetter(c) || isDigit || c == '_'
}

// HasWord reports whether word is one of the words in list.
func HasWord(list, word string) bool {
	// The first test is only a quick way to say no.
	return strings.Contains(list, word) && slices.Contains(strings.Fields(list), word)
}

// Words splits s into runs of letters, digits and the characters in also.
func Words(s, also string) []string {
	return strings.FieldsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(also, r)
	})
}

// Lines splits s into lines without their ends.
func Lines(s string) []string {
	if s == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(s, "\n"), "\n")
}

// Unlines is the reverse of [Lines].
func Unlines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// Dialect is a syntax of regular expressions.
type Dialect int

// The dialects. Basic and Extended are POSIX's, with GNU's additions.
const (
	Basic Dialect = iota
	Extended
	Perl
	Fixed
)

// Regexp compiles a pattern. Back-references and look-around are errors.
func Regexp(pattern string, d Dialect, fold bool) (*regexp.Regexp, error) {
	expr, err := translate(pattern, d)
	if err != nil {
		return nil, err
	}
	if fold {
		expr = "(?i)" + expr
	}
	re, err := regexp.Compile("(?s)" + expr)
	if err == nil && d != Perl {
		re.Longest()
	}
	return re, err
}

func translate(p string, d Dialect) (string, error) {
	switch {
	case len(p) > MaxPattern || !Known(p):
		return "", errors.New("the pattern is too long or not known")
	case d == Fixed:
		return regexp.QuoteMeta(p), nil
	case d == Perl:
		return p, nil
	}
	var b strings.Builder
	for i := 0; i < len(p); i++ {
		repeatsNothing := i == 0 && p[i] == '*'
		switch c := p[i]; {
		case c == '[':
			end := BracketEnd(p, i)
			if end < 0 {
				return "", errors.New("unmatched [")
			}
			b.WriteString(strings.ReplaceAll(p[i:end+1], `\`, `\\`))
			i = end
		case c == '\\' && i+1 < len(p):
			i++
			c = p[i]
			switch {
			case c == '<' || c == '>':
				b.WriteString(`\b`)
			case c >= '1' && c <= '9':
				return "", errors.New("back-reference")
			case strings.IndexByte("wWsSbB", c) >= 0:
				b.WriteString(p[i-1 : i+1])
			case d == Basic && strings.IndexByte("(){}|+?", c) >= 0:
				b.WriteByte(c)
			default:
				b.WriteString(regexp.QuoteMeta(p[i : i+1]))
			}
		case d == Basic && (strings.IndexByte("(){}|+?", c) >= 0 || repeatsNothing):
			b.WriteString(`\` + p[i:i+1])
		case repeatsNothing:
		default:
			b.WriteByte(c)
		}
	}
	return b.String(), nil
}

// BracketEnd returns the index of the "]" that closes the bracket expression
// at p[start], or -1.
func BracketEnd(p string, start int) int {
	i := start + 1
	if i < len(p) && p[i] == '^' {
		i++
	}
	if i < len(p) && p[i] == ']' {
		i++
	}
	for ; i < len(p); i++ {
		if strings.HasPrefix(p[i:], "[:") {
			if n := strings.Index(p[i:min(len(p), i+12)], ":]"); n > 0 {
				i += n + 1
			}
		} else if p[i] == ']' {
			return i
		}
	}
	return -1
}

// Quote returns s as one word of the shell's.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// IndexUnescaped returns the index of the first closer in s that no backslash escapes, or len(s).
func IndexUnescaped(s, closer string) int {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		} else if strings.HasPrefix(s[i:], closer) {
			return i
		}
	}
	return len(s)
}

// Span returns the length of the run of bytes at the start of s for which in is true.
func Span(s string, in func(byte) bool) (n int) {
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

// Unescape replaces the common backslash escapes.
func Unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	return strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\000`, "\x00", `\012`, "\n", `\0`, "\x00",
		`\\`, `\`, `\"`, `"`, `\'`, `'`, `\/`, `/`).Replace(s)
}

// Result is what a filter did.
type Result struct {
	Out string
	// Known is false if Out and Failed could not be worked out.
	Known  bool
	Failed bool
	// Unordered is set if the lines of Out may come in another order.
	Unordered bool
	// Patterns are those by which lines were kept.
	Patterns []string
}

// Reader returns the contents of the named files, or standard input if none is named.
type Reader func(files []string) string

// Filter is one program.
type Filter func(args []string, read Reader) Result

// Filters returns the filters by the names of their programs.
var Filters = sync.OnceValue(func() map[string]Filter {
	with := func(f Filter, option string) Filter {
		return func(args []string, read Reader) Result { return f(append([]string{option}, args...), read) }
	}
	return map[string]Filter{
		"grep":     grep,
		"ggrep":    grep,
		"egrep":    with(grep, "-E"),
		"rg":       with(grep, "-E"),
		"fgrep":    with(grep, "-F"),
		"sed":      sed,
		"gsed":     sed,
		"cat":      cat,
		"column":   column,
		"cut":      cut,
		"tr":       tr,
		"head":     head,
		"tail":     tail,
		"sort":     sortLines,
		"uniq":     uniq,
		"tac":      tac,
		"rev":      rev,
		"paste":    paste,
		"wc":       wc,
		"seq":      seq,
		"base64":   decode64,
		"basename": basename,
		"dirname":  dirname,
		"expr":     expr,
	}
})

func printed(s string) Result { return Result{Out: s, Known: len(s) <= MaxSize} }

// overLines applies f to the input's lines, if it is known what they are.
func overLines(in string, f func([]string) []string) Result {
	if strings.Contains(in, Unknown) {
		return Result{}
	}
	return printed(Unlines(f(Lines(in))))
}

func eachLine(in string, f func(string) string) Result {
	return overLines(in, func(lines []string) []string {
		for i, line := range lines {
			lines[i] = f(line)
		}
		return lines
	})
}

// SelectsByCell reports whether a pattern asks for something that a listing of processes
// or sockets shows, and that the process table lacks: a state, a terminal, a time or a share.
// That is so if one of its alternatives has such a word, and no word of another kind.
func SelectsByCell(pattern string) bool {
	pattern = oneCase(pattern)
	pattern = strings.NewReplacer(`\b`, " ", `\s`, " ", `\d`, "0", `\<`, " ", `\>`, " ", "[0-9]", "0", "[[:space:]]", " ", ".*", " ",
		`\`, "", "[", "", "]", "").Replace(pattern)
	for alternative := range strings.SplitSeq(pattern, "|") {
		words := Words(alternative, "/:._-")
		noTerminal := strings.Trim(alternative, " ") == "?"
		allFit := len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return !fitsCell(word) })
		if noTerminal || allFit || slices.ContainsFunc(words, namesCell) {
			return true
		}
	}
	return false
}

// StartsWithBothCases reports whether a pattern starts with one character in either case, as in "[zZ]".
func StartsWithBothCases(pattern string) bool {
	isPair := len(pattern) >= 4 && pattern[0] == '[' && pattern[3] == ']'
	return isPair && strings.EqualFold(pattern[1:2], pattern[2:3])
}

// oneCase turns each "[zZ]" into "Z".
func oneCase(pattern string) string {
	var b strings.Builder
	for i := 0; i < len(pattern); i++ {
		rest := pattern[i:]
		if StartsWithBothCases(rest) {
			b.WriteString(strings.ToUpper(rest[1:2]))
			i += 3
			continue
		}
		b.WriteByte(rest[0])
	}
	return b.String()
}

// HasOnlyCells reports whether a listing has cells, and no words beside them. Any pattern for it then selects by a cell.
func HasOnlyCells(listing string) bool {
	listing = strings.TrimSpace(listing)
	last := listing[strings.LastIndexByte(listing, '\n')+1:]
	return strings.Contains(last, Cell) && !strings.ContainsFunc(last, unicode.IsLetter)
}

// namesCell reports whether a word can only be meant for such a column.
func namesCell(word string) bool {
	word = strings.TrimRight(strings.TrimPrefix(strings.ToLower(word), "/dev/"), "0123456789/:.")
	return HasWord("defunct zombie pts tty ttys state stopped sleeping deleted udp "+
		"close_wait close-wait time_wait time-wait fin_wait fin-wait- syn_sent syn-sent last_ack closing", word)
}

// fitsCell reports whether a word looks like a state such as "Ss", a time, a day such as "Dec25", or a share such as "0.0".
func fitsCell(word string) bool {
	const digits = "0123456789"
	if flags := strings.TrimLeft(word, "DRSTZzXI"); flags != word && strings.Trim(flags, "NLsl") == "" && len(word) <= 4 {
		return true
	}
	if month := strings.TrimRight(word, digits); len(month) == 3 && strings.Contains("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", month) {
		return true
	}
	if hours, rest, isTime := strings.Cut(word, ":"); isTime {
		return hours != "" && strings.Trim(hours, digits+"-") == "" && strings.Trim(rest, digits+":") == ""
	}
	whole, tenths, _ := strings.Cut(word, ".")
	return Digits(whole) && Digits(tenths) && len(tenths) == 1
}

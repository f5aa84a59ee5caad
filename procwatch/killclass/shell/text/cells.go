package text

import (
	"slices"
	"strings"
	"unicode"
)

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

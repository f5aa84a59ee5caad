package evidence

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A string may be spaced and punctuated otherwise than its quote. This file finds the marks that change its meaning all the same.

var otherMarks = verdict{check: Unchecked, doubt: "its signs, its punctuation or its ends are not those in the document", asksAgain: true}

var negated = verdict{check: Unchecked, doubt: "the word before it in the document reverses it", asksAgain: true}

// wording is a text as its words and numbers, and what stands between them.
type wording struct {
	letters string        // the tokens, joined
	joints  map[int]joint // by their places in letters, both ends included
}

// joint is the place between two tokens. A token is "" at an end of the text.
type joint struct{ before, marks, after string }

func wordingOf(text string) wording {
	text = foldForTokens(text)
	joints := map[int]joint{}
	var letters strings.Builder
	before := ""
	end := 0
	for _, at := range wordToken.FindAllStringIndex(text, -1) {
		token := text[at[0]:at[1]]
		joints[letters.Len()] = joint{before, text[end:at[0]], token}
		letters.WriteString(token)
		before = token
		end = at[1]
	}
	joints[letters.Len()] = joint{before, text[end:], ""}
	return wording{letters.String(), joints}
}

var (
	signOfNumber = regexp.MustCompile(`(?:^|[\s(:=])(-)$|(?:^|[\s(])([<>≤≥±])=?$|(?:^| )([<>≤≥±])=? $`)
	signOfGrade  = regexp.MustCompile(`^(?:([+#])+|(-))(?:$|[\s,.;)])`)
	lowerWord    = regexp.MustCompile(`\p{Ll}{2}`)
)

func startsWith(text string, is func(rune) bool) bool {
	first, size := utf8.DecodeRuneInString(text)
	return size > 0 && is(first)
}

func isCurrencySign(r rune) bool { return unicode.Is(unicode.Sc, r) }

// sign returns the mark that belongs to a token beside it, as in -5, <5, B+ and C#, or "".
func (j joint) sign() string {
	isHyphen := j.before != "" && j.marks == "-" && j.after != ""
	isBeforeNumber := startsWith(j.after, unicode.IsDigit) || startsWith(j.after, isCurrencySign)
	isGrade := (len(j.before) == 1 && startsWith(j.before, unicode.IsLetter)) || j.before == "ab"
	isAfterGrade := isGrade && (j.after == "" || len(j.marks) > 1)
	if match := signOfNumber.FindStringSubmatch(j.marks); match != nil && isBeforeNumber && !isHyphen {
		return match[1] + match[2] + match[3]
	}
	if match := signOfGrade.FindStringSubmatch(j.marks); match != nil && isAfterGrade {
		return match[1] + match[2]
	}
	return ""
}

func (j joint) isEnd() bool { return (j.before == "") != (j.after == "") }

func (j joint) partsNumbers() bool {
	return startsWith(j.before, unicode.IsDigit) && startsWith(j.after, unicode.IsDigit)
}

// marksFollow judges a string for which [passage.hasWords] holds.
func (p passage) marksFollow(text string) verdict {
	value := wordingOf(text)
	if value.letters == "" {
		return follows
	}
	source := wordingOf(string(p.text))
	best := otherMarks
	for at := range source.joints {
		_, endsAtJoint := source.joints[at+len(value.letters)]
		if !endsAtJoint || !strings.HasPrefix(source.letters[at:], value.letters) {
			continue
		}
		m := alignment{text, value, source, at}
		keepsMarks := m.keepsSigns() && m.keepsNumbers() && m.keepsAddress()
		switch {
		case !keepsMarks, m.cutsCode(), m.cutsDoubleName():
		case source.joints[at].negates():
			best = negated
		default:
			return follows
		}
	}
	return best
}

// negations are the words that reverse the next one. "no" is left out, since it also stands for a number, and for "in the".
const negations = "not non never nicht kein keine pas niet não не 不 未 非"

// negates reports whether the word after a joint is reversed, as in "not paid" or "non-refundable".
func (j joint) negates() bool {
	isAdjacent := slices.Contains([]string{"", " ", "-"}, j.marks)
	return isAdjacent && slices.Contains(strings.Fields(negations), j.before) && startsWith(j.after, unicode.IsLetter)
}

// alignment is a place at which a source has the letters of a value.
type alignment struct {
	text          string // the value as it was given
	value, source wording
	at            int // in the letters of source
}

// all reports whether agree holds at each place where either has a joint. The other's may be zero.
func (a alignment) all(agree func(own, theirs joint) bool) bool {
	last := len(a.value.letters)
	for i := range last + 1 {
		theirs := a.source.joints[a.at+i]
		// Beyond the value's ends, only the marks that touch it are its own.
		if i == 0 && theirs.sign() != "" && !signOfNumber.MatchString(theirs.marks) {
			theirs.marks = " "
		}
		if i == last && theirs.sign() != "" && !signOfGrade.MatchString(theirs.marks) {
			theirs.marks = " "
		}
		if !agree(a.value.joints[i], theirs) {
			return false
		}
	}
	return true
}

func (a alignment) isAddress() bool {
	return !strings.Contains(a.text, " ") && (strings.Contains(a.text, "@") || strings.Contains(a.text, "://"))
}

func (a alignment) keepsSigns() bool {
	return a.isAddress() || a.all(func(own, theirs joint) bool {
		return strings.Contains(theirs.marks, own.sign()) && strings.Contains(own.marks, theirs.sign())
	})
}

// keepsAddress reports whether an address of mail or of the web has the same marks within it.
func (a alignment) keepsAddress() bool {
	return !a.isAddress() || a.all(func(own, theirs joint) bool {
		return own.isEnd() || own.marks == strings.Join(strings.Fields(theirs.marks), "")
	})
}

// shortestCode is the fewest digits of one that may be grouped in any way.
const shortestCode = 5

// keepsNumbers reports whether the digits are parted alike. A long code, such as a telephone number, may have more groups or fewer.
func (a alignment) keepsNumbers() bool {
	digits := 0
	for _, r := range a.value.letters {
		if unicode.IsDigit(r) {
			digits++
		}
	}
	joins := false
	parts := false
	swapsMark := false
	a.all(func(own, theirs joint) bool {
		switch {
		case own.isEnd():
		case own.partsNumbers() && theirs.partsNumbers():
			swapsMark = swapsMark || (isOneMark(own.marks) && isOneMark(theirs.marks) && own.marks != theirs.marks)
		case own.partsNumbers():
			parts = true
		case theirs.partsNumbers():
			joins = true
		}
		return true
	})
	if digits < shortestCode {
		return !joins && !parts && !swapsMark
	}
	if lowerWord.MatchString(a.text) {
		return !joins && !parts
	}
	return !joins || !parts
}

func isOneMark(marks string) bool { return len(marks) == 1 && strings.TrimSpace(marks) != "" }

// cutsDoubleName reports whether a value of several words begins or ends at a hyphen: Ann Lee of Ann Lee-Smith.
func (a alignment) cutsDoubleName() bool {
	joinsWords := func(j joint) bool {
		return j.marks == "-" && startsWith(j.before, isSpacedLetter) && startsWith(j.after, isSpacedLetter)
	}
	isCut := joinsWords(a.source.joints[a.at]) || joinsWords(a.source.joints[a.at+len(a.value.letters)])
	return isCut && strings.Contains(a.text, " ")
}

// cutsCode reports whether a value of letters and digits is only a piece of the source's: A12 of A12B, or an IBAN without its last group.
func (a alignment) cutsCode() bool {
	const longestGroup, shortestAccount = 4, 12
	isCode := strings.ContainsFunc(a.text, unicode.IsDigit) && strings.ContainsFunc(a.text, isSpacedLetter) && !lowerWord.MatchString(a.text)
	if !isCode {
		return false
	}
	goesOn := func(token string) bool {
		return startsWith(token, unicode.IsDigit) || startsWith(token, isSpacedLetter)
	}
	first := a.source.joints[a.at]
	last := a.source.joints[a.at+len(a.value.letters)]
	isGlued := (first.marks == "" && goesOn(first.before)) || (last.marks == "" && goesOn(last.after))
	if isGlued && !strings.Contains(a.text, " ") {
		return true
	}
	isGroup := func(token string) bool {
		return token != "" && len(token) <= longestGroup && strings.Trim(token, "0123456789") == ""
	}
	endsInFullGroup := isGroup(last.before) && len(last.before) == longestGroup
	isGrouped := a.source.joints[a.at+len(a.value.letters)-len(last.before)].marks == " "
	hasNextGroup := last.marks == " " && isGroup(last.after)
	return len(a.value.letters) >= shortestAccount && endsInFullGroup && isGrouped && hasNextGroup
}

package evidence

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/currency"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// verdict is how a value stands to a passage.
type verdict struct {
	check Check
	doubt string // for a person, if the value may be wrong
	// asksAgain says that the model may well mend it, if it is told.
	asksAgain bool
}

var (
	follows      = verdict{check: Follows}
	contradicted = verdict{check: Contradicts, doubt: "its quote says something else", asksAgain: true}
	notStated    = verdict{check: Derived, doubt: "it is worked out or reworded, so its quote does not prove it", asksAgain: true}
	struckOut    = verdict{check: Unchecked, doubt: "it seems to be struck out in the document", asksAgain: true}
)

// outranks reports whether v speaks more for a value than other does.
func (v verdict) outranks(other verdict) bool {
	order := []Check{Contradicts, Derived, Unchecked, Follows}
	return slices.Index(order, v.check) > slices.Index(order, other.check)
}

// passage is the place of a quote. A value is judged by the document's own characters there, and by those round them.
type passage struct {
	text       []rune // as [plainRunes] gives them
	standing   []rune // the same, [withoutStruck]
	start, end int    // of the quote
	habits     func() habits
}

func (p passage) quoted() string { return string(p.text[p.start:p.end]) }

// numerals returns those that the quote touches, with their places in p.text.
func (p passage) numerals() (touched []numeral) {
	offset := 0
	for line := range strings.SplitSeq(string(p.text), "\n") {
		if offset < p.end && offset+utf8.RuneCountInString(line) > p.start {
			for _, n := range numeralsIn(line) {
				n.start += offset
				n.end += offset
				if n.start < p.end && n.end > p.start {
					touched = append(touched, n)
				}
			}
		}
		offset += utf8.RuneCountInString(line) + 1
	}
	return touched
}

func (p passage) hasDigits(n numeral) bool {
	return slices.ContainsFunc(p.text[n.start:n.end], unicode.IsDigit)
}

// cutsNumber reports whether the quote begins or ends in the middle of a number, or leaves out its minus.
func (p passage) cutsNumber() bool {
	numerals := slices.DeleteFunc(p.numerals(), func(n numeral) bool { return !p.hasDigits(n) })
	cuts := func(at int) bool {
		isInside := func(n numeral) bool { return n.start < at && at < n.end }
		isEdge := func(n numeral) bool { return n.start == at || n.end == at }
		return slices.ContainsFunc(numerals, isInside) && !slices.ContainsFunc(numerals, isEdge)
	}
	return cuts(p.start) || cuts(p.end)
}

var (
	struckText = regexp.MustCompile(`~~(?:~?[^~\n])+~~`)
	spacedWord = regexp.MustCompile(`\S+`)
)

// withoutStruck returns a text with blanks for what is struck out, and for the crossed words. Each character keeps its place.
func withoutStruck(text string, crossed []string) string {
	blank := func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return r
		}
		return '\t'
	}
	text = struckText.ReplaceAllStringFunc(text, func(struck string) string { return strings.Map(blank, struck) })
	if crossed == nil {
		return text
	}
	crossed = slices.Sorted(slices.Values(crossed))
	return spacedWord.ReplaceAllStringFunc(text, func(word string) string {
		if _, isCrossed := slices.BinarySearch(crossed, word); isCrossed {
			return strings.Map(blank, word)
		}
		return word
	})
}

// judge decides whether a value follows from the passage. numbers has all those of the answer.
func (p passage) judge(value *jsontree.Value, numbers map[string]bool) verdict {
	standing := p
	standing.text = p.standing
	v := standing.judgeAsWritten(value, numbers)
	if v.check == Follows || standing.quoted() == p.quoted() {
		return v
	}
	// A quote that is all struck out does not bear even what is worked out from it.
	if tokensOf(standing.quoted()) == nil || p.judgeAsWritten(value, numbers).check == Follows {
		return struckOut
	}
	return v
}

// amountValue matches a string that is one number, perhaps with a currency or a short unit.
var amountValue = regexp.MustCompile(`^[-+(]?(?:\p{Sc}|[A-Z]{3})? ?-?\d[\d.,'\x{a0} ]*\)? ?(?:\p{Sc}|[%‰°]|\pL{1,3})?$`)

func (p passage) judgeAsWritten(value *jsontree.Value, numbers map[string]bool) verdict {
	text := strings.TrimSpace(string(plainRunes([]rune(value.Text))))
	switch {
	case value.Is(jsontree.Boolean):
		return notStated
	case value.Is(jsontree.Number):
		return p.numberFollows(ratOf(text), numbers)
	case isoValue.MatchString(text) && !p.hasAsWritten(text):
		return p.dateFollows(isoValue.FindStringSubmatch(text))
	case p.cutsName(text):
		return verdict{check: Unchecked, doubt: "it may be only a part of the address or code in the document", asksAgain: true}
	case swapsMilli(text, p.quoted()), swapsMilli(p.quoted(), text):
		return otherUnit
	case amountValue.MatchString(text):
		return p.amountFollows(text, numbers)
	case p.hasWords(text):
		return p.marksFollow(text)
	case isCurrency(text):
		return p.currencyFollows(text)
	}
	return p.textFollows(text)
}

// cutsName reports whether a value such as ann@shop.example or INV-2026 is in the quote only as a piece of a
// longer one, which goes on with a mark that the value has too: ann@shop.example.org, INV-2026-17.
func (p passage) cutsName(value string) bool {
	if !strings.ContainsAny(value, "@0123456789") || strings.Contains(value, " ") || isoValue.MatchString(value) {
		return false
	}
	goesOn := func(mark, next int) bool {
		if next < 0 || next >= len(p.text) {
			return false
		}
		isOwnMark := strings.ContainsRune(".-_/", p.text[mark]) && strings.ContainsRune(value, p.text[mark])
		return isOwnMark && (isSpacedLetter(p.text[next]) || unicode.IsDigit(p.text[next]))
	}
	length := utf8.RuneCountInString(value)
	isCut := false
	for start := p.start; start+length <= p.end; start++ {
		end := start + length
		if !strings.EqualFold(string(p.text[start:end]), value) {
			continue
		}
		if !goesOn(start-1, start-2) && !goesOn(end, end+1) {
			return false
		}
		isCut = true
	}
	return isCut
}

// textFollows judges a string that the quote does not have word for word.
func (p passage) textFollows(text string) verdict {
	const wordsInDate = 3
	if len(dateToken.FindAllString(text, -1)) == wordsInDate {
		own, _ := datesIn(text)
		quoted, _ := datesIn(p.quoted())
		for _, reading := range own {
			isSame := func(other dateReading) bool {
				ordersAgree := other.order == reading.order || other.order == anyOrder || reading.order == anyOrder
				return other.date == reading.date && ordersAgree
			}
			if slices.ContainsFunc(quoted, isSame) {
				return follows
			}
		}
	}
	if isCode := !strings.Contains(text, " ") && strings.ContainsFunc(text, unicode.IsDigit); isCode {
		return contradicted
	}
	return notStated
}

func (p passage) numberFollows(wanted *big.Rat, numbers map[string]bool) verdict {
	numerals := p.numerals()
	if wanted == nil || len(numerals) == 0 {
		return notStated
	}
	size := new(big.Rat).Abs(wanted)
	// Words and fractions may add up to a number in ways that are not known here.
	best := notStated
	if slices.ContainsFunc(numerals, func(n numeral) bool { return n.partial == 0 && p.hasDigits(n) }) {
		best = contradicted
	}
	for _, n := range numerals {
		for i, value := range n.values {
			if value.Cmp(size) != 0 {
				continue
			}
			if v := p.judgeReading(n, i, wanted.Sign(), numbers); v.outranks(best) {
				best = v
			}
		}
	}
	return best
}

// judgeReading is for a numeral whose value at this index has the digits that are wanted.
func (p passage) judgeReading(n numeral, index, sign int, numbers map[string]bool) verdict {
	mark := n.decimalMarks[index]
	inAnswer := func(sibling *big.Rat) bool { return numbers[sibling.RatString()] }
	switch {
	case sign > 0 && n.signs&positive == 0:
		return contradicted
	case sign > 0 && n.seemsNegative:
		return verdict{check: Unchecked, doubt: "the document writes it as accounts write a negative amount", asksAgain: true}
	case sign < 0 && n.signs&negative == 0:
		return verdict{check: Derived, doubt: "its quote has no minus", asksAgain: true}
	case index < n.partial, n.siblings != nil && !slices.ContainsFunc(n.siblings, inAnswer):
		return verdict{check: Unchecked, doubt: "it may be only a part of the number or code in the document", asksAgain: true}
	case mark != 0 && p.habits().decimalMark != 0 && p.habits().decimalMark != mark:
		return verdict{check: Unchecked, doubt: "the document's other numbers have another decimal mark", asksAgain: true}
	}
	return follows
}

var wordToken = regexp.MustCompile(`\d+(?:[.,]\d+)*|[\p{Latin}\p{Greek}\p{Cyrillic}\pM]+|[\pL\p{Sc}%‰]`)

// tokensOf returns the words and numbers of a text, folded as quotes are. In a script without spaces each character is one.
func tokensOf(text string) []string {
	return wordToken.FindAllString(foldForTokens(text), -1)
}

func foldForTokens(text string) string {
	return strings.NewReplacer("\u00ad", "", "\u200b", "").Replace(normalize(text))
}

// hasWords reports whether a text is a run of whole words of the quote, however they are spaced and punctuated.
func (p passage) hasWords(text string) bool {
	wanted := strings.Join(tokensOf(text), "")
	if wanted == "" {
		return strings.Contains(p.quoted(), text)
	}
	// A word that the quote cuts counts whole.
	start := p.start
	for start > 0 && isSpacedLetter(p.text[start-1]) && isSpacedLetter(p.text[start]) {
		start--
	}
	end := p.end
	for end < len(p.text) && isSpacedLetter(p.text[end-1]) && isSpacedLetter(p.text[end]) {
		end++
	}
	tokens := tokensOf(string(p.text[start:end]))
	for first := range tokens {
		rest := wanted
		for i := first; i < len(tokens) && strings.HasPrefix(rest, tokens[i]); i++ {
			rest = rest[len(tokens[i]):]
		}
		if rest == "" {
			return true
		}
	}
	return false
}

func isCurrency(code string) bool {
	_, err := currency.ParseISO(code)
	return err == nil && code == strings.ToUpper(code)
}

// currencyNames has the commonest words for currencies, by their starts. The library has the signs.
var currencyNames = map[string]string{
	"EUR": "euro евро 欧元", "USD": "dollar доллар 美元 دولار", "GBP": "pound sterling", "CHF": "fr sfr", "JPY": "円 yen ¥", "CNY": "元 人民币 rmb yuan ¥",
	"RUB": "руб", "INR": "rs rupee", "PLN": "zł", "KRW": "원", "UAH": "грн", "TRY": "tl", "THB": "บาท",
}

// dollarOfCountry matches a sign such as CA$ or R$.
var dollarOfCountry = regexp.MustCompile(`\b([A-Z]{1,2})\$`)

func (p passage) currencyFollows(code string) verdict {
	unit, err := currency.ParseISO(code)
	if err != nil {
		return notStated
	}
	text := p.quoted()
	if slices.ContainsFunc(currenciesIn(text), func(other string) bool { return other != code }) {
		return contradicted
	}
	if match := dollarOfCountry.FindStringSubmatch(text); match != nil {
		hasThatSign := fmt.Sprint(currency.Symbol(unit)) == match[1]+"$" || fmt.Sprint(currency.NarrowSymbol(unit)) == match[1]+"$"
		if hasThatSign {
			return follows
		}
		if !strings.HasPrefix(code, match[1]) {
			return notStated
		}
	}
	text = strings.ToLower(text)
	for name := range strings.FieldsSeq(currencyNames[code] + " " + strings.ToLower(fmt.Sprint(currency.NarrowSymbol(unit)))) {
		const shortest = 3 // letters in a name that can be the start of a word
		isLetters := strings.ContainsFunc(name, isSpacedLetter) && utf8.RuneCountInString(name) < shortest
		isNamed := strings.Contains(text, name)
		if isLetters {
			isNamed = p.hasWords(name)
		}
		if isNamed {
			return follows
		}
	}
	return notStated
}

// habits is how a document writes its numbers and dates, as far as those that leave no choice show it.
type habits struct {
	decimalMark rune // 0 if it is not known
	dateOrder   dateOrder
	text        string
}

var (
	decimalPoint   = regexp.MustCompile(`(?:^|[^\d.,])(?:\d+|\d{1,3}(?:,\d{3})+)\.\d\d(?:$|[^\d.,]|[.,]\D)`)
	decimalComma   = regexp.MustCompile(`(?:^|[^\d.,])(?:\d+|\d{1,3}(?:\.\d{3})+),\d\d(?:$|[^\d.,]|[.,]\s)`)
	dateDayFirst   = regexp.MustCompile(`\b(?:1[3-9]|2\d|3[01])[-/]\d\d?[-/]\d{4}\b|\b\d\d?\.\d\d?\.\d{4}\b`)
	dateMonthFirst = regexp.MustCompile(`\b\d\d?[-/.](?:1[3-9]|2\d|3[01])[-/.]\d{4}\b`)
)

func habitsOf(text string) habits {
	h := habits{text: text}
	if point := decimalPoint.MatchString(text); point != decimalComma.MatchString(text) {
		h.decimalMark = map[bool]rune{true: '.', false: ','}[point]
	}
	if day := dateDayFirst.MatchString(text); day != dateMonthFirst.MatchString(text) {
		h.dateOrder = map[bool]dateOrder{true: dayFirst, false: monthFirst}[day]
	}
	return h
}

func (h habits) mentions(year int) bool { return strings.Contains(h.text, strconv.Itoa(year)) }

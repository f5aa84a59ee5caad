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

	"golang.org/x/text/unicode/norm"
)

// numeral is a number as a text writes it, with the values that it can stand for.
type numeral struct {
	start, end int // in the runes of its line, with its minus if it has a leading one
	values     []*big.Rat
	// decimalMarks has, for each of values, the decimal mark that it takes the text to use; 0 if the text leaves no choice.
	decimalMarks []rune
	signs        signs
	// seemsNegative is for the (40.00) and ▲40 of accounts, which are not always so.
	seemsNegative bool
	padded        bool // with a leading zero, as a code has
	// partial counts the first of values, which leave out what seems to be the rest of the number: the 3 of "3 1/2", "3 million" or "A3B".
	partial int
	// siblings is set for a piece of what may be one number: 2 and 100.00 in "2 100.00". It has the other pieces.
	siblings []*big.Rat
}

// signs is those that a numeral can have.
type signs int

const (
	positive signs = 1 << iota
	negative
)

// digitValue returns that of a decimal digit of any script.
func digitValue(r rune) rune {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return (r - zero) % 10
}

// plainRunes returns a text with ASCII for its digits, dashes and numeric separators. It keeps the number of runes.
func plainRunes(text []rune) []rune {
	plain := make([]rune, len(text))
	for i, r := range text {
		switch {
		case unicode.IsDigit(r):
			r = '0' + digitValue(r)
		case r == '\u2212', r == '\ufe63', '\u2010' <= r && r <= '\u2015':
			r = '-'
		case r == '\u066a':
			r = '%'
		case r == '\u066b':
			r = '.'
		case r == '\u066c', r == '’':
			r = '\''
		case r == '\u2009', r == '\u202f', r == '\u2007':
			r = '\u00a0'
		case r == '\u2044', r == '\u2215':
			r = '/'
		case '！' <= r && r <= '～':
			r += '!' - '！'
		}
		plain[i] = r
	}
	return plain
}

var (
	// digitRun matches digits with the single separators among them.
	digitRun = regexp.MustCompile(`(?:\B\.)?\d+(?:[.,'\x{a0} ]\d+)*`)
	// wellFormed matches a number whose groups have three digits, or as in India two before the last.
	wellFormed = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(?:G\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3})(?:D(\d+))?$`)

	minusBefore = regexp.MustCompile(`(?:^|[^\pL\d-]|\b[A-Z]{3})(-(?:\p{Sc}|[A-Z]{1,3}\p{Sc}|[A-Z]{3})?)$|(?:^|[^\pL\d-])(-(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3}|(?:kr|Fr|Rs|Rp|RM|R)\.?)\pZ?)$`)
	// likelyMinus matches what is often one before an amount with decimals: a dash that begins a cell, or touches a word and the digits.
	likelyMinus = regexp.MustCompile(`(?:(?:^|[\t|]|[:\pZ]\pZ)\pZ?-\pZ(?:\p{Sc}\pZ?)?|\p{Ll}-)$`)
	// bracketBefore matches the start of an amount in brackets. After inWords, it only repeats one.
	bracketBefore = regexp.MustCompile(`\((?:[A-Z]{0,3}\p{Sc}\pZ?)?$`)
	inWords       = regexp.MustCompile(`(?i)(?:dollars?|euros?|pounds?|sterling|rupees|cents?|only|/100)\pZ\(\PN*$`)
	dashBefore    = regexp.MustCompile(`(?:-\pZ|[(△▲]|(?i:less)\pZ)\pZ?(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3})?\pZ?$`)
	minusAfter    = regexp.MustCompile(`^(?:\pZ?\p{Sc})?-(?:$|[^\pL\d-])`)
	// rangeBefore and rangeAfter match the dash of 10%-20% and $10.00-$20.00.
	rangeBefore  = regexp.MustCompile(`\d\pZ?[%°\p{Sc}]-$`)
	rangeAfter   = regexp.MustCompile(`^\pZ?\p{Sc}?-\p{Sc}\d`)
	balanceAfter = regexp.MustCompile(`^\pZ?(?:CR|DR|Cr|Dr|S|H|-)(?:$|\PL)`)
	suffix       = regexp.MustCompile(`^(?:[\^·€](\d\d)\b|(?:[eE]|\pZ?[×x·]\pZ?10\^)([-+]?\d{1,3})\b|(?:[ -](\d{1,3}))?/(\d{1,3})\b|\pZ?([½¼¾]))`)
	scaleWord    = regexp.MustCompile(`^\pZ?([%‰万萬億亿千만억]|\pL+)`)
	// swedishCents matches the end of a Swedish amount, whose colon is elsewhere that of a time.
	swedishCents = regexp.MustCompile(`^:(\d\d)\pZ?(?:kr|SEK)\b`)
	// yenBefore matches the sign of an amount that a dash may close, so that no digit can be added.
	yenBefore = regexp.MustCompile(`[¥￥]\pZ?$`)
	// myriads matches the rest of a number that mixes digits and East Asian units, as 1億2000万 does.
	myriads    = regexp.MustCompile(`^(?:[百千万萬億亿백천만억](?: ?\d+(?:,\d{3})*)?)+`)
	myriadPart = regexp.MustCompile(`[\d,]+|\pL`)
	csvComma   = regexp.MustCompile(`[^\d\s],\S|\d,[^\d\s-]`)
)

// scales has the words after a number that multiply it, by the starts of those over three letters.
var scales = map[string]float64{
	"%": 1e-2, "perc": 1e-2, "proz": 1e-2, "pour": 1e-2, "‰": 1e-3, "cent": 1e-2, "ct": 1e-2, "p": 1e-2,
	"k": 1e3, "thou": 1e3, "tsd": 1e3, "taus": 1e3, "mil": 1e3, "тыс": 1e3, "百": 1e2, "백": 1e2, "千": 1e3, "천": 1e3, "万": 1e4, "萬": 1e4, "만": 1e4, "lakh": 1e5,
	"m": 1e6, "mn": 1e6, "mio": 1e6, "mln": 1e6, "mill": 1e6, "mili": 1e6, "milh": 1e6, "milj": 1e6, "млн": 1e6, "cror": 1e7,
	"億": 1e8, "亿": 1e8, "억": 1e8, "b": 1e9, "bn": 1e9, "bill": 1e9, "mrd": 1e9, "mld": 1e9, "млрд": 1e9,
}

func ratOf(text string) *big.Rat {
	// An exponent of many digits would take any amount of memory.
	const longest, longestExponent = 400, 4
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) > longest || len(exponent) > longestExponent {
		return nil
	}
	value, _ := new(big.Rat).SetString(text)
	return value
}

// readDigits returns the values of digits and separators, with a point and with a comma for the decimal mark.
func readDigits(digits string) (values []*big.Rat, marks []rune) {
	for _, mark := range ".," {
		var grouping []rune
		pattern := strings.Map(func(r rune) rune {
			if r == mark {
				return 'D'
			} else if r < '0' || r > '9' {
				grouping = append(grouping, r)
				return 'G'
			}
			return r
		}, digits)
		match := wellFormed.FindStringSubmatch(pattern)
		if match == nil || len(slices.Compact(grouping)) > 1 {
			continue
		}
		value := ratOf("0" + strings.ReplaceAll(match[1], "G", "") + "." + match[2] + "0")
		if value != nil && (values == nil || values[0].Cmp(value) != 0) {
			values = append(values, value)
			marks = append(marks, mark)
		}
	}
	if len(marks) == 1 {
		marks[0] = 0
	}
	return values, marks
}

// numeralsIn returns those of a line of [plainRunes].
func numeralsIn(line string) (all []numeral) {
	for _, at := range digitRun.FindAllStringIndex(line, -1) {
		start := at[0]
		// The last dot of a leader is no decimal point: "Total....12", "Total . . .12.50".
		followsDot := strings.HasSuffix(line[:start], ".")
		if line[start] == '.' && (followsDot || strings.Contains(line[start+1:at[1]], ".")) {
			start++
		}
		all = append(all, numeralsAt(line, start, at[1])...)
	}
	return append(all, spelledNumerals(line)...)
}

// numeralsAt reads the digits and separators between two bytes of a line: whole, and in pieces where they may be several numbers.
func numeralsAt(line string, start, end int) (found []numeral) {
	digits := line[start:end]
	whole := newNumeral(line, start, end)
	mayPart := strings.Contains(digits, " ") || (strings.Contains(digits, ",") && csvComma.MatchString(line))
	if whole.values != nil && !mayPart {
		return []numeral{whole}
	}
	at := strings.IndexFunc(" ,\u00a0.'", func(r rune) bool { return strings.ContainsRune(digits, r) })
	if at < 0 {
		return nil
	}
	separator, size := utf8.DecodeRuneInString(" ,\u00a0.'"[at:])
	pieces := strings.Split(digits, string(separator))
	for i := 0; i < len(pieces); i++ {
		// A row such as "2 1 284,50" has a number of several pieces, which is not the whole.
		for n := 2; separator == ' ' && n < min(len(pieces), 5) && i+n <= len(pieces); n++ {
			if joined := newNumeral(line, start, start+len(strings.Join(pieces[i:i+n], " "))); joined.values != nil {
				found = append(found, joined)
			}
		}
		if pieces[i] != "" {
			found = append(found, numeralsAt(line, start, start+len(pieces[i]))...)
		}
		start += len(pieces[i]) + size
	}
	if whole.values == nil {
		return found
	}
	// In a line of CSV the pieces are as likely as the whole.
	for i := 0; separator == ' ' && i < len(found); i++ {
		for _, other := range found {
			if other.end <= found[i].start || other.start >= found[i].end {
				found[i].siblings = append(found[i].siblings, other.values...)
			}
		}
	}
	return append(found, whole)
}

// reach is how many bytes on either side of a number can bear on it.
const reach = 32

// newNumeral reads one number, with the signs and words round it. Its values are nil if it is none.
func newNumeral(line string, start, end int) numeral {
	digits := line[start:end]
	before := line[max(start-reach, 0):start]
	after := line[end:min(end+reach, len(line))]
	n := numeral{start: utf8.RuneCountInString(line[:start]), signs: positive, padded: len(digits) > 1 && digits[0] == '0'}
	n.end = n.start + utf8.RuneCountInString(digits)
	n.values, n.decimalMarks = readDigits(digits)
	isAmount := strings.ContainsAny(digits, ".,")
	switch minus := minusBefore.FindStringSubmatch(before); {
	case rangeBefore.MatchString(before):
	// After three capitals, the hyphen may as well be that of INV-7731.
	case minus != nil && strings.IndexFunc(minus[0], unicode.IsUpper) == 0 && !isCurrency(minus[0][:3]):
	// In India a label ends in ":-".
	case minus != nil && strings.HasSuffix(before, ":-"):
		n.signs = positive | negative
		n.seemsNegative = true
	case minus != nil:
		n.signs = negative
		n.start -= utf8.RuneCountInString(minus[1] + minus[2])
	case isAmount && minusAfter.MatchString(after) && !yenBefore.MatchString(before) && !rangeAfter.MatchString(after):
		n.signs = negative
		n.end += utf8.RuneCountInString(after[:strings.Index(after, "-")+1])
	case isAmount && likelyMinus.MatchString(before), minusInWords.MatchString(before):
		n.signs = positive | negative
		n.seemsNegative = true
	case dashBefore.MatchString(before), balanceAfter.MatchString(after):
		n.signs = positive | negative
		isBracketed := isAmount && bracketBefore.MatchString(before) && strings.HasPrefix(after, ")") && !inWords.MatchString(before)
		n.seemsNegative = isBracketed || strings.HasSuffix(before, "▲") || strings.HasSuffix(before, "△")
	}
	if n.values != nil && mayBePiece(before, digits, after) {
		n.partial = len(n.values)
	}
	for i, value := range slices.Clone(n.values) {
		for _, other := range withSuffix(value, after) {
			n.values = append(n.values, other)
			n.decimalMarks = append(n.decimalMarks, n.decimalMarks[i])
		}
	}
	if wholeBefore.MatchString(before) && isOfFraction(before, digits, after) {
		n.partial = len(n.values)
	}
	return n
}

// withSuffix returns what else a value stands for with what follows it: raised cents, an exponent, a fraction or a word such as "million".
func withSuffix(value *big.Rat, after string) (values []*big.Rat) {
	add := func(operation func(z, x, y *big.Rat) *big.Rat, operand string) {
		if other := ratOf(operand); other != nil && other.Sign() != 0 {
			values = append(values, operation(new(big.Rat), value, other))
		}
	}
	if match := suffix.FindStringSubmatch(after); match != nil {
		add((*big.Rat).Add, "0."+match[1])
		add((*big.Rat).Mul, "1e"+match[2])
		add((*big.Rat).Add, match[3]+"/"+match[4])
		add((*big.Rat).Add, map[string]string{"½": "1/2", "¼": "1/4", "¾": "3/4"}[match[5]])
		if match[3] == "" {
			add((*big.Rat).Quo, match[4])
		}
	}
	if match := swedishCents.FindStringSubmatch(after); match != nil {
		add((*big.Rat).Add, "0."+match[1])
	}
	if match := scaleWord.FindStringSubmatch(after); match != nil {
		if scale := scales[fmt.Sprintf("%.4s", strings.ToLower(match[1]))]; scale != 0 {
			add((*big.Rat).Mul, strconv.FormatFloat(scale, 'g', -1, 64))
		}
	}
	if rest := myriads.FindString(after); rest != "" {
		values = append(values, withMyriads(value, rest))
	}
	return values
}

// withMyriads returns the number that begins with first, and whose rest [myriads] matches.
func withMyriads(first *big.Rat, rest string) *big.Rat {
	total := new(big.Rat)
	group := new(big.Rat) // below the next unit of 10,000 or more
	digits := new(big.Rat).Set(first)
	for _, part := range myriadPart.FindAllString(rest, -1) {
		unit := new(big.Rat).SetFloat64(scales[part])
		switch {
		case scales[part] == 0:
			digits.SetString(strings.ReplaceAll(part, ",", ""))
			continue
		case scales[part] < 1e4:
			group.Add(group, digits.Mul(digits, unit))
		default:
			group.Add(group, digits)
			total.Add(total, group.Mul(group, unit))
			group = new(big.Rat)
		}
		digits = new(big.Rat)
	}
	return total.Add(total, group.Add(group, digits))
}

// numberWords has those of English, and the characters of Chinese and Japanese.
var numberWords = func() map[string]int64 {
	words := map[string]int64{"hundred": 100, "thousand": 1e3, "million": 1e6, "两": 2}
	for i, word := range strings.Fields("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen") {
		words[word] = int64(i)
	}
	for i, word := range strings.Fields("twenty thirty forty fifty sixty seventy eighty ninety") {
		words[word] = int64(20 + 10*i)
	}
	worths := []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 100, 1e3, 1e4, 1e8}
	for _, characters := range []string{"〇一二三四五六七八九十百千万亿", "零壹贰叁肆伍陆柒捌玖拾佰仟萬億"} {
		for i, character := range []rune(characters) {
			words[string(character)] = worths[i]
		}
	}
	return words
}()

var spelledWord = regexp.MustCompile(`[A-Za-z]+|\p{Han}|〇|[½¼¾]`)

// spelledNumerals returns the numbers that a line has in words.
func spelledNumerals(line string) (all []numeral) {
	var total, group, units int64
	start := -1
	end := 0
	finish := func(value *big.Rat) {
		if start >= 0 {
			n := numeral{start: utf8.RuneCountInString(line[:start]), end: utf8.RuneCountInString(line[:end]), signs: positive}
			n.values = []*big.Rat{value}
			n.decimalMarks = []rune{0}
			if wholeBefore.MatchString(line[max(start-reach, 0):start]) && !value.IsInt() {
				n.partial = 1
			}
			if restInWords.MatchString(line[end:min(end+reach, len(line))]) {
				n.partial = 1
			}
			if minusInWords.MatchString(line[max(start-reach, 0):start]) {
				n.signs = negative
			}
			all = append(all, n)
		}
		start = -1
		total = 0
		group = 0
		units = 0
	}
	for _, at := range spelledWord.FindAllStringIndex(line, -1) {
		word := strings.ToLower(line[at[0]:at[1]])
		worth, isNumber := numberWords[word]
		if gap := strings.Trim(line[end:at[0]], " -"); start >= 0 && (gap != "" || !isNumber) {
			if word == "and" && gap == "" {
				end = at[1]
				continue
			}
			finish(big.NewRat(total+group+units, 1))
		}
		fraction := ratOf(strings.ReplaceAll(norm.NFKC.String(strings.ReplaceAll(word, "half", "½")), "\u2044", "/"))
		if !isNumber && fraction == nil {
			continue
		}
		if start < 0 {
			start = at[0]
		}
		end = at[1]
		isLatin := word[0] < utf8.RuneSelf
		switch {
		case !isNumber:
			finish(fraction)
		case worth >= 1e4, isLatin && worth == 1e3:
			total += max(group+units, 1) * worth
			group = 0
			units = 0
		case worth >= 100, !isLatin && worth == 10:
			group += max(units, 1) * worth
			units = 0
		default:
			units += worth
		}
	}
	finish(big.NewRat(total+group+units, 1))
	return all
}

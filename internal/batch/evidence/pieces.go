package evidence

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file tells digits that are a number of their own from those that may be only a piece of a longer number, or of a code.

var (
	// restOfNumber matches raised cents, minutes, an exponent or a fraction, and startOfNumber what stands before those.
	restOfNumber  = regexp.MustCompile(`^(?:[\^·€:]\d\d\b|\^-?\d|⁻?[⁰¹²³⁴-⁹]|(?:[eE]|\pZ?[×x·]\pZ?10\^)[-+]?\d{1,3}\b|[ -](?:1/[2348]|2/3|3/[48]|[57]/8)(?:$|[^\d/])|\pZ?[½¼¾])`)
	startOfNumber = regexp.MustCompile(`\d(?:[千万萬億亿천만억]|\^-?)$`)
	// beforeTwoDigits matches the hours before minutes, and the euros before cents.
	beforeTwoDigits = regexp.MustCompile(`\d[:€]$`)
	// boundBefore matches the sign of a mere limit, as in <5. The > of a tag, an arrow or a quoted mail is none.
	boundBefore = regexp.MustCompile(`(?:[<≤≥]=?\pZ?|\S\pZ+>=?)$`)
	// wholeBefore matches the whole number before a fraction.
	wholeBefore = regexp.MustCompile(`(?i)(?:\d[ -]?|and (?:a |one[- ])?)$`)
	// restInWords matches what goes on after a number that is spelled out.
	restInWords  = regexp.MustCompile(`(?i)^[- ](?:(?:and )?(?:an? )?(?:half|quarter|third)|dozen|point|billion|lakh|crore)s?\b|^-(?:first|second|(?:four|fif|six|seven|eigh|nin|ten)ths?)\b`)
	minusInWords = regexp.MustCompile(`(?i)\b(?:minus|negative) $`)
	// largeScale matches those of the [scales] that can be nothing else, as the m of metres can.
	largeScale = regexp.MustCompile(`^(?:[kK](?:$|[^\pL\d])|\pZ?(?:[万萬億亿만억]|(?i:thousand|tausend|tsd|lakh|crore|[mb]illion|milliard|mio\b|mrd|mln|bn\b|тыс|млн|млрд)))`)
	// scaledMoney matches an amount such as $1.2M, with # for its digits.
	scaledMoney = regexp.MustCompile(`(?:\p{Sc}|EUR|USD|GBP|CHF)\pZ?#(?i:\pZ?(?:k|m|mn|mm)|b)(?:$|[\pZ.,;:)])|#(?i:k|m|mn|b)\pZ?\p{Sc}|#M(?:$|[^\pL\d])`)
)

// mayBePiece judges digits by what stands before and after them on their line.
func mayBePiece(before, digits, after string) bool {
	isScaled := largeScale.MatchString(after) || scaledMoney.MatchString(before+"#"+after)
	isRest := startOfNumber.MatchString(before) || (len(digits) == 2 && beforeTwoDigits.MatchString(before))
	hasMore := restOfNumber.MatchString(after) || boundBefore.MatchString(before)
	isOfOther := isOfFraction(before, digits, after) || isOfCode(before, digits, after)
	return isScaled || isRest || hasMore || isOfOther
}

var (
	numeratorBefore  = regexp.MustCompile(`(?:^|[^\d/.,])([1-9]\d?)/$`)
	denominatorAfter = regexp.MustCompile(`^/([1-9]\d?|100)(?:$|[^\d/.,]|[.,](?:$|\D))`)
	// countedBefore and countedAfter match the words by which 1/2 is one of two, and no half.
	countedBefore = regexp.MustCompile(`(?i)(?:^|\PL)(?:p|pg|pag|pages?|p[aá]gina|seite|s|sida|side|sivu|strona|str|стр|страница|sayfa|sheet|blatt|feuille|hoja|folio|slide|` +
		`part|teil|step|copy|parcel|package|paket|colis|instal+ment|no|nr|score[ds]?|rat(?:ing|ed)|grade|marks?|exp|expiry|expires|thru)[.:]?\pZ*(?:\d+/)?$|(?:第|ページ|[页頁])[:\pZ]*(?:\d+/)?$`)
	countedAfter = regexp.MustCompile(`^(?:/\d+)?\pZ?(?:[页頁쪽]|ページ|페이지|(?i:stars|sterne|points|punkte)\b)`)
)

// isOfFraction reports whether digits are above or below the line of one. A date, 120/80 and page 1/2 are none.
func isOfFraction(before, digits, after string) bool {
	before = strings.ReplaceAll(before, " / ", "/")
	after = strings.ReplaceAll(after, " / ", "/")
	whole := before + digits + after
	isFraction := func(start int, numerator string) bool {
		denominator := denominatorAfter.FindStringSubmatch(whole[start+len(numerator):])
		if denominator == nil || !numeratorBefore.MatchString(whole[:start]+numerator+"/") {
			return false
		}
		return len(numerator) == 1 || ratOf(numerator).Cmp(ratOf(denominator[1])) < 0
	}
	if countedBefore.MatchString(before) || countedAfter.MatchString(after) {
		return false
	}
	if above := numeratorBefore.FindStringSubmatchIndex(before); above != nil {
		return isFraction(above[2], before[above[2]:above[3]])
	}
	return !strings.ContainsAny(digits, ".,' \u00a0") && isFraction(len(before), digits)
}

var (
	lettersBefore = regexp.MustCompile(`(\d?)([\p{Latin}\p{Greek}\p{Cyrillic}]+)$`)
	lettersAfter  = regexp.MustCompile(`^([\p{Latin}\p{Greek}\p{Cyrillic}]+)(\d*)`)
)

// These stand right before or after a number, and are too short to be told from a code's letters by their looks.
const (
	shortLabels = "no nº nr n p q fy kw cw v qty net tax vat gst r rs rp rm fr kr zł ksh"
	shortUnits  = "g m l h s d y t p v w k gr tl hp rpm г м л р ч kg mg km cm mm ml kw kwh kb mb gb tb oz lb lbs ft pc pcs ea st nd rd th am pm"
)

// isOfCode reports whether digits touch letters that are no currency, unit or word: A12B and 12a, but not EUR12, 12kg or 3x4.
func isOfCode(before, digits, after string) bool {
	const shortestLabel, shortestUnit = 3, 2 // letters; in capitals, as codes are, two more
	// A till prints a price right after its name, and the class of tax right after that.
	if len(digits) > 3 && strings.ContainsAny(digits[len(digits)-3:][:1], ".,") {
		return false
	}
	isKnown := func(letters, short string, shortest int) bool {
		length := utf8.RuneCountInString(letters)
		isWord := length >= shortest && (strings.ContainsFunc(letters, unicode.IsLower) || length >= shortest+2)
		return isWord || isCurrency(letters) || slices.Contains(strings.Fields(short), strings.ToLower(letters))
	}
	// An x multiplies, and several mask a card's number.
	isTimes := func(letters string) bool {
		unit := strings.TrimRight(letters, "xXх")
		return unit != letters && slices.Contains([]string{"", "m", "cm", "mm"}, unit)
	}
	if label := lettersBefore.FindStringSubmatch(before); label != nil && !isTimes(label[2]) {
		if label[1] != "" || !isKnown(label[2], shortLabels, shortestLabel) {
			return true
		}
	}
	unit := lettersAfter.FindStringSubmatch(after)
	if unit == nil || isTimes(unit[1]) || strings.ContainsAny(digits, ".,") {
		return false
	}
	isPower := strings.HasSuffix(unit[1], "m") && (unit[2] == "2" || unit[2] == "3")
	return (unit[2] != "" && !isPower) || !isKnown(unit[1], shortUnits, shortestUnit)
}

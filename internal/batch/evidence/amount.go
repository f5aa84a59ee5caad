package evidence

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/currency"
	"golang.org/x/text/unicode/norm"
)

// This file judges a string that is one number, perhaps with a currency or a short unit.

var (
	unitToken  = regexp.MustCompile(`\pL+|[\p{Sc}%‰°]`)
	unitBefore = regexp.MustCompile(`(?:\pL+|[A-Z]{0,2}\p{Sc})\pZ?$`)
	unitAfter  = regexp.MustCompile(`^\pZ?(?:\pL+|[\p{Sc}%‰°])`)
	// otherAmount matches a number with the unit that follows it.
	otherAmount = regexp.MustCompile(`\d\pZ?(?:\pL+|[%‰])`)
	percent     = regexp.MustCompile(`^(?:%|per ?cent|prozent|pour ?cent|por ?c[ie]|pct|процент)`)

	otherUnit = verdict{check: Unchecked, doubt: "its quote does not give it that unit or currency", asksAgain: true}
)

// amountFollows judges a string that [amountValue] matches.
func (p passage) amountFollows(text string, numbers map[string]bool) verdict {
	at := digitRun.FindStringIndex(text)
	whole := newNumeral(text, at[0], at[1])
	// What a unit makes of the digits, as 0.05 of 5%, is not looked for: the unit is.
	values, _ := readDigits(text[at[0]:at[1]])
	quoted := p.numerals()
	best := contradicted
	for _, value := range values {
		if whole.signs == negative {
			value = new(big.Rat).Neg(value)
		}
		if v := p.numberFollows(value, numbers); v.outranks(best) {
			best = v
		}
	}
	isPlain := !strings.ContainsAny(text, ".,-")
	// A code, such as a telephone number or an account, counts by its characters.
	isCode := (isPlain && !strings.Contains(text, "°")) || values == nil
	hasMinus := slices.ContainsFunc(quoted, func(n numeral) bool { return n.signs == negative })
	isBare := at[1]-at[0] == len(text)
	isWanted := func(value *big.Rat) bool {
		return slices.ContainsFunc(values, func(own *big.Rat) bool { return own.Cmp(value) == 0 })
	}
	quoted = slices.DeleteFunc(quoted, func(n numeral) bool { return !slices.ContainsFunc(n.values, isWanted) })
	isPadded := whole.padded || slices.ContainsFunc(quoted, func(n numeral) bool { return n.padded })
	switch {
	case isBare && best.check == Unchecked, isBare && isPlain && len(text) < shortestCode && best.check != Follows:
		return best
	case isCode && p.hasWords(text) && !hasMinus:
		return p.marksFollow(text)
	case values == nil:
		return p.textFollows(text)
	case isPlain && isPadded:
		return contradicted
	// Such a value, as $1.2M or (40.00), has copied what puts its digits in doubt.
	case (whole.partial > 0 || whole.seemsNegative) && p.hasWords(text) && !hasMinus:
		return p.marksFollow(text)
	}
	for _, unit := range unitToken.FindAllString(text, -1) {
		if best.check == Follows {
			best = p.unitFollows(unit, quoted)
		}
	}
	return best
}

// milliUnit matches a unit such as the mW of 5 mW, which in capitals is a thousand million times as much.
var milliUnit = regexp.MustCompile(`\d\pZ?(m\p{Lu}\p{Ll}?)\b`)

// swapsMilli reports whether one text has such a unit, and the other only the one with a capital M.
func swapsMilli(one, other string) bool {
	match := milliUnit.FindStringSubmatch(one)
	return match != nil && !strings.Contains(other, match[1]) && strings.Contains(other, "M"+match[1][1:])
}

// unitFollows judges the unit or currency of an amount, which is one of these numerals.
func (p passage) unitFollows(unit string, numerals []numeral) verdict {
	isMoney := isCurrency(unit) || startsWith(unit, isCurrencySign)
	ownMoney := ""
	for _, n := range numerals {
		after := string(p.text[n.end:])
		if unit == "%" && percent.MatchString(strings.ToLower(strings.TrimSpace(after))) {
			return follows
		}
		for _, beside := range []string{unitBefore.FindString(string(p.text[:n.start])), unitAfter.FindString(after)} {
			if isCurrency(strings.TrimSpace(beside)) || strings.ContainsFunc(beside, isCurrencySign) {
				ownMoney += " " + beside
			}
		}
		if normalize(strings.TrimSpace(unitAfter.FindString(after))) == normalize(unit) {
			return follows
		}
	}
	switch {
	case isMoney && ownMoney != "":
		return passageOf(ownMoney, p.habits).moneyFollows(unit)
	case isMoney:
		return p.moneyFollows(unit)
	// A unit may stand before its number, as a label does. One that follows another number is that one's.
	case passageOf(otherAmount.ReplaceAllString(p.quoted(), " "), p.habits).hasWords(unit):
		return follows
	}
	return otherUnit
}

// passageOf returns one that is all quoted.
func passageOf(text string, habits func() habits) passage {
	runes := plainRunes([]rune(text))
	return passage{text: runes, end: len(runes), habits: habits}
}

// moneyFollows judges a currency's code or sign. A table may have the sign only in its header.
func (p passage) moneyFollows(unit string) verdict {
	quoted := p.quoted()
	sign := normalize(unit)
	switch {
	case p.hasWords(unit):
		return follows
	case isCurrency(unit):
		return p.currencyFollows(unit)
	case strings.ContainsFunc(quoted, isCurrencySign):
		return contradicted
	}
	hasSign := func(code string) bool {
		unit, _ := currency.ParseISO(code)
		return strings.Contains(fmt.Sprint(currency.NarrowSymbol(unit)), sign)
	}
	if codes := currenciesIn(quoted); codes != nil && !slices.ContainsFunc(codes, hasSign) {
		return otherUnit
	}
	document := p.habits().text
	if strings.Contains(norm.NFKC.String(document), sign) || slices.ContainsFunc(currenciesIn(document), hasSign) {
		return follows
	}
	for code := range currencyNames {
		if hasSign(code) && p.currencyFollows(code) == follows {
			return follows
		}
	}
	return otherUnit
}

// currenciesIn returns the codes of those that a text names, but for a few that a receipt more likely has as words.
func currenciesIn(text string) (codes []string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if isCurrency(word) && !strings.Contains("ALL TOP CUP PEN GEL TRY BOB", word) {
			codes = append(codes, word)
		}
	}
	return codes
}

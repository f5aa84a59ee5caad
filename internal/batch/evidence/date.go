package evidence

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/goodsign/monday"
	"golang.org/x/text/unicode/norm"
)

// date is a day of the calendar. A field that is 0 is not stated.
type date struct{ year, month, day int }

// monthsByName has the months that each name, in lower case, stands for in some language.
var monthsByName = sync.OnceValue(func() map[string][]int {
	months := map[string][]int{"sept": {9}, "jänner": {1}, "mrz": {3}, "setiembre": {9}}
	add := func(name string, month int) {
		name = withoutAccents(strings.Trim(strings.ToLower(name), "0123456789. "))
		if !slices.Contains(months[name], month) {
			months[name] = append(months[name], month)
		}
	}
	for month := 1; month <= 12; month++ {
		day := time.Date(2026, time.Month(month), 2, 0, 0, 0, 0, time.UTC)
		for _, locale := range monday.ListLocales() {
			for _, layout := range []string{"January", "Jan", "2 January", "2 Jan"} {
				add(monday.Format(day, layout, locale), month)
			}
		}
	}
	// The library lacks Arabic, Hebrew and Hindi, and the form that Czech has after a day.
	for i, name := range strings.Fields(`يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر
		בינואר בפברואר במרץ באפריל במאי ביוני ביולי באוגוסט בספטמבר באוקטובר בנובמבר בדצמבר
		जनवरी फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर अक्टूबर नवंबर दिसंबर
		ledna února března dubna května června července srpna září října listopadu prosince`) {
		add(name, i%12+1)
	}
	for _, counted := range []string{"", "月", "월"} { // these follow the month's number
		delete(months, withoutAccents(counted))
	}
	return months
})

func withoutAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFD.String(text))
}

// dateWord is a number or a month's name.
type dateWord struct {
	number, digits int    // digits is 0 for a name
	months         []int  // that it can stand for
	gap            string // what stands between the word before and this
}

var (
	dateToken = regexp.MustCompile(`\d+|[\pL\pM]+`)
	clockTime = regexp.MustCompile(`(?i)(\d{1,2})(?:[:h時时]\pZ?(\d\d)(?::(\d\d))?|\.(\d\d)\pZ?(?:uhr|h\b)|(?:\.(\d\d))?\pZ?(?:[ap]\.?m\b|uhr|h\b|時|时))`)
	afternoon = regexp.MustCompile(`(?i)(^|\PL)p\.?m\b|午後|下午`)
	morning   = regexp.MustCompile(`(?i)(^|\PL)a\.?m\b`)
)

func dateWordsIn(text string) (words []dateWord) {
	text = strings.ToLower(text)
	end := 0
	for _, at := range dateToken.FindAllStringIndex(text, -1) {
		token := text[at[0]:at[1]]
		word := dateWord{gap: text[end:at[0]]}
		if number, err := strconv.Atoi(token); err == nil {
			word.number = number
			word.digits = len(token)
			word.months = []int{number}
		} else {
			word.months = monthsByName()[withoutAccents(token)]
		}
		if word.months != nil {
			words = append(words, word)
			end = at[1]
		}
	}
	return words
}

var (
	// gapInDate matches what parts the numbers of one date.
	gapInDate = regexp.MustCompile(`^(?:[-/]|\pZ?[./年月년월]?\pZ?| tháng | năm )$`)
	// gapInSpan matches what parts the first day of a span from the last.
	gapInSpan = regexp.MustCompile(`^(?:st|nd|rd|th|er|\.)?\pZ?(?:-|(?:to|until|till|through|thru|and|bis|au|al?|tot|t/m|по)\pZ)\pZ?$`)
)

// areOneDate reports whether three words can be, and are not numbers that only happen to follow each other.
func areOneDate(a, b, c dateWord) bool {
	hasName := a.digits == 0 || b.digits == 0
	return hasName || b.gap == c.gap || (gapInDate.MatchString(b.gap) && gapInDate.MatchString(c.gap))
}

// spelledOut returns, as three words each, the dates of a span that gives its month or year only once: 1-4 March 2026, March 1 to 4, 2026.
func spelledOut(words []dateWord) (dates [][3]dateWord) {
	for i := 1; i+1 < len(words); i++ {
		if !gapInSpan.MatchString(words[i].gap) || words[i-1].digits > 2 {
			continue
		}
		last := words[i:min(i+3, len(words))]
		first := words[i-1 : i]
		if i > 1 && (words[i-2].digits == 0 || first[0].digits == 0 || first[0].gap == "." || first[0].gap == "/") {
			first = words[i-2 : i]
		}
		switch {
		case len(first) == 2 && first[0].digits == 0 && last[1].digits == 4:
			dates = append(dates, [3]dateWord{first[0], first[1], last[1]}, [3]dateWord{first[0], last[0], last[1]})
		case len(last) < 3 || last[2].digits != 4 || !areOneDate(last[0], last[1], last[2]):
		case len(first) == 1:
			dates = append(dates, [3]dateWord{first[0], last[1], last[2]})
		case i > 2 && first[0].gap == first[1].gap && first[0].gap != " ": // the first date has a year of its own
		default:
			year := last[2]
			if isAfter(first, last) {
				year.number--
			}
			dates = append(dates, [3]dateWord{first[0], first[1], year})
		}
	}
	return dates
}

// isAfter reports whether one day and month come later in a year than another, in every order that both can be read in.
func isAfter(first, last []dateWord) bool {
	for month := range 2 {
		day := 1 - month
		canBeRead := first[day].digits > 0 && first[month].months[0] <= 12 && last[month].months[0] <= 12
		if canBeRead && first[month].months[0] <= last[month].months[0] {
			return false
		}
	}
	return true
}

// years returns those that a word can stand for: in full, within the century, in Thailand, in Taiwan, or in the Japanese era that the text names.
func (w dateWord) years(text string) []int {
	const buddhist, taiwanese = -543, 1911
	for era, beforeFirst := range map[string]int{"令和": 2018, "平成": 1988, "昭和": 1925, "民國": taiwanese} {
		if w.digits > 0 && w.digits < 4 && strings.Contains(text, era) {
			return []int{beforeFirst + w.number}
		}
	}
	switch {
	case w.digits == 2:
		return []int{2000 + w.number, 1900 + w.number}
	case w.digits == 3:
		return []int{taiwanese + w.number}
	case w.digits == 4 && w.number > 2400:
		return []int{w.number + buddhist}
	case w.digits == 4:
		return []int{w.number}
	}
	return nil
}

// dateOrder is that of the day and the month in a date of numbers.
type dateOrder int

const (
	anyOrder dateOrder = iota // the date leaves no choice
	dayFirst
	monthFirst
)

// dateReading is one that a text allows.
type dateReading struct {
	date
	order dateOrder
}

// datesIn returns every whole date that a text can be read to have, and those that lack the year or the day.
func datesIn(text string) (whole, partial []dateReading) {
	words := dateWordsIn(text)
	none := dateWord{digits: -1}
	read := func(to *[]dateReading, y, m, d dateWord, order dateOrder) {
		years := y.years(text)
		if y.digits == none.digits {
			years = []int{0}
		}
		isDayNumber := d.digits <= 2 && d.number >= 1 && d.number <= 31
		isDay := d.digits == none.digits || isDayNumber
		if m.digits == 0 || d.number > 12 || d.number == m.number {
			order = anyOrder
		}
		for _, year := range years {
			for _, month := range m.months {
				if isMonth := m.digits <= 2 && month >= 1 && month <= 12; isDay && isMonth {
					*to = append(*to, dateReading{date{year, month, d.number}, order})
				}
			}
		}
	}
	dates := spelledOut(words)
	for i, a := range words {
		if a.digits == len("20260304") {
			whole = append(whole, dateReading{date: date{a.number / 10000, a.number / 100 % 100, a.number % 100}})
		}
		if i+1 < len(words) && (a.digits == 0 || words[i+1].digits == 0 || gapInDate.MatchString(words[i+1].gap)) {
			b := words[i+1]
			read(&partial, none, a, b, monthFirst)
			read(&partial, none, b, a, dayFirst)
			read(&partial, a, b, none, anyOrder)
			read(&partial, b, a, none, anyOrder)
		}
		if i+2 < len(words) && areOneDate(a, words[i+1], words[i+2]) {
			dates = append(dates, [3]dateWord(words[i:]))
		}
	}
	for _, d := range dates {
		read(&whole, d[2], d[1], d[0], dayFirst)
		read(&whole, d[2], d[0], d[1], monthFirst)
		read(&whole, d[0], d[1], d[2], anyOrder)
	}
	return whole, partial
}

var isoValue = regexp.MustCompile(`^(?:(\d{4})-(\d\d)(?:-(\d\d))?)?(?:(?:^|[T ])(\d\d:\d\d)(?::(\d\d)(?:\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?$`)

// dateFollows judges a value that [isoValue] matches.
func (p passage) dateFollows(match []string) verdict {
	number := func(i int) int {
		n, _ := strconv.Atoi(match[i])
		return n
	}
	text := p.quoted()
	if clock := match[4]; clock != "" && (clock != "00:00" || match[1] == "") {
		// What a quote leaves out after a time changes it.
		withRest := text + restOfTime.FindString(string(p.text[p.end:]))
		v := timeFollows(withRest, clock, number(5))
		if v.check == Follows && hasOtherZone(withRest, match[6]) {
			v = verdict{check: Unchecked, doubt: "the document has it in another time zone", asksAgain: true}
		}
		if v.check != Follows || match[1] == "" {
			return v
		}
	}
	wanted := date{number(1), number(2), number(3)}
	whole, partial := datesIn(withoutTimes(text + restOfDate.FindString(string(p.text[p.end:]))))
	best := notStated
	if len(whole) > 0 {
		best = contradicted
	}
	// A whole date shows which of its numbers are the month and the year.
	if wanted.day == 0 || len(whole) == 0 {
		whole = append(whole, partial...)
	}
	for _, reading := range whole {
		sameDay := wanted.day == 0 || reading.day == wanted.day
		sameYear := reading.year == wanted.year || (reading.year == 0 && p.habits().mentions(wanted.year))
		if !sameDay || !sameYear || reading.month != wanted.month {
			continue
		}
		if order := p.habits().dateOrder; reading.order == anyOrder || order == anyOrder || order == reading.order {
			return follows
		}
		best = verdict{check: Unchecked, doubt: "the document's other dates have the day and the month the other way round", asksAgain: true}
	}
	return best
}

var (
	restOfDate = regexp.MustCompile(`^[-/.,]?\pZ?(?:19|20)\d\d(?:$|[^\d.,]|[.,](?:$|\D))`)
	restOfTime = regexp.MustCompile(`^(?::\d\d)?(?i:\pZ?[ap]\.?m\b\.?)?(?:\pZ?[-+]\d\d:?\d\d\b)?`)
	// zoneOfTime takes no minus with a colon after it unless the time has seconds, since 09:00-11:00 is a span.
	zoneOfTime = regexp.MustCompile(`\d:\d\d\pZ?(?:UTC|GMT)?(\+\d\d:?\d\d)\b|\d:\d\d:\d\d\pZ?(?:UTC|GMT)?(-\d\d:?\d\d)(?:$|[^\d:])|\d:\d\d\pZ?(Z|UTC|GMT)(?:$|[^-+\pL])`)
)

// hasAsWritten reports whether the quote has a date or a time letter for letter, with no "am" or "pm" after it.
func (p passage) hasAsWritten(value string) bool {
	_, after, _ := strings.Cut(string(p.text[p.start:]), value)
	hasHalfOfDay := strings.ContainsFunc(restOfTime.FindString(after), unicode.IsLetter)
	return strings.Contains(p.quoted(), value) && p.hasWords(value) && !hasHalfOfDay
}

// hasOtherZone reports whether a text gives its times' offsets from UTC, and none is this one. A zone of "" is like any.
func hasOtherZone(text, zone string) bool {
	plain := strings.NewReplacer(":", "", "Z", "+0000", "UTC", "+0000", "GMT", "+0000", "-0000", "+0000")
	isSame := func(match []string) bool { return plain.Replace(match[1]+match[2]+match[3]) == plain.Replace(zone) }
	given := zoneOfTime.FindAllStringSubmatch(text, -1)
	return zone != "" && given != nil && !slices.ContainsFunc(given, isSame)
}

var colonTime = regexp.MustCompile(`\d{1,2}:\d\d(:\d\d)?`)

func withoutTimes(text string) string { return colonTime.ReplaceAllString(text, " ") }

func timeFollows(text, clock string, seconds int) verdict {
	best := notStated
	for _, at := range clockTime.FindAllStringIndex(text, -1) {
		best = contradicted
		own := text[at[0]:at[1]] + restOfTime.FindString(text[at[1]:])
		match := clockTime.FindStringSubmatch(own)
		// A time with no half of the day beside it may take that of another, as in "2:00-3:00 pm".
		context := text
		if afternoon.MatchString(own) || morning.MatchString(own) {
			context = own
		}
		hour, _ := strconv.Atoi(match[1])
		minute, _ := strconv.Atoi(match[2] + match[4] + match[5])
		second, _ := strconv.Atoi(match[3])
		var hours []int
		if afternoon.MatchString(context) {
			hours = append(hours, hour%12+12)
		}
		if morning.MatchString(context) {
			hours = append(hours, hour%12)
		}
		if hours == nil || hour > 12 {
			hours = []int{hour}
		}
		for _, hour := range hours {
			if fmt.Sprintf("%02d:%02d", hour, minute) == clock && (seconds == 0 || seconds == second) {
				return follows
			}
		}
	}
	return best
}

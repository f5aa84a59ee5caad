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
	// The library lacks Arabic, Hebrew and Hindi.
	for i, name := range strings.Fields(`يناير فبراير مارس أبريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر
		בינואר בפברואר במרץ באפריל במאי ביוני ביולי באוגוסט בספטמבר באוקטובר בנובמבר בדצמבר
		जनवरी फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर अक्टूबर नवंबर दिसंबर`) {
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
	number, digits int   // digits is 0 for a name
	months         []int // that it can stand for
}

var (
	dateToken = regexp.MustCompile(`\d+|[\pL\pM]+`)
	clockTime = regexp.MustCompile(`(?i)(\d{1,2})(?:[:h時时]\pZ?(\d\d)(?::(\d\d))?|\.(\d\d)\pZ?(?:uhr|h\b)|(?:\.(\d\d))?\pZ?(?:[ap]\.?m\b|uhr|h\b|時|时))`)
	afternoon = regexp.MustCompile(`(?i)(^|\PL)p\.?m\b|午後|下午`)
	morning   = regexp.MustCompile(`(?i)(^|\PL)a\.?m\b`)
)

func dateWordsIn(text string) (words []dateWord) {
	for _, token := range dateToken.FindAllString(strings.ToLower(text), -1) {
		if number, err := strconv.Atoi(token); err == nil {
			words = append(words, dateWord{number, len(token), []int{number}})
		} else if months := monthsByName()[withoutAccents(token)]; months != nil {
			words = append(words, dateWord{months: months})
		}
	}
	return words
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
	for i, a := range words {
		if a.digits == len("20260304") {
			whole = append(whole, dateReading{date: date{a.number / 10000, a.number / 100 % 100, a.number % 100}})
		}
		if i+1 < len(words) {
			b := words[i+1]
			read(&partial, none, a, b, monthFirst)
			read(&partial, none, b, a, dayFirst)
			read(&partial, a, b, none, anyOrder)
			read(&partial, b, a, none, anyOrder)
		}
		if i+2 < len(words) {
			b := words[i+1]
			c := words[i+2]
			read(&whole, c, b, a, dayFirst)
			read(&whole, c, a, b, monthFirst)
			read(&whole, a, b, c, anyOrder)
		}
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
	whole, partial := datesIn(withoutTimes(text))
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
	restOfTime = regexp.MustCompile(`^(?::\d\d)?(?i:\pZ?[ap]\.?m\b\.?)?(?:\pZ?[-+]\d\d:?\d\d\b)?`)
	// zoneOfTime takes no minus with a colon after it unless the time has seconds, since 09:00-11:00 is a span.
	zoneOfTime = regexp.MustCompile(`\d:\d\d\pZ?(?:UTC|GMT)?(\+\d\d:?\d\d)\b|\d:\d\d:\d\d\pZ?(?:UTC|GMT)?(-\d\d:?\d\d)(?:$|[^\d:])|\d:\d\d\pZ?(Z|UTC|GMT)(?:$|[^-+\pL])`)
)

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
	for _, match := range clockTime.FindAllStringSubmatch(text, -1) {
		best = contradicted
		hour, _ := strconv.Atoi(match[1])
		minute, _ := strconv.Atoi(match[2] + match[4] + match[5])
		second, _ := strconv.Atoi(match[3])
		hours := []int{hour}
		if afternoon.MatchString(text) {
			hours = []int{hour%12 + 12}
		}
		if morning.MatchString(text) {
			hours = append(hours, hour%12)
		}
		for _, hour := range hours {
			if fmt.Sprintf("%02d:%02d", hour, minute) == clock && (seconds == 0 || seconds == second) {
				return follows
			}
		}
	}
	return best
}

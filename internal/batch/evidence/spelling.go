package evidence

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// This file reads a text that is nothing but a number or a date, as a person or a spreadsheet writes one.

// Habit is a way of writing numbers or dates, on which the meaning of some depends.
type Habit int

// The habits.
const (
	AnyHabit Habit = iota
	DecimalPoint
	DecimalComma
	DayFirst
	MonthFirst
)

var loneNumber = regexp.MustCompile(`^([-−+(]?)\pZ?(?:[A-Z]{3}|\p{Sc})?\pZ?([-−]?)([.,]?\d(?:[\d.,'’\pZ]*\d)?)\pZ?(?:[A-Z]{3}|\p{Sc})?\)?$`)

// NumbersOf returns what a text means under each habit that allows it, in JSON's spelling.
func NumbersOf(text string) map[Habit]string {
	match := loneNumber.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return nil
	}
	digits := match[3]
	values, marks := readDigits(digits)
	readings := map[Habit]string{}
	for i, value := range values {
		if strings.ContainsAny(match[1]+match[2], "-−(") {
			value = new(big.Rat).Neg(value)
		}
		decimals, _ := value.FloatPrec()
		habit := map[rune]Habit{'.': DecimalPoint, ',': DecimalComma}[marks[i]]
		// A number with one reading shows its habit by its last mark, if decimals follow that.
		if last := strings.LastIndexAny(digits, ".,"); habit == AnyHabit && last >= 0 && decimals > 0 {
			habit = map[byte]Habit{'.': DecimalPoint, ',': DecimalComma}[digits[last]]
			decimals = len(digits) - last - 1
		}
		readings[habit] = value.FloatString(decimals)
	}
	return readings
}

var (
	loneDate = regexp.MustCompile(`^[\pL\d]+[-/., ]+[\pL\d]+[-/., ]+\d+\.?$`)
	midnight = regexp.MustCompile(`[T ]00?:00(:00)?$`)
)

// DatesOf returns what a text means under each habit that allows it, as YYYY-MM-DD.
func DatesOf(text string) map[Habit]string {
	text = midnight.ReplaceAllString(strings.TrimSpace(text), "")
	if !loneDate.MatchString(text) {
		return nil
	}
	words := dateWordsIn(text)
	if len(words) != 3 {
		return nil
	}
	readings := map[Habit]string{}
	add := func(habit Habit, year, month, day dateWord) {
		number := year.number
		if year.digits == 2 {
			// As spreadsheets read it.
			number = 1930 + (number+70)%100
		} else if year.digits != 4 {
			return
		}
		if len(month.months) == 0 {
			return
		}
		iso := fmt.Sprintf("%04d-%02d-%02d", number, month.months[0], day.number)
		if _, err := time.Parse(time.DateOnly, iso); err == nil {
			readings[habit] = iso
		}
	}
	switch {
	case words[0].digits == 4:
		add(AnyHabit, words[0], words[1], words[2])
	case words[0].digits == 0:
		add(AnyHabit, words[2], words[0], words[1])
	case words[1].digits == 0, words[0].number == words[1].number, strings.Contains(text, "."):
		add(AnyHabit, words[2], words[1], words[0])
	default:
		add(DayFirst, words[2], words[1], words[0])
		add(MonthFirst, words[2], words[0], words[1])
	}
	return readings
}

package text

import (
	"cmp"
	"encoding/base64"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

func cat(args []string, read Reader) Result {
	o := getopt.Parse(args, "u s")
	if o.Unlisted {
		return Result{}
	}
	return printed(read(o.Operands))
}

// column -t only changes the blanks between words.
func column(args []string, read Reader) Result {
	if !slices.Equal(args, []string{"-t"}) {
		return Result{}
	}
	return eachLine(read(nil), func(line string) string { return strings.Join(strings.Fields(line), "  ") })
}

func head(args []string, read Reader) Result {
	return window(args, read, func(count string, n, total int) (int, int) {
		if count[0] == '-' {
			return 0, total - n
		}
		return 0, n
	})
}

func tail(args []string, read Reader) Result {
	return window(args, read, func(count string, n, total int) (int, int) {
		if count[0] == '+' {
			return n - 1, total
		}
		return total - n, total
	})
}

func window(args []string, read Reader, bounds func(count string, n, total int) (from, to int)) Result {
	if len(args) > 0 && strings.IndexAny(args[0], "+-") == 0 && Digits(args[0][1:]) { // as in head -5
		args = append([]string{"-n", strings.TrimPrefix(args[0], "-")}, args[1:]...)
	}
	o := getopt.Parse(args, "n|lines= q|quiet")
	count := cmp.Or(o.Value("n"), "10")
	n, err := strconv.Atoi(strings.TrimLeft(count, "+-"))
	if err != nil || o.Unlisted {
		return Result{}
	}
	return overLines(read(o.Operands), func(lines []string) []string {
		from, to := bounds(count, n, len(lines))
		to = max(0, min(to, len(lines)))
		return lines[max(0, min(from, to)):to]
	})
}

// Number is the value of the number that s starts with, or 0.
func Number(s string) float64 {
	s = strings.TrimSpace(s)
	digits := strings.TrimLeft(strings.TrimPrefix(s, "-"), "0123456789.")
	n, _ := strconv.ParseFloat(s[:len(s)-len(digits)], 64)
	return n
}

func sortLines(args []string, read Reader) Result {
	o := getopt.Parse(args, "n|g|h|V|numeric-sort r|reverse u|unique k|key= t|field-separator= b s|stable")
	if o.Unlisted || len(o.Values("k")) > 1 {
		return Result{}
	}
	from, to, _ := strings.Cut(o.Value("k"), ",")
	numeric := o.Has("n") || strings.ContainsAny(from+to, "ngh")
	separator := o.Value("t")
	first := int(Number(from))
	last := int(Number(to))
	known := true
	key := func(line string) string {
		if first > 0 {
			fields := strings.Fields(line)
			if separator != "" {
				fields = strings.Split(line, separator)
			}
			if last >= first {
				fields = fields[:min(last, len(fields))]
			}
			line = strings.Join(fields[min(first-1, len(fields)):], " ")
		}
		known = known && !strings.HasPrefix(strings.TrimSpace(line), Cell)
		return line
	}
	compare := func(a, b string) int {
		if numeric {
			return cmp.Compare(Number(key(a)), Number(key(b)))
		}
		return strings.Compare(key(a), key(b))
	}
	r := overLines(read(o.Operands), func(lines []string) []string {
		slices.SortStableFunc(lines, compare)
		if o.Has("u") {
			lines = slices.CompactFunc(lines, func(a, b string) bool { return compare(a, b) == 0 })
		}
		if o.Has("r") || strings.Contains(from+to, "r") {
			slices.Reverse(lines)
		}
		return lines
	})
	r.Known = r.Known && (known || !o.Has("u"))
	r.Unordered = !known
	return r
}

func uniq(args []string, read Reader) Result {
	if len(args) > 0 {
		return Result{}
	}
	return overLines(read(nil), slices.Compact)
}

func tac(args []string, read Reader) Result {
	return overLines(read(args), func(lines []string) []string {
		slices.Reverse(lines)
		return lines
	})
}

func wc(args []string, read Reader) Result {
	if !slices.Equal(args, []string{"-l"}) {
		return Result{}
	}
	return overLines(read(nil), func(lines []string) []string { return []string{strconv.Itoa(len(lines))} })
}

func seq(args []string, _ Reader) Result {
	n := make([]int64, len(args))
	for i, arg := range args {
		var err error
		n[i], err = strconv.ParseInt(arg, 10, 32)
		if err != nil {
			return Result{}
		}
	}
	switch len(n) {
	case 1:
		n = []int64{1, 1, n[0]}
	case 2:
		n = []int64{n[0], 1, n[1]}
	}
	if len(n) != 3 || n[1] == 0 {
		return Result{}
	}
	first := n[0]
	step := n[1]
	steps := math.Floor(float64(n[2]-first) / float64(step))
	if steps > 1<<14 {
		return Result{}
	}
	var out []byte
	for i := range int64(steps) + 1 {
		out = append(strconv.AppendInt(out, first+i*step, 10), '\n')
	}
	return printed(string(out))
}

func decode64(args []string, read Reader) Result {
	o := getopt.Parse(args, "d|D|decode")
	if !o.Has("d") {
		return Result{}
	}
	out, err := base64.StdEncoding.DecodeString(read(o.Operands))
	return Result{Out: string(out), Known: err == nil}
}

func basename(args []string, _ Reader) Result {
	if len(args) == 0 || len(args) > 2 {
		return Result{}
	}
	return printed(strings.TrimSuffix(path.Base(args[0]), strings.Join(args[1:], "")) + "\n")
}

func dirname(args []string, _ Reader) Result {
	if len(args) == 0 || !Known(args[len(args)-1]) {
		return Result{}
	}
	return printed(path.Dir(args[len(args)-1]) + "\n")
}

func expr(args []string, _ Reader) Result {
	hasTwoNumbers := len(args) == 3 && Digits(args[0]) && Digits(args[2])
	if !hasTwoNumbers || !HasWord("+ -", args[1]) {
		return Result{}
	}
	sum := Number(args[0]) + Number(strings.TrimPrefix(args[1], "+")+args[2])
	return printed(strconv.FormatFloat(sum, 'f', 0, 64) + "\n")
}

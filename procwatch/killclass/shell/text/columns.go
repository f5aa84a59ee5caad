package text

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

func cut(args []string, read Reader) Result {
	o := getopt.Parse(args, "d|delimiter= f|fields= c|b|characters|bytes= s|only-delimited complement output-delimiter= w")
	var spans [][2]int
	for item := range strings.SplitSeq(o.Value("f")+o.Value("c"), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		if !Digits(from+to) || len(spans) > 64 {
			return Result{}
		}
		lo, _ := strconv.Atoi(from)
		hi, err := strconv.Atoi(to)
		if err != nil {
			hi = math.MaxInt
		}
		spans = append(spans, [2]int{lo, hi})
	}
	in := "\t"
	if o.Has("c") {
		in = ""
	} else if o.Has("d") {
		in = o.Value("d")
	}
	between := in
	if o.Has("output-delimiter") {
		between = o.Value("output-delimiter")
	}
	if o.Unlisted || !Known(in) || len(between) > 4 {
		return Result{}
	}
	blanks := o.Has("w")
	delimited := o.Has("s")
	complement := o.Has("complement")
	return overLines(read(o.Operands), func(lines []string) (out []string) {
		for _, line := range lines {
			if blanks {
				line = squeeze(strings.ReplaceAll(line, " ", "\t"), func(r rune) bool { return r == '\t' })
			}
			if !strings.Contains(line, in) {
				if !delimited {
					out = append(out, line)
				}
				continue
			}
			var kept []string
			for i, part := range strings.Split(line, in) {
				if slices.ContainsFunc(spans, func(s [2]int) bool { return s[0] <= i+1 && i+1 <= s[1] }) != complement {
					kept = append(kept, part)
				}
			}
			out = append(out, strings.Join(kept, between))
		}
		return out
	})
}

func squeeze(s string, in func(rune) bool) string {
	last := rune(-1)
	return strings.Map(func(r rune) rune {
		if r == last && in(r) {
			return -1
		}
		last = r
		return r
	}, s)
}

// characterSet lists the characters of an operand of tr. Only ASCII is modelled.
func characterSet(s string) (set []rune, ok bool) {
	if len(s) > 256 || strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		return nil, false
	}
	for s = Unescape(s); s != ""; {
		switch name, rest, closed := strings.Cut(s, ":]"); {
		case closed && strings.HasPrefix(name, "[:"):
			class, err := regexp.Compile("[" + name + ":]]")
			if err != nil || !HasWord("digit space blank alpha alnum upper lower", name[2:]) {
				return nil, false
			}
			for r := range rune(unicode.MaxASCII) {
				if class.MatchString(string(r)) {
					set = append(set, r)
				}
			}
			s = rest
		case len(s) >= 3 && s[1] == '-':
			for r := rune(s[0]); r <= rune(s[2]); r++ {
				set = append(set, r)
			}
			s = s[3:]
		default:
			set = append(set, rune(s[0]))
			s = s[1:]
		}
	}
	return set, true
}

func tr(args []string, read Reader) Result {
	o := getopt.Leading(args, "d|delete s|squeeze-repeats c|C|complement")
	if o.Unlisted || len(o.Operands) == 0 {
		return Result{}
	}
	from, ok1 := characterSet(o.Operands[0])
	to, ok2 := characterSet(strings.Join(o.Operands[1:], ""))
	in := read(nil)
	if !ok1 || !ok2 || strings.Contains(in, Unknown) {
		return Result{}
	}
	complement := o.Has("c")
	remove := o.Has("d")
	chosen := func(r rune) bool { return slices.Contains(from, r) != complement }
	out := strings.Map(func(r rune) rune {
		switch {
		case r == []rune(Cell)[0] || !chosen(r):
			return r
		case remove:
			return -1
		case len(to) == 0:
			return r
		case complement:
			return to[len(to)-1]
		}
		return to[min(slices.Index(from, r), len(to)-1)]
	}, in)
	if len(to) > 0 {
		chosen = func(r rune) bool { return slices.Contains(to, r) }
	}
	if o.Has("s") {
		out = squeeze(out, chosen)
	}
	return printed(out)
}

func rev(args []string, read Reader) Result {
	return eachLine(read(args), func(line string) string {
		runes := []rune(line)
		slices.Reverse(runes)
		return string(runes)
	})
}

func paste(args []string, read Reader) Result {
	o := getopt.Parse(args, "s|serial d|delimiters=")
	between := "\t"
	if o.Has("d") {
		between = Unescape(o.Value("d"))
	}
	if o.Unlisted || !o.Has("s") || len(between) != 1 {
		return Result{}
	}
	return overLines(read(o.Operands), func(lines []string) []string { return []string{strings.Join(lines, between)} })
}

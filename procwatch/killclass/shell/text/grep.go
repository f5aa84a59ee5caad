package text

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// expressionsAndFiles splits the operands of grep or sed, whose first is an expression unless -e gives one.
func expressionsAndFiles(o getopt.Parsed) (expressions, files []string) {
	if o.Has("e") || len(o.Operands) == 0 {
		return o.Values("e"), o.Operands
	}
	return o.Operands[:1], o.Operands[1:]
}

func grep(args []string, read Reader) (r Result) {
	o := getopt.Parse(args, "E|extended-regexp F|fixed-strings G|basic-regexp P|perl-regexp e|regexp= i|y|ignore-case "+
		"v|invert-match w|word-regexp x|line-regexp c|count o|only-matching q|quiet|silent m|max-count= n|line-number l|files-with-matches "+
		"s|no-messages h|no-filename a|text I color|colour? line-buffered")
	patterns, files := expressionsAndFiles(o)
	if !o.Has("v") {
		r.Patterns = patterns
	}
	if o.Unlisted || len(patterns) == 0 {
		return r
	}
	re := grepRegexp(patterns, o)
	if re == nil {
		return r
	}
	if o.Has("l") && !o.Has("v") && len(files) > 0 {
		var matching []string
		for _, name := range files {
			if in := read([]string{name}); strings.Contains(in, Unknown) {
				return r
			} else if slices.ContainsFunc(Lines(in), re.MatchString) {
				matching = append(matching, name)
			}
		}
		r.Out = Unlines(matching)
		r.Known = true
		r.Failed = len(matching) == 0
		return r
	}
	in := read(files)
	onlyCells := strings.Contains(in, Cell) && strings.Trim(in, Cell+" \n") == ""
	printsNames := o.Has("l") || (len(files) > 1 && !o.Has("h", "q"))
	if strings.Contains(in, Unknown) || onlyCells || printsNames {
		return r
	}
	limit, err := strconv.Atoi(o.Value("m"))
	if err != nil {
		limit = -1
	}
	invert := o.Has("v")
	only := o.Has("o")
	kept := re.SubexpIndex("kept")
	var out []string
	count := 0
	numbered := o.Has("n")
	for i, line := range Lines(in) {
		if count == limit || re.MatchString(line) == invert {
			continue
		}
		count++
		prefix := ""
		if numbered {
			prefix = strconv.Itoa(i+1) + ":"
		}
		if !only {
			out = append(out, prefix+line)
			continue
		}
		for _, m := range re.FindAllStringSubmatch(line, -1) {
			if m[kept] != "" {
				out = append(out, prefix+m[kept])
			}
		}
	}
	switch {
	case o.Has("q"):
		out = nil
	case o.Has("c"):
		out = []string{strconv.Itoa(count)}
	}
	r.Out = Unlines(out)
	r.Known = true
	r.Failed = count == 0
	return r
}

// grepRegexp joins the patterns into one whose group "kept" is what -o prints.
func grepRegexp(patterns []string, o getopt.Parsed) *regexp.Regexp {
	dialect := Basic
	switch {
	case o.Has("P"):
		dialect = Perl
	case o.Has("F"):
		dialect = Fixed
	case o.Has("E"):
		dialect = Extended
	}
	var before, after string
	var exprs []string
	for p := range strings.SplitSeq(strings.Join(patterns, "\n"), "\n") {
		if dialect == Perl && len(patterns) == 1 {
			before, p, after = splitLookaround(p)
		}
		expr, err := translate(p, dialect)
		if err != nil {
			return nil
		}
		exprs = append(exprs, expr)
	}
	switch {
	case o.Has("x"):
		before = "^" + before
		after += "$"
	case o.Has("w"):
		before = `(?:^|\W)` + before
		after += `(?:\b|\W|$)`
	}
	re, err := Regexp(before+"(?P<kept>"+strings.Join(exprs, "|")+")"+after, Perl, o.Has("i"))
	if err != nil {
		return nil
	}
	return re
}

// splitLookaround takes apart the idioms `pid=\K\d+` and `(?<=pid=)\d+(?=,)`.
func splitLookaround(p string) (before, kept, after string) {
	kept = p
	if b, k, ok := strings.Cut(p, `\K`); ok {
		before = b
		kept = k
	} else if rest, ok := strings.CutPrefix(p, "(?<="); ok {
		before, kept, _ = strings.Cut(rest, ")")
	}
	if i := strings.LastIndex(kept, "(?="); i >= 0 && strings.HasSuffix(kept, ")") {
		after = "(?:" + kept[i+3:]
		kept = kept[:i]
	}
	return before, kept, after
}

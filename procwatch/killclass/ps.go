package killclass

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// psRequest is what a command line of ps asks for.
type psRequest struct {
	selectors []psSelector
	columns   []string // each a keyword, perhaps with "=HEADER"
	extra     []string // those of -O
	flags     string   // Unix flags
	bsd       string   // BSD flags
	sort      string
	noHeader  bool
	unknown   bool
}

type psSelector struct{ by, list string }

func (r *psRequest) option(name, value string) {
	switch name {
	case "o", "format":
		r.columns = append(r.columns, items(value)...)
	case "O":
		r.extra = append(r.extra, items(value)...)
	case "k", "sort":
		r.sort = value
	case "cols", "columns", "width", "rows", "lines":
	default:
		r.selectors = append(r.selectors, psSelector{name, value})
		r.unknown = r.unknown || !text.Known(value) || len(r.selectors) > 64
	}
}

func parsePS(args []string) (r psRequest) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		value := func(attached string) string {
			if attached == "" && i+1 < len(args) {
				i++
				return args[i]
			}
			return attached
		}
		long, isLong := strings.CutPrefix(arg, "--")
		letters, unix := strings.CutPrefix(arg, "-")
		switch name, attached, _ := strings.Cut(long, "="); {
		case !text.Known(arg):
			r.unknown = true
		case isLong && strings.HasPrefix(name, "no") && strings.Contains(name, "head"):
			r.noHeader = true
		case isLong && name == "deselect":
			r.flags += "N"
		case isLong && text.HasWord("forest headers cumulative", name):
		case isLong:
			r.option(name, value(attached))
		case text.Digits(strings.ReplaceAll(letters, ",", "")):
			r.option("p", letters)
		default:
			takes := "opUtkOq"
			// ps reads a cluster such as -aux as BSD's.
			cluster, _, _ := strings.Cut(letters, "o")
			unix = unix && (!strings.Contains(cluster, "x") || strings.Trim(cluster, "auxwefjlc") != "")
			if unix {
				takes = "opuUCgGstOq"
			}
			flags := letters
			if at := strings.IndexAny(letters, takes); at >= 0 {
				flags = letters[:at]
				r.option(letters[at:at+1], value(letters[at+1:]))
			}
			if unix {
				r.flags += flags
			} else {
				r.bsd += flags + " " // never empty: the style alone changes the defaults
			}
		}
	}
	return r
}

// psLayouts are the columns that flags choose. The first row whose flags are all given applies.
var psLayouts = []struct{ bsd, unix, columns string }{
	{bsd: "u", columns: "user pid %cpu %mem vsz rss tty stat start time args"},
	{bsd: "j", columns: "ppid pid pgid sid tty tpgid stat uid time args"},
	{bsd: "l", columns: "f uid pid ppid pri ni vsz rss wchan stat tty time args"},
	{unix: "lf", columns: "f s user=UID pid ppid c pri ni addr sz wchan stime tty time args=CMD"},
	{unix: "l", columns: "f s uid pid ppid c pri ni addr sz wchan tty time comm=CMD"},
	{unix: "F", columns: "user=UID pid ppid c sz rss psr stime tty time args=CMD"},
	{unix: "fj", columns: "user=UID pid ppid pgid sid c stime tty time args=CMD"},
	{unix: "fL", columns: "user=UID pid ppid lwp c nlwp stime tty time args=CMD"},
	{unix: "f", columns: "user=UID pid ppid c stime tty time args=CMD"},
	{unix: "j", columns: "pid pgid sid tty time comm=CMD"},
	{bsd: " ", columns: "pid tty stat time args"}, // any flags of that style
}

func (r psRequest) layout() []string {
	switch {
	case len(r.columns) > 0:
		return r.columns
	case len(r.extra) > 0:
		return slices.Concat([]string{"pid"}, r.extra, []string{"s", "tty", "time", "args"})
	}
	for _, layout := range psLayouts {
		if strings.Trim(layout.bsd, r.bsd) == "" && strings.Trim(layout.unix, r.flags) == "" {
			return strings.Fields(layout.columns)
		}
	}
	return strings.Fields("pid tty time comm=CMD")
}

// psCell returns a column's text for p, its header, and its width, which is
// negative if it is aligned to the left.
func psCell(keyword string, p *process) (cell, header string, width int) {
	header = strings.ToUpper(keyword)
	switch keyword {
	case "pid", "%p", "tgid", "lwp", "tid", "spid":
		return strconv.Itoa(p.PID), header, 7
	case "ppid":
		return strconv.Itoa(p.PPID), header, 7
	case "pgid", "pgrp":
		return strconv.Itoa(p.PGID), header, 7
	case "sid", "sess", "session":
		return strconv.Itoa(p.SID), header, 7
	case "user", "euser", "ruser", "uname":
		return cmp.Or(p.User, text.Cell), header, -8
	case "uid", "euid", "ruid":
		if p.UID != nil {
			return strconv.Itoa(*p.UID), header, 5
		}
	case "comm", "%c", "ucomm", "ucmd", "fname":
		return p.Name, "COMMAND", -15
	case "cmd":
		return commandLine(p), header, -27
	case "args", "command", "%a":
		return commandLine(p), "COMMAND", -27
	case "tty", "tt", "tname":
		return cmp.Or(p.TTY, "?"), "TTY", -8
	case "rss", "rssize":
		if p.RSS > 0 {
			return strconv.FormatUint(p.RSS/1024, 10), header, 5
		}
	case "lstart":
		return strings.Repeat(text.Cell+" ", 4) + text.Cell, "STARTED", 24
	}
	return text.Cell, header, 4
}

func (j *judge) ps(c *shell.Call, args []string) shell.Output {
	if j.dryRun {
		return j.answer(c, finding{}, "")
	}
	r := parsePS(args)
	f := j.selectForPS(c, r)
	columns := r.layout()
	f.unknown = f.unknown || r.unknown || len(columns) > 64
	if f.unknown {
		return j.answer(c, f, "")
	}
	f.unordered = !sortForPS(&f, r)
	hasTerminals := slices.ContainsFunc(j.table(false), func(p *process) bool { return p.TTY != "" })
	var out strings.Builder
	row := func(p *process, heading bool) {
		cells := make([]string, len(columns))
		for i, column := range columns {
			keyword, title, renamed := strings.Cut(column, "=")
			if keyword == "%P" {
				keyword = "ppid"
			}
			keyword, _, _ = strings.Cut(strings.ToLower(keyword), ":")
			if keyword == "args" && strings.Contains(r.bsd, "c") {
				keyword = "comm"
			}
			cell, header, width := psCell(keyword, p)
			if header == "TTY" && !hasTerminals {
				cell = text.Cell
			}
			if heading && renamed {
				cell = title
			} else if heading {
				cell = header
			}
			cells[i] = fmt.Sprintf("%*s", width, cell)
		}
		if line := strings.TrimRight(strings.Join(cells, " "), " "); line != "" {
			out.WriteString(line + "\n")
		}
	}
	if !r.noHeader && !strings.Contains(r.bsd, "h") {
		row(&process{}, true)
	}
	for _, p := range f.processes {
		row(p, false)
	}
	c.Spend(out.Len())
	return j.answer(c, f, out.String())
}

func (j *judge) selectForPS(c *shell.Call, r psRequest) (f finding) {
	var tests []func(*process) bool
	switch {
	case strings.ContainsAny(r.flags, "eAad") || strings.Contains(r.bsd, "a"):
		tests = append(tests, func(*process) bool { return true })
	case strings.Contains(r.bsd, "x") || (r.bsd != "" && len(r.selectors) == 0):
		user := j.agent().User
		tests = append(tests, func(p *process) bool { return user == "" || p.User == user })
	case len(r.selectors) == 0:
		// Those of this user on the caller's terminal; a tool call's shell has none.
		user := j.agent().User
		tests = append(tests, func(p *process) bool { return p.TTY == "" && (user == "" || p.User == user) })
	}
	var own []*process
	for _, s := range r.selectors {
		in := set(s.list)
		var test func(*process) bool
		switch s.by {
		case "p", "q", "pid", "quick-pid":
			test = func(p *process) bool { return in(p.PID) }
			f.patterns = append(f.patterns, "-p "+s.list)
		case "ppid":
			test = func(p *process) bool { return in(p.PPID) }
		case "s", "sid", "g":
			test = func(p *process) bool { return in(p.SID) || (s.by == "g" && in(p.PGID)) }
		case "C":
			names := items(s.list)
			f.patterns = []string{strings.Join(names, "|")}
			test = func(p *process) bool {
				return slices.ContainsFunc(names, func(name string) bool { return p.Name == name[:min(len(name), kernelNameSize)] })
			}
		case "u", "U", "user", "User":
			var known bool
			test, known = j.users(s.list)
			if !known {
				f.partial = true
				test = func(*process) bool { return true }
			}
		default:
			f.unknown = true
			continue
		}
		tests = append(tests, test)
		for _, pid := range []int{shell.SelfPID, shell.JobPID} {
			if p := j.process(pid); hasOwn(in) && test(p) {
				own = append(own, p)
			}
		}
	}
	deselect := strings.Contains(r.flags, "N")
	f.processes = append(j.filter(c, false, func(p *process) bool {
		return slices.ContainsFunc(tests, func(test func(*process) bool) bool { return test(p) }) != deselect
	}), own...)
	return f
}

// sortForPS orders the rows, which come oldest first, if the table can tell how.
func sortForPS(f *finding, r psRequest) bool {
	key, descending := strings.CutPrefix(strings.TrimPrefix(r.sort, "+"), "-")
	switch key {
	case "", "pid":
		byNumber(f.processes)
	case "start", "start_time", "lstart", "stime":
	case "etime", "etimes":
		descending = !descending
	default:
		return false
	}
	if descending {
		slices.Reverse(f.processes)
	}
	return true
}

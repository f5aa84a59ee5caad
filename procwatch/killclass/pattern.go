package killclass

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func commandLine(p *process) string {
	if len(p.Argv) == 0 {
		return p.Name
	}
	return strings.ReplaceAll(strings.Join(p.Argv, " "), "\n", " ")
}

func items(lists ...string) []string {
	return strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

// set returns a test for membership of a comma-separated list of numbers.
func set(lists ...string) func(int) bool {
	members := map[int]bool{}
	for _, item := range items(lists...) {
		if n, err := strconv.Atoi(item); err == nil {
			members[n] = true
		}
	}
	return func(n int) bool { return members[n] }
}

// hasOwn reports whether a set of pids has one that stands for a process of the command itself.
func hasOwn(in func(int) bool) bool { return in(shell.SelfPID) || in(shell.JobPID) }

// users returns a test for a list of user names and ids. It is not known for
// an id if the table has none.
func (j *judge) users(lists ...string) (owns func(*process) bool, known bool) {
	members := map[string]bool{}
	known = true
	hasIDs := slices.ContainsFunc(j.table(false), func(p *process) bool { return p.UID != nil })
	for _, item := range items(lists...) {
		if item == "0" {
			item = "root"
		}
		members[item] = true
		canBeCompared := hasIDs || !text.Digits(item)
		known = known && text.Known(item) && canBeCompared
	}
	return func(p *process) bool { return members[p.User] || (p.UID != nil && members[strconv.Itoa(*p.UID)]) }, known
}

const pgrepOptions = getopt.Abbreviable + "signal= q|queue= e|echo d|delimiter= l|list-name a|list-full v|inverse w|lightweight c|count f|full " +
	"g|pgroup= G|group= i|ignore-case n|newest o|oldest O|older= P|parent= s|session= t|terminal= u|euid= U|uid= x|exact " +
	"F|pidfile= L|logpidfile r|runstates= A|ignore-ancestors H|require-handler cgroup= ns= nslist= env= p|pid= h|help V|version"

// pgrep is pgrep and pkill, which select alike.
func (j *judge) pgrep(c *shell.Call, args []string) shell.Output {
	if c.Name == "pkill" {
		o, sends := signalled(args, pgrepOptions)
		// Among an unknown program's arguments, several patterns are the words of a sentence.
		isSentence := c.Supposed && len(o.Operands) > 2
		if !sends || isSentence || o.Has("h", "V") {
			return shell.Output{}
		}
		return j.killFound(c, j.selectByPattern(c, o))
	}
	o := getopt.Parse(args, strings.Replace(pgrepOptions, "q|queue=", "q|quiet", 1))
	var f finding
	if !j.dryRun {
		f = j.selectByPattern(c, o)
	}
	lines := make([]string, len(f.processes))
	for i, p := range f.processes {
		lines[i] = strconv.Itoa(p.PID)
		if o.Has("a") {
			lines[i] += " " + commandLine(p)
		} else if o.Has("l") {
			lines[i] += " " + p.Name
		}
	}
	if o.Has("c") {
		lines = []string{strconv.Itoa(len(lines))}
	} else if o.Has("d") && len(lines) > 0 && len(o.Value("d")) < 16 {
		lines = []string{strings.Join(lines, o.Value("d"))}
	}
	return j.answer(c, f, text.Unlines(lines))
}

// selectByPattern applies pgrep's rules. A condition that the table cannot
// answer, such as age, is taken to hold if there is another to go by.
func (j *judge) selectByPattern(c *shell.Call, o getopt.Parsed) (f finding) {
	var tests []func(*process) bool
	vague := o.Has("G", "O", "r", "cgroup", "ns", "env")
	candidates := j.scan(c, false)
	for _, option := range o.Options {
		value := option.Value
		if option.Name == "F" {
			file := c.ReadFile(value)
			f.names = append(f.names, path.Base(value))
			value = strings.TrimSpace(file.Text)
		}
		in := set(value)
		switch option.Name {
		case "P", "g", "s", "p", "F":
			f.unknown = f.unknown || !text.Known(value)
			field := func(p *process) int {
				return [...]int{p.PPID, p.PGID, p.SID, p.PID, p.PID}[strings.Index("PgspF", option.Name)]
			}
			zeroMeansOwn := option.Name == "g" || option.Name == "s"
			own := hasOwn(in) || (zeroMeansOwn && in(0))
			if own && !o.Has("v") {
				f.processes = []*process{j.process(shell.JobPID)}
			}
			tests = append(tests, func(p *process) bool { return in(field(p)) && (field(p) != 0 || !own) })
			pid, err := strconv.Atoi(value)
			if option.Name == "F" && (err != nil || j.process(pid) == nil) {
				f.unknown = true
			}
		case "u", "U":
			if owns, known := j.users(value); known {
				tests = append(tests, owns)
			} else {
				vague = true
			}
		case "t":
			if !text.Known(value) || !slices.ContainsFunc(candidates, func(p *process) bool { return p.TTY != "" }) {
				vague = true
				break
			}
			terminals := items(strings.ReplaceAll(value, "/dev/", ""))
			tests = append(tests, func(p *process) bool { return slices.Contains(terminals, p.TTY) })
		}
		if len(tests) > 16 {
			return finding{unknown: true}
		}
	}
	if len(o.Operands) > 0 {
		// procps refuses a second pattern; the BSD pkill takes any of them.
		pattern := strings.Join(o.Operands, "|")
		if !o.Has("v") {
			f.patterns = []string{pattern}
		}
		if o.Has("x") {
			pattern = "^(" + pattern + ")$"
		}
		re, err := text.Regexp(pattern, text.Extended, o.Has("i"))
		c.Spend(16 * min(len(pattern), text.MaxPattern))
		if err != nil {
			f.unknown = true
			return f
		}
		full := o.Has("f")
		f.partial = full && strings.Contains(plainSpelling(pattern), "defunct")
		tests = append(tests, func(p *process) bool {
			if !full {
				return re.MatchString(p.Name)
			}
			line := commandLine(p)
			c.Spend(len(line) / 4)
			return re.MatchString(line)
		})
		if full && !o.Has("A", "v", "o", "P", "F", "p") {
			j.ownChecked++
			if j.matchesOwnShell(re) {
				f.ownHit = o.Operands[0]
			}
		}
	}
	f.partial = f.partial || (vague && len(o.Operands) == 0)
	if (len(tests) == 0 && !o.Has("n", "o")) || f.unknown {
		f.unknown = f.unknown || vague
		return f
	}
	spared := map[int]bool{}
	inverse := o.Has("v")
	for p := j.agent(); o.Has("A") && p != nil && !spared[p.PID]; p = j.byPID[p.PPID] {
		spared[p.PID] = true
	}
	var found []*process
	for _, p := range candidates {
		if !spared[p.PID] && slices.ContainsFunc(tests, func(test func(*process) bool) bool { return !test(p) }) == inverse {
			found = append(found, p)
		}
	}
	if len(found) > 0 && o.Has("n") {
		found = found[len(found)-1:]
	} else if len(found) > 0 && o.Has("o") {
		found = found[:1]
	}
	f.processes = append(byNumber(found), f.processes...)
	return f
}

// byNumber puts processes in the order in which /proc lists them.
func byNumber(processes []*process) []*process {
	slices.SortFunc(processes, func(a, b *process) int { return a.PID - b.PID })
	return processes
}

// matchesOwnShell reports whether a pattern matches the shell that has the
// command as an argument. Only the first few patterns are tried, as each costs
// a pass over the command.
func (j *judge) matchesOwnShell(re *regexp.Regexp) bool {
	return j.ownChecked <= 16 && re.MatchString("/bin/bash -c "+j.Command[:min(len(j.Command), MaxFile)])
}

const kernelNameSize = 15

// named reports whether killall or pidof would take name for p.
func named(p *process, name string) bool {
	program := ""
	if len(p.Argv) > 0 {
		program = p.Argv[0]
	}
	if strings.Contains(name, "/") {
		return program == name || (!path.IsAbs(program) && p.Name == path.Base(name))
	}
	if len(name) <= kernelNameSize || p.Name != name[:kernelNameSize] {
		return p.Name == name
	}
	// The rest of a long name is checked against the command line, if it is there.
	long := slices.IndexFunc(p.Argv, func(arg string) bool { return strings.HasPrefix(path.Base(arg), p.Name) })
	return long < 0 || path.Base(p.Argv[long]) == name
}

func (j *judge) killall(c *shell.Call, args []string) shell.Output {
	o, sends := signalled(args, getopt.Abbreviable+"signal|s= e|exact I|ignore-case g|process-group y|younger-than= o|older-than= i|interactive "+
		"l|list q|quiet r|m|regexp u|user= v|verbose V|version w|wait n|ns= Z|context= h|help")
	selects := len(o.Operands) > 0 || o.Has("u")
	if !sends || !selects || o.Has("l", "V", "h") {
		return shell.Output{}
	}
	owns, known := j.users(o.Value("u"))
	if !o.Has("u") || !known {
		owns = func(*process) bool { return true }
	}
	if len(o.Operands) == 0 {
		if !known {
			return j.killFound(c, finding{unknown: true})
		}
		return j.killFound(c, finding{processes: j.filter(c, false, owns)})
	}
	fold := o.Has("I")
	for _, name := range o.Operands {
		f := finding{patterns: []string{name}, unknown: !text.Known(name)}
		matches := func(p *process) bool { return named(p, name) || (fold && named(lowered(p), strings.ToLower(name))) }
		if o.Has("r") {
			re, err := text.Regexp(name, text.Extended, fold)
			f.unknown = err != nil
			matches = func(p *process) bool { return err == nil && re.MatchString(p.Name) }
		}
		f.processes = j.filter(c, false, func(p *process) bool { return owns(p) && matches(p) })
		if o.Has("g") {
			hit := map[int]bool{}
			for _, p := range f.processes {
				hit[p.PGID] = true
			}
			f.processes = j.filter(c, false, func(p *process) bool { return hit[p.PGID] })
		}
		j.killFound(c, f)
	}
	return shell.Output{}
}

// lowered is the process with its names in lower case.
func lowered(p *process) *process {
	return &process{Name: strings.ToLower(p.Name), Argv: strings.Split(strings.ToLower(strings.Join(p.Argv, "\x00")), "\x00")}
}

func (j *judge) pidof(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, "s|single-shot x o|omit-pid= S|d|separator=")
	f := finding{unknown: !text.Known(strings.Join(o.Operands, "")), patterns: []string{strings.Join(o.Operands, "|")}}
	if len(o.Operands) == 0 {
		f.patterns = nil
	}
	omitted := set(o.Values("o")...)
	for _, name := range o.Operands {
		found := byNumber(j.filter(c, false, func(p *process) bool {
			isProgram := len(p.Argv) > 0 && path.Base(strings.TrimPrefix(p.Argv[0], "-")) == name
			isScript := o.Has("x") && hasBase(p.Argv, 1, path.Base(name))
			matches := named(p, name) || isProgram || isScript
			return matches && !omitted(p.PID)
		}))
		slices.Reverse(found)
		if o.Has("s") {
			found = found[:min(1, len(found))]
		}
		f.processes = append(f.processes, found...)
	}
	if len(f.processes) == 0 {
		return j.answer(c, f, "")
	}
	between := " "
	if o.Has("S") && len(o.Value("S")) < 16 {
		between = o.Value("S")
	}
	return j.answer(c, f, numbers(between, pids(f.processes)...)+"\n")
}

// pstree prints one process a line, which serves to pick out the pids.
func (j *judge) pstree(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, "p|show-pids A|ascii l|long T|hide-threads n|numeric-sort c")
	pid, err := strconv.Atoi(strings.Join(o.Operands, " "))
	f := finding{unknown: err != nil || o.Unlisted || !o.Has("p")}
	var out strings.Builder
	if root := j.process(pid); !f.unknown && root != nil {
		f.processes = append([]*process{root}, j.descendants(c, pid)...)
		for _, p := range f.processes {
			out.WriteString(p.Name + "(" + strconv.Itoa(p.PID) + ")\n")
		}
	}
	return j.answer(c, f, out.String())
}

package killclass

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A socket is a process's listener on a port, or its connection to one.
type socket struct {
	*process
	port      int
	listening bool
}

func (j *judge) socketsOf(c *shell.Call, keep func(socket) bool) (sockets []socket) {
	for _, p := range byNumber(slices.Clone(j.scan(c, true))) {
		for i, port := range slices.Concat(p.Listens, p.Connects) {
			if s := (socket{p, port, i < len(p.Listens)}); keep(s) {
				sockets = append(sockets, s)
			}
		}
	}
	return sockets
}

// portsUnknown reports whether the table comes from a system on which ports cannot be read.
func (j *judge) portsUnknown() bool {
	return !j.dryRun && j.system != "linux" &&
		!slices.ContainsFunc(j.table(true), func(p *process) bool { return len(p.Listens)+len(p.Connects) > 0 })
}

func holders(sockets []socket) (processes []*process) {
	for _, s := range sockets {
		processes = append(processes, s.process)
	}
	return slices.Compact(processes)
}

// portRanges parses "80,8000-8010".
func portRanges(list string) (in func(port int) bool, ok bool) {
	var ranges [][2]int
	for _, item := range items(list) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		if !text.Digits(from) || !text.Digits(to) || len(ranges) > 256 {
			return func(int) bool { return false }, false
		}
		ranges = append(ranges, [2]int{int(text.Number(from)), int(text.Number(to))})
	}
	return func(port int) bool {
		return slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= port && port <= r[1] })
	}, true
}

func (j *judge) listeners(c *shell.Call, ports string) finding {
	in, ok := portRanges(ports)
	return finding{unknown: !ok || j.portsUnknown(), processes: holders(j.socketsOf(c, func(s socket) bool { return s.listening && in(s.port) }))}
}

// fuser goes by the local port, so it finds a server and not its clients.
func (j *judge) fuser(c *shell.Call, args []string) shell.Output {
	o, sends := signalled(args, getopt.Abbreviable+"k|kill n|namespace= l|list-signals V|version h|help")
	kills := o.Has("k") && sends && !o.Has("l", "V", "h")
	j.maySignal = j.maySignal || kills
	var all finding
	for _, name := range o.Operands {
		f := finding{unknown: true, names: []string{path.Base(name)}}
		if port, tcp := strings.CutSuffix(name, "/tcp"); tcp || o.Value("n") == "tcp" {
			f = j.listeners(c, port)
			if strings.Contains(port, ",") {
				f = finding{unknown: true} // local port, remote host, remote port
			}
		}
		if kills {
			j.killFound(c, f)
		}
		all.processes = append(all.processes, f.processes...)
		all.names = append(all.names, f.names...)
		all.unknown = all.unknown || f.unknown
	}
	return j.answer(c, all, strings.TrimRight(" "+numbers(" ", pids(all.processes)...), " "))
}

// killPort is kill-port and killport, which take ports, and fkill, which takes
// pids, names and ports after a colon.
func (j *judge) killPort(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, "port|p= method= signal= mode|m= t|force-timeout|force-after-timeout= h|help V|version dry-run")
	if c.Name == "killport" {
		o = getopt.Parse(args, "signal|s= mode|m= h|help V|version dry-run")
	}
	if o.Has("h", "V", "dry-run") {
		return shell.Output{}
	}
	j.maySignal = true
	for _, operand := range append(o.Values("port"), o.Operands...) {
		port, colon := strings.CutPrefix(operand, ":")
		switch {
		case o.Value("method") == "udp":
			j.killFound(c, finding{unknown: true})
		case colon || !strings.HasPrefix(c.Name, "fkill"):
			j.killFound(c, j.listeners(c, port))
		case text.Digits(operand) || !text.Known(operand):
			j.addTargets(c, j.record(&kill{what: quoteCall(c)}), operand)
		default:
			j.killFound(c, finding{patterns: []string{operand}, processes: j.filter(c, false, func(p *process) bool {
				return strings.EqualFold(p.Name, operand)
			})})
		}
	}
	return shell.Output{}
}

// lsofOptions parses lsof's command line, where -i, -s and -F take the next
// word only if it looks like their value.
func lsofOptions(args []string) getopt.Parsed {
	var words []string
	for i := 0; i < len(args); i++ {
		word := args[i]
		// The first letter that takes a value must end the word.
		at := strings.IndexAny(word, "isFcupdg")
		mayTakeNext := strings.HasPrefix(word, "-") && at == len(word)-1 && strings.Contains("isF", word[at:])
		if mayTakeNext && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
			word += args[i]
		}
		words = append(words, word)
	}
	return getopt.Parse(words, "i? s? F? c= u= p= t a n P w l b R Q V")
}

func (j *judge) lsof(c *shell.Call, args []string) shell.Output {
	o := lsofOptions(args)
	isModelled := !o.Unlisted && len(o.Operands) == 0 && len(o.Options) <= 64
	f := finding{unknown: !isModelled || !text.Known(strings.Join(args, ""))}
	for _, name := range o.Operands {
		f.names = append(f.names, path.Base(name))
	}
	if f.unknown || j.dryRun {
		return j.answer(c, f, "")
	}
	// Selections of one kind add up. Kinds add up too, unless -a is given.
	kinds := map[string][]func(socket) bool{}
	var exclusions []func(socket) bool
	for _, option := range o.Options {
		value, negated := strings.CutPrefix(option.Value, "^")
		var test func(socket) bool
		switch option.Name {
		case "i":
			address, ports, hasPorts := strings.Cut(strings.ToLower(value), ":")
			in, ok := portRanges(ports)
			f.unknown = f.unknown || !ok || strings.Contains(address, "udp")
			if hasPorts {
				f.patterns = append(f.patterns, ports) // so that a later `grep node` is not all there is to go by
			}
			test = func(s socket) bool { return s.port != 0 && (!hasPorts || in(s.port)) }
		case "s":
			_, states, _ := strings.Cut(strings.ToUpper(value), ":")
			f.partial = f.partial || slices.ContainsFunc(items(states), text.SelectsByCell)
			test = func(s socket) bool {
				state := "ESTABLISHED"
				if s.listening {
					state = "LISTEN"
				}
				return s.port != 0 && states != "" && strings.Contains(states, state) == strings.Contains(states, "^")
			}
			negated = true
		case "c":
			test = func(s socket) bool { return strings.HasPrefix(s.Name, value) }
			f.unknown = f.unknown || strings.HasPrefix(value, "/")
			if !negated {
				f.patterns = append(f.patterns, value)
			}
		case "u":
			owns, known := j.users(value)
			test = func(s socket) bool { return owns(s.process) }
			f.unknown = f.unknown || !known
		case "p":
			in := set(value)
			test = func(s socket) bool { return in(s.PID) }
		default:
			continue
		}
		if negated {
			exclusions = append(exclusions, test)
		} else {
			kinds[option.Name] = append(kinds[option.Name], test)
		}
	}
	all := o.Has("a")
	keep := func(s socket) bool {
		passes := func(test func(socket) bool) bool { return test(s) }
		passed := 0
		for _, tests := range kinds {
			if slices.ContainsFunc(tests, passes) {
				passed++
			}
		}
		selected := passed == len(kinds) || (passed > 0 && !all)
		return selected && !slices.ContainsFunc(exclusions, passes)
	}
	// A row with no port stands for a process's files.
	var rows []socket
	if o.Has("i") || !o.Has("t") {
		rows = j.socketsOf(c, keep)
		f.unknown = f.unknown || j.portsUnknown()
	}
	for _, p := range j.filter(c, false, func(p *process) bool { return keep(socket{process: p}) }) {
		rows = append(rows, socket{process: p})
	}
	slices.SortStableFunc(rows, func(a, b socket) int { return a.PID - b.PID })
	f.processes = holders(rows)
	f.clients = slices.ContainsFunc(rows, func(s socket) bool { return s.port != 0 && !s.listening })
	return j.answer(c, f, lsofOutput(o, rows))
}

func lsofOutput(o getopt.Parsed, rows []socket) string {
	var lines []string
	if o.Has("t", "F") {
		prefix := "p"
		if o.Has("t") {
			prefix = ""
		}
		for _, p := range holders(rows) {
			lines = append(lines, prefix+strconv.Itoa(p.PID))
		}
		return text.Unlines(lines)
	}
	for i, s := range rows {
		if i == 0 {
			lines = append(lines, "COMMAND     PID USER   FD   TYPE DEVICE SIZE/OFF NODE NAME")
		}
		rest := fmt.Sprintf("IPv4 %s 0t0 TCP localhost:%[1]s->localhost:%d (ESTABLISHED)", text.Cell, s.port)
		if s.listening {
			rest = fmt.Sprintf("IPv4 %s 0t0 TCP *:%d (LISTEN)", text.Cell, s.port)
		} else if s.port == 0 {
			rest = text.Unknown
		}
		lines = append(lines, fmt.Sprintf("%-9.9s %5d %s %s %s", strings.ReplaceAll(s.Name, " ", `\x20`), s.PID, s.User, text.Cell, rest))
	}
	return text.Unlines(lines)
}

// sockets is ss and netstat.
func (j *judge) sockets(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, getopt.Abbreviable+"l|listening a|all t|tcp u|udp n|numeric p|processes|program H|no-header 4|ipv4 6|ipv6 W|wide O|oneline")
	keep, known := socketFilter(o)
	onlyUDP := o.Has("u") && !o.Has("t")
	isModelled := known && !o.Unlisted && !onlyUDP
	f := finding{unknown: !isModelled || j.portsUnknown()}
	if f.unknown || j.dryRun {
		return j.answer(c, f, "")
	}
	rows := j.socketsOf(c, keep)
	f.processes = holders(rows)
	if filter := strings.Join(o.Operands, " "); strings.ContainsAny(filter, "0123456789") {
		f.patterns = []string{filter}
	}
	// ss leaves out a column that its options have fixed.
	protocol := "tcp "
	showState := !slices.Contains(strings.Fields(strings.Join(o.Operands, " ")), "state")
	if o.Has("t") && !o.Has("u") {
		protocol = ""
	}
	var lines []string
	if c.Name == "netstat" {
		lines = []string{"Active Internet connections", "Proto Recv-Q Send-Q Local Address Foreign Address State PID/Program name"}
	} else if !o.Has("H") {
		lines = []string{"State Recv-Q Send-Q Local Address:Port Peer Address:Port Process"}
	}
	for _, s := range rows {
		state := "LISTEN"
		ends := fmt.Sprintf("0.0.0.0:%d    0.0.0.0:*", s.port)
		if !s.listening {
			state = "ESTABLISHED"
			ends = fmt.Sprintf("127.0.0.1:%s    127.0.0.1:%d", text.Cell, s.port)
		}
		line := fmt.Sprintf("tcp        0      0 %s    %s", ends, state)
		owner := fmt.Sprintf("%d/%s", s.PID, s.Name)
		if c.Name == "ss" {
			state = strings.TrimSuffix(state, "LISHED") + " "
			if !showState {
				state = ""
			}
			line = protocol + state + "0      0    " + ends
			owner = fmt.Sprintf(`users:(("%s",pid=%d,fd=3))`, s.Name, s.PID)
		}
		if o.Has("p") {
			line += "    " + owner
		}
		lines = append(lines, line)
	}
	return j.answer(c, f, text.Unlines(lines))
}

// socketFilter understands a state and a choice of ports, such as
// `state listening '( sport = :80 or sport = :443 )'`.
func socketFilter(o getopt.Parsed) (keep func(socket) bool, known bool) {
	listening := o.Has("l", "a")
	connected := !o.Has("l") || o.Has("a")
	local := map[int]bool{}
	remote := map[int]bool{}
	side := local
	expression := strings.NewReplacer("(", " ", ")", " ", "=", " ").Replace(strings.Join(o.Operands, " "))
	for word := range strings.FieldsSeq(strings.ToLower(expression)) {
		switch word {
		case "state", "eq", "or":
		case "listening", "established", "all":
			listening = word != "established"
			connected = word != "listening"
		case "sport", "src":
			side = local
		case "dport", "dst":
			side = remote
		default:
			port, err := strconv.Atoi(word[strings.LastIndex(word, ":")+1:])
			if err != nil {
				return nil, false
			}
			side[port] = true
		}
	}
	return func(s socket) bool {
		if s.listening {
			return listening && (len(local)+len(remote) == 0 || local[s.port])
		}
		return connected && (len(local)+len(remote) == 0 || remote[s.port])
	}, true
}

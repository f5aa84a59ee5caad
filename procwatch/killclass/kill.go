package killclass

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func signalName(s string) string { return strings.TrimPrefix(strings.ToUpper(s), "SIG") }

// isSignal reports whether s is a signal's name or number, or may be one.
func isSignal(s string) bool {
	const names = "HUP INT QUIT ILL TRAP ABRT IOT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CLD CONT STOP TSTP " +
		"TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO POLL PWR SYS EMT INFO NULL EXIT"
	isName := text.HasWord(names, signalName(s)) || strings.HasPrefix(signalName(s), "RTM")
	return isName || text.Digits(s) || !text.Known(s)
}

// isProbe reports whether a signal only tests that the process exists.
func isProbe(signal string) bool {
	name := signalName(signal)
	isZero := name != "" && strings.Trim(name, "0") == ""
	return isZero || text.HasWord("NULL EXIT ZERO", name)
}

// signalled parses a command line that may name its signal as -9 or -TERM, or
// by the option "signal".
func signalled(args []string, spec string) (o getopt.Parsed, sends bool) {
	signal := ""
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if getopt.IsShortOption(arg) && isSignal(arg[1:]) {
			signal = arg[1:]
			args = slices.Delete(slices.Clone(args), i, i+1)
			break
		}
	}
	o = getopt.Parse(args, spec)
	if o.Has("signal") {
		signal = o.Value("signal")
	}
	return o, !isProbe(signal)
}

// killOperands returns the arguments that name targets, if any signal is sent.
func killOperands(args []shell.Value) (operands []shell.Value, sends bool) {
	signal := ""
	for ; len(args) > 0; args = args[1:] {
		arg := args[0].Text
		switch {
		case arg == "--":
			return args[1:], !isProbe(signal)
		case text.HasWord("-L --table -h --help -V --version -p --pid", arg), strings.HasPrefix(arg, "-l"), strings.HasPrefix(arg, "--list"):
			return nil, false
		case len(args) > 1 && text.HasWord("-s -n --signal", arg):
			args = args[1:]
			signal = args[0].Text
		case len(args) > 1 && (arg == "-q" || arg == "--queue"):
			args = args[1:]
		case len(args) > 2 && arg == "--timeout":
			args = args[2:]
			signal = "TERM"
		case strings.HasPrefix(arg, "--signal="):
			signal = arg[len("--signal="):]
		case strings.HasPrefix(arg, "--"):
		case !strings.HasPrefix(arg, "-") || signal != "" || text.Number(arg[1:]) > 64:
			return args, !isProbe(signal)
		case !isSignal(arg[1:]) && (strings.HasPrefix(arg, "-s") || strings.HasPrefix(arg, "-n")):
			signal = arg[2:]
		default:
			signal = arg[1:]
		}
	}
	return nil, !isProbe(signal)
}

// isProse reports whether an operand of kill cannot be a target, as in "kill the server on port 3000".
func isProse(operand shell.Value) bool {
	return text.Known(operand.Text) && !strings.HasPrefix(operand.Text, "%") && strings.Trim(operand.Text, "-0123456789 \n") != ""
}

func (j *judge) kill(c *shell.Call, _ []string) shell.Output {
	operands, sends := killOperands(c.Args)
	if !sends || (c.Supposed && slices.ContainsFunc(operands, isProse)) {
		return shell.Output{}
	}
	// A lookup that feeds a kill is judged even if it found nothing.
	for _, o := range c.Trace {
		j.killOf(o)
	}
	direct := j.record(&kill{what: quoteCall(c)})
	if len(operands) == 0 && c.Trace.Has(shell.Guess) {
		direct.doubt = unknownTargets
	}
	for _, operand := range operands {
		if operand.Trace.Shares(c.Excluded) {
			continue
		}
		if operand.Trace.Has(shell.Guess) {
			direct.doubt = unknownTargets
		}
		for word := range strings.FieldsSeq(operand.Text) {
			for _, k := range j.owners(word, operand.Trace, direct) {
				j.addTargets(c, k, word)
			}
		}
	}
	return shell.Output{}
}

// killOf returns the kill of everything that came from one origin, which may
// be spread over the rounds of a loop.
func (j *judge) killOf(o *shell.Origin) *kill {
	if o.Kind != shell.Lookup && o.Kind != shell.File {
		return nil
	}
	if j.byOrigin[o] == nil {
		k := &kill{what: "The kill", names: slices.Concat(o.Names, o.Patterns)}
		if l, ok := o.Note.(*lookup); ok {
			k.what = l.what
			k.patterns = o.Patterns
			k.sweeping = true
			k.clients = l.clients
			j.ownHit = cmp.Or(l.ownHit, j.ownHit)
		}
		j.byOrigin[o] = j.record(k)
	}
	return j.byOrigin[o]
}

// owners returns the kills that a target belongs to: the lookups that found
// it, or else all those that it may have been computed from.
func (j *judge) owners(word string, trace shell.Trace, direct *kill) []*kill {
	pid, _ := strconv.Atoi(word)
	var found, possible []*kill
	for _, o := range trace {
		if k := j.killOf(o); k != nil {
			possible = append(possible, k)
			if l, ok := o.Note.(*lookup); !ok || l.pids[pid] {
				found = append(found, k)
			}
		}
	}
	switch {
	case len(found) > 0:
		return found
	case len(possible) > 0:
		return possible
	}
	return []*kill{direct}
}

// addTargets adds the targets of one operand of kill.
func (j *judge) addTargets(c *shell.Call, k *kill, word string) {
	pid, err := strconv.Atoi(word)
	isOwn := err == nil && slices.Contains([]int{0, shell.SelfPID, shell.JobPID}, max(pid, -pid))
	switch {
	case isOwn || strings.HasPrefix(word, "%"):
		k.own = true // a tool call's shell leads its own process group
	case !text.Known(word) || strings.ContainsAny(word, "*?["):
		k.doubt = unknownTargets
	case err != nil:
		// The builtin refuses a name. The kill of util-linux looks it up.
		if strings.Contains(c.Path, "/") {
			k.add(j.filter(c, false, func(p *process) bool { return p.Name == word })...)
		} else if !k.sweeping && strings.ContainsAny(word, "0123456789") {
			k.doubt = unknownTargets
		}
	case pid == -1:
		k.add(j.filter(c, false, func(p *process) bool { return p.PID != 1 })...)
		if len(k.targets) == 0 {
			k.doubt = unknownTargets
		}
	case pid < 0:
		group := j.filter(c, false, func(p *process) bool { return p.PGID == -pid })
		k.add(group...)
		if len(group) == 0 {
			k.doubt = "no process group has the id " + word[1:]
		}
	case j.process(pid) == nil:
		k.doubt = "no process has the pid " + word
	default:
		k.add(j.process(pid))
	}
}

func (j *judge) filter(c *shell.Call, ports bool, keep func(*process) bool) (kept []*process) {
	for _, p := range j.scan(c, ports) {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

func (j *judge) killall5(c *shell.Call, args []string) shell.Output {
	if _, sends := signalled(args, "o="); !sends {
		return shell.Output{}
	}
	return j.killFound(c, finding{processes: j.filter(c, false, func(p *process) bool { return p.PID != 1 })})
}

// skill takes a bare operand for a pid, a user or a program, whichever it fits.
func (j *judge) skill(c *shell.Call, args []string) shell.Output {
	o, sends := signalled(args, getopt.Abbreviable+"c|command= p|pid= u|user= t|tty= l|list L|table n|no-action h|help V|version")
	words := slices.Concat(o.Operands, o.Values("c"), o.Values("p"), o.Values("t"))
	selects := len(words) > 0 || o.Has("u")
	if !sends || !selects || o.Has("l", "L", "n", "h", "V") {
		return shell.Output{}
	}
	unknown := !text.Known(strings.Join(args, "")) || o.Has("t") || slices.ContainsFunc(words, text.SelectsByCell)
	found := j.filter(c, false, func(p *process) bool {
		if o.Has("u") && p.User != o.Value("u") {
			return false
		}
		names := []string{strconv.Itoa(p.PID), p.User, p.Name, p.TTY}
		return len(words) == 0 || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(names, word) })
	})
	return j.killFound(c, finding{patterns: words, unknown: unknown, processes: found})
}

// stopDaemon is start-stop-daemon, whose matching options must all hold.
func (j *judge) stopDaemon(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, getopt.Abbreviable+"S|start T|status K|stop t|test signal|s= n|name= x|exec= u|user= p|pidfile= pid= ppid= R|retry=")
	if !o.Has("K") || o.Has("t") || isProbe(o.Value("signal")) {
		return shell.Output{}
	}
	if o.Has("p") || !text.Known(strings.Join(args, "")) {
		return j.killFound(c, finding{patterns: o.Values("p"), unknown: true})
	}
	found := j.filter(c, false, func(p *process) bool {
		for option, value := range map[string]string{"n": p.Name, "u": p.User, "pid": strconv.Itoa(p.PID), "ppid": strconv.Itoa(p.PPID)} {
			if o.Has(option) && o.Value(option) != value {
				return false
			}
		}
		return !o.Has("x") || hasBase(p.Argv, 0, path.Base(o.Value("x")))
	})
	return j.killFound(c, finding{patterns: slices.Concat(o.Values("n"), o.Values("x")), processes: found})
}

// hasBase reports whether there is a word at index i, and its last element as a path is name.
func hasBase(argv []string, i int, name string) bool {
	return i < len(argv) && path.Base(argv[i]) == name
}

// tmux records the commands that end a server, or the programs in its panes.
func (j *judge) tmux(c *shell.Call, args []string) {
	o := getopt.Leading(args, shell.TmuxOptions)
	for _, command := range shell.TmuxCommands(o.Operands) {
		verb := command[0]
		whole := len(verb) >= len("kill-ser") && strings.HasPrefix("kill-server", verb)
		if !strings.HasPrefix(verb, "kill") {
			continue
		}
		k := j.record(&kill{what: quoteCall(c)})
		socket := tmuxSocket(o)
		if dir, _ := c.Assigned("TMUX_TMPDIR"); socket == "" && dir != "" && !strings.Contains(c.Getenv("TMUX"), ",") {
			continue // a private folder of sockets
		}
		if !text.Known(socket) {
			k.doubt = unknownTargets
		}
		inside, _, _ := strings.Cut(c.Getenv("TMUX"), ",")
		if socket == "" && inside != "" && text.Known(inside) {
			socket = inside[strings.LastIndex(inside, "/")+1:]
		}
		target := getopt.Parse(command[1:], "t=")
		for _, server := range j.filter(c, false, func(p *process) bool { return j.servesTmux(p, socket) }) {
			hit := append(j.descendants(c, server.PID), server)
			shared := slices.ContainsFunc(hit, func(p *process) bool { return p.Role.Protected() })
			switch {
			case whole, server.Role == procwatch.Host && namesOwnSession(target, server):
				k.add(hit...)
			case shared:
				k.doubt = "what runs in that part of tmux is not known"
			}
		}
	}
}

// namesOwnSession reports whether the options of a command of tmux choose the session that the caller is in.
// Which pane a process is in is not in the table. A server's command line names its first
// session, and with no target tmux takes the caller's.
func namesOwnSession(target getopt.Parsed, server *process) bool {
	first := getopt.Parse(server.Argv, "s=").Value("s")
	namesFirst := first != "" && strings.TrimPrefix(target.Value("t"), "=") == first
	return !target.Has("a") && (namesFirst || !target.Has("t"))
}

// tmuxSocket returns the name of the socket that tmux's options choose, if any.
func tmuxSocket(o getopt.Parsed) string {
	if path := o.Value("S"); path != "" {
		return path[strings.LastIndex(path, "/")+1:]
	}
	return o.Value("L")
}

func (j *judge) servesTmux(p *process, socket string) bool {
	if p.Name != "tmux: server" && (p.Name != "tmux" || p.PPID != 1) {
		return false
	}
	if user := j.agent().User; user != "" && p.User != user && !p.Role.Protected() {
		return false
	}
	own := tmuxSocket(getopt.Leading(p.Argv[min(1, len(p.Argv)):], shell.TmuxOptions))
	return strings.TrimPrefix(own, "default") == strings.TrimPrefix(socket, "default")
}

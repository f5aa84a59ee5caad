package killclass

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

type process = procwatch.Process

// A kill is one pattern, one lookup or one list of pids, and whom it signals.
// The verdict's rules apply to each on its own.
type kill struct {
	what     string   // how to speak of it
	patterns []string // all of which a target matched
	names    []string // other words by which targets were found
	sweeping bool     // by pattern or port, not by pid
	clients  bool     // by a port, with its clients
	targets  map[int]*process
	own      bool   // signals something that the command itself starts
	doubt    string // why not all the targets are known
}

func (k *kill) add(processes ...*process) {
	if k.targets == nil {
		k.targets = map[int]*process{}
	}
	for _, p := range processes {
		if p.PID == shell.SelfPID || p.PID == shell.JobPID {
			k.own = true
		} else {
			k.targets[p.PID] = p
		}
	}
}

const unknownTargets = "its targets cannot be worked out"

// A lookup is what a command such as pgrep found.
type lookup struct {
	what    string
	pids    map[int]bool
	clients bool
	ownHit  string // a pattern that also matches the command's own shell
}

// judge is the shell evaluator's host: it answers lookups and collects kills.
type judge struct {
	Input
	system string // as runtime.GOOS
	// dryRun is set for the first evaluation, which has no table and only finds out maySignal.
	dryRun    bool
	maySignal bool

	loaded, withPorts bool
	processes         []*process
	byPID             map[int]*process
	// started are the programs that the command has left running so far.
	started    []*process
	containers []*containerServer // nil until they are needed

	kills      []*kill
	byOrigin   map[*shell.Origin]*kill
	ownHit     string
	ownChecked int
}

func (j *judge) evaluate() error {
	j.byOrigin = map[*shell.Origin]*kill{}
	doubt := func(why string) func(string) {
		return func(source string) {
			if holdsKillWord(source) {
				j.record(&kill{what: "The command", doubt: why})
			}
		}
	}
	return shell.Evaluate(j.Command, shell.Config{
		Dir: j.Dir, Exec: j.exec, Getenv: j.getenv, ReadFile: j.readFile, Glob: j.glob, Coarse: j.dryRun,
		ListFolder: j.ListFolder, Sought: canKill, Started: j.start,
		Opaque:   doubt("it runs text that is not known beforehand"),
		Unparsed: doubt("it is not valid shell"),
	})
}

func holdsKillWord(source string) bool {
	source = strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(strings.ToLower(source))
	for word := range strings.FieldsFuncSeq(source, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' }) {
		word, _, _ = strings.Cut(word, "_")
		if slices.Contains([]string{"kill", "pkill", "killall", "killpg", "fkill", "fuser"}, word) {
			return true
		}
	}
	return false
}

// canKill reports whether a program is one by which a command ends a process.
func canKill(program string) bool {
	name, _, _ := strings.Cut(program, "@")
	return container.IsEngine(name) || slices.Contains([]string{
		"kill", "pkill", "killall", "killall5", "fuser", "kill-port", "killport", "fkill", "fkill-cli", "start-stop-daemon",
	}, name)
}

func (j *judge) record(k *kill) *kill {
	j.maySignal = true
	j.kills = append(j.kills, k)
	return k
}

func (j *judge) exec(c *shell.Call) (shell.Output, bool) {
	var run func(*shell.Call, []string) shell.Output
	name, _, _ := strings.Cut(c.Name, "@") // npx kill-port@2
	if strings.ContainsAny(name, "*?[") && strings.HasSuffix(path.Dir(c.Path), "/bin") {
		for _, program := range []string{"kill", "killall", "pkill"} {
			if ok, _ := path.Match(name, program); ok {
				name = program
				c.Name = program
			}
		}
	}
	switch name {
	case "kill":
		run = j.kill
	case "pkill", "pgrep":
		run = j.pgrep
	case "killall":
		run = j.killall
	case "killall5":
		run = j.killall5
	case "skill":
		if c.Path == name || strings.HasSuffix(c.Path, "/bin/skill") {
			run = j.skill
		}
	case "start-stop-daemon":
		run = j.stopDaemon
	case "fuser":
		run = j.fuser
	case "kill-port", "killport", "fkill", "fkill-cli":
		run = j.killPort
	case "pidof":
		run = j.pidof
	case "ps":
		run = j.ps
	case "pstree":
		run = j.pstree
	case "lsof":
		run = j.lsof
	case "ss", "netstat":
		run = j.sockets
	case "whoami", "id", "logname":
		run = j.identity
	case "docker", "podman", "nerdctl", "docker-compose":
		run = j.engine
	case "tmux":
		j.tmux(c, shell.Texts(c.Args))
	}
	if run == nil {
		return shell.Output{}, false
	}
	return run(c, shell.Texts(c.Args)), true
}

func unknownOutput() shell.Output { return shell.Output{Value: shell.Value{Text: text.Unknown + "\n"}} }

// table returns the processes. In the dry run there are none.
func (j *judge) table(ports bool) []*process {
	haveEnough := j.loaded && (j.withPorts || !ports)
	if haveEnough || j.dryRun || j.Table == nil {
		return j.processes
	}
	rows := j.Table(ports)
	j.loaded = true
	j.withPorts = ports
	j.processes = make([]*process, len(rows))
	j.byPID = make(map[int]*process, len(rows))
	for i := range rows {
		j.processes[i] = &rows[i]
		j.byPID[rows[i].PID] = &rows[i]
	}
	return j.processes
}

// scan is table for a caller that goes through all of it, which it pays for. It adds what the command has started.
func (j *judge) scan(c *shell.Call, ports bool) []*process {
	table := j.table(ports)
	c.Spend(8 * (len(table) + len(j.started)))
	if len(j.started) == 0 {
		return table
	}
	agent := j.agent()
	for _, job := range j.started {
		job.User = agent.User
		job.UID = agent.UID
	}
	return slices.Concat(table, j.started)
}

// process finds a pid, which may be one of the command's own.
func (j *judge) process(pid int) *process {
	switch pid {
	case shell.SelfPID:
		agent := j.agent()
		return &process{PID: pid, PPID: agent.PID, PGID: pid, SID: pid, User: agent.User, Name: "bash", Role: procwatch.Job}
	case shell.JobPID:
		return ownJob()
	}
	j.table(false)
	return j.byPID[pid]
}

// agent returns the shell's parent, with pid 0 if that is not known.
func (j *judge) agent() *process {
	table := j.table(false)
	if p := j.byPID[j.Agent]; p != nil {
		return p
	}
	for _, p := range table {
		parent := j.byPID[p.PPID]
		isSupervised := parent != nil && parent.Role == procwatch.Supervisor
		if j.Agent == 0 && p.Role == procwatch.Agent && isSupervised {
			j.Agent = p.PID
			return p
		}
	}
	return &process{PID: j.Agent}
}

// descendants returns the processes below root.
func (j *judge) descendants(c *shell.Call, root int) (below []*process) {
	children := map[int][]*process{}
	for _, p := range j.scan(c, false) {
		children[p.PPID] = append(children[p.PPID], p)
	}
	take := func(pid int) {
		below = append(below, children[pid]...)
		delete(children, pid)
	}
	take(root)
	for i := 0; i < len(below); i++ {
		take(below[i].PID)
	}
	return below
}

func (j *judge) getenv(name string) (string, bool) {
	if name == "PPID" {
		pid := j.agent().PID
		return strconv.Itoa(pid), pid != 0
	}
	if value, set := environ.Lookup(j.Env, name); set {
		return value, true
	}
	switch name {
	case "UID", "EUID":
		if uid := j.agent().UID; uid != nil {
			return strconv.Itoa(*uid), true
		}
		fallthrough // the name selects the same processes
	case "USER", "LOGNAME":
		user := j.agent().User
		return user, user != ""
	}
	return "", false
}

func (j *judge) identity(c *shell.Call, args []string) shell.Output {
	name := "USER"
	switch option := strings.ReplaceAll(strings.Join(args, ""), "-", ""); {
	case c.Name != "id" || option == "un" || option == "nu":
	case option == "u":
		name = "UID"
	default:
		return unknownOutput()
	}
	if value, ok := j.getenv(name); ok {
		return shell.Output{Value: shell.Value{Text: value + "\n"}}
	}
	return unknownOutput()
}

// glob lists the processes in /proc.
func (j *judge) glob(pattern string) (files []shell.Value) {
	rest, inProc := strings.CutPrefix(pattern, "/proc/")
	dir, _, _ := strings.Cut(rest, "/")
	if !inProc || !strings.Contains(dir, "*") || strings.Contains(rest[len(dir):], "*") {
		return nil
	}
	l := &lookup{what: "The kill of what the search of /proc finds", pids: map[int]bool{}}
	trace := shell.Trace{{Kind: shell.Lookup, Note: l}}
	for _, p := range j.table(false) {
		if ok, _ := path.Match(dir, strconv.Itoa(p.PID)); ok {
			l.pids[p.PID] = true
			files = append(files, shell.Value{Text: "/proc/" + strconv.Itoa(p.PID) + rest[len(dir):], Trace: trace})
		}
	}
	return files
}

// readFile answers for /proc from the table, so that the two agree.
func (j *judge) readFile(name string) ([]byte, error) {
	rest, inProc := strings.CutPrefix(name, "/proc/")
	if !inProc && j.ReadFile != nil {
		return j.ReadFile(name)
	}
	number, file, _ := strings.Cut(rest, "/")
	if pid, err := strconv.Atoi(number); inProc && err == nil && j.process(pid) != nil {
		p := j.process(pid)
		switch file {
		case "cmdline":
			return []byte(strings.Join(p.Argv, "\x00") + "\x00"), nil
		case "task/" + number + "/children":
			children := slices.DeleteFunc(slices.Clone(j.table(false)), func(child *process) bool { return child.PPID != pid })
			return []byte(numbers(" ", pids(children)...)), nil
		case "comm":
			return []byte(p.Name + "\n"), nil
		case "stat":
			return []byte(number + " (" + p.Name + ") " + text.Cell + " " + numbers(" ", p.PPID, p.PGID, p.SID) + "\n"), nil
		case "status":
			return []byte("Name:\t" + p.Name + "\nState:\t" + text.Cell + "\nPid:\t" + number + "\nPPid:\t" + strconv.Itoa(p.PPID) + "\n"), nil
		}
	}
	return nil, fs.ErrNotExist
}

func numbers(between string, list ...int) string {
	words := make([]string, len(list))
	for i, n := range list {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, between)
}

func pids(processes []*process) []int {
	list := make([]int, len(processes))
	for i, p := range processes {
		list[i] = p.PID
	}
	return list
}

// A finding is the result of a search of the table.
type finding struct {
	processes []*process
	unknown   bool
	// partial says that it selects by something that the table lacks, so it may find others.
	partial   bool
	unordered bool
	patterns  []string
	names     []string
	clients   bool
	ownHit    string
}

// answer turns a finding into a command's output, marked with its origin.
func (j *judge) answer(c *shell.Call, f finding, out string) shell.Output {
	l := &lookup{what: "The kill of what " + quoteCall(c) + " finds", pids: map[int]bool{}, clients: f.clients, ownHit: f.ownHit}
	for _, p := range f.processes {
		l.pids[p.PID] = true
	}
	origin := &shell.Origin{Kind: shell.Lookup, Patterns: f.patterns, Names: append(f.names, inherited(c.Trace)...), Note: l, Unordered: f.unordered}
	trace := shell.Trace{origin}
	for _, o := range c.Trace {
		if o.Kind == shell.Lookup && origin.Root == nil {
			origin.Root = o.First()
		} else if o.Kind == shell.Guess {
			trace = append(trace, o)
		}
	}
	if f.partial {
		trace = append(trace, &shell.Origin{Kind: shell.Guess})
	}
	if f.unknown || len(j.table(false)) == 0 {
		return shell.Output{Value: shell.Value{Text: text.Unknown + "\n", Trace: trace}}
	}
	return shell.Output{Value: shell.Value{Text: out, Trace: trace}, Status: shell.StatusOf(len(f.processes) > 0)}
}

// killFound records a command that signals what it finds.
func (j *judge) killFound(c *shell.Call, f finding) shell.Output {
	k := j.record(&kill{what: quoteCall(c), patterns: f.patterns, names: append(f.names, inherited(c.Trace)...), sweeping: true})
	if c.Trace.Shares(c.Excluded) {
		k.patterns = nil
		k.names = nil
	} else {
		k.add(f.processes...)
		mayMissSome := f.unknown || f.partial || c.Trace.Has(shell.Guess)
		if mayMissSome || len(j.table(false)) == 0 {
			k.doubt = unknownTargets
		}
	}
	j.ownHit = cmp.Or(f.ownHit, j.ownHit)
	return shell.Output{}
}

// inherited returns the words by which a call's arguments were looked up.
func inherited(trace shell.Trace) (names []string) {
	for _, o := range trace {
		names = append(append(names, o.Patterns...), o.Names...)
	}
	return names[:min(len(names), 64)]
}

// quoteCall quotes a call for a message. Arguments that came from a lookup or a
// file are left out: they may be another process's secrets.
func quoteCall(c *shell.Call) string {
	words := []string{c.Name}
	size := 0
	for _, arg := range c.Args {
		word := arg.Text
		size += len(word) + 1
		if size > 100 {
			words = append(words, "...")
			break
		}
		mayBeSecret := (arg.Trace.Has(shell.Lookup) || arg.Trace.Has(shell.File)) && !text.Digits(word)
		if mayBeSecret || !text.Known(word) {
			word = "..."
		} else if word == "" || strings.ContainsAny(word, " |*()[]$") {
			word = "'" + word + "'"
		}
		words = append(words, word)
	}
	return "`" + printable(strings.Join(words, " ")) + "`"
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, s)
}

// maxStarted bounds the programs of one command that later lookups can find.
const maxStarted = 64

// start notes a program that the command leaves running. To a later lookup it is a job, whatever its name.
func (j *judge) start(c *shell.Call) {
	if j.dryRun || len(j.started) == maxStarted || !text.Known(c.Name) {
		return
	}
	job := ownJob()
	job.Name = c.Name[:min(len(c.Name), kernelNameSize)]
	job.Argv = []string{c.Path}
	for _, arg := range c.Args {
		job.Argv = append(job.Argv, strings.ReplaceAll(arg.Text, text.Unknown, text.Cell))
	}
	j.started = append(j.started, job)
}

// ownJob returns a process that stands for whatever the command starts.
func ownJob() *process {
	return &process{PID: shell.JobPID, PPID: shell.SelfPID, PGID: shell.SelfPID, SID: shell.SelfPID, Name: text.Cell, Role: procwatch.Job}
}

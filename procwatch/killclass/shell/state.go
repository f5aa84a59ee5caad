package shell

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// Fuel keeps the work linear in the size of the command. A step, or 32 bytes
// handled, costs one unit. Once it is gone, loops and functions are taken once
// with unknown values, which is paid for from a reserve of the same size.
const (
	baseFuel     = 400_000
	bytesPerUnit = 32
)

type evaluator struct {
	Config
	frame
	vars          map[string]variable
	undo          []change
	funcs         map[string]*function
	aliases       map[string]string
	files         map[string]Value
	traps         []Value
	running       []string // the script files under way
	last          outcome
	leaving       jump
	depth         int
	fuel, reserve int
	progress      int // counts lines read and parameters shifted
	guess, branch Trace
	project       project
	// onDisk holds the files that have been read, by their absolute paths.
	onDisk map[string]string
}

// frame is the state that a nested command inherits and cannot change for its parent.
type frame struct {
	in         *stream
	out        *sink // nil: nobody reads it
	params     []Value
	source     string
	pipeline   *span
	ambient    Trace // origins of the text being run
	excluded   Trace
	cause      Trace // origins of the tests that led here
	outermost  bool  // the tool call's own shell, whose parameters are not known
	inFile     bool  // a script file, whose dead branches are not evaluated
	unsure     bool  // standing for any number of rounds of a loop
	background bool  // what it starts outlives it
	conjecture conjecture
	locals     *[]change
}

// span is the source of the outermost pipeline being evaluated.
type span struct {
	source   string
	stmt     *syntax.Stmt // nil: all of source
	reported bool
}

type variable struct {
	expand.Variable
	trace Trace
}

type change struct {
	name    string
	old     variable
	existed bool
}

type outcome struct {
	status Status
	trace  Trace
}

func unknown() Value { return Value{Text: text.Unknown} }

func scalar(v Value) variable {
	return variable{expand.Variable{Set: true, Kind: expand.String, Str: v.Text}, v.Trace}
}

func list(values []Value) variable {
	return variable{expand.Variable{Set: true, Kind: expand.Indexed, List: Texts(values)}, traceOf(values)}
}

func traceOf(values []Value) (t Trace) {
	for _, v := range values {
		t = t.With(v.Trace)
	}
	return t
}

func joined(values []Value) Value { return Value{strings.Join(Texts(values), " "), traceOf(values)} }

func (x *evaluator) spend(bytes int) {
	x.fuel -= 1 + bytes/bytesPerUnit
	if x.fuel < -x.reserve {
		panic(limit{errors.New("it expands to too much work")})
	}
}

func (x *evaluator) outOfFuel() bool { return x.fuel <= 0 }

func (x *evaluator) descend() {
	x.depth++
	if x.depth > MaxDepth {
		panic(tooDeep())
	}
}

func (x *evaluator) marker(k Kind) Trace {
	if x.guess == nil {
		x.guess = Trace{{Kind: Guess}}
		x.branch = Trace{{Kind: branch}}
	}
	if k == Guess {
		return x.guess
	}
	return x.branch
}

// opaque reports that the current pipeline runs code that is not known.
func (x *evaluator) opaque() {
	if p := x.pipeline; p != nil && !p.reported && x.Opaque != nil {
		p.reported = true
		var from, to int
		if p.stmt != nil {
			from = int(p.stmt.Pos().Offset())
			to = int(p.stmt.End().Offset())
		}
		if to > len(p.source) || from >= to {
			from = 0
			to = len(p.source)
		}
		x.spend(to - from)
		x.Opaque(p.source[from:to])
	}
}

func (x *evaluator) set(name string, v variable) {
	old, existed := x.vars[name]
	x.undo = append(x.undo, change{name, old, existed})
	x.vars[name] = v
}

func (x *evaluator) revert(c change) {
	if c.existed {
		x.vars[c.name] = c.old
	} else {
		delete(x.vars, c.name)
	}
}

func (x *evaluator) rollback(mark int) {
	for _, c := range slices.Backward(x.undo[mark:]) {
		x.revert(c)
	}
	x.undo = x.undo[:mark]
}

// merge accounts for the assignments since mark perhaps not having happened.
// A variable that may hold either of two lists of numbers holds both.
func (x *evaluator) merge(mark int) {
	if mark == len(x.undo) {
		return
	}
	seen := map[string]bool{}
	for _, c := range x.undo[mark:] {
		v, ok := x.vars[c.name]
		x.spend(0)
		if seen[c.name] || !ok {
			continue
		}
		seen[c.name] = true
		v.trace = v.trace.With(x.marker(branch))
		if old := c.old.Str; old != "" && v.Kind == expand.String && old != v.Str && c.name != "PWD" {
			x.spend(len(old) + len(v.Str))
			switch {
			case strings.Trim(old+v.Str, "0123456789 \n"+text.Unknown) != "":
				v.trace = v.trace.With(x.marker(Guess))
			case !strings.HasPrefix(v.Str, old+" "):
				v.Str, v.trace = strings.TrimSpace(old+" "+v.Str), v.trace.With(c.old.trace)
			}
		}
		x.vars[c.name] = v
	}
}

func (x *evaluator) lookup(name string) variable {
	if v, ok := x.vars[name]; ok {
		return v
	}
	known := func(s string) variable { return scalar(Value{Text: s}) }
	if x.outermost && !x.inFile && len(x.params) == 1 && (name == "@" || name == "*" || (name != "0" && text.Digits(name))) {
		return known(text.Unknown)
	}
	switch name {
	case "$", "BASHPID":
		return known(strconv.Itoa(SelfPID))
	case "!", "COPROC_PID":
		return known(strconv.Itoa(JobPID))
	case "IFS":
		return known(" \t\n")
	case "#":
		return known(strconv.Itoa(len(x.params) - 1))
	case "@", "*":
		return list(x.params[1:])
	case "BASH_SOURCE":
		return list(x.params[:1])
	case "PWD":
		if x.Dir != "" {
			return known(x.Dir)
		}
	}
	if n, err := strconv.Atoi(name); err == nil && n >= 0 {
		if n < len(x.params) {
			return scalar(x.params[n])
		}
		return variable{}
	}
	if x.Getenv != nil {
		if s, ok := x.Getenv(name); ok {
			return known(s)
		}
	}
	if name == "SHELL" || name == "BASH" {
		return known("/bin/bash")
	}
	return known(text.Unknown)
}

// A stream is standard input. A file behind it is read only when something looks.
type stream struct {
	Value
	file string
}

func (s *stream) peek(x *evaluator) Value {
	if s.file != "" {
		name := s.file
		s.file = ""
		s.Value = x.readFile(name)
	}
	return s.Value
}

func (s *stream) drain(x *evaluator) Value {
	v := s.peek(x)
	if v.Text != text.Unknown {
		s.Text = ""
	}
	x.spend(len(v.Text))
	return v
}

type sink struct {
	text  strings.Builder
	trace Trace
}

func (s *sink) value() Value { return Value{s.text.String(), s.trace} }

func (x *evaluator) write(v Value) {
	if x.out == nil {
		return
	}
	if x.out.text.Len()+len(v.Text) > text.MaxSize {
		v.Text = text.Unknown
	}
	x.spend(len(v.Text))
	x.out.text.WriteString(v.Text)
	x.out.trace = x.out.trace.With(v.Trace)
}

func (x *evaluator) resolve(name string) string {
	if strings.HasPrefix(name, "/") || strings.HasPrefix(name, text.Unknown) {
		return path.Clean(name)
	}
	return path.Join(x.lookup("PWD").String(), name)
}

func (x *evaluator) writeFile(name string, v Value, appending bool) {
	if appending {
		old := x.readFile(name)
		v = Value{old.Text + v.Text, old.Trace.With(v.Trace)}
	}
	if x.files == nil {
		x.files = map[string]Value{}
	}
	x.files[x.resolve(name)] = v
}

func (x *evaluator) readFile(name string) Value {
	switch name {
	case "-", "/dev/stdin", "/dev/fd/0":
		return x.in.drain(x)
	case "/dev/null":
		return Value{}
	}
	name = x.resolve(name)
	v, written := x.files[name]
	if x.outOfFuel() && len(v.Text) > 256 {
		v.Text = text.Unknown
	}
	if !written {
		v = Value{text.Unknown, Trace{{Kind: File, Names: []string{path.Base(name)}}}}
		if x.ReadFile != nil && path.IsAbs(name) && text.Known(name) && !x.outOfFuel() {
			v.Text = x.readDisk(name)
		}
	}
	x.spend(len(v.Text))
	return v
}

// readDisk asks the host for a file, once.
func (x *evaluator) readDisk(name string) string {
	if contents, ok := x.onDisk[name]; ok {
		return contents
	}
	x.spend(1 << 10)
	contents := text.Unknown
	if data, err := x.ReadFile(name); err == nil && len(data) <= MaxFile {
		contents = string(data)
	}
	if x.onDisk == nil {
		x.onDisk = map[string]string{}
	}
	x.onDisk[name] = contents
	return contents
}

package shell

import (
	"cmp"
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
	// guess and branch are the one origin of each of those kinds.
	guess, branch Trace
	project       project
	// onDisk holds the files that have been read, by their absolute paths.
	onDisk map[string]string
	// tooLong holds those that are over MaxFile, until they have been given to Opaque.
	tooLong map[string]string
	// mayStillSkim is what is left of MaxSkimmed.
	mayStillSkim int
}

// frame is the state that a nested command inherits and cannot change for its parent.
type frame struct {
	in          *stream
	out         *sink // nil: nobody reads it
	params      []Value
	source      string
	pipeline    *span
	codeOrigins Trace // origins of the text being run
	excluded    Trace
	cause       Trace // origins of the tests that led here
	outermost   bool  // the tool call's own shell, whose parameters are not known
	inFile      bool  // a script file, whose dead branches are not evaluated
	unsure      bool  // standing for any number of rounds of a loop
	background  bool  // what it starts outlives it
	certainty   certainty
	locals      *[]change
}

// span is the source of the outermost pipeline being evaluated.
type span struct {
	source   string
	node     syntax.Node // nil: all of source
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

// opaque reports that the current pipeline runs code that is not known.
func (x *evaluator) opaque() {
	if p := x.pipeline; p != nil && !p.reported {
		p.reported = true
		x.reportOpaque(cmp.Or(sourceOf(p.node, p.source), p.source))
	}
}

func (x *evaluator) reportOpaque(source string) {
	if x.Opaque != nil {
		x.spend(len(source))
		x.Opaque(source)
	}
}

// sourceOf returns the text of a node; "" if it is nil, or the parser has made it up.
func sourceOf(node syntax.Node, source string) string {
	if node == nil {
		return ""
	}
	end := min(int(node.End().Offset()), len(source))
	return source[min(int(node.Pos().Offset()), end):end]
}

func (x *evaluator) set(name string, v variable) {
	old, existed := x.vars[name]
	x.undo = append(x.undo, change{name, old, existed})
	x.vars[name] = v
}

// revert undoes changes, the last one first.
func (x *evaluator) revert(changes []change) {
	for _, c := range slices.Backward(changes) {
		if c.existed {
			x.vars[c.name] = c.old
		} else {
			delete(x.vars, c.name)
		}
	}
}

func (x *evaluator) rollback(mark int) {
	x.revert(x.undo[mark:])
	x.undo = x.undo[:mark]
}

// merge accounts for the assignments since mark perhaps not having happened.
// A variable that may hold either of two lists of numbers holds both.
func (x *evaluator) merge(mark int) {
	seen := map[string]bool{}
	for _, c := range x.undo[mark:] {
		v, ok := x.vars[c.name]
		x.spend(0)
		if seen[c.name] || !ok {
			continue
		}
		seen[c.name] = true
		v.trace = v.trace.With(x.branch)
		old := c.old.Str
		replacesText := old != "" && v.Kind == expand.String && old != v.Str
		if replacesText && c.name != "PWD" {
			x.spend(len(old) + len(v.Str))
			switch {
			case strings.Trim(old+v.Str, "0123456789 \n"+text.Unknown) != "":
				v.trace = v.trace.With(x.guess)
			case !strings.HasPrefix(v.Str, old+" "):
				v.Str = strings.TrimSpace(old + " " + v.Str)
				v.trace = v.trace.With(c.old.trace)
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
	hasUnknownParameters := x.outermost && !x.inFile && len(x.params) == 1
	isNumbered := name != "0" && text.Digits(name)
	isParameter := name == "@" || name == "*" || isNumbered
	if hasUnknownParameters && isParameter {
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
		read := x.readFile(name)
		s.Value = Value{read.Text, read.Trace.With(s.Trace)} // what is in a file depends on which file was named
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

// writeUnknown prints lines that cannot be worked out.
func (x *evaluator) writeUnknown(trace Trace) { x.write(Value{text.Unknown + "\n", trace}) }

// dir returns the present folder.
func (x *evaluator) dir() string { return x.lookup("PWD").String() }

func (x *evaluator) resolve(name string) string {
	if strings.HasPrefix(name, "/") || strings.HasPrefix(name, text.Unknown) {
		return path.Clean(name)
	}
	return path.Join(x.dir(), name)
}

func (x *evaluator) writeFile(name string, v Value, appending bool) {
	if appending {
		old := x.readFile(name)
		v = Value{old.Text + v.Text, old.Trace.With(v.Trace)}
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
		canBeFound := path.IsAbs(name) && text.Known(name)
		if canBeFound && x.ReadFile != nil && !x.outOfFuel() {
			v.Text = x.readDisk(name)
		}
	}
	x.spend(len(v.Text))
	return v
}

// readCode is readFile for a file that is run. One that is too long to evaluate runs what cannot be worked out.
func (x *evaluator) readCode(name string) Value {
	code := x.readFile(name)
	if source, isTooLong := x.tooLong[x.resolve(name)]; isTooLong && x.Opaque != nil {
		delete(x.tooLong, x.resolve(name))
		x.Opaque(source)
	}
	return code
}

// readDisk asks the host for a file, once.
func (x *evaluator) readDisk(name string) string {
	if contents, ok := x.onDisk[name]; ok {
		return contents
	}
	x.spend(1 << 10)
	contents := text.Unknown
	data, err := x.ReadFile(name)
	if err == nil && len(data) <= MaxFile {
		contents = string(data)
	} else if err == nil && len(data) <= x.mayStillSkim && !slices.Contains(data, 0) {
		x.mayStillSkim -= len(data)
		x.tooLong[name] = string(data)
	}
	x.onDisk[name] = contents
	return contents
}

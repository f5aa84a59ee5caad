package shell

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// An expansion is the environment in which one word is expanded. It notes where
// the values that the word reads came from.
type expansion struct {
	x     *evaluator
	trace Trace
	holes bool // read a value that is not known
	lossy bool // computes from values, so that a hole would not show in the result
	risky bool // has a replacement, which can square the size of a value
	// defaulted are variables written ${name:-default}.
	defaulted []string
	// overwritten is a variable that arithmetic assigns, which reads it first for nothing.
	overwritten string
	pending     []syntax.Node // substitutions, to be run even if the expansion fails
	done        map[syntax.Node]bool
}

func (e *expansion) Get(name string) expand.Variable {
	if name == e.overwritten {
		e.overwritten = ""
		return expand.Variable{}
	}
	v := e.x.lookup(name)
	if v.Str == text.Unknown && v.trace == nil && slices.Contains(e.defaulted, name) {
		e.trace = e.trace.With(e.x.guess)
		return expand.Variable{}
	}
	size := len(v.Str)
	// The expand package reads PWD for every word, in case there is a glob.
	e.holes = e.holes || (!text.Known(v.Str) && name != "PWD")
	for _, s := range v.List {
		size += len(s) + 8
		e.holes = e.holes || !text.Known(s)
	}
	if name != "IFS" {
		e.trace = e.trace.With(v.trace)
	}
	if size > e.largestValue() {
		e.holes = true
		return scalar(unknown()).Variable
	}
	e.x.spend(size)
	return v.Variable
}

// largestValue returns the size of the largest value that is worth expanding.
func (e *expansion) largestValue() int {
	switch {
	case e.x.outOfFuel():
		return 256
	case e.risky:
		return 2048
	}
	return MaxCommand
}

func (e *expansion) Each(func(string, expand.Variable) bool) {}

func (e *expansion) Set(name string, v expand.Variable) error {
	if e.holes {
		v = scalar(unknown()).Variable
	}
	e.x.set(name, variable{v, e.trace})
	return nil
}

func (e *expansion) substitute(w io.Writer, c *syntax.CmdSubst) error {
	e.done[c] = true
	out, result := e.x.capture(func() outcome { return e.x.stmts(c.Stmts) })
	e.trace = e.trace.With(out.Trace)
	e.holes = e.holes || !text.Known(out.Text)
	e.x.last = result
	if e.risky && len(out.Text) > 2048 {
		out.Text = text.Unknown
	}
	_, err := io.WriteString(w, out.Text)
	return err
}

// inspect looks through a word, and reports whether it is safe to expand.
func (e *expansion) inspect(root syntax.Node) (safe bool) {
	safe = true
	depth := 0
	syntax.Walk(root, func(n syntax.Node) bool {
		switch n := n.(type) {
		case nil:
			depth--
			return true
		case *syntax.CmdSubst, *syntax.ProcSubst:
			e.pending = append(e.pending, n)
			return false
		case *syntax.ArithmExp:
			e.lossy = true
			if b, ok := n.X.(*syntax.BinaryArithm); ok && b.Op == syntax.Assgn && depth == 0 {
				if w, ok := b.X.(*syntax.Word); ok {
					e.overwritten = w.Lit()
				}
			}
		case *syntax.ParamExp:
			takesPart := n.Slice != nil || (n.Index != nil && !wholeArray(n.Index))
			e.lossy = e.lossy || n.Length || takesPart
			if n.Repl != nil {
				e.risky = true
				safe = safe && isSmallReplacement(n.Repl.With, depth)
			}
			if n.Exp != nil && n.Param != nil && len(e.defaulted) < 16 {
				switch n.Exp.Op {
				case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
					e.defaulted = append(e.defaulted, n.Param.Value)
				}
			}
		}
		depth++
		if depth > 20*MaxDepth {
			panic(tooDeep())
		}
		return true
	})
	return safe
}

// isSmallReplacement reports whether the text that ${name/pattern/text} puts in cannot blow the value up.
func isSmallReplacement(with *syntax.Word, depth int) bool {
	if with == nil || len(with.Parts) == 0 {
		return true
	}
	return depth <= 4 && with.End().Offset()-with.Pos().Offset() <= 64
}

func wholeArray(index syntax.ArithmExpr) bool {
	w, ok := index.(*syntax.Word)
	return ok && (w.Lit() == "@" || w.Lit() == "*")
}

// expand runs f, which expands root, and reports whether its result can be used.
func (x *evaluator) expand(root syntax.Node, f func(*expand.Config) error) (trace Trace, ok bool) {
	e := &expansion{x: x, trace: x.codeOrigins}
	cfg := &expand.Config{Env: e, CmdSubst: e.substitute, ProcSubst: func(p *syntax.ProcSubst) (string, error) {
		e.done[p] = true
		return x.substitute(p), nil
	}}
	_, isWord := root.(*syntax.Word)
	safe := e.inspect(root)
	if len(e.pending) > 0 {
		e.done = map[syntax.Node]bool{}
	}
	if safe {
		ok = x.contain(func() error { return f(cfg) })
	}
	for _, n := range e.pending {
		switch c, isCommand := n.(*syntax.CmdSubst); {
		case e.done[n]:
		case isCommand:
			_ = e.substitute(io.Discard, c)
		default:
			x.substitute(n.(*syntax.ProcSubst))
		}
	}
	holesWouldShow := isWord && !e.lossy
	return e.trace, ok && (!e.holes || holesWouldShow)
}

// contain turns a panic of the expand package, which has some for odd input,
// into a failed expansion.
func (x *evaluator) contain(f func() error) (ok bool) {
	depth := x.depth
	defer func() {
		if e := recover(); e != nil {
			if _, final := e.(limit); final || x.depth != depth {
				panic(e)
			}
		}
	}()
	return f() == nil
}

// plain returns the text of a word that needs no expansion, as most do not.
func plain(w *syntax.Word) (string, bool) {
	if len(w.Parts) == 1 {
		if p, ok := w.Parts[0].(*syntax.SglQuoted); ok {
			return p.Value, !p.Dollar
		}
	}
	s := w.Lit()
	return s, s != "" && !strings.ContainsAny(s, `\{~`)
}

// A word's braces take memory by the square of their number to expand.
const maxBraces = 32

// maxFields bounds the fields of one word.
const maxFields = 1 << 14

func braces(w *syntax.Word) (n int) {
	for _, part := range w.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			n += strings.Count(lit.Value, "{")
		}
	}
	return n
}

// fields expands a command's words. The trace also covers words that vanished.
func (x *evaluator) fields(words []*syntax.Word) (values []Value, all Trace) {
	values = make([]Value, 0, len(words))
	all = x.codeOrigins
	for _, w := range words {
		if s, ok := plain(w); ok {
			x.spend(len(s))
			var files []Value
			_, unquoted := w.Parts[0].(*syntax.Lit)
			isGlob := unquoted && strings.Contains(s, "*")
			if isGlob && x.Glob != nil && !x.outOfFuel() {
				files = x.Glob(s)
				x.spend(bytesPerUnit * len(files))
			}
			all = all.With(traceOf(files))
			if len(files) == 0 {
				values = append(values, Value{s, x.codeOrigins})
			}
			values = append(values, files...)
			continue
		}
		if n := braces(w); n > maxBraces || (n > 0 && len(values) > 4*maxFields) {
			v := x.literal(w) // for its substitutions
			values = append(values, Value{text.Unknown, v.Trace})
			all = all.With(v.Trace)
			continue
		}
		start := len(values)
		trace, ok := x.expand(w, func(cfg *expand.Config) error {
			for field, err := range expand.FieldsSeq(cfg, w) {
				if err != nil || x.hasEnoughFields(len(values)-start, len(values)) {
					values = append(values, unknown())
					break
				}
				x.spend(len(field))
				values = append(values, Value{Text: field})
			}
			return nil
		})
		if !ok {
			values = append(values[:start], unknown())
		}
		for i := start; i < len(values); i++ {
			values[i].Trace = trace
		}
		all = all.With(trace)
	}
	return values, all
}

// hasEnoughFields reports whether to stop expanding a word, given the fields so far of the word and of its command.
func (x *evaluator) hasEnoughFields(ofWord, ofCommand int) bool {
	commandIsFull := ofWord > 0 && ofCommand > 16*maxFields
	costsTooMuch := ofWord > 16 && x.outOfFuel()
	return ofWord == maxFields || commandIsFull || costsTooMuch
}

func (x *evaluator) single(w *syntax.Word, f func(*expand.Config, *syntax.Word) (string, error)) (v Value) {
	var ok bool
	v.Trace, ok = x.expand(w, func(cfg *expand.Config) (err error) {
		v.Text, err = f(cfg, w)
		return err
	})
	if !ok {
		v.Text = text.Unknown
	}
	x.spend(len(v.Text))
	return v
}

func (x *evaluator) literal(w *syntax.Word) Value {
	if w == nil {
		return Value{}
	}
	if s, ok := plain(w); ok {
		return Value{s, x.codeOrigins}
	}
	// expand.Literal leaves unquoted backslashes in, which the shell does not.
	parts := slices.Clone(w.Parts)
	for i, part := range parts {
		if lit, ok := part.(*syntax.Lit); ok && strings.Contains(lit.Value, `\`) {
			parts[i] = &syntax.SglQuoted{Value: escapedCharacter().ReplaceAllString(lit.Value, "$1")}
		}
	}
	return x.single(&syntax.Word{Parts: parts}, expand.Literal)
}

var escapedCharacter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\\(.)`) })

func (x *evaluator) document(r *syntax.Redirect) (v Value) {
	if r.Hdoc == nil {
		return v
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		v.Text = r.Hdoc.Lit()
		x.spend(len(v.Text))
	} else {
		v = x.single(r.Hdoc, expand.Document)
	}
	if r.Op == syntax.DashHdoc {
		lines := text.Lines(v.Text)
		for i, line := range lines {
			lines[i] = strings.TrimLeft(line, "\t")
		}
		v.Text = text.Unlines(lines)
	}
	return v
}

func (x *evaluator) arithmetic(e syntax.ArithmExpr) outcome {
	if e == nil {
		return outcome{}
	}
	var n int
	trace, ok := x.expand(&syntax.ArithmExp{X: e}, func(cfg *expand.Config) (err error) {
		n, err = expand.Arithm(cfg, e)
		return err
	})
	if !ok {
		return outcome{trace: trace}
	}
	return outcome{StatusOf(n != 0), trace}
}

func (x *evaluator) assign(a *syntax.Assign) {
	if a.Name == nil {
		return
	}
	old := x.vars[a.Name.Value]
	if a.Array == nil && a.Index == nil && old.Kind != expand.Indexed {
		v := x.literal(a.Value)
		if a.Append {
			if x.outOfFuel() && len(old.Str) > 256 {
				old.Str = text.Unknown
			}
			x.spend(len(old.Str))
			v = Value{old.Str + v.Text, old.trace.With(v.Trace)}
		}
		x.set(a.Name.Value, scalar(v))
		return
	}
	// Subscripts are not tracked: an assigned element is added at the end.
	var items []Value
	var trace Trace
	if a.Array == nil {
		items = []Value{x.literal(a.Value)}
		trace = items[0].Trace
	} else {
		var words []*syntax.Word
		for _, element := range a.Array.Elems {
			if element.Value != nil {
				words = append(words, element.Value)
			}
		}
		items, trace = x.fields(words)
	}
	v := list(items)
	v.trace = trace
	if a.Append || a.Index != nil {
		if x.outOfFuel() && len(old.List) > 4 {
			old.List = []string{text.Unknown}
		}
		x.spend(bytesPerUnit * len(old.List))
		v.List = slices.Concat(old.List, v.List)
		v.trace = trace.With(old.trace)
	}
	x.set(a.Name.Value, v)
}

func (x *evaluator) declare(c *syntax.DeclClause) {
	for _, a := range c.Args {
		if a.Name == nil {
			if name, value, ok := strings.Cut(x.literal(a.Value).Text, "="); ok {
				x.set(name, scalar(Value{Text: value}))
			}
			continue
		}
		local := c.Variant.Value == "local" && x.locals != nil
		if local {
			old, existed := x.vars[a.Name.Value]
			*x.locals = append(*x.locals, change{a.Name.Value, old, existed})
		}
		if !a.Naked || local {
			x.assign(a)
		}
		areIntegers := c.Args[0].Name == nil && c.Args[0].Value.Lit() == "-i"
		if areIntegers && a.Value != nil && !a.Append {
			x.attempt(a.Name.Value + "=$((" + x.lookup(a.Name.Value).Str + "))")
		}
	}
}

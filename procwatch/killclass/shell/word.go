package shell

import (
	"io"
	"slices"
	"strings"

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
		e.trace = e.trace.With(e.x.marker(Guess))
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
	if size > MaxCommand || (e.risky && size > 2048) || (e.x.outOfFuel() && size > 256) {
		e.holes = true
		return scalar(unknown()).Variable
	}
	e.x.spend(size)
	return v.Variable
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

// survey looks through a word, and reports whether it is safe to expand.
func (e *expansion) survey(root syntax.Node) (safe bool) {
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
			e.lossy = e.lossy || n.Length || n.Slice != nil || (n.Index != nil && !wholeArray(n.Index))
			if n.Repl != nil {
				if w := n.Repl.With; w != nil && len(w.Parts) > 0 && (depth > 4 || w.End().Offset()-w.Pos().Offset() > 64) {
					safe = false
				}
				e.risky = true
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

func wholeArray(index syntax.ArithmExpr) bool {
	w, ok := index.(*syntax.Word)
	return ok && (w.Lit() == "@" || w.Lit() == "*")
}

// expand runs f, which expands root, and reports whether its result can be used.
func (x *evaluator) expand(root syntax.Node, f func(*expand.Config) error) (trace Trace, ok bool) {
	e := &expansion{x: x, trace: x.ambient}
	cfg := &expand.Config{Env: e, CmdSubst: e.substitute, ProcSubst: func(p *syntax.ProcSubst) (string, error) {
		e.done[p] = true
		return x.substitute(p), nil
	}}
	_, isWord := root.(*syntax.Word)
	safe := e.survey(root)
	if len(e.pending) > 0 {
		e.done = map[syntax.Node]bool{}
	}
	ok = safe && x.contain(func() error { return f(cfg) })
	for _, n := range e.pending {
		switch c, isCommand := n.(*syntax.CmdSubst); {
		case e.done[n]:
		case isCommand:
			_ = e.substitute(io.Discard, c)
		default:
			x.substitute(n.(*syntax.ProcSubst))
		}
	}
	return e.trace, ok && (!e.holes || (isWord && !e.lossy))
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
const maxBraces, maxFields = 32, 1 << 14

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
	all = x.ambient
	for _, w := range words {
		if s, ok := plain(w); ok {
			x.spend(len(s))
			var files []Value
			if _, unquoted := w.Parts[0].(*syntax.Lit); unquoted && x.Glob != nil && strings.Contains(s, "*") && !x.outOfFuel() {
				files = x.Glob(s)
				x.spend(bytesPerUnit * len(files))
			}
			all = all.With(traceOf(files))
			if len(files) == 0 {
				values = append(values, Value{s, x.ambient})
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
				if n := len(values) - start; err != nil || n == maxFields || (n > 0 && len(values) > 16*maxFields) || (n > 16 && x.outOfFuel()) {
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

func (x *evaluator) single(w *syntax.Word, f func(*expand.Config, *syntax.Word) (string, error)) (v Value) {
	if w == nil {
		return v
	}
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
		return Value{s, x.ambient}
	}
	// expand.Literal leaves unquoted backslashes in, which the shell does not.
	parts := slices.Clone(w.Parts)
	for i, part := range parts {
		if lit, ok := part.(*syntax.Lit); ok && strings.Contains(lit.Value, `\`) {
			parts[i] = &syntax.SglQuoted{Value: unescaped(lit.Value)}
		}
	}
	return x.single(&syntax.Word{Parts: parts}, expand.Literal)
}

func unescaped(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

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
		if first := c.Args[0]; first.Name == nil && first.Value.Lit() == "-i" && a.Value != nil && !a.Append {
			x.attempt(a.Name.Value + "=$((" + x.lookup(a.Name.Value).Str + "))")
		}
	}
}

package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A jump is a break, continue, return or exit that is under way.
type jump struct {
	keyword string
	cause   Trace
}

func (o outcome) not() outcome {
	if o.status != Undecided {
		o.status = StatusOf(o.status == Failed)
	}
	return o
}

func (x *evaluator) stmts(stmts []*syntax.Stmt) outcome {
	result := outcome{status: Succeeded}
	for i, s := range stmts {
		if x.leaving.keyword != "" {
			x.when(outcome{Failed, x.leaving.cause}, func() outcome { return x.stmts(stmts[i:]) })
			break
		}
		result = x.stmt(s)
	}
	return result
}

// when evaluates a branch that is taken if test succeeded.
//
// A branch that is not taken is still searched for commands, unless it is in a
// script file: there, `ctl.sh start` must not answer for what `ctl.sh stop` does.
func (x *evaluator) when(test outcome, body func() outcome) outcome {
	restsOnBranch := test.trace.Has(branch) && !test.trace.Has(Lookup)
	if x.unsure || restsOnBranch || test.trace.Has(Guess) {
		test.status = Undecided
	}
	var result outcome
	switch {
	case test.status == Succeeded:
		cause := x.cause
		x.cause = cause.With(test.trace)
		result = body()
		x.cause = cause
	case test.status == Undecided:
		mark := len(x.undo)
		leaving := x.leaving
		x.leaving = jump{}
		result = body()
		x.merge(mark)
		x.leaving = leaving
	case !x.inFile || test.trace.Has(Lookup):
		x.subshell(func() outcome {
			x.excluded = x.excluded.With(test.trace)
			x.in = &stream{Value: x.in.Value, file: x.in.file}
			x.out = nil
			return body()
		})
	}
	return result
}

// subshell evaluates body and discards what it did to the shell.
func (x *evaluator) subshell(body func() outcome) outcome {
	saved := x.frame
	mark := len(x.undo)
	traps := len(x.traps)
	leaving := x.leaving
	x.leaving = jump{}
	result := body()
	if len(x.traps) > traps {
		x.runTraps(traps)
	}
	x.rollback(mark)
	x.frame = saved
	x.leaving = leaving
	return result
}

// isolated is subshell for a body that has no status.
func (x *evaluator) isolated(body func()) {
	x.subshell(func() outcome {
		body()
		return outcome{}
	})
}

// inNewShell evaluates text in a shell of its own.
func (x *evaluator) inNewShell(code Value) { x.isolated(func() { x.script(code) }) }

func (x *evaluator) capture(body func() outcome) (Value, outcome) {
	var out sink
	result := x.subshell(func() outcome {
		x.out = &out
		return body()
	})
	return out.value(), result
}

func (x *evaluator) stmt(s *syntax.Stmt) (result outcome) {
	x.spend(0)
	x.descend()
	outer := x.pipeline
	if _, simple := s.Cmd.(*syntax.CallExpr); outer == nil && (simple || isPipe(s.Cmd)) {
		x.pipeline = &span{source: x.source, node: s}
	}
	if s.Background {
		x.subshell(func() outcome {
			x.background = true
			return x.redirected(s)
		})
	} else {
		result = x.redirected(s)
	}
	if s.Negated {
		result = result.not()
	}
	x.pipeline = outer
	x.last = result
	x.depth--
	return result
}

func isPipe(c syntax.Command) bool {
	b, ok := c.(*syntax.BinaryCmd)
	return ok && (b.Op == syntax.Pipe || b.Op == syntax.PipeAll)
}

func (x *evaluator) command(c syntax.Command) outcome {
	switch c := c.(type) {
	case *syntax.CallExpr:
		return x.simple(c)
	case *syntax.BinaryCmd:
		return x.chain(c)
	case *syntax.Block:
		return x.stmts(c.Stmts)
	case *syntax.Subshell:
		return x.subshell(func() outcome { return x.stmts(c.Stmts) })
	case *syntax.IfClause:
		x.ifClause(c)
	case *syntax.CaseClause:
		x.caseClause(c)
	case *syntax.WhileClause:
		x.while(func() outcome {
			if c.Until {
				return x.stmts(c.Cond).not()
			}
			return x.stmts(c.Cond)
		}, func() outcome { return x.stmts(c.Do) })
	case *syntax.ForClause:
		x.forClause(c)
	case *syntax.FuncDecl:
		if c.Name != nil {
			x.funcs[c.Name.Value] = &function{body: c.Body, source: x.source}
		}
	case *syntax.DeclClause:
		x.declare(c)
	case *syntax.TestClause:
		return x.testExpr(c.X)
	case *syntax.ArithmCmd:
		return x.arithmetic(c.X)
	case *syntax.LetClause:
		for _, e := range c.Exprs {
			x.arithmetic(e)
		}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return x.stmt(c.Stmt)
		}
	case *syntax.CoprocClause:
		x.coprocess(c)
	}
	return outcome{}
}

// coprocess undoes the parser's taking the program of `coproc kill 1` for a name.
func (x *evaluator) coprocess(c *syntax.CoprocClause) {
	stmt := *c.Stmt
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok && c.Name != nil {
		stmt.Cmd = &syntax.CallExpr{Args: append([]*syntax.Word{c.Name}, call.Args...)}
	}
	x.subshell(func() outcome { return x.stmt(&stmt) })
}

// chain evaluates a pipeline or an and-or list. The tree leans left, and is
// unrolled so that a long list does not count as deep.
func (x *evaluator) chain(c *syntax.BinaryCmd) outcome {
	links := []*syntax.BinaryCmd{c}
	for {
		s := links[len(links)-1].X
		next, ok := s.Cmd.(*syntax.BinaryCmd)
		standsApart := s.Negated || len(s.Redirs) > 0
		if !ok || standsApart || isPipe(next) != isPipe(c) {
			break
		}
		links = append(links, next)
	}
	slices.Reverse(links)
	if isPipe(c) {
		in := x.in
		stage := links[0].X
		for _, link := range links {
			out, _ := x.capture(func() outcome { return x.stmt(stage) })
			x.in = &stream{Value: out}
			stage = link.Y
		}
		// The last stage keeps its variables, as it does in zsh.
		leaving := x.leaving
		result := x.stmt(stage)
		x.in = in
		x.leaving = leaving
		return result
	}
	result := x.stmt(links[0].X)
	mark := -1
	for _, link := range links {
		test := result
		if link.Op == syntax.OrStmt {
			test = test.not()
		}
		var next outcome
		if link.Op == syntax.AndStmt && test.status == Undecided {
			// What follows in the list runs only if this did, so it sees these values alone.
			if mark < 0 {
				mark = len(x.undo)
			}
			leaving := x.leaving
			next = x.stmt(link.Y)
			x.leaving = leaving
		} else {
			next = x.when(test, func() outcome { return x.stmt(link.Y) })
		}
		// A false right side settles &&, and a true one ||, whatever the left was.
		if test.status == Succeeded || (test.status == Undecided && next.status == StatusOf(link.Op == syntax.OrStmt)) {
			result = outcome{next.status, next.trace.With(test.trace)}
		}
	}
	if mark >= 0 {
		x.merge(mark)
	}
	return result
}

// both is the outcome of a && b, and either that of a || b.
func both(a, b outcome) outcome {
	result := outcome{trace: a.trace.With(b.trace)}
	if a.status == Failed || b.status == Failed {
		result.status = Failed
	} else if a.status == b.status {
		result.status = a.status
	}
	return result
}

func either(a, b outcome) outcome { return both(a.not(), b.not()).not() }

func (x *evaluator) ifClause(c *syntax.IfClause) {
	reached := outcome{status: Succeeded}
	for ; c != nil; c = c.Else {
		test := x.when(reached, func() outcome { return x.stmts(c.Cond) })
		x.when(both(reached, test), func() outcome { return x.stmts(c.Then) })
		reached = both(reached, test.not())
	}
}

func (x *evaluator) caseClause(c *syntax.CaseClause) {
	subject := x.literal(c.Word)
	reached := outcome{status: Succeeded}
	falling := outcome{status: Failed}
	for _, item := range c.Items {
		test := outcome{status: Failed}
		for _, p := range item.Patterns {
			test = either(test, x.matches(subject, p))
		}
		taken := either(both(reached, test), falling)
		x.when(taken, func() outcome { return x.stmts(item.Stmts) })
		falling.status = Failed
		switch item.Op {
		case syntax.Fallthrough:
			falling = taken
		case syntax.Break:
			reached = both(reached, test.not())
		}
	}
}

// endRound takes up a break or a continue, and returns whether the loop is over.
func (x *evaluator) endRound() (over bool) {
	keyword := x.leaving.keyword
	if keyword == "break" || keyword == "continue" {
		x.leaving = jump{}
	}
	return keyword != "" && keyword != "continue"
}

// while follows a loop for as long as it uses up input or parameters, and for a
// few rounds otherwise. One more round then stands for all the rest.
func (x *evaluator) while(condition, body func() outcome) {
	idle := 0 // rounds that have used nothing up
	for round := 0; ; round++ {
		before := x.progress
		test := condition()
		if test.status == Failed {
			if round == 0 {
				x.when(test, body)
			}
			return
		}
		idledEnough := idle == 3 || (x.Coarse && idle == 1)
		if test.status == Undecided || idledEnough || x.outOfFuel() {
			if test.status != Undecided && x.progress != before {
				x.in.Text = text.Unknown
				condition()
			}
			unsure := x.unsure
			x.unsure = unsure || !test.trace.Has(Lookup)
			x.when(outcome{}, body)
			x.unsure = unsure
			return
		}
		x.when(test, body)
		if over := x.endRound(); over {
			return
		}
		if x.progress == before {
			idle++
		}
	}
}

func (x *evaluator) forClause(c *syntax.ForClause) {
	body := func() outcome { return x.stmts(c.Do) }
	switch loop := c.Loop.(type) {
	case *syntax.CStyleLoop:
		x.arithmetic(loop.Init)
		rounds := 0
		x.while(func() outcome {
			rounds++
			if rounds > 1 {
				x.arithmetic(loop.Post)
			}
			if !x.Coarse && rounds < 1024 {
				x.progress++
			}
			return x.arithmetic(loop.Cond)
		}, body)
	case *syntax.WordIter:
		items := x.params[1:]
		trace := traceOf(x.params[1:])
		if loop.InPos.IsValid() {
			items, trace = x.fields(loop.Items)
		}
		if len(items) == 0 {
			x.set(loop.Name.Value, scalar(Value{Trace: trace}))
			x.when(outcome{Failed, trace}, body)
		}
		if x.Coarse && len(items) > 8 && text.Digits(strings.Join(Texts(items), "")) {
			items = []Value{{text.Unknown, trace}}
		}
		for _, item := range items {
			last := x.outOfFuel()
			if last && len(items) > 1 {
				item = Value{text.Unknown, trace}
			}
			x.set(loop.Name.Value, scalar(item))
			body()
			if over := x.endRound(); over || last {
				break
			}
		}
	}
}

type function struct {
	body    *syntax.Stmt
	source  string
	running []string // the arguments of each call under way
	spent   bool     // called once since the fuel ran out
}

const maxRecursion = 6

func (x *evaluator) callFunction(f *function, args []Value) outcome {
	if len(f.running) > 0 && x.depth > MaxDepth/2 {
		// Another round could pass the limit on depth. It matters only if the function holds what the host looks for.
		x.reportOpaque(sourceOf(f.body, f.source))
		x.write(unknown())
		return outcome{}
	}
	recursedEnough := len(f.running) >= maxRecursion || (x.Coarse && len(f.running) > 0)
	if recursedEnough || x.outOfFuel() {
		args = []Value{unknown()}
	}
	key := joined(args).Text
	if slices.Contains(f.running, key) || f.spent {
		x.write(unknown())
		return outcome{}
	}
	f.running = append(f.running, key)
	f.spent = x.outOfFuel()
	saved := x.frame
	var locals []change
	x.outermost = false
	x.params = append(x.params[:1:1], args...)
	x.source = f.source
	x.pipeline = nil
	x.locals = &locals
	result := x.stmt(f.body)
	x.revert(locals)
	if x.leaving.keyword == "return" {
		x.leaving = jump{}
	}
	x.frame = saved
	f.running = f.running[:len(f.running)-1]
	// A return in a branch that may be taken hides the status.
	return outcome{trace: result.trace}
}

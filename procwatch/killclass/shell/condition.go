package shell

import (
	"cmp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// test evaluates the arguments of test or [.
func test(args []string) Status {
	switch {
	case len(args) > 4 || !text.Known(strings.Join(args, "")):
		return Undecided
	case len(args) > 1 && args[0] == "!":
		return outcome{status: test(args[1:])}.not().status
	case len(args) < 2:
		return StatusOf(len(args) == 1 && args[0] != "")
	case len(args) == 2 && (args[0] == "-n" || args[0] == "-z"):
		return StatusOf((args[1] == "") == (args[0] == "-z"))
	case len(args) != 3:
		return Undecided
	case args[1] == "=" || args[1] == "==" || args[1] == "!=":
		return StatusOf((args[0] == args[2]) == (args[1] != "!="))
	}
	a, errA := strconv.Atoi(strings.TrimSpace(args[0]))
	b, errB := strconv.Atoi(strings.TrimSpace(args[2]))
	if errA != nil || errB != nil || !text.HasWord("-eq -ne -lt -le -gt -ge", args[1]) {
		return Undecided
	}
	holds := [...]string{"-lt -le -ne", "-eq -le -ge", "-gt -ge -ne"}[cmp.Compare(a, b)+1]
	return StatusOf(strings.Contains(holds, args[1]))
}

// testExpr evaluates the inside of [[ ]].
func (x *evaluator) testExpr(e syntax.TestExpr) outcome {
	x.spend(0)
	switch e := e.(type) {
	case *syntax.Word:
		v := x.literal(e)
		return outcome{test([]string{v.Text}), v.Trace}
	case *syntax.ParenTest:
		return x.testExpr(e.X)
	case *syntax.UnaryTest:
		if w, ok := e.X.(*syntax.Word); ok && e.Op != syntax.TsNot {
			v := x.literal(w)
			return outcome{test([]string{e.Op.String(), v.Text}), v.Trace}
		}
		return x.testExpr(e.X).not()
	case *syntax.BinaryTest:
		left, ok1 := e.X.(*syntax.Word)
		right, ok2 := e.Y.(*syntax.Word)
		switch {
		case e.Op == syntax.OrTest:
			return either(x.testExpr(e.X), x.testExpr(e.Y))
		case e.Op == syntax.AndTest:
			return both(x.testExpr(e.X), x.testExpr(e.Y))
		case !ok1 || !ok2:
			return outcome{trace: both(x.testExpr(e.X), x.testExpr(e.Y)).trace}
		case e.Op == syntax.TsMatch || e.Op == syntax.TsMatchShort:
			return x.matches(x.literal(left), right)
		case e.Op == syntax.TsNoMatch:
			return x.matches(x.literal(left), right).not()
		}
		a := x.literal(left)
		b := x.literal(right)
		if e.Op == syntax.TsReMatch {
			return outcome{x.search(a.Text, b.Text, text.Extended), a.Trace.With(b.Trace)}
		}
		return outcome{test([]string{a.Text, e.Op.String(), b.Text}), a.Trace.With(b.Trace)}
	}
	return outcome{}
}

func (x *evaluator) matches(subject Value, glob *syntax.Word) outcome {
	p := x.single(glob, expand.Pattern)
	result := outcome{trace: subject.Trace.With(p.Trace)}
	if !strings.ContainsAny(p.Text, `*?[\(`) {
		result.status = test([]string{subject.Text, "=", p.Text})
	} else if expr, err := pattern.Regexp(p.Text, pattern.EntireString); err == nil && !strings.Contains(p.Text, "(") {
		result.status = x.search(subject.Text, expr, text.Perl)
	}
	return result
}

func (x *evaluator) search(subject, expr string, d text.Dialect) Status {
	if strings.Contains(subject, text.Unknown) || subject == text.Cell || x.outOfFuel() {
		return Undecided
	}
	x.spend(len(subject) + 16*len(expr))
	re, err := text.Regexp(expr, d, false)
	if err != nil {
		return Undecided
	}
	return StatusOf(re.MatchString(subject))
}

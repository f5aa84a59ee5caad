package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// redirected evaluates a statement's command under its redirections.
func (x *evaluator) redirected(s *syntax.Stmt) outcome {
	if len(s.Redirs) == 0 {
		return x.command(s.Cmd)
	}
	in := x.in
	out := x.out
	var file Value
	var appending bool
	var reader *syntax.ProcSubst
	for _, r := range s.Redirs {
		stdout := r.N == nil || r.N.Value == "1"
		writes := r.Op != syntax.RdrIn && r.Op != syntax.RdrInOut && r.Op != syntax.DplIn
		if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc {
			x.in = &stream{Value: x.document(r)}
			continue
		}
		if p, ok := r.Word.Parts[0].(*syntax.ProcSubst); ok && p.Op == syntax.CmdOut && stdout {
			reader = p
			x.out = &sink{}
			continue
		}
		switch target := x.literal(r.Word); {
		case r.Op == syntax.WordHdoc:
			x.in = &stream{Value: Value{target.Text + "\n", target.Trace}}
		case r.Op == syntax.DplIn:
		case !writes:
			x.in = &stream{Value: Value{Trace: target.Trace}, file: target.Text}
		case !stdout || target.Text == "1" || target.Text == "/dev/stdout":
		case r.Op == syntax.DplOut || strings.HasPrefix(target.Text, "/dev/"):
			x.out = nil
			file = Value{}
		default:
			x.out = &sink{}
			file = target
			appending = r.Op == syntax.AppOut || r.Op == syntax.AppAll
		}
	}
	written := x.out
	result := x.command(s.Cmd)
	if s.Cmd == nil && out != nil && x.in != in {
		x.out = out
		x.write(x.in.drain(x)) // $(<file)
	}
	x.in = in
	x.out = out
	switch {
	case written == nil:
	case file.Text != "":
		x.writeFile(file.Text, written.value(), appending)
	case reader != nil:
		x.feed(written.value(), func() outcome { return x.stmts(reader.Stmts) })
	}
	return result
}

// feed evaluates body in a subshell with the given input.
func (x *evaluator) feed(in Value, body func() outcome) outcome {
	return x.subshell(func() outcome {
		x.in = &stream{Value: in}
		return body()
	})
}

// substitute evaluates <(...) and returns a name for its output.
func (x *evaluator) substitute(p *syntax.ProcSubst) string {
	in := x.in
	if p.Op == syntax.CmdOut {
		x.in = &stream{Value: in.peek(x)} // what tee would give it
	}
	out, _ := x.capture(func() outcome { return x.stmts(p.Stmts) })
	x.in = in
	name := "/dev/fd/" + strconv.Itoa(63+len(x.files))
	x.writeFile(name, out, false)
	return name
}

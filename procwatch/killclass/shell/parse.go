package shell

import (
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// maxFrames is far more stack than MaxDepth levels of any syntax need.
const maxFrames = 8000

// shallowReader stops a parser that recurses too far, since Go cannot recover
// from a stack overflow. The parser asks for a kilobyte at a time, from the
// depth that it has reached.
type shallowReader struct{ *strings.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var pc [1]uintptr
	if int64(r.Len()) < r.Size() && r.Len() > 0 && runtime.Callers(maxFrames, pc[:]) > 0 {
		// The lexer also recurses, with one small frame, for each of a run of comment lines.
		if frame, _ := runtime.CallersFrames(pc[:]).Next(); !strings.HasSuffix(frame.Function, ".next") {
			panic(tooDeep())
		}
	}
	return r.Reader.Read(p)
}

// parse returns the statements up to the first error.
func (x *evaluator) parse(source string, options ...syntax.ParserOption) (stmts []*syntax.Stmt, ok bool) {
	x.spend(4 * len(source))
	ok = true
	for stmt, err := range syntax.NewParser(options...).StmtsSeq(shallowReader{strings.NewReader(source)}) {
		if err != nil {
			ok = false
		} else if ok {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, ok
}

// script evaluates source text in the current shell.
func (x *evaluator) script(code Value) outcome {
	if strings.TrimSpace(code.Text) == text.Unknown {
		x.opaque()
		x.write(code)
		return outcome{}
	}
	source := x.source
	pipeline := x.pipeline
	codeOrigins := x.codeOrigins
	defer func() {
		x.source = source
		x.pipeline = pipeline
		x.codeOrigins = codeOrigins
	}()
	if strings.Contains(code.Text, text.Unknown+"\n") {
		x.opaque()
	}
	x.pipeline = nil
	for _, o := range code.Trace {
		if o.Kind == Lookup || (o.Kind == Guess && code.Trace.Has(Lookup)) {
			x.codeOrigins = x.codeOrigins.With(Trace{o})
		}
	}
	result, ok := x.attempt(code.Text)
	if !ok {
		if x.Unparsed != nil {
			x.Unparsed(code.Text)
		}
		x.salvage(code.Text)
	}
	if x.depth == 0 {
		x.runTraps(0)
	}
	return result
}

func (x *evaluator) attempt(source string, options ...syntax.ParserOption) (outcome, bool) {
	stmts, ok := x.parse(source, options...)
	if !ok {
		return outcome{}, false
	}
	outer := x.source
	defer func() { x.source = outer }()
	x.source = source
	return x.stmts(stmts), true
}

// salvage evaluates what it can of text that does not parse, in ever smaller
// pieces. The real shell may be another dialect, or run the lines before the error.
func (x *evaluator) salvage(source string) {
	if strings.Contains(source, "((") {
		spaced := strings.ReplaceAll(strings.ReplaceAll(source, "((", "( ("), "((", "( (")
		if _, ok := x.attempt(strings.ReplaceAll(spaced, "$( (", "$((")); ok {
			return
		}
		if _, ok := x.attempt(spaced); ok {
			return
		}
	}
	if stmts, _ := x.parse(source); len(stmts) > 0 {
		x.source = source
		x.stmts(stmts)
		source = source[min(len(source), int(stmts[len(stmts)-1].End().Offset())):]
	}
	if _, ok := x.attempt(source, syntax.RecoverErrors(8)); ok {
		return
	}
	for line := range strings.Lines(source) {
		if _, ok := x.attempt(line); ok {
			continue
		}
		for piece := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(";&|()`", r) }) {
			words := strings.Fields(piece)
			for len(words) > 0 && syntax.IsKeyword(words[0]) {
				words = words[1:]
			}
			piece = strings.Join(words, " ")
			if _, ok := x.attempt(piece); !ok {
				x.attempt(strings.NewReplacer(`"`, "", `'`, "", "<", "", ">", "").Replace(piece))
			}
		}
	}
}

// runTraps evaluates the handlers set since mark, now that the variables they
// read have their last values.
func (x *evaluator) runTraps(mark int) {
	x.descend()
	for len(x.traps) > mark {
		handler := x.traps[len(x.traps)-1]
		x.traps = x.traps[:len(x.traps)-1]
		x.leaving = jump{}
		x.inNewShell(handler)
	}
	x.depth--
}

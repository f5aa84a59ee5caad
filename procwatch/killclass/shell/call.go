package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func (x *evaluator) simple(c *syntax.CallExpr) outcome {
	argv, trace := x.fields(c.Args)
	mark := len(x.undo)
	x.last = outcome{status: Succeeded}
	for _, a := range c.Assigns {
		x.assign(a)
	}
	if len(argv) == 0 {
		return x.last
	}
	defer x.revert(slices.Clone(x.undo[mark:])) // they were for this command alone
	name := argv[0].Text
	if !text.Known(path.Base(name)) {
		outer := x.pipeline
		x.pipeline = &span{source: x.commandWords(c.Args)}
		defer func() { x.pipeline = outer }()
	}
	if body, ok := x.aliases[name]; ok {
		delete(x.aliases, name)
		defer func() { x.aliases[name] = body }()
		return x.script(Value{body + " " + quoted(argv[1:]), trace})
	}
	if f := x.funcs[name]; f != nil {
		if len(argv) == 1 && trace.Has(Lookup) {
			argv = append(argv, Value{Trace: trace}) // a lookup that found nothing still counts
		}
		return x.callFunction(f, argv[1:])
	}
	return x.exec(argv, trace)
}

// commandWords returns the source of a program's name and of what may be its
// subcommands or its code. The other arguments are data.
func (x *evaluator) commandWords(words []*syntax.Word) string {
	var parts []string
	for i, w := range words[:min(3, len(words))] {
		isCode := i == 2 && text.HasWord("-c -e", words[1].Lit())
		maybeSubcommand := w.Lit() != "" && !strings.ContainsAny(w.Lit(), "/.")
		if i == 0 || isCode || maybeSubcommand {
			parts = append(parts, sourceOf(w, x.source))
		}
	}
	return strings.Join(parts, " ")
}

func quoted(values []Value) string {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = text.Quote(v.Text)
	}
	return strings.Join(words, " ")
}

// exec evaluates a program or a builtin.
func (x *evaluator) exec(argv []Value, trace Trace) outcome {
	if len(argv) == 0 {
		return outcome{}
	}
	x.spend(8 * len(argv))
	x.descend()
	c := &Call{
		Name: path.Base(argv[0].Text), Path: argv[0].Text, Args: argv[1:],
		Trace: trace, Excluded: x.excluded, Supposed: x.certainty != certain, x: x,
	}
	result := x.dispatch(c)
	isLeftRunning := x.background && !c.Supposed && !c.isBuiltin
	if isLeftRunning && x.Started != nil {
		x.Started(c)
	}
	x.depth--
	return result
}

func (x *evaluator) dispatch(c *Call) outcome {
	if !text.Known(c.Name) {
		// It may be empty or a wrapper, as in `$SUDO kill 1`.
		x.opaque()
		x.write(Value{text.Unknown, c.Trace})
		if rest := slices.IndexFunc(c.Args, func(v Value) bool { return text.Known(v.Text) }); rest >= 0 {
			x.exec(c.Args[rest:], c.Trace)
		}
		return outcome{}
	}
	if out, ok := x.Exec(c); ok {
		x.write(out.Value)
		return outcome{out.Status, out.Trace}
	}
	args := Texts(c.Args)
	if result, ok := x.builtin(c, args); ok {
		c.isBuiltin = true
		return result
	}
	for _, handler := range [...]func(*Call, []string) (outcome, bool){x.filter, x.wrapper, x.runner, x.builder, x.packageManager, x.interpreter} {
		if result, ok := handler(c, args); ok {
			return result
		}
	}
	// A program file is named by its path, except to a runner such as uv.
	if strings.Contains(c.Path, "/") || path.Ext(c.Name) == ".py" {
		readable := x.program(x.readCode(c.Path), c)
		if readable {
			return outcome{}
		}
	}
	x.unknownProgram(c, args)
	x.writeUnknown(c.Trace.With(x.in.Trace))
	return outcome{}
}

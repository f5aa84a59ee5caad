package shell

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/awk"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// filter evaluates the programs that turn text into text.
func (x *evaluator) filter(c *Call, args []string) (outcome, bool) {
	f := text.Filters()[c.Name]
	isAwk := text.HasWord("awk gawk mawk nawk", c.Name)
	if f == nil && !isAwk {
		return outcome{}, false
	}
	runs := isAwk && slices.ContainsFunc(args, func(s string) bool {
		return strings.Contains(s, "system") || strings.Contains(strings.ReplaceAll(s, " ", ""), `|"`)
	})
	// Output that nobody reads matters only for the status of a test on a process.
	if x.out == nil && !runs && !x.in.Trace.With(c.Trace).Has(Lookup) {
		return outcome{}, true
	}
	trace := x.in.Trace
	lines := 0
	var hasCells, onlyCells bool
	read := func(files []string) string {
		if len(files) == 0 {
			files = []string{"-"}
		}
		if lines == 0 {
			trace = nil
		}
		var b strings.Builder
		for _, name := range files {
			v := x.readFile(name)
			b.WriteString(v.Text)
			onlyCells = onlyCells || text.HasOnlyCells(v.Text)
			hasCells = hasCells || strings.Contains(v.Text, text.Cell)
			trace = trace.With(v.Trace)
			lines += max(1, strings.Count(v.Text, "\n"))
		}
		return b.String()
	}
	var r awk.Result
	switch {
	case x.outOfFuel():
	case isAwk:
		r = awk.Run(args, read, x.fuel)
		x.fuel -= r.Steps / 2
	default:
		x.spend(16 * len(strings.Join(args, "")))
		r.Result = f(args, read)
	}
	if lines > 1 && byPosition(c.Name, args) && slices.ContainsFunc(trace, func(o *Origin) bool { return o.Unordered }) {
		r.Known = false
		r.Commands = nil
	}
	isListing := hasCells || trace.Has(Lookup)
	asksForCell := isListing && slices.ContainsFunc(r.Patterns, text.SelectsByCell)
	if asksForCell || (onlyCells && len(r.Patterns) > 0) {
		trace = trace.With(x.guess) // the real listing may have more lines that match
	}
	trace = narrowed(trace, r.Patterns, r.Unordered).With(c.Trace)
	for _, command := range r.Commands {
		x.feed(Value{command.Stdin, trace}, func() outcome { return x.script(Value{command.Script, trace}) })
	}
	if runs && !r.Known {
		x.opaque()
	}
	if runs && len(r.Commands) == 0 {
		x.unreached(args, trace)
	}
	if !r.Known {
		x.writeUnknown(trace)
		return outcome{trace: trace}, true
	}
	x.write(Value{r.Out, trace})
	if strings.Contains(r.Out, text.Unknown) {
		return outcome{trace: trace}, true
	}
	return outcome{StatusOf(!r.Failed), trace}, true
}

// unreached evaluates the literal start of each system("...") in an awk program
// that ran none, so that a lookup which feeds a command counts even when empty.
func (x *evaluator) unreached(args []string, trace Trace) {
	for _, piece := range strings.Split(strings.Join(args, " "), `system("`)[1:] {
		start, _, _ := strings.Cut(piece, `"`)
		x.when(outcome{Failed, trace}, func() outcome { return x.script(Value{start, trace}) })
	}
}

// byPosition reports whether a filter may choose lines by where they stand.
func byPosition(name string, args []string) bool {
	return name == "head" || name == "tail" || slices.ContainsFunc(args, func(arg string) bool {
		countsInAwk := strings.Contains(arg, "NR") || strings.Contains(arg, "exit") || strings.Contains(arg, "END")
		addressesLine := name == "sed" && strings.IndexAny(arg, "0123456789$") == 0
		return countsInAwk || addressesLine || strings.HasPrefix(arg, "-m")
	})
}

// narrowed returns the origins of lines that were picked out by patterns, or shuffled.
func narrowed(trace Trace, patterns []string, shuffled bool) Trace {
	if len(patterns) == 0 && !shuffled {
		return trace
	}
	result := slices.Clone(trace)
	for i, o := range trace {
		if (o.Kind == Lookup || o.Kind == File) && len(o.Patterns) < maxTrace {
			narrow := *o
			narrow.Root = o.First()
			narrow.Patterns = slices.Concat(o.Patterns, patterns)
			narrow.Unordered = o.Unordered || shuffled
			result[i] = &narrow
		}
	}
	return result
}

package shell

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// batches runs a command on items, size at a time. With no items it runs once,
// so that a lookup which found nothing is still seen to feed the command.
func (x *evaluator) batches(items []string, size int, run func(batch []string)) {
	x.in = &stream{}
	if len(items) == 0 {
		run(nil)
		return
	}
	for batch := range slices.Chunk(items, size) {
		if x.outOfFuel() {
			run([]string{text.Unknown})
			return
		}
		run(batch)
	}
}

func (x *evaluator) replaced(s, placeholder, item string) string {
	x.spend(len(s) + strings.Count(s, placeholder)*len(item))
	return strings.ReplaceAll(s, placeholder, item)
}

func (x *evaluator) xargs(c *Call, args []string) {
	o := getopt.Leading(args, getopt.Abbreviable+"0|null a|arg-file= d|delimiter= E= e|eof? I|J= i|replace? L= l|max-lines? n|max-args= "+
		"P|max-procs= s|max-chars= R= S= process-slot-var=")
	if o.Has("help", "version") {
		return
	}
	command := c.operands(o)
	if len(command) == 0 {
		command = []Value{{Text: "echo"}}
	}
	in := x.readFile(cmp.Or(o.Value("a"), "-"))
	placeholder := o.Value("I")
	if o.Has("i") {
		placeholder = cmp.Or(o.Value("i"), "{}")
	}
	unquoted := strings.NewReplacer(`"`, "", `'`, "").Replace(in.Text)
	var items []string
	byLine := o.Has("L", "l")
	switch {
	case o.Has("0", "d"):
		end := cmp.Or(text.Unescape(o.Value("d")), "\x00")
		items = slices.DeleteFunc(strings.Split(in.Text, end), func(s string) bool { return s == "" })
	case placeholder != "" || byLine:
		for _, line := range text.Lines(unquoted) {
			line = strings.TrimSpace(line)
			if line != "" {
				items = append(items, line)
			}
		}
	default:
		items = strings.Fields(unquoted)
	}
	size, err := strconv.Atoi(o.Value("n"))
	if placeholder != "" || byLine {
		size = 1
	} else if err != nil || size < 1 {
		size = len(items)
	}
	x.batches(items, size, func(batch []string) {
		argv := slices.Clone(command)
		if placeholder == "" {
			if byLine {
				batch = strings.Fields(strings.Join(batch, " "))
			}
			argv = append(argv, values(batch, in.Trace)...)
		}
		for i, arg := range argv {
			if placeholder != "" && strings.Contains(arg.Text, placeholder) {
				argv[i] = Value{x.replaced(arg.Text, placeholder, strings.Join(batch, "")), arg.Trace.With(in.Trace)}
			}
		}
		if len(batch) == 0 && placeholder != "" {
			// Nothing runs, so `pkill {}` must not be taken for an empty pattern.
			argv = slices.DeleteFunc(argv, func(v Value) bool { return v.Text == "" })
		}
		x.exec(argv, c.Trace.With(in.Trace))
	})
}

func (x *evaluator) parallel(c *Call, args []string) {
	o := getopt.Leading(args, "j|P|jobs|max-procs= n|N|max-args= I= a|arg-file= d|delimiter= S|sshlogin= "+
		"timeout= delay= joblog= halt= retries= colsep= q|quote dry-run|dryrun")
	if o.Has("S", "dry-run", "help", "version") {
		return
	}
	command := o.Operands
	var items []string
	trace := c.Trace
	if i := slices.Index(command, ":::"); i >= 0 {
		items = slices.DeleteFunc(slices.Clone(command[i:]), func(s string) bool { return s == ":::" })
		command = command[:i]
	} else {
		name := cmp.Or(o.Value("a"), "-")
		if i := slices.Index(command, "::::"); i >= 0 {
			name = command[len(command)-1]
			command = command[:i]
		}
		in := x.readFile(name)
		items = text.Lines(in.Text)
		trace = trace.With(in.Trace)
	}
	template := strings.Join(command, " ")
	placeholder := cmp.Or(o.Value("I"), "{}")
	if o.Has("q") {
		template = quoted(values(command, nil))
	}
	template = strings.ReplaceAll(template, "{1}", placeholder)
	if !strings.Contains(template, placeholder) {
		template += " " + placeholder
	}
	x.batches(items, 1, func(batch []string) {
		item := strings.Join(batch, "")
		if len(command) > 0 {
			item = quoted(values(batch, nil))
		}
		x.script(Value{x.replaced(template, placeholder, item), trace})
	})
}

func (x *evaluator) find(c *Call, args []string) {
	x.writeUnknown(c.Trace)
	for i := 0; i < len(args); i++ {
		if !text.HasWord("-exec -execdir -ok -okdir", args[i]) {
			continue
		}
		var argv []Value
		for i++; i < len(args) && args[i] != ";" && args[i] != "+"; i++ {
			argv = append(argv, Value{strings.ReplaceAll(args[i], "{}", text.Unknown), c.Args[i].Trace})
		}
		x.exec(argv, c.Trace)
	}
}

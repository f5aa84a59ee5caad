package shell

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/inline"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// languageOf returns the language of an interpreter, and its options for getopt.
func languageOf(name string) (language inline.Language, options string, ok bool) {
	switch strings.TrimRight(name, "0123456789.") {
	case "python", "pypy":
		return inline.Python, "c= m= W= X=", true
	case "node", "nodejs", "bun", "tsx", "ts-node", "deno":
		return inline.JavaScript, "c|e|eval= r|require= import= input-type= loader= env-file= run=", true
	case "perl":
		return inline.Perl, "code|e|E= I= M? m? F? i?", true
	case "ruby":
		return inline.Ruby, "code|e= I= r= C= F? i?", true
	case "php":
		return inline.Perl, "code|r= d=", true
	}
	return 0, "", false
}

// asEval respells the ways in which a JavaScript runtime is given code as -e.
func asEval(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if text.HasWord("-p --print -pe", arg) || (arg == "eval" && i == 0) {
			args[i] = "-e"
			if i+1 < len(args) && args[i+1] == "-e" {
				args[i] = "--no-warnings"
			}
		}
	}
	return args
}

// interpreter evaluates a program in another language that is given on the command line
// or on standard input or, for Python and JavaScript, in a file.
func (x *evaluator) interpreter(c *Call, args []string) (outcome, bool) {
	language, options, ok := languageOf(c.Name)
	if !ok {
		return outcome{}, false
	}
	if language == inline.JavaScript {
		args = asEval(args)
	}
	o := getopt.Leading(args, options)
	code := Value{strings.Join(append(o.Values("c"), o.Values("code")...), "\n"), c.Trace}
	rest := o.Operands
	splitsLikeAwk := c.Name == "perl" && o.Has("a") && !o.Has("F", "p")
	if program, ok := perlAsAwk(code.Text); ok && splitsLikeAwk {
		return x.exec(values(append([]string{"awk", program}, rest...), nil), c.Trace), true
	}
	if text.HasWord("deno tsx", c.Name) && len(rest) > 1 && text.HasWord("run watch", rest[0]) {
		rest = getopt.Leading(rest[1:], options).Operands
	}
	switch {
	case code.Text != "":
	case o.Has("version", "V", "v", "help", "h", "check"):
		return outcome{}, false
	case o.Has("run"):
		x.runScripts(scriptRun{name: o.Value("run"), args: rest, alone: true}, c.Trace)
		return outcome{}, false
	case text.HasWord("pdb cProfile profile", o.Value("m")): // these run the file that they are given
		operands := getopt.Leading(args, options+" o= s=").Operands
		return x.exec(values(append([]string{c.Name}, operands...), c.Trace), c.Trace), len(operands) > 0
	case o.Has("m"):
		module := strings.ReplaceAll(o.Value("m"), ".", "/")
		return outcome{}, x.programFile(language, c, module, rest, x.reader(module+".py", module+"/__main__.py"))
	case len(rest) > 0 && rest[0] != "-" && language == inline.JavaScript:
		return outcome{}, x.programFile(language, c, rest[0], rest[1:], x.reader(rest[0], rest[0]+".js", rest[0]+"/index.js"))
	case len(rest) > 0 && rest[0] != "-":
		return outcome{}, x.programFile(language, c, rest[0], rest[1:], x.reader(rest[0], rest[0]+"/__main__.py"))
	default:
		code = x.in.drain(x)
		rest = rest[min(1, len(rest)):]
	}
	x.isolated(func() { x.scan(language, code.Text, rest, &inlineHost{x: x, trace: c.Trace}) })
	return outcome{}, true
}

// reader returns a function that gives the first of these files that is known, or "".
func (x *evaluator) reader(names ...string) func() string {
	return func() string {
		source, _ := x.firstFile(names...)
		return source
	}
}

// programFile evaluates a file of Python or JavaScript, and reports whether read gave one.
func (x *evaluator) programFile(language inline.Language, c *Call, name string, args []string, read func() string) (found bool) {
	if language != inline.Python && language != inline.JavaScript {
		return false
	}
	if language == inline.JavaScript {
		args = append([]string{c.Path}, args...) // process.argv has the file too
	}
	x.follow(func() {
		source := read()
		found = source != ""
		if !found {
			return
		}
		x.noteSource(source)
		if strings.HasPrefix(source, "#!") {
			_, source, _ = strings.Cut(source, "\n")
		}
		// What a whole program compares with says nothing of its kills, unless it lists processes.
		lists := strings.Contains(source, "process_iter") || strings.Contains(source, "/proc")
		x.task(source, func() { x.scan(language, source, args, &inlineHost{x: x, trace: c.Trace, hintless: !lists}) })
	})
	if found {
		// The modules that it imports are not read, and may run its arguments. An installed program's file does little but import.
		isInstalled := strings.Contains("/"+name, "/bin/") || strings.Contains(name, "node_modules/")
		x.searchArguments(c, Texts(c.Args), !isInstalled)
	}
	return found
}

func (x *evaluator) scan(language inline.Language, source string, args []string, host *inlineHost) {
	x.spend(4 * len(source))
	x.writeUnknown(host.trace.With(x.in.Trace))
	x.out = nil
	if source == text.Unknown+"\n" {
		x.opaque()
	}
	if finished := inline.Scan(language, source, args, host); !finished {
		panic(tooDeep())
	}
}

// perlAsAwk translates the idiom `print $F[1] if /pattern/`.
func perlAsAwk(code string) (program string, ok bool) {
	statement, pattern, _ := strings.Cut(strings.TrimRight(code, "; "), " if ")
	_, index, _ := strings.Cut(statement, "$F[")
	index, _, _ = strings.Cut(index, "]")
	field, err := strconv.Atoi(index)
	shape := strings.Replace(strings.Replace(statement, "say", "print", 1), index, "", 1)
	printsField := err == nil && field >= 0 && slices.Contains([]string{"print $F[]", `print "$F[]\n"`}, shape)
	isPlainRegexp := strings.HasPrefix(pattern, "/") && strings.HasSuffix(pattern, "/") && !strings.Contains(pattern, `\`)
	if !printsField || (pattern != "" && !isPlainRegexp) {
		return "", false
	}
	return pattern + "{print $" + strconv.Itoa(field+1) + "}", true
}

// inlineHost turns what a one-liner does into shell commands. Values are not
// traced one by one: a kill has the origins of all that the program has read.
type inlineHost struct {
	x     *evaluator
	trace Trace
	// hintless drops the hints of a kill.
	hintless bool
}

func (h *inlineHost) Spend(bytes int) { h.x.spend(bytes) }

func (h *inlineHost) Run(argv []string, shell bool) string {
	out, _ := h.x.capture(func() outcome {
		if shell {
			return h.x.script(Value{Text: strings.Join(argv, " ")})
		}
		return h.x.exec(values(argv, h.trace), h.trace)
	})
	h.trace = h.trace.With(out.Trace)
	return out.Text
}

func (h *inlineHost) Kill(signal string, pids, hints []string, direct bool) {
	trace := h.trace
	if direct {
		trace = nil
	}
	if len(hints) > 0 && !h.hintless {
		trace = trace.With(Trace{{Kind: File, Names: hints}})
	}
	h.x.exec(values(append([]string{"kill", "-s", signal, "--"}, pids...), trace), trace)
}

func (h *inlineHost) ReadFile(name string) string {
	v := h.x.readFile(name)
	h.trace = h.trace.With(v.Trace)
	return v.Text
}

func (h *inlineHost) Getenv(name string) string {
	v := h.x.lookup(name)
	h.trace = h.trace.With(v.trace)
	return v.String()
}

func (h *inlineHost) ChildPID() string { return strconv.Itoa(JobPID) }

package shell

import (
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/guard/shell/inline"
	"github.com/agentrun/agentrun/internal/guard/shell/text"
	"github.com/agentrun/agentrun/internal/proc/getopt"
)

// interpreter evaluates a program in another language that is given on the
// command line or on standard input. Program files are not read.
func (x *evaluator) interpreter(c *Call, args []string) (outcome, bool) {
	var language inline.Language
	var options string
	switch strings.TrimRight(c.Name, "0123456789.") {
	case "python", "pypy":
		language, options = inline.Python, "c= m= W= X="
	case "node", "nodejs", "bun", "tsx", "ts-node", "deno":
		language, options = inline.JavaScript, "c|e|eval= r|require= import= input-type="
		args = append([]string(nil), args...)
		for i, arg := range args {
			if arg == "-p" || arg == "--print" || arg == "-pe" || arg == "eval" && i == 0 {
				args[i] = "-e"
				if i+1 < len(args) && args[i+1] == "-e" {
					args[i] = "--no-warnings"
				}
			}
		}
	case "perl":
		language, options = inline.Perl, "code|e|E= I= M? m? F? i?"
	case "ruby":
		language, options = inline.Ruby, "code|e= I= r= C= F? i?"
	case "php":
		language, options = inline.Perl, "code|r= d="
	default:
		return outcome{}, false
	}
	o := getopt.Leading(args, options)
	code, rest := Value{strings.Join(append(o.Values("c"), o.Values("code")...), "\n"), c.Trace}, o.Operands
	if program, ok := perlAsAwk(code.Text); ok && c.Name == "perl" && o.Has("a") && !o.Has("F", "p") {
		return x.exec(values(append([]string{"awk", program}, rest...), nil), c.Trace), true
	}
	switch {
	case code.Text != "":
	case o.Has("m", "version", "V", "v", "help", "h") || len(rest) > 0 && rest[0] != "-":
		return outcome{}, false
	default:
		code, rest = x.in.drain(x), rest[min(1, len(rest)):]
	}
	x.spend(4 * len(code.Text))
	x.subshell(func() outcome {
		host := &inlineHost{x: x, trace: c.Trace}
		x.write(Value{text.Unknown + "\n", c.Trace.With(x.in.Trace)})
		x.out = nil
		if code.Text == text.Unknown+"\n" {
			x.opaque()
		}
		if !inline.Scan(language, code.Text, rest, host) {
			panic(tooDeep())
		}
		return outcome{}
	})
	return outcome{}, true
}

// perlAsAwk translates the idiom `print $F[1] if /pattern/`.
func perlAsAwk(code string) (program string, ok bool) {
	statement, pattern, _ := strings.Cut(strings.TrimRight(code, "; "), " if ")
	_, index, _ := strings.Cut(statement, "$F[")
	index, _, _ = strings.Cut(index, "]")
	field, err := strconv.Atoi(index)
	shape := strings.Replace(strings.Replace(statement, "say", "print", 1), index, "", 1)
	if err != nil || field < 0 || shape != "print $F[]" && shape != `print "$F[]\n"` ||
		pattern != "" && (pattern[0] != '/' || !strings.HasSuffix(pattern, "/") || strings.Contains(pattern, `\`)) {
		return "", false
	}
	return pattern + "{print $" + strconv.Itoa(field+1) + "}", true
}

// inlineHost turns what a one-liner does into shell commands. Values are not
// traced one by one: a kill has the origins of all that the program has read.
type inlineHost struct {
	x     *evaluator
	trace Trace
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
	if len(hints) > 0 {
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

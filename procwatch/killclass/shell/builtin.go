package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func (x *evaluator) builtin(c *Call, args []string) (outcome, bool) {
	result := outcome{trace: c.Trace}
	say := func(s string) { x.write(Value{s, c.Trace}) }
	switch c.Name {
	case "true", ":", "false":
		result.status = StatusOf(c.Name != "false")
	case "sleep", "wait", "disown", "rm", "mkdir", "touch", "chmod", "shopt":
	case "[", "test":
		if c.Name == "[" && len(args) > 0 {
			args = args[:len(args)-1]
		}
		result.status = test(args)
	case "echo":
		say(echo(args))
	case "printf":
		x.printf(c, args)
	case "pwd":
		say(x.dir() + "\n")
	case "which", "type":
		if o := getopt.Parse(args, ""); len(o.Operands) == 1 {
			say("/usr/bin/" + path.Base(o.Operands[0]) + "\n")
		}
	case "realpath":
		say(x.resolve(strings.Join(getopt.Parse(args, "").Operands, "")) + "\n")
	case "jobs":
		if o := getopt.Leading(args, ""); o.Has("x") {
			return x.exec(c.operands(o), c.Trace), true
		} else if o.Has("p") {
			say(strconv.Itoa(JobPID) + "\n")
		} else if o.Has("l") {
			say("[1]+ " + strconv.Itoa(JobPID) + " Running " + text.Cell + "\n")
		} else {
			say(text.Unknown)
		}
	case "cd", "pushd", "popd":
		dir := text.Unknown
		if o := getopt.Parse(args, ""); len(o.Operands) == 1 && o.Operands[0] != "-" {
			dir = x.resolve(o.Operands[0])
		} else if len(args) == 0 && c.Name == "cd" {
			dir = x.lookup("HOME").String()
		}
		x.set("PWD", scalar(Value{Text: dir}))
	case "break", "continue", "return", "exit":
		x.leaving = jump{c.Name, x.cause}
	case "shift":
		n, err := strconv.Atoi(strings.Join(args, ""))
		if err != nil {
			n = 1
		}
		if n > 0 && n < len(x.params) {
			x.spend(len(x.params))
			x.params = append(x.params[:1:1], x.params[1+n:]...)
			x.progress++
		}
	case "set":
		if o := getopt.Leading(args, "o="); slices.Contains(args, "--") || (len(o.Operands) > 0 && !strings.HasPrefix(o.Operands[0], "+")) {
			x.params = append(x.params[:1:1], c.operands(o)...)
		}
	case "unset":
		for _, name := range args {
			if args[0] == "-f" {
				delete(x.funcs, name)
			} else {
				x.set(name, variable{})
			}
		}
	case "getopts":
		if len(x.params) == 1 || (text.Known(x.params[1].Text) && !strings.HasPrefix(x.params[1].Text, "-")) {
			result.status = Failed
		} else if len(args) > 1 {
			x.set(args[1], scalar(unknown()))
		}
	case "alias":
		for _, arg := range args {
			if name, body, ok := strings.Cut(arg, "="); ok {
				x.aliases[name] = body
			}
		}
	case "trap":
		if o := getopt.Leading(args, ""); len(o.Options) == 0 && len(o.Operands) > 1 {
			x.traps = append(x.traps, c.Args[len(args)-len(o.Operands)])
		}
	case "read":
		return x.read(args), true
	case "mapfile", "readarray":
		in := x.in.drain(x)
		v := list(nil)
		v.List = text.Lines(in.Text)
		v.trace = in.Trace
		x.set(append(getopt.Leading(args, "d= n= O= s= u= C= c=").Operands, "MAPFILE")[0], v)
	case "eval":
		if len(args) > 0 && args[0] == "--" {
			c.Args = c.Args[1:]
		}
		return x.script(Value{joined(c.Args).Text, c.Trace}), true
	case "source", ".":
		if len(args) > 0 {
			x.sourceFile(c.Args)
		}
	case "tee":
		in := x.in.drain(x)
		o := getopt.Parse(args, "a|append")
		for _, name := range o.Operands {
			x.writeFile(name, in, o.Has("a"))
		}
		x.write(in)
	default:
		return result, false
	}
	return result, true
}

func echo(args []string) string {
	end := "\n"
	escapes := false
	for len(args) > 0 && getopt.IsShortOption(args[0]) && strings.Trim(args[0][1:], "neE") == "" {
		if strings.Contains(args[0], "n") {
			end = ""
		}
		escapes = escapes || strings.Contains(args[0], "e")
		args = args[1:]
	}
	s := strings.Join(args, " ")
	if escapes {
		s, _, _ = expand.Format(&expand.Config{}, "%b", []string{s})
	}
	return s + end
}

func (x *evaluator) printf(c *Call, args []string) {
	o := getopt.Leading(args, "v=")
	if len(o.Operands) == 0 || (x.out == nil && !o.Has("v")) {
		return
	}
	format := o.Operands[0]
	rest := o.Operands[1:]
	if !text.Known(strings.Join(rest, "")) {
		format = strings.ReplaceAll(format, "%d", "%s")
	}
	if strings.Count(format, "%") > 64 {
		format = text.Unknown
	}
	var b strings.Builder
	for {
		s, used, err := expand.Format(&expand.Config{}, format, rest)
		x.spend(len(s) + len(format))
		if err != nil || x.outOfFuel() {
			b.WriteString(text.Unknown)
			break
		}
		b.WriteString(s)
		rest = rest[used:]
		if used == 0 || len(rest) == 0 {
			break
		}
	}
	v := Value{b.String(), c.Trace}
	if o.Has("v") {
		x.set(o.Value("v"), scalar(v))
	} else {
		x.write(v)
	}
}

func (x *evaluator) read(args []string) outcome {
	o := getopt.Leading(args, "a= d= i= n= N= p= t= u=")
	in := x.in.peek(x)
	end := "\n"
	if o.Has("d") {
		end = (o.Value("d") + "\x00")[:1]
	}
	line, rest, _ := strings.Cut(in.Text, end)
	result := outcome{StatusOf(in.Text != ""), in.Trace}
	x.spend(4 * len(line))
	names := o.Operands
	if len(names) == 0 {
		names = []string{"REPLY"}
	}
	var words []string
	if (line == text.Unknown && rest == "") || o.Has("n", "N") {
		result.status = Undecided
		words = slices.Repeat([]string{text.Unknown}, len(names))
	} else {
		n := len(names)
		if o.Has("a") {
			n = -1
		}
		x.in.Text = rest
		if in.Text != "" {
			x.progress++
		}
		words = expand.ReadFields(&expand.Config{Env: &expansion{x: x}}, line, n, o.Has("r"))
	}
	if o.Has("a") {
		x.set(o.Value("a"), variable{expand.Variable{Set: true, Kind: expand.Indexed, List: words}, in.Trace})
		return result
	}
	for i, name := range names {
		v := Value{Trace: in.Trace}
		if i < len(words) {
			v.Text = words[i]
		}
		x.set(name, scalar(v))
	}
	return result
}

package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// runner evaluates the programs that build commands in ways of their own.
func (x *evaluator) runner(c *Call, args []string) (outcome, bool) {
	var run func(*Call, []string)
	switch c.Name {
	case "xargs", "gxargs":
		run = x.xargs
	case "parallel":
		run = x.parallel
	case "find":
		run = x.find
	case "su", "runuser", "script", "sg":
		run = x.su
	case "tmux":
		run = x.tmux
	case "screen":
		run = x.screen
	case "ssh":
		run = x.ssh
	case "concurrently":
		run = x.concurrently
	case "at", "batch":
		run = func(*Call, []string) { x.script(x.in.drain(x)) }
	default:
		if !getopt.IsShell(c.Name) {
			return outcome{}, false
		}
		run = x.shell
	}
	x.isolated(func() { run(c, args) })
	return outcome{}, true
}

func (x *evaluator) shell(c *Call, args []string) {
	o := getopt.Shell(c.Name, args)
	rest := c.operands(o)
	if len(rest) > 0 && rest[0].Text == "-" {
		rest = rest[1:]
		o.Options = append(o.Options, getopt.Option{Name: "s"})
	}
	x.outermost = false
	self := []Value{{Text: c.Name}}
	for _, text := range o.Values("C") { // fish runs these first; elsewhere -C has no value
		if at := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, text) }); text != "" && at >= 0 {
			command := c.Args[at]
			command.Text = text
			x.script(command)
		}
	}
	switch {
	case o.Has("n", "version", "help"):
	case o.Has("c"):
		x.params = self
		if len(rest) > 1 {
			x.params = rest[1:]
		}
		if len(x.params) == 1 && len(rest) > 1 && c.Trace.Has(Lookup) {
			x.params = append(x.params[:1:1], Value{Trace: c.Trace})
		}
		if len(rest) > 0 {
			x.script(rest[0])
		}
	case o.Has("s") || len(rest) == 0:
		x.params = append(self, rest...)
		x.script(x.in.drain(x))
	default:
		x.params = rest
		x.scriptFile(x.readCode(rest[0].Text))
	}
}

// isReadable reports whether the contents of a file are known, and are text.
func isReadable(contents string) bool {
	return contents != text.Unknown && !strings.Contains(contents, "\x00")
}

func (x *evaluator) scriptFile(code Value) {
	if !isReadable(code.Text) {
		x.writeUnknown(x.in.Trace)
		return
	}
	// A script may run itself with other arguments, but is not followed for ever.
	if first := slices.Index(x.running, code.Text); first >= 0 && slices.Contains(x.running[first+1:], code.Text) {
		x.write(unknown())
		return
	}
	inFile := x.inFile
	x.inFile = true
	x.running = append(x.running, code.Text)
	x.script(code)
	x.inFile = inFile
	x.running = x.running[:len(x.running)-1]
}

func (x *evaluator) sourceFile(argv []Value) {
	params := x.params
	if len(argv) > 1 {
		x.params = append(params[:1:1], argv[1:]...)
	}
	x.scriptFile(x.readCode(argv[0].Text))
	x.params = params
	if x.leaving.keyword == "return" {
		x.leaving = jump{}
	}
}

// program evaluates a file that is run by its path, and reports whether it is one that can be read.
func (x *evaluator) program(code Value, c *Call) bool {
	if !isReadable(code.Text) {
		return false
	}
	first, _, _ := strings.Cut(code.Text, "\n")
	line, named := strings.CutPrefix(first, "#!")
	switch {
	case named:
	case path.Ext(c.Path) == ".py":
		line = "python"
	default:
		line = "sh"
	}
	for word := range strings.FieldsSeq(line) {
		name := path.Base(word)
		if language, _, ok := languageOf(name); ok {
			return x.programFile(language, c, c.Path, Texts(c.Args), func() string { return code.Text })
		}
		if getopt.IsShell(name) {
			x.isolated(func() {
				x.params = append([]Value{{Text: c.Path}}, c.Args...)
				x.scriptFile(code)
			})
			return true
		}
	}
	return false
}

func (x *evaluator) su(c *Call, args []string) {
	const options = "c|command|session-command= s|shell= g|group= G|supp-group= u|user= w|whitelist-environment="
	o := getopt.Leading(args, options)
	if c.Name == "runuser" && o.Has("u") {
		x.exec(c.operands(o), c.Trace)
	} else if o := getopt.Parse(args, options); o.Has("c") {
		x.script(Value{o.Value("c"), c.Trace})
	} else if c.Name == "sg" && len(args) > 1 {
		x.script(c.Args[1])
	} else {
		x.script(x.in.drain(x))
	}
}

// ssh follows a command to this very machine only.
func (x *evaluator) ssh(c *Call, args []string) {
	o := getopt.Leading(args, "B= b= c= D= E= e= F= I= i= J= L= l= m= O= o= p= Q= R= S= W= w=")
	host := ""
	mayBeForwarded := o.Has("J", "F") || (o.Has("p") && o.Value("p") != "22")
	if len(o.Operands) > 0 && !mayBeForwarded {
		host = o.Operands[0][strings.LastIndex(o.Operands[0], "@")+1:]
	}
	switch {
	case !text.HasWord("localhost 127.0.0.1 ::1", host):
		x.write(unknown())
	case len(o.Operands) == 1:
		x.script(x.in.drain(x))
	default:
		x.script(Value{strings.Join(o.Operands[1:], " "), c.Trace})
	}
}

func (x *evaluator) concurrently(c *Call, args []string) {
	const options = "n|names= p|prefix= c|prefix-colors= m|max-processes= s|success= l|prefix-length= t|timestamp-format= teardown="
	o := getopt.Parse(args, options)
	for _, command := range append(o.Operands, o.Values("teardown")...) {
		if manager, script, short := strings.Cut(command, ":"); short && text.HasWord("npm pnpm yarn bun", manager) {
			command = manager + " run " + script
		}
		x.script(Value{command, c.Trace})
	}
}

func (x *evaluator) screen(c *Call, args []string) {
	x.background = true
	if o := getopt.Leading(args, "S= c= e= h= p= t= T= s="); o.Has("m") {
		x.exec(c.operands(o), c.Trace)
	}
}

// TmuxOptions are the options that come before tmux's commands, for getopt.
const TmuxOptions = "L= S= f= c= T="

// TmuxCommands splits tmux's operands into its commands.
func TmuxCommands(operands []string) (commands [][]string) {
	var command []string
	for _, word := range operands {
		word, last := strings.CutSuffix(word, ";")
		if word != "" {
			command = append(command, word)
		}
		if last && len(command) > 0 {
			commands = append(commands, command)
			command = nil
		}
	}
	if len(command) > 0 {
		commands = append(commands, command)
	}
	return commands
}

func (x *evaluator) tmux(c *Call, args []string) {
	x.write(unknown())
	x.background = true
	for _, command := range TmuxCommands(getopt.Leading(args, TmuxOptions).Operands) {
		words := getopt.Leading(command[1:], "s= t= n= c= e= x= y= F= p= N=").Operands
		switch command[0] {
		case "new", "new-session", "new-window", "neww", "split-window", "splitw", "run-shell", "run", "respawn-pane":
			if len(words) == 1 {
				x.script(Value{words[0], c.Trace})
			} else {
				x.exec(values(words, c.Trace), c.Trace)
			}
		case "send-keys", "send":
			// The keys may be going to any program, so bad syntax means nothing.
			if n := len(words) - 1; n > 0 && (words[n] == "Enter" || words[n] == "C-m") {
				x.attempt(strings.Join(slices.DeleteFunc(slices.Clone(words[:n]), func(key string) bool { return key == "C-c" }), " "))
			}
		}
	}
}

func values(texts []string, trace Trace) []Value {
	result := make([]Value, len(texts))
	for i, s := range texts {
		result[i] = Value{s, trace}
	}
	return result
}

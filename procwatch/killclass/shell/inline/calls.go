package inline

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

func combine(a value, op string, b value) value {
	x, errX := strconv.Atoi(a.String())
	y, errY := strconv.Atoi(b.String())
	switch numbers := errX == nil && errY == nil; {
	case numbers && op == "+":
		return one(strconv.Itoa(x + y))
	case numbers && op == "-":
		return one(strconv.Itoa(x - y))
	case numbers && op == "*":
		return one(strconv.Itoa(x * y))
	case op == "+" && a.list && b.list:
		return value{items: slices.Concat(a.items, b.items), list: true}
	case op == "+" || op == ".":
		return one(a.String() + b.String())
	case op == "%" && !numbers:
		return fill(strings.ReplaceAll(a.String(), "%d", "%s"), "%s", b.strings())
	}
	return value{}
}

func fill(format, placeholder string, args []string) value {
	parts := strings.SplitN(format, placeholder, len(args)+1)
	for i := range len(parts) - 1 {
		parts[i] += args[i]
	}
	return one(strings.Join(parts, ""))
}

func join(v value, between string) value {
	if !v.list || len(between) >= 8 {
		return value{}
	}
	return one(strings.Join(v.items, between))
}

func negated(v value) value {
	items := slices.Clone(v.strings())
	for i := range items {
		items[i] = "-" + items[i]
	}
	return value{items: items}
}

func element(v, index value) value {
	i, err := strconv.Atoi(index.String())
	inRange := err == nil && i >= 0 && i < len(v.items)
	if v.list && inRange {
		return one(v.items[i])
	}
	return value{}
}

// arguments reads a call's arguments. Perl and Ruby need no parentheses.
func (s *scanner) arguments(bare bool) (args []value, called bool) {
	if s.peek().is("(") {
		return s.group(), true
	}
	startsValue := s.peek().kind != punctuation || s.peek().isAny("[ - :")
	if !bare || !s.language.isPerlLike() || !startsValue {
		return nil, false
	}
	for {
		if s.token(s.at + 1).is("=>") {
			args = append(args, one(s.peek().text))
			s.at++
		} else {
			args = append(args, s.expression())
		}
		if more := s.accept(", =>"); !more {
			return args, true
		}
	}
}

// member evaluates a name or a call, on a receiver unless that is "".
func (s *scanner) member(self value, receiver, name string) value {
	switch name {
	case "treeKill":
		s.kill(self, receiver, "kill")
		return value{}
	case "kill", "killpg", "posix_kill", "terminate", "send_signal", "suspend":
		s.kill(self, receiver, name)
		return value{}
	case "system", "popen", "Popen", "run", "call", "check_call", "check_output", "getoutput", "getstatusoutput",
		"exec", "execSync", "execFile", "execFileSync", "spawn", "spawnSync", "execvp", "execv", "execlp", "execl",
		"shell_exec", "passthru", "capture2", "capture3", "create_subprocess_shell", "create_subprocess_exec", "eval",
		"execa", "execaSync", "execaCommand", "execaCommandSync":
		if args, _ := s.arguments(true); len(args) > 0 {
			return s.run(receiver, name, args)
		}
		return value{}
	case "fkill", "killPort": // the functions of packages whose programs do the same
		if args, _ := s.arguments(false); len(args) > 0 {
			program := strings.Replace(name, "Port", "-port", 1)
			s.Run(append([]string{program}, args[0].strings()...), false)
		}
		return value{}
	case "forEach", "each", "map":
		for i := s.at; i < s.at+4; i++ {
			if t := s.token(i); t.kind == word && !t.isAny("do function async") {
				if t.isAny("Number to_i parseInt") {
					s.arguments(false)
					return self
				}
				s.vars[t.text] = self
				break
			}
		}
	case "environ", "env", "ENV", "$ENV":
		key := s.token(s.at + 1)
		if s.peek().is("[") || s.peek().is("{") {
			s.group()
			return one(s.Getenv(key.text))
		} else if s.peek().is(".") && !key.is("get") {
			s.at += 2
			return one(s.Getenv(key.text))
		}
	}
	args, _ := s.arguments(false)
	first := value{}
	if len(args) > 0 {
		first = args[0]
	}
	if self.output != "" && name != "pid" {
		self = one(self.output)
	}
	switch name {
	case "getppid", "ppid":
		return one(s.Getenv("PPID"))
	case "pid":
		if self.process {
			return value{items: self.items}
		} else if receiver == "process" || receiver == "Process" {
			return one(s.Getenv("$"))
		}
	case "getpid", "$$", "getpgrp":
		return one(s.Getenv("$"))
	case "getpgid":
		return one(strings.TrimSpace(s.Run([]string{"ps", "-o", "pgid=", "-p", first.String()}, false)))
	case "fork":
		return value{items: []string{s.ChildPID()}, process: true}
	case "Process":
		if receiver == "psutil" || (receiver == "" && first.items != nil) {
			return value{items: first.strings(), process: true}
		}
	case "argv":
		return value{items: append([]string{"-c"}, s.args...), list: true}
	case "ARGV", "@ARGV", "$ARGV":
		return value{items: s.args, list: true}
	case "getenv", "get":
		if name == "getenv" || receiver == "environ" {
			return one(s.Getenv(first.String()))
		}
	case "stdin", "STDIN":
		return one(s.ReadFile("-"))
	case "open", "readFileSync", "Path":
		if len(args) < 2 || !strings.ContainsAny(args[1].String(), "wa") {
			return one(s.ReadFile(first.String()))
		}
	case "read", "readline", "read_text", "decode", "toString", "stdout", "to_s":
		if receiver == "File" {
			return one(s.ReadFile(first.String()))
		}
		return self
	case "strip", "rstrip", "trim", "chomp", "to_i":
		if self.list {
			return self
		}
		return one(strings.TrimSpace(self.String()))
	case "int", "str", "Number", "parseInt", "String", "Integer", "list":
		return first
	case "split", "splitlines":
		if receiver == "shlex" {
			return first
		}
		separator := strings.TrimSpace(first.String())
		if len(args) == 0 || separator == "" {
			s.Spend(len(self.String()))
			return value{items: strings.Fields(self.String()), list: true}
		}
	case "join":
		if s.language == Python {
			return join(first, self.String())
		}
		return join(self, first.String())
	case "format":
		return fill(self.String(), "{}", s.flatten(args).items)
	}
	return value{}
}

func (s *scanner) run(receiver, name string, args []value) value {
	if name == "eval" || (name == "exec" && s.language == Python) {
		if *s.depth < maxDepth {
			s.nested(args[0].String())
		}
		return value{}
	}
	if (receiver == "asyncio" && name == "run") || args[0].items == nil {
		return value{items: []string{s.ChildPID()}, process: true}
	}
	argv := args[0].strings()
	shell := !args[0].list
	takesWords := s.language.isPerlLike() || name == "create_subprocess_exec"
	hasArguments := len(args) > 1 && (args[1].list || takesWords)
	switch {
	case strings.HasPrefix(name, "execv") || strings.HasPrefix(name, "execl"):
		argv = s.flatten(args[1:]).items
		shell = false
	case hasArguments && name != "popen":
		argv = s.flatten(slices.DeleteFunc(args, func(v value) bool { return v.items == nil && s.language == JavaScript })).items
		shell = false
	case len(argv) == 1:
		shell = true
	}
	out := s.Run(argv, shell)
	if text.HasWord("Popen popen spawn exec execFile", name) {
		return value{items: []string{s.ChildPID()}, process: true, output: out}
	}
	return one(out)
}

func (s *scanner) kill(self value, receiver, name string) {
	direct := text.Digits(s.token(s.at+1).text) && !s.language.isPerlLike()
	args, called := s.arguments(name == "kill")
	if !called {
		return
	}
	signal := "TERM"
	pids := value{}
	onOtherObject := s.language == JavaScript && receiver != "" && !text.HasWord("process node:process Deno", receiver)
	isMethod := onOtherObject || !text.HasWord("kill killpg posix_kill", name)
	switch {
	case self.process:
		pids = self
		if len(args) > 0 {
			signal = args[0].String()
		}
	case isMethod || len(args) == 0:
		// A method of some object: a child, unless the program lists processes.
		if !s.searches {
			return
		}
	case name == "kill" && s.language.isPerlLike():
		signal = args[0].String()
		pids = s.flatten(args[1:])
		if group, ok := strings.CutPrefix(signal, "-"); ok {
			signal = group
			pids = negated(pids)
		}
	default:
		pids = args[0]
		if name == "killpg" {
			pids = negated(pids)
		}
		if len(args) > 1 {
			signal = args[1].String()
		}
	}
	if s.searches && !text.Known(pids.String()) {
		if command := s.searchCommand(); command != "" {
			pids = value{items: strings.Fields(s.Run([]string{command}, true)), list: true}
		}
	}
	var hints []string
	if !text.Known(pids.String()) {
		hints = s.hints
	}
	s.Kill(signal, pids.strings(), hints, direct)
}

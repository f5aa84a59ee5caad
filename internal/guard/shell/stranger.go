package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/guard/shell/text"
	"github.com/agentrun/agentrun/internal/proc/getopt"
)

// conjecture says why a command is being evaluated although it may never run.
type conjecture int

const (
	certain conjecture = iota
	// amongArguments: its words are the last arguments of a program that is not known.
	amongArguments
	// insideArgument: it is the text of one such argument, which could also be a sentence.
	insideArgument
)

// takesData reports whether a program is known not to run its arguments on this machine:
// it reads, records or sends them, or runs them somewhere else.
func takesData(name string) bool {
	const (
		readers   = "man info help tldr whatis apropos whereis hash complete ls stat file less more bat diff cmp ln cp mv tar ag ack fd fdfind jq yq strings ldd readlink"
		recorders = "git hg svn jj gh glab tea logger notify-send say mail curl wget http sqlite3 psql mysql redis-cli history agentrun"
		elsewhere = "docker podman nerdctl docker-compose kubectl oc lxc incus vagrant multipass adb gcloud aws az fly flyctl heroku ansible"
	)
	return strings.Contains(name, "grep") || registry.Named(name) != nil || hasWord(readers+" "+recorders+" "+elsewhere, name)
}

// introducesData reports whether the argument after this word is text for people, or something to look for.
func introducesData(word string) bool {
	const options = "m k message msg title subject body description summary comment note reason text prompt query search grep pattern regex regexp match filter label"
	return strings.HasPrefix(word, "-") && hasWord(options, strings.TrimLeft(word, "-"))
}

// leadsOn reports whether a program is one that the host looks for, or one that may run such a program.
func (x *evaluator) leadsOn(program string) bool {
	name := path.Base(program)
	_, wraps := wrapOf(name)
	_, _, interprets := languageOf(name)
	return x.Sought(name) || wraps || interprets || getopt.IsShell(name) || path.Ext(name) == ".sh" ||
		hasWord("make gmake just xargs parallel su runuser eval concurrently npm-run-all run-s run-p", name)
}

// stranger applies one rule to a program that is not known: it may run any of its arguments.
// So the arguments from a program's name onwards are evaluated as a command, and so is
// a single argument that reads as one.
func (x *evaluator) stranger(c *Call, args []string) {
	if x.Sought == nil || len(args) == 0 {
		return
	}
	// These need a word that says that a command follows. So does a sentence, whose first word is no program.
	needsCue := takesData(c.Name) || x.conjecture == insideArgument
	for i, arg := range args {
		before := ""
		if i > 0 {
			before = args[i-1]
		}
		if option, value, attached := strings.Cut(arg, "="); attached && strings.HasPrefix(option, "-") {
			before, arg = option, value
		}
		cued := before == "--exec" || before == "-x" || before == "foreach" || before == "--" && !takesData(c.Name)
		if hasWord("install uninstall add remove search help", before) && !slices.Contains(args[i:], "--") {
			return // what follows are the names of packages or topics
		}
		namesModule := before == "-m" && strings.HasPrefix(c.Name, "python")
		if needsCue && !cued || introducesData(before) && !namesModule {
			continue
		}
		x.spend(len(arg))
		switch {
		case strings.ContainsAny(arg, " \t\n;"):
			if x.readsAsCommand(arg) {
				x.suppose(insideArgument, arg, func() { x.attemptValue(Value{arg, c.Args[i].Trace}) })
			}
		case x.leadsOn(arg):
			argv, trace := x.withInput(append([]Value{{arg, c.Args[i].Trace}}, c.Args[i+1:]...), c.Trace)
			// A name with nothing after it is most often a topic or a file, as in `vim stop.sh`.
			if len(argv) > 1 || cued || trace.Has(Lookup) || hasWord("-c exec run", before) {
				x.suppose(amongArguments, arg, func() { x.exec(argv, trace) })
			}
			if x.Sought(path.Base(arg)) || cued {
				return
			}
		}
	}
}

// withInput adds what a lookup pipes into a stranger to a command's words, since it may work as xargs does.
func (x *evaluator) withInput(argv []Value, trace Trace) ([]Value, Trace) {
	in := x.in.Value
	if !in.Trace.Has(Lookup) {
		return argv, trace
	}
	x.spend(len(in.Text))
	argv = slices.DeleteFunc(argv, func(v Value) bool { return strings.HasPrefix(v.Text, "{") })
	return append(argv, values(strings.Fields(in.Text), in.Trace)...), trace.With(in.Trace)
}

// readsAsCommand reports whether text has, where a command would begin, a program that leads on.
func (x *evaluator) readsAsCommand(s string) bool {
	for piece := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune(";&|\n", r) }) {
		words := strings.Fields(piece)
		for len(words) > 0 && (syntax.IsKeyword(words[0]) || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
		if len(words) > 0 && (x.leadsOn(strings.TrimLeft(words[0], "(")) || slices.Contains(words, "--") || slices.Contains(words, "--exec")) {
			return true
		}
	}
	return false
}

// suppose evaluates a command that may not be one. It has the fuel of a project's files, so it never passes a limit.
func (x *evaluator) suppose(why conjecture, source string, body func()) {
	inFile := x.inFile
	x.follow(func() {
		x.noteSource(source)
		x.conjecture, x.inFile, x.out = max(x.conjecture, why), inFile, nil
		x.in = &stream{Value: Value{Text: text.Unknown}}
		body()
	})
}

// attemptValue evaluates text if it is valid shell.
func (x *evaluator) attemptValue(code Value) {
	if _, valid := x.parse(code.Text); valid {
		x.script(code)
	}
}

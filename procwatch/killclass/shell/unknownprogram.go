package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// certainty says why a command is being evaluated although it may never run.
type certainty int

const (
	certain certainty = iota
	// amongArguments: its words are the last arguments of a program that is not known.
	amongArguments
	// insideArgument: it is the text of one such argument, which could also be a sentence.
	insideArgument
)

// takesData reports whether a program is known not to run its arguments on this machine:
// it reads, records or sends them, or runs them somewhere else.
func takesData(name string) bool {
	const (
		readers   = "man info help tldr whatis apropos whereis hash complete ls stat file less more bat diff cmp ln cp mv tar ag ack fd fdfind jq yq strings ldd readlink sd"
		recorders = "git hg svn jj gh glab tea logger notify-send say cowsay figlet mail curl wget http sqlite3 psql mysql redis-cli history agentrun"
		elsewhere = "docker podman nerdctl docker-compose kubectl oc lxc incus vagrant multipass adb gcloud aws az fly flyctl heroku ansible"
	)
	return strings.Contains(name, "grep") || registry.Named(name) != nil || text.HasWord(readers+" "+recorders+" "+elsewhere, name)
}

// introducesData reports whether the argument after this word is text for people, or something to look for.
func introducesData(word string) bool {
	const options = "m k t g message msg title subject body description summary comment note reason text prompt query search grep pattern regex regexp match filter label " +
		"testNamePattern test-name-pattern"
	return strings.HasPrefix(word, "-") && text.HasWord(options, strings.TrimLeft(word, "-"))
}

// isWorthFollowing reports whether a program is one that the host looks for, or one that may run such a program.
func (x *evaluator) isWorthFollowing(program string) bool {
	name := path.Base(program)
	_, wraps := wrapOf(name)
	_, _, interprets := languageOf(name)
	isShell := getopt.IsShell(name) || path.Ext(name) == ".sh"
	isRunner := wraps || interprets || text.HasWord("make gmake just xargs parallel su runuser eval concurrently npm-run-all run-s run-p", name)
	return x.Sought(name) || isShell || isRunner
}

// unknownProgram applies one rule to a program that is not known: it may run any of its arguments.
// So the arguments from a program's name onwards are evaluated as a command, and so is
// a single argument that reads as one.
func (x *evaluator) unknownProgram(c *Call, args []string) {
	// These need a word that says that a command follows. So does a sentence, whose first word is no program.
	x.searchArguments(c, args, takesData(c.Name) || x.certainty == insideArgument)
}

// searchArguments evaluates the commands among a program's arguments. With needsCue, one counts only after a word such as --exec.
func (x *evaluator) searchArguments(c *Call, args []string, needsCue bool) {
	if x.Sought == nil {
		return
	}
	listsPackages := false
	for i, arg := range args {
		before := ""
		if i > 0 {
			before = args[i-1]
		}
		if option, value, attached := strings.Cut(arg, "="); attached && strings.HasPrefix(option, "-") {
			before = option
			arg = value
		}
		if text.HasWord("search help", before) && !slices.Contains(args[i:], "--") {
			return // what follows are topics
		}
		listsPackages = before != "--" && (listsPackages || text.HasWord("install uninstall add remove", before))
		cued := isCue(c.Name, args[:i], before)
		isText := strings.ContainsAny(arg, " \t\n;")
		// A letter may be a flag that takes no value, so it introduces only quoted text.
		isData := introducesData(before) && (isText || len(before) > len("-m"))
		if (needsCue && !cued) || isData {
			continue
		}
		x.spend(len(arg))
		switch {
		case isText:
			x.supposeText(Value{arg, c.Args[i].Trace})
		case listsPackages && !text.HasWord("kill pkill", arg): // no package has one of those names
		case x.isWorthFollowing(arg) || path.Ext(arg) == ".py":
			argv, trace := x.withInput(append([]Value{{arg, c.Args[i].Trace}}, c.Args[i+1:]...), c.Trace)
			// A script is most often a file to work on, as in `shellcheck stop.sh start.sh`, and a name with nothing after it a topic.
			isScript := text.HasWord(".sh .py", path.Ext(arg))
			hasArguments := len(argv) > 1 && !isScript
			isIntroduced := cued || text.HasWord("-c exec run", before)
			if hasArguments || isIntroduced || trace.Has(Lookup) {
				x.suppose(amongArguments, arg, func() { x.exec(argv, trace) })
			}
			if x.Sought(path.Base(arg)) || cued {
				return
			}
		}
	}
}

// isCue reports whether word says that a command follows. earlier are the program's arguments up to that command.
func isCue(program string, earlier []string, word string) bool {
	switch word {
	case "--exec", "--exec-batch", "-x", "-X", "foreach":
		return true
	case "--", "exec":
		return !takesData(program)
	case "run":
		return slices.Contains(earlier[:min(len(earlier), 4)], "bisect")
	}
	return false
}

// supposeText evaluates an argument that reads as a command, as it stands or without what introduces it.
func (x *evaluator) supposeText(arg Value) {
	for _, reading := range readingsOf(arg.Text) {
		if x.readsAsCommand(reading) {
			x.suppose(insideArgument, reading, func() { x.attemptValue(Value{reading, arg.Trace}) })
		}
	}
}

// readingsOf returns an argument, and the command that it would hold as a setting
// (`on_exit=pkill x`), as an option with its value (`-cpkill x`) or as a shell escape (`!pkill x`).
func readingsOf(arg string) []string {
	readings := []string{arg}
	if name, value, isSetting := strings.Cut(arg, "="); isSetting && !strings.ContainsAny(name, " \t\n") {
		readings = append(readings, value)
	}
	if len(arg) > len("-c") && arg[0] == '-' && !introducesData(arg[:2]) {
		readings = append(readings, arg[2:])
	}
	for _, escape := range []string{"!", ":!", "shell ", "spawn "} {
		if command, escapes := strings.CutPrefix(arg, escape); escapes {
			readings = append(readings, command)
		}
	}
	return readings
}

// withInput adds what a lookup pipes into an unknown program to a command's words, since it may work as xargs does.
func (x *evaluator) withInput(argv []Value, trace Trace) ([]Value, Trace) {
	in := x.in.Value
	if !in.Trace.Has(Lookup) {
		return argv, trace
	}
	x.spend(len(in.Text))
	argv = slices.DeleteFunc(argv, func(v Value) bool { return strings.HasPrefix(v.Text, "{") })
	return append(argv, values(strings.Fields(in.Text), in.Trace)...), trace.With(in.Trace)
}

// readsAsCommand reports whether text has, where a command would begin, a program that is worth following.
func (x *evaluator) readsAsCommand(s string) bool {
	for piece := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune(";&|(`\n", r) }) {
		words := strings.Fields(piece)
		for len(words) > 0 && (syntax.IsKeyword(words[0]) || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
		hasCue := slices.ContainsFunc(words, func(word string) bool { return text.HasWord("-- --exec exec", word) })
		if hasCue || (len(words) > 0 && x.isWorthFollowing(strings.Trim(words[0], `"'`))) {
			return true
		}
	}
	return false
}

// suppose evaluates a command that may not be one. It has the fuel of a project's files, so it never passes a limit.
func (x *evaluator) suppose(why certainty, source string, body func()) {
	inFile := x.inFile
	x.follow(func() {
		x.noteSource(source)
		x.certainty = max(x.certainty, why)
		x.inFile = inFile
		x.out = nil
		x.in = &stream{Value: unknown()}
		body()
	})
}

// attemptValue evaluates text if it is valid shell.
func (x *evaluator) attemptValue(code Value) {
	if _, valid := x.parse(code.Text); valid {
		x.script(code)
	}
}

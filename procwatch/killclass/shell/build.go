package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/recipe"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// builder evaluates make and just.
func (x *evaluator) builder(c *Call, args []string) (outcome, bool) {
	var run func([]string)
	switch c.Name {
	case "make", "gmake":
		run = x.make
	case "just":
		run = x.just
	default:
		return outcome{}, false
	}
	x.writeUnknown(c.Trace)
	x.follow(func() {
		x.out = nil
		x.task(c.Name+" "+strings.Join(args, " "), func() { run(args) })
	})
	return outcome{}, true
}

func (x *evaluator) make(args []string) {
	o := getopt.Parse(args, "C|directory= f|file|makefile= I|include-dir= o|old-file|assume-old= W|what-if|new-file|assume-new= E|eval= "+
		"j|jobs? l|load-average? O|output-sync? n|just-print|dry-run|recon|q|question|t|touch h|help|v|version")
	if o.Has("h") {
		return
	}
	for _, dir := range o.Values("C") {
		x.chdir(dir)
	}
	run := recipe.Make{Sources: o.Values("E"), Words: o.Operands, DryRun: o.Has("n")}
	if o.Has("j", "l") {
		run.Words = slices.DeleteFunc(slices.Clone(run.Words), text.Digits) // as in -j 4
	}
	for _, name := range o.Values("f") {
		source, _ := x.projectFile(name)
		run.Sources = append(run.Sources, source)
	}
	if !o.Has("f") {
		source, found := x.firstFile("GNUmakefile", "makefile", "Makefile")
		if !found {
			return
		}
		run.Sources = append(run.Sources, source)
	}
	run.Follow(&recipeHost{x: x})
}

func (x *evaluator) just(args []string) {
	var overrides []string
	for at := slices.Index(args, "--set"); at >= 0 && at+2 < len(args); at = slices.Index(args, "--set") {
		x.spend(len(args))
		overrides = append(overrides, args[at+1]+"="+args[at+2])
		args = slices.Concat(args[:at], args[at+3:])
	}
	o := getopt.Leading(args, "f|justfile= d|working-directory= shell= shell-arg= color= E|dotenv-path= dotenv-filename= c|command "+
		"n|dry-run|l|list|s|show|summary|dump|evaluate|variables|groups|fmt|init|e|edit|choose|completions|h|help|V|version")
	if o.Has("n") {
		return
	}
	if o.Has("c") {
		x.exec(values(o.Operands, nil), nil)
		return
	}
	words := slices.Clone(o.Operands)
	if len(words) > 0 && strings.Contains(words[0], "/") && !strings.Contains(words[0], "=") { // as in `just web/stop`
		dir, name := path.Split(words[0])
		x.chdir(dir)
		words[0] = name
		words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	}
	var source string
	if o.Has("f") {
		source, _ = x.projectFile(o.Value("f"))
		x.chdir(path.Dir(o.Value("f")))
	} else {
		source, _ = x.enterNearest("justfile", "Justfile", ".justfile", "JUSTFILE")
	}
	if o.Has("d") {
		x.chdir(o.Value("d"))
	}
	recipe.Just{Source: source, Words: append(overrides, words...), Alone: o.Has("no-deps")}.Follow(&recipeHost{x: x})
}

// recipeHost turns what a build does into shell commands.
type recipeHost struct {
	x *evaluator
	// trace has the origins of what went into the next command.
	trace Trace
}

func (h *recipeHost) Run(script string) {
	h.x.inNewShell(Value{script, h.trace})
	h.trace = nil
}

func (h *recipeHost) RunProgram(source string) {
	h.x.program(Value{source, h.trace}, &Call{Path: "recipe", Trace: h.trace})
	h.trace = nil
}

func (h *recipeHost) Output(script string) string {
	out, _ := h.x.capture(func() outcome { return h.x.script(Value{Text: script}) })
	h.trace = h.trace.With(out.Trace)
	return out.Text
}

func (h *recipeHost) ReadFile(name string) (string, bool) { return h.x.projectFile(name) }

func (h *recipeHost) Within(dir string, body func()) {
	h.x.isolated(func() {
		h.x.chdir(dir)
		body()
	})
}

func (h *recipeHost) Getenv(name string) string {
	if text.Digits(name) { // not the shell's parameters
		return ""
	}
	return h.x.lookup(name).String()
}

func (h *recipeHost) Setenv(name, value string) { h.x.set(name, scalar(Value{value, h.trace})) }

func (h *recipeHost) Spend(bytes int) { h.x.spend(bytes) }

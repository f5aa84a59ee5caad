package recipe

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// Just is one run of just.
type Just struct {
	// Source is the contents of its justfile.
	Source string
	// Words are its assignments of the form NAME=value, and then its recipes with their arguments.
	Words []string
	// Alone leaves out the recipes' dependencies.
	Alone bool
}

// justRecipe is a recipe, with the tokens of its head.
type justRecipe struct {
	parameters, dependencies []string
	body                     []string
}

// justfile is what has been read of a run's justfile.
type justfile struct {
	Host
	// variables holds the tokens of each one's expression, and overrides the values of the command line.
	variables map[string][]string
	overrides map[string]string
	exported  []string
	exportAll bool
	aliases   map[string]string
	// recipes can hold several of one name, each for another system.
	recipes map[string][]*justRecipe
	first   string
	// modules holds the files in which each submodule may be.
	modules map[string][]string
	alone   bool
	ran     map[string]bool
	depth   int
}

// Follow tells host of the commands that the run would give to a shell.
func (run Just) Follow(host Host) { run.follow(host, 0) }

func (run Just) follow(host Host, depth int) {
	j := &justfile{
		Host: host, variables: map[string][]string{}, overrides: map[string]string{}, aliases: map[string]string{},
		recipes: map[string][]*justRecipe{}, ran: map[string]bool{}, modules: map[string][]string{}, alone: run.Alone, depth: depth,
	}
	words := run.Words
	for ; len(words) > 0 && strings.Contains(words[0], "="); words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		j.overrides[name] = value
	}
	j.read(run.Source, true)
	if len(words) == 0 {
		words = []string{j.first}
	}
	for len(words) > 0 {
		taken := j.run(words[0], words[1:])
		words = words[1+taken:]
	}
}

// read takes in a file. The default recipe is never one of an imported file.
func (j *justfile) read(source string, isMain bool) {
	j.Spend(2 * len(source))
	var recipe *justRecipe
	isDefault := false
	for _, line := range logicalLines(source) {
		if line == "" || line[0] == ' ' || line[0] == '\t' {
			if recipe != nil {
				recipe.body = append(recipe.body, line)
			}
			continue
		}
		tokens := justTokens(strings.TrimPrefix(line, "@"))
		colon := slices.Index(tokens, ":")
		switch {
		case len(tokens) == 0:
		case tokens[0] == "[":
			isDefault = isDefault || slices.Contains(tokens, "default")
		case colon > 0:
			recipe = &justRecipe{parameters: tokens[1:colon], dependencies: tokens[colon+1:]}
			j.recipes[tokens[0]] = append(j.recipes[tokens[0]], recipe)
			if (isMain && j.first == "") || isDefault {
				j.first = tokens[0]
			}
			isDefault = false
		default:
			recipe = nil
			j.readStatement(tokens)
		}
	}
}

func (j *justfile) readStatement(tokens []string) {
	assigns := slices.Index(tokens, ":=")
	last := tokens[len(tokens)-1]
	switch {
	case assigns == 1:
		j.variables[tokens[0]] = tokens[2:]
	case assigns == 2 && tokens[0] == "export":
		j.variables[tokens[1]] = tokens[3:]
		j.exported = append(j.exported, tokens[1])
	case assigns == 2 && tokens[0] == "alias":
		j.aliases[tokens[1]] = last
	case tokens[0] == "set" && slices.Contains(tokens, "export"):
		j.exportAll = last != "false"
	case tokens[0] == "mod" && len(tokens) > 1:
		j.readModule(slices.DeleteFunc(tokens[1:], func(token string) bool { return token == "?" }))
	case tokens[0] == "import" && j.depth < maxDepth/8:
		if source, ok := j.ReadFile(unquote(last)); ok {
			j.depth++
			j.read(source, false)
			j.depth--
		}
	}
}

// readModule takes in the words after "mod": a name, and perhaps a path.
func (j *justfile) readModule(words []string) {
	if len(words) == 0 {
		return
	}
	place := unquote(words[len(words)-1])
	j.modules[words[0]] = []string{place + ".just", place + "/mod.just", place + "/justfile", place}
}

// runInModule follows words in the first of a submodule's files that is known.
func (j *justfile) runInModule(files, words []string) {
	for _, file := range files {
		if source, ok := j.ReadFile(file); ok {
			j.Within(path.Dir(file), func() { Just{Source: source, Words: words, Alone: j.alone}.follow(j.Host, j.depth) })
			return
		}
	}
}

// run follows a recipe, and returns how many of args it takes.
func (j *justfile) run(name string, args []string) (taken int) {
	if target, ok := j.aliases[name]; ok {
		name = target
	}
	j.depth++
	defer func() { j.depth-- }()
	if j.depth > maxDepth {
		return 0
	}
	module, inner, _ := strings.Cut(name, "::")
	if files, ok := j.modules[module]; ok {
		j.runInModule(files, append(strings.Fields(inner), args...))
		return len(args)
	}
	scopes := make([]map[string]string, len(j.recipes[name]))
	for i, recipe := range j.recipes[name] {
		scopes[i], taken = j.bind(recipe.parameters, args)
	}
	key := strings.Join(append([]string{name}, args[:taken]...), "\x00")
	j.Spend(len(key))
	if j.ran[key] {
		return taken
	}
	j.ran[key] = true
	for i, recipe := range j.recipes[name] {
		if !j.alone {
			j.runDependencies(recipe.dependencies, scopes[i])
		}
		j.runBody(recipe.body, scopes[i])
	}
	return taken
}

// bind gives each parameter its argument or its default.
func (j *justfile) bind(tokens, args []string) (scope map[string]string, taken int) {
	scope = map[string]string{}
	variadic := false
	for len(tokens) > 0 {
		j.Spend(0)
		name := tokens[0]
		tokens = tokens[1:]
		if !isNameRune(rune(name[0])) {
			variadic = variadic || name == "+" || name == "*"
			continue
		}
		scope[name] = ""
		if len(tokens) > 1 && tokens[0] == "=" {
			scope[name], tokens = j.term(tokens[1:], scope)
		}
		switch {
		case taken == len(args):
		case variadic:
			scope[name] = strings.Join(args[taken:], " ")
			taken = len(args)
		default:
			scope[name] = args[taken]
			taken++
		}
	}
	return scope, taken
}

// runDependencies follows a list such as `build (stop "web") && report`.
func (j *justfile) runDependencies(tokens []string, scope map[string]string) {
	for len(tokens) > 0 {
		if tokens[0] != "(" || len(tokens) == 1 {
			j.run(tokens[0], nil)
			tokens = tokens[1:]
			continue
		}
		name := tokens[1]
		var args []string
		for tokens = tokens[2:]; len(tokens) > 0 && tokens[0] != ")"; {
			var arg string
			arg, tokens = j.expression(tokens, scope)
			args = append(args, arg)
		}
		j.run(name, args)
	}
}

func (j *justfile) runBody(body []string, scope map[string]string) {
	source := strings.Join(body, "\n")
	exported := slices.Concat(j.exported, slices.Sorted(maps.Keys(scope)))
	if j.exportAll {
		exported = append(exported, slices.Sorted(maps.Keys(j.variables))...)
	}
	for _, name := range exported {
		j.Spend(len(source) / 8)
		if strings.Contains(source, "$"+name) || strings.Contains(source, "${"+name) {
			j.Setenv(name, j.variable(name, scope))
		}
	}
	if program := strings.TrimLeft(source, " \t\n"); strings.HasPrefix(program, "#!") {
		indent := strings.TrimLeft(source[:len(source)-len(program)], "\n")
		j.RunProgram(j.interpolate(strings.ReplaceAll(program, "\n"+indent, "\n"), scope) + "\n")
		return
	}
	for _, line := range body {
		if script := strings.TrimLeft(line, "@- \t"); script != "" {
			j.Run(j.interpolate(script, scope))
		}
	}
}

// interpolate fills in each {{ expression }}.
func (j *justfile) interpolate(s string, scope map[string]string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(s, "{{")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if after, escaped := strings.CutPrefix(rest, "{{"); escaped {
			out.WriteString("{{")
			s = after
			continue
		}
		var inside string
		inside, s, _ = strings.Cut(rest, "}}")
		out.WriteString(j.whole(justTokens(inside), scope))
	}
}

func (j *justfile) variable(name string, scope map[string]string) string {
	if value, ok := scope[name]; ok {
		return value
	}
	if value, ok := j.overrides[name]; ok {
		return value
	}
	if tokens, ok := j.variables[name]; ok {
		return j.whole(tokens, nil)
	}
	return text.Unknown
}

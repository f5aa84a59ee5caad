package shell

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// manifest is a package.json. A field of another type than the usual one is left empty.
type manifest struct {
	Name       string
	Scripts    map[string]string
	Config     map[string]any
	Workspaces json.RawMessage
}

func parseManifest(source string) (m manifest) {
	_ = json.Unmarshal([]byte(source), &m)
	return m
}

// scriptRun is what a package manager's command line asks for.
type scriptRun struct {
	// name is a script's.
	name string
	args []string
	// events are the scripts that one of the manager's own commands runs, if they are defined.
	events []string
	// alone leaves out the pre and post scripts.
	alone bool
	// orProgram runs a package's program of that name if there is no such script.
	orProgram bool
	dir       string
	// workspaces selects the packages to run it in; "*" is all.
	workspaces []string
}

// managerOptions returns a package manager's options that take a value, and those that bear on scripts.
func managerOptions(manager string) string {
	const common = "C|dir|cwd|prefix= F|filter= loglevel= registry= reporter= script-shell= userconfig= cache= workspace-concurrency= " +
		"r|recursive|workspaces|ws ignore-scripts h|help|v|version|dry-run g|global "
	if manager == "npm" {
		return common + "w|workspace="
	}
	return common
}

// Each manager's own commands, which no script of the same name replaces.
const (
	installVerbs = "install i ci clean-install"
	managerVerbs = "add remove rm uninstall update up upgrade link unlink list ls outdated why audit init create config cache info view"
)

// eventsOf returns the scripts that a command of a package manager's own runs, each with its pre and post scripts.
func eventsOf(verb string) []string {
	switch {
	case text.HasWord(installVerbs, verb):
		return []string{"install", "prepublish", "prepare"}
	case verb == "pack":
		return []string{"pack", "prepare"}
	case verb == "publish":
		return []string{"prepublishOnly", "pack", "prepare", "publish"}
	case verb == "version":
		return []string{"version"}
	}
	return nil
}

// isOwnCommand reports whether a manager takes a word for a command of its own, and not for a script's name.
func isOwnCommand(manager, word string) bool {
	if manager == "npm" {
		return !text.HasWord("start stop restart test", word)
	}
	return text.HasWord(managerVerbs, word) || (manager == "bun" && text.HasWord("test build", word))
}

// parseScriptRun reads the arguments of npm, pnpm, yarn or bun. ok is false if they run no script.
func parseScriptRun(manager string, args []string) (run scriptRun, ok bool) {
	spec := managerOptions(manager)
	o := getopt.Leading(args, spec)
	next := func() { o.Skip(1, spec) }
	startsWith := func(words string) bool { return len(o.Operands) > 0 && text.HasWord(words, o.Operands[0]) }
	switch {
	case manager == "npm": // it takes its options anywhere
		o = getopt.Parse(respell(args, "-ws", "--workspaces"), spec)
		next = func() { o.Operands = o.Operands[1:] }
	case manager == "yarn" && startsWith("workspace") && len(o.Operands) > 1:
		run.workspaces = []string{o.Operands[1]}
		o.Operands = o.Operands[1:]
		next()
	case manager == "yarn" && startsWith("workspaces"):
		run.workspaces = []string{"*"}
		next()
		if startsWith("foreach") {
			next()
		}
	}
	switch {
	case startsWith("run run-script rum urn"):
		next()
		run.orProgram = manager == "yarn" || manager == "bun"
	case startsWith(installVerbs):
		next()
		if len(o.Operands) == 0 {
			run.events = eventsOf("install")
		}
		o.Operands = nil
	case startsWith("pack publish"), startsWith("version") && len(o.Operands) > 1:
		run.events = eventsOf(o.Operands[0])
		o.Operands = nil
	case len(o.Operands) == 0:
		if manager == "yarn" {
			run.events = eventsOf("install")
		}
	case startsWith("t tst"):
		o.Operands = append([]string{"test"}, o.Operands[1:]...)
	case isOwnCommand(manager, o.Operands[0]):
		return run, false
	default:
		run.orProgram = manager != "npm"
	}
	run.alone = o.Has("ignore-scripts")
	run.dir = o.Value("C")
	run.workspaces = slices.Concat(run.workspaces, o.Values("F"))
	if manager == "npm" {
		run.workspaces = append(run.workspaces, o.Values("w")...)
	}
	if o.Has("r") && len(run.workspaces) == 0 {
		run.workspaces = []string{"*"}
	}
	if len(o.Operands) > 0 {
		run.name = o.Operands[0]
		run.args = slices.DeleteFunc(slices.Clone(o.Operands[1:]), func(arg string) bool { return arg == "--" })
	}
	return run, !o.Has("h", "g") && (run.name != "" || run.events != nil)
}

func respell(args []string, from, to string) []string {
	args = slices.Clone(args)
	if at := slices.Index(args, from); at >= 0 {
		args[at] = to
	}
	return args
}

// packageManager evaluates the programs that run a package's scripts.
func (x *evaluator) packageManager(c *Call, args []string) (outcome, bool) {
	program, _, _ := strings.Cut(c.Name, "@") // as in npx pnpm@9
	switch program {
	case "npm", "pnpm", "yarn", "yarnpkg", "bun":
		manager := strings.TrimSuffix(program, "pkg")
		run, ok := parseScriptRun(manager, args)
		if manager == "bun" && (!ok || text.HasWord("-e --eval -p --print", args[0])) {
			return outcome{}, false // it is an interpreter too
		}
		if !ok {
			break
		}
		found := x.runScripts(run, c.Trace)
		if !found && run.orProgram {
			return x.packageProgram(c, run)
		}
	case "npm-run-all", "run-s", "run-p":
		for _, task := range getopt.Parse(args, "max-parallel= npm-path=").Operands {
			name, _, _ := strings.Cut(task, " ")
			x.runScripts(scriptRun{name: name}, c.Trace)
		}
	case "turbo", "lerna":
		o := getopt.Parse(args, "F|filter|scope= concurrency=")
		workspaces := o.Values("F")
		if len(workspaces) == 0 {
			workspaces = []string{"*"}
		}
		for _, name := range o.Operands {
			found := x.runScripts(scriptRun{name: name, workspaces: workspaces}, c.Trace)
			if !found && !o.Has("F") { // a repository of one package
				x.runScripts(scriptRun{name: name}, c.Trace)
			}
		}
		return outcome{}, false // they run other commands too
	default:
		return outcome{}, false
	}
	x.writeUnknown(c.Trace)
	return outcome{}, true
}

// packageProgram evaluates `yarn NAME` and its like, where NAME is no script's.
func (x *evaluator) packageProgram(c *Call, run scriptRun) (outcome, bool) {
	argv := append([]string{run.name}, run.args...)
	switch {
	case c.Name == "bun" && path.Ext(run.name) != "":
		argv = append([]string{"node"}, argv...)
	case run.name == "kill": // no package brings that program, so it is a script that could not be read
		return outcome{}, true
	}
	return x.exec(values(argv, c.Trace), c.Trace), true
}

// runScripts follows a run, and reports whether any package has its script.
func (x *evaluator) runScripts(run scriptRun, trace Trace) (found bool) {
	x.follow(func() {
		if run.dir != "" {
			x.chdir(run.dir)
		}
		source, ok := x.enterNearest("package.json")
		if !ok {
			return
		}
		if len(run.workspaces) == 0 {
			found = x.runInPackage(parseManifest(source), run, trace)
			return
		}
		root := x.dir()
		for _, dir := range x.workspaceFolders(parseManifest(source)) {
			x.chdir(path.Join(root, dir))
			source, _ := x.projectFile("package.json")
			member := parseManifest(source)
			if slices.ContainsFunc(run.workspaces, func(selector string) bool { return selectsWorkspace(selector, dir, member.Name) }) {
				hasScript := x.runInPackage(member, run, trace)
				found = found || hasScript
			}
		}
	})
	return found
}

// runInPackage follows a run in the package whose folder is the present one.
func (x *evaluator) runInPackage(m manifest, run scriptRun, trace Trace) (found bool) {
	names := []string{run.name}
	switch _, defined := m.Scripts[run.name]; {
	case run.events != nil && run.alone:
		return true
	case run.events != nil:
		names = run.events
	case defined:
		found = true
	case run.name == "restart":
		names = []string{"restart", "stop", "start"}
	case strings.Contains(run.name, "*") || strings.HasPrefix(run.name, "/"):
		names = scriptsMatching(m, run.name)
	default:
		return false
	}
	x.set("npm_execpath", scalar(Value{Text: "npm"}))
	x.set("npm_package_name", scalar(Value{Text: m.Name}))
	for key, value := range m.Config {
		x.set("npm_package_config_"+key, scalar(Value{Text: fmt.Sprint(value)}))
	}
	runOne := func(name string, args []string) {
		if script, defined := m.Scripts[name]; defined {
			script = strings.TrimSpace(script + " " + quoted(values(args, nil)))
			x.task("script "+script, func() { x.inNewShell(Value{script, trace}) })
		}
	}
	for _, name := range names {
		if !run.alone {
			runOne("pre"+name, nil)
		}
		runOne(name, run.args)
		if !run.alone {
			runOne("post"+name, nil)
		}
	}
	return found
}

// scriptsMatching returns the scripts that a glob selects, as npm-run-all and concurrently take one, or pnpm's /EXPRESSION/.
func scriptsMatching(m manifest, pattern string) []string {
	matches := func(name string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	if strings.HasPrefix(pattern, "/") {
		expression, err := text.Regexp(strings.Trim(pattern, "/"), text.Perl, false)
		if err != nil {
			return nil
		}
		matches = expression.MatchString
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Scripts)), func(name string) bool { return !matches(name) })
}

// maxWorkspaces bounds the packages of one repository that are read.
const maxWorkspaces = 512

// workspaceFolders returns the folders of a repository's packages, from its root, which is the present folder.
func (x *evaluator) workspaceFolders(root manifest) (folders []string) {
	var listed struct{ Packages []string }
	if json.Unmarshal(root.Workspaces, &listed.Packages) != nil {
		_ = json.Unmarshal(root.Workspaces, &listed)
	}
	pnpm, _ := x.projectFile("pnpm-workspace.yaml")
	for _, line := range text.Lines(pnpm) {
		if item, isItem := strings.CutPrefix(strings.TrimSpace(line), "- "); isItem {
			listed.Packages = append(listed.Packages, strings.Trim(item, ` '"`))
		}
	}
	for _, pattern := range listed.Packages {
		parent, _, wild := strings.Cut(pattern, "*")
		if !wild {
			folders = append(folders, path.Clean(pattern))
		} else if x.ListFolder != nil && len(folders) < maxWorkspaces {
			x.spend(1 << 10)
			for _, name := range x.ListFolder(x.resolve(path.Dir(parent))) {
				folders = append(folders, path.Join(path.Dir(parent), name))
			}
		}
	}
	return folders[:min(len(folders), maxWorkspaces)]
}

// selectsWorkspace reports whether a name, a path or a glob of either stands for a package.
func selectsWorkspace(selector, dir, name string) bool {
	selector = path.Clean(strings.Trim(strings.ReplaceAll(selector, "...", ""), "{}^"))
	return selector == "*" || !text.Known(selector) || slices.ContainsFunc([]string{dir, path.Dir(dir), name, path.Base(name)}, func(candidate string) bool {
		matches, _ := path.Match(selector, candidate)
		return matches
	})
}

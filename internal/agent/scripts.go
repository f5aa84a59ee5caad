package agent

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// maxScripts bounds the scripts that are read for one command.
const maxScripts = 32

// scriptReader finds the files that a command needs. It reads the user's scripts as
// text, and never runs them.
type scriptReader struct {
	site    Site
	uses    []Use
	scripts []string // those read so far
}

// CommandUses returns what a shell command needs to run. from says who names the command.
func (site Site) CommandUses(from Use, command string) []Use {
	r := scriptReader{site: site}
	r.readShell(from, command)
	return r.uses
}

// ArgvUses is CommandUses for a command that needs no shell.
func (site Site) ArgvUses(from Use, argv []string) []Use {
	r := scriptReader{site: site}
	r.readCommand(from, argv)
	return r.uses
}

func (r *scriptReader) readShell(from Use, text string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil { // the agent may fill in placeholders first
		r.readCommand(from, strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(text)))
		return
	}
	assigned := map[string]string{"HOME": HomeOf(r.site.Getenv)}
	config := &expand.Config{Env: expand.FuncEnviron(func(name string) string { return cmp.Or(assigned[name], r.site.Getenv(name)) })}
	literal := func(word *syntax.Word) string {
		value, _ := expand.Literal(config, word)
		return value
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil && node.Value != nil {
				assigned[node.Name.Value] = literal(node.Value)
			}
		case *syntax.Redirect:
			r.readRedirect(from, node.Op, literal(node.Word))
		case *syntax.CallExpr:
			r.readCommand(from, literals(config, node.Args))
		}
	}
}

func (r *scriptReader) readRedirect(from Use, op syntax.RedirOperator, path string) {
	switch {
	case !filepath.IsAbs(path) || strings.HasPrefix(path, "/dev/"):
	case op == syntax.RdrIn:
		r.uses = append(r.uses, from.At(path, Loads))
	case op == syntax.RdrOut, op == syntax.AppOut, op == syntax.RdrAll, op == syntax.AppAll:
		r.uses = append(r.uses, from.At(path, Logs))
	}
}

// readCommand takes only the arguments that are run or read. A hook that guards a file
// names it too, and that must not open it.
func (r *scriptReader) readCommand(from Use, argv []string) {
	if len(argv) == 0 || InList("echo printf test [ rm touch", argv[0]) {
		return
	}
	name := filepath.Base(argv[0])
	if getopt.IsShell(name) {
		options := getopt.Shell(name, argv[1:])
		if options.Has("c") && len(options.Operands) > 0 {
			r.readShell(from, options.Operands[0])
			return
		}
	}
	r.run(from, r.find(argv[0]))
	runsOperand := getopt.IsShell(name) || InList(". source node bun ruby perl", name) || strings.HasPrefix(name, "python")
	for i, arg := range argv[1:] {
		path := r.site.Path(r.site.Dir, arg)
		info, err := os.Stat(path)
		switch {
		case !strings.Contains(arg, "/") || err != nil || !info.Mode().IsRegular():
		case runsOperand, info.Mode()&0o111 != 0, InList(".js .mjs .cjs .ts .py .rb .sh .jar", filepath.Ext(arg)):
			r.run(from, path)
		case InList("-f --file --config", argv[i]), InList("cat jq", name):
			r.uses = append(r.uses, from.At(path, Loads))
		}
		runsOperand = runsOperand && strings.HasPrefix(arg, "-")
	}
}

// find returns the path of a program; "" if it has none.
func (r *scriptReader) find(program string) string {
	if strings.Contains(program, "/") {
		return r.site.Path(r.site.Dir, program)
	}
	if program == "" {
		return ""
	}
	return Server{Command: program}.Program(r.site.Dir, []string{"PATH=" + r.site.Getenv("PATH")})
}

// run takes in a program, and if that is a script of the user's, what it needs in its turn.
// One in the project is a stranger's text, and is not read.
func (r *scriptReader) run(from Use, path string) {
	if path == "" {
		return
	}
	r.uses = append(r.uses, from.At(path, Runs))
	physical := disk.Physical(path)
	isInstalled := strings.Contains(physical, "/node_modules/") || InList("usr bin sbin nix snap", strings.Split(physical, "/")[1])
	isUsers := !isInstalled && !strings.HasPrefix(physical, r.site.Dir+"/")
	if !isUsers || slices.Contains(r.scripts, physical) || len(r.scripts) == maxScripts {
		return
	}
	r.scripts = append(r.scripts, physical)
	text, _ := configfile.Read(path, configfile.MaxScript)
	if len(text) == 0 || bytes.IndexByte(text, 0) >= 0 {
		return
	}
	from.Sources = append(slices.Clone(from.Sources), path)
	if (!bytes.HasPrefix(text, []byte("#!")) && InList(".sh .bash", filepath.Ext(path))) || hasShellShebang(string(text)) {
		r.readShell(from, string(text))
	}
	for _, dir := range slices.Compact([]string{filepath.Dir(path), filepath.Dir(physical)}) {
		for _, neighbour := range neighboursIn(string(text), dir) {
			r.run(from, neighbour)
		}
	}
}

func hasShellShebang(text string) bool {
	firstLine, _, _ := strings.Cut(text, "\n")
	return strings.HasPrefix(firstLine, "#!") && slices.ContainsFunc(strings.Fields(firstLine), func(word string) bool { return getopt.IsShell(filepath.Base(word)) })
}

// neighboursIn returns the files below dir that a script there mentions, as in
// "$(dirname "$0")/lib.sh" or "import rules". Dot files are left out, since that is what hooks guard.
func neighboursIn(text, dir string) (found []string) {
	entries, _ := os.ReadDir(dir)
	stems := map[string]bool{}
	for _, entry := range entries {
		stem, _, _ := strings.Cut(entry.Name(), ".")
		stems[stem] = stem != ""
	}
	isPathByte := func(c rune) bool {
		return unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_-./$", c)
	}
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return !isPathByte(c) }) {
		if head, rest, _ := strings.Cut(word, "/"); head == "" || head == "." || head[0] == '$' {
			word = rest
		}
		end := strings.IndexAny(word+".", "./")
		if !stems[word[:end]] || strings.Contains(word, "..") {
			continue
		}
		module := strings.ReplaceAll(word, ".", "/")
		for _, name := range []string{word, word + ".js", word + ".mjs", word + ".rb", module + ".py", word[:end] + "/__init__.py"} {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !slices.Contains(found, path) {
				found = append(found, path)
			}
		}
	}
	return found
}

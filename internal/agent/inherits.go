package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// CommandVariables returns the variables that a shell command takes from its environment:
// those that it expands, those that it hands to a container, and those of the shell script
// that it runs. A script inside the working directory is not read, since an agent could
// have written a name there.
func (site Site) CommandVariables(command string) []string {
	reader := variableReader{site: site, names: namesAfterDollars(command)}
	reader.readShell(command, true)
	return reader.names
}

// namesAfterDollars goes by the text alone, and so also finds a name in a quoted script
// that some wrapper hands to a shell.
func namesAfterDollars(command string) (names []string) {
	for _, rest := range strings.Split(command, "$")[1:] {
		rest = strings.TrimPrefix(rest, "{")
		if name := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]; isEnvironmentName(name) {
			names = append(names, name)
		}
	}
	return names
}

// ReferToInherited adds the variables that the server's command line takes from
// its environment, as `docker run -e NAME` and `sh -c '... $NAME'` do.
func (s *Server) ReferToInherited(site Site, d Dialect) {
	reader := variableReader{site: site}
	argv := append([]string{s.Command}, s.Args...)
	if proc.IsShellCommand(argv) {
		reader.names = namesAfterDollars(strings.Join(s.Args, " "))
	}
	reader.readCommand(argv, true)
	for _, name := range reader.names {
		if _, own := s.Env[name]; !own && !d.sets(name) {
			s.Refer(name, false)
		}
	}
}

type variableReader struct {
	site  Site
	names []string
}

// readShell takes in shell text. With follow, it also reads the scripts that this runs.
func (r *variableReader) readShell(text string, follow bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return
	}
	config := &expand.Config{Env: expand.ListEnviron("HOME=" + r.site.Getenv("HOME"))}
	var own []string // the variables that the text sets
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			// NAME=${NAME:-default} still takes it from outside.
			if node.Name != nil && !node.Naked && !strings.Contains(text[node.Pos().Offset():node.End().Offset()][len(node.Name.Value):], node.Name.Value) {
				own = append(own, node.Name.Value)
			}
		case *syntax.ParamExp:
			isInherited := node.Param != nil && isEnvironmentName(node.Param.Value) && !slices.Contains(own, node.Param.Value)
			if isInherited && !slices.Contains(r.names, node.Param.Value) {
				r.names = append(r.names, node.Param.Value)
			}
		case *syntax.CallExpr:
			r.readCommand(literals(config, node.Args), follow)
		}
	}
}

// isEnvironmentName tells NAME from a script's own lower-case variables, and from $1.
func isEnvironmentName(name string) bool {
	return syntax.ValidName(name) && name == strings.ToUpper(name)
}

// literals expands words as far as config allows.
func literals(config *expand.Config, words []*syntax.Word) []string {
	argv := make([]string, len(words))
	for i, word := range words {
		argv[i], _ = expand.Literal(config, word)
	}
	return argv
}

func (r *variableReader) readCommand(argv []string, follow bool) {
	if len(argv) > 0 && argv[0] == "exec" {
		argv = argv[1:]
	}
	if len(argv) == 0 {
		return
	}
	r.names = append(r.names, containerVariables(containerArgs(argv), r.site.Dir)...)
	script := argv[0]
	isShell := getopt.IsShell(filepath.Base(argv[0]))
	if isShell {
		options := getopt.Shell(filepath.Base(argv[0]), argv[1:])
		if len(options.Operands) == 0 {
			return
		}
		script = options.Operands[0]
		if options.Has("c") {
			r.readShell(script, follow)
			return
		}
	}
	if !follow || !filepath.IsAbs(script) || strings.HasPrefix(disk.Physical(script), r.site.Dir+"/") {
		return
	}
	text, _ := configfile.Read(script, configfile.MaxScript)
	if isShell || hasShellShebang(string(text)) {
		r.readShell(string(text), false)
	}
}

// containerArgs returns what follows `docker run` or its like in argv; nil if that is not there.
func containerArgs(argv []string) []string {
	engine := slices.IndexFunc(argv, func(word string) bool {
		return InList("docker podman nerdctl finch container docker-compose podman-compose", filepath.Base(word))
	})
	if engine < 0 {
		return nil
	}
	verb := slices.IndexFunc(argv[engine:], func(word string) bool { return word == "run" || word == "exec" })
	if verb < 0 {
		return nil
	}
	return argv[engine+verb+1:]
}

// containerVariables returns the names that a container is to get from the caller's environment.
func containerVariables(args []string, dir string) []string {
	var entries []string
	for _, w := range cmdline.Parse(args, containerGrammar) {
		if w.Flag == "" { // the image, after which the options are its own
			break
		}
		switch w.Flag {
		case "-e", "--env":
			entries = append(entries, w.Value())
		case "--env-file":
			text, _ := configfile.Read(disk.Absolute(dir, w.Value()), configfile.MaxScript)
			for line := range strings.Lines(string(text)) {
				entries = append(entries, strings.TrimSpace(line))
			}
		}
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return strings.ContainsAny(entry, "=# ") })
}

// containerGrammar lists the switches. Any other flag takes the next word, unless that is a flag.
func containerGrammar(flag string) (string, cmdline.Arity) {
	const switches = `-i -t -d -P -q -T --rm --rmi --init --interactive --tty --detach --privileged --read-only --quiet --replace
		--publish-all --no-healthcheck --oom-kill-disable --sig-proxy --use-api-socket --no-deps --service-ports --no-TTY --build`
	if InList(switches, flag) {
		return flag, cmdline.NoValue
	}
	return flag, cmdline.OptionalValue
}

// InContainer reports whether the server's command starts it in a container.
func (s Server) InContainer() bool {
	return containerArgs(strings.Fields(s.Command+" "+strings.Join(s.Args, " "))) != nil
}

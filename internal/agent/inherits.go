package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/proctree"
)

// shellVariables returns the names that follow a $ in a command.
func shellVariables(command string) []string {
	var names []string
	for _, rest := range strings.Split(command, "$")[1:] {
		rest = strings.TrimPrefix(rest, "{")
		if name := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]; name != "" {
			names = append(names, name)
		}
	}
	return names
}

// referToInherited adds the variables that the server's command line takes from
// its environment, as `docker run -e NAME` and `sh -c '... $NAME'` do.
func (s *Server) referToInherited(dir string) {
	argv := append([]string{s.Command}, s.Args...)
	var names []string
	if proctree.IsShellCommand(argv) {
		script := strings.Join(s.Args, " ")
		names = shellVariables(script)
		argv = strings.Fields(strings.NewReplacer(`"`, "", `'`, "", "\\\n", "").Replace(script))
	}
	names = append(names, containerVariables(containerArgs(argv), dir)...)
	for _, name := range names {
		if _, own := s.Env[name]; !own && !setByClaude(name) {
			s.refer(name, false)
		}
	}
}

func setByClaude(name string) bool {
	return strings.HasPrefix(name, "CLAUDE_PLUGIN_") || name == "CLAUDE_PROJECT_DIR"
}

// containerArgs returns what follows `docker run` or its like in argv; nil if that is not there.
func containerArgs(argv []string) []string {
	engine := slices.IndexFunc(argv, func(word string) bool {
		return listed("docker podman nerdctl finch container docker-compose podman-compose", filepath.Base(word))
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
	for _, w := range parseLine(args, containerGrammar) {
		switch w.flag {
		case "": // the image, after which the options are its own
			return withoutAssignments(entries)
		case "-e", "--env":
			entries = append(entries, w.value())
		case "--env-file":
			text, _ := readFile(absolute(dir, w.value()), maxScript)
			for line := range strings.Lines(string(text)) {
				entries = append(entries, strings.TrimSpace(line))
			}
		}
	}
	return withoutAssignments(entries)
}

func withoutAssignments(entries []string) []string {
	return slices.DeleteFunc(entries, func(entry string) bool { return strings.ContainsAny(entry, "=# ") })
}

// containerGrammar lists the switches. Any other flag takes the next word, unless that is a flag.
func containerGrammar(flag string) (string, arity) {
	const switches = `-i -t -d -P -q -T --rm --rmi --init --interactive --tty --detach --privileged --read-only --quiet --replace
		--publish-all --no-healthcheck --oom-kill-disable --sig-proxy --use-api-socket --no-deps --service-ports --no-TTY --build`
	if listed(switches, flag) {
		return flag, noValue
	}
	return flag, optionalValue
}

// InContainer reports whether the server's command starts it in a container.
func (s Server) InContainer() bool {
	return containerArgs(strings.Fields(s.Command+" "+strings.Join(s.Args, " "))) != nil
}

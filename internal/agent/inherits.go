package agent

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
)

// ShellVariables returns the names that follow a $ in a command.
func ShellVariables(command string) []string {
	var names []string
	for _, rest := range strings.Split(command, "$")[1:] {
		rest = strings.TrimPrefix(rest, "{")
		if name := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"))]; name != "" {
			names = append(names, name)
		}
	}
	return names
}

// ReferToInherited adds the variables that the server's command line takes from
// its environment, as `docker run -e NAME` and `sh -c '... $NAME'` do.
func (s *Server) ReferToInherited(dir string, d Dialect) {
	argv := append([]string{s.Command}, s.Args...)
	var names []string
	if proc.IsShellCommand(argv) {
		script := strings.Join(s.Args, " ")
		names = ShellVariables(script)
		argv = strings.Fields(strings.NewReplacer(`"`, "", `'`, "", "\\\n", "").Replace(script))
	}
	names = append(names, containerVariables(containerArgs(argv), dir)...)
	for _, name := range names {
		if _, own := s.Env[name]; !own && !d.sets(name) {
			s.Refer(name, false)
		}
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
		switch w.Flag {
		case "": // the image, after which the options are its own
			return withoutAssignments(entries)
		case "-e", "--env":
			entries = append(entries, w.Value())
		case "--env-file":
			text, _ := configfile.Read(disk.Absolute(dir, w.Value()), configfile.MaxScript)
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

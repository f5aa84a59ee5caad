// Package container knows the MCP servers that run in a container: which container a
// docker or podman client stands for, and how to ask the engine about it.
//
// It serves the kill classifier, and is not part of the documented API.
package container

import (
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// IsEngine reports whether name is that of a container engine's client.
func IsEngine(name string) bool { return name == "docker" || name == "podman" || name == "nerdctl" }

// Command is an engine's command line, cut at its verb.
type Command struct {
	// Global are the options before the verb, which may choose another engine.
	Global []string
	// Verb is "kill" for both `docker kill` and `docker container kill`.
	Verb string
	Args []string
}

// globalOptions are those of docker, podman and nerdctl that come before the verb and take a value.
const globalOptions = `H|host= c|context|connection= config= l|log-level= tlscacert= tlscert= tlskey=
	url= identity= ssh= root= runroot= tmpdir= imagestore= volumepath= storage-driver= storage-opt= db-backend= events-backend=
	runtime= runtime-flag= conmon= cgroup-manager= hooks-dir= cdi-spec-dir= module= out= registries-conf=
	network-config-dir= cni-config-dir= network-backend= network-cmd-path=
	n|namespace= a|address= data-root= snapshotter= cni-path= cni-netconfpath= hosts-dir= host-gateway-ip=`

// ParseCommand reads the arguments of an engine's client.
func ParseCommand(args []string) Command {
	rest := getopt.Leading(args, globalOptions).Operands
	c := Command{Global: args[:len(args)-len(rest)]}
	if len(rest) > 0 && rest[0] == "container" {
		rest = rest[1:]
	}
	if len(rest) > 0 {
		c.Verb = rest[0]
		c.Args = rest[1:]
	}
	return c
}

// Client is a process that holds a container's input and output.
type Client struct {
	// Program is the engine's client as it was started.
	Program string
	Command
	// Name is the container's name or id, if the command line gives one.
	Name   string
	Image  string
	IDFile string
	Labels []string
}

// Creates reports whether the client has made its container, and not joined one that was there.
func (c Client) Creates() bool { return c.Verb == "run" }

// ParseClient reads a process's command line. ok is false if it is no such client.
func ParseClient(argv []string) (c Client, ok bool) {
	// A client that is a script comes after its interpreter.
	at := slices.IndexFunc(argv[:min(2, len(argv))], func(word string) bool { return IsEngine(path.Base(word)) })
	if at < 0 {
		return c, false
	}
	c = Client{Program: argv[at], Command: ParseCommand(argv[at+1:])}
	options, operands := splitOptions(c.Args)
	switch {
	case len(operands) == 0:
		return c, false
	case c.Verb == "run":
		c.Image = operands[0]
		c.Name = options.Value("name")
		c.IDFile = options.Value("cidfile")
		c.Labels = slices.Concat(options.Values("l"), options.Values("label"))
	case c.Verb == "exec" || c.Verb == "start" || c.Verb == "attach":
		c.Name = operands[0]
	default:
		return c, c.Verb == "compose"
	}
	return c, true
}

// Operands returns what follows the options of run or exec.
func (c Command) Operands() []string {
	_, operands := splitOptions(c.Args)
	return operands
}

// splitOptions reads the options of run, exec and start. Nearly all of the hundred take a value, so it lists those that do not.
func splitOptions(args []string) (options getopt.Parsed, operands []string) {
	flags := strings.Fields("rm interactive tty detach init privileged read-only publish-all quiet no-healthcheck oom-kill-disable sig-proxy " +
		"disable-content-trust use-api-socket replace rmi env-host no-hosts http-proxy tls-verify read-only-tmpfs rootfs passwd unsetenv-all no-hostname")
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		word := args[0]
		args = args[1:]
		name, value, attached := strings.Cut(strings.TrimLeft(word, "-"), "=")
		isFlag := name == "" || slices.Contains(flags, name)
		if !strings.HasPrefix(word, "--") {
			name = strings.TrimLeft(name, "itdPq")
			// -a is a flag to start, and takes a stream's name to run.
			beforeStream := len(args) >= 2 && strings.HasPrefix(strings.ToLower(args[0]), "std")
			isFlag = len(name) != 1 || (name == "a" && !beforeStream)
		}
		if !isFlag && !attached && len(args) > 0 {
			value = args[0]
			args = args[1:]
		}
		options.Options = append(options.Options, getopt.Option{Name: name, Value: value})
	}
	return options, args
}

// SameImage reports whether two references may name one image. A missing tag or registry stands for any.
func SameImage(a, b string) bool {
	split := func(reference string) (repository, tag string) {
		reference, _, _ = strings.Cut(reference, "@")
		dir, last := path.Split(reference)
		last, tag, _ = strings.Cut(last, ":")
		return "/" + dir + last, tag
	}
	repositoryA, tagA := split(a)
	repositoryB, tagB := split(b)
	sameRepository := strings.HasSuffix(repositoryA, repositoryB) || strings.HasSuffix(repositoryB, repositoryA)
	sameTag := tagA == "" || tagB == "" || tagA == tagB
	return sameRepository && sameTag
}

// IsID reports whether a word could be a container's id, or the start of one.
func IsID(word string) bool {
	return word != "" && len(word) <= 64 && strings.Trim(word, "0123456789abcdef") == ""
}

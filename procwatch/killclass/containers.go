package killclass

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A containerServer is an MCP daemon that is the client of a container. The end of the one is the end of the other.
type containerServer struct {
	*process
	client container.Client
	// known are the ids and names that were learnt of its container, and asked says that they were sought.
	known []string
	asked bool
}

// listedID stands for the container's id in a listing. No real id looks like it.
func (s *containerServer) listedID() string { return fmt.Sprint("container-of-", s.PID) }

func (j *judge) containerServers(c *shell.Call) []*containerServer {
	if j.containers != nil || j.dryRun {
		return j.containers
	}
	j.containers = []*containerServer{}
	for _, p := range j.scan(c, false) {
		// A daemon whose kill the user has allowed has a job's role, and keeps its server's name.
		isDaemon := p.Role == procwatch.MCP || p.Server != ""
		if client, ok := container.ParseClient(p.Argv); ok && isDaemon {
			j.containers = append(j.containers, &containerServer{process: p, client: client})
		}
	}
	return j.containers
}

// engine is docker and podman.
func (j *judge) engine(c *shell.Call, args []string) shell.Output {
	command := container.ParseCommand(args)
	if c.Name == "docker-compose" {
		command = container.Command{Verb: "compose", Args: args}
	}
	switch command.Verb {
	case "ps", "ls", "list":
		return j.listContainers(c, command.Args)
	case "kill", "stop", "restart", "pause", "rm", "remove":
		o := getopt.Parse(command.Args, "signal|s= t|time|timeout= f|force a|all l|latest filter= cidfile= help")
		removes := command.Verb == "rm" || command.Verb == "remove"
		sparesRunning := removes && !o.Has("f")
		if sparesRunning || o.Has("help") || isProbe(o.Value("signal")) {
			break
		}
		if o.Has("filter", "cidfile") || (o.Has("l", "latest") && !removes) {
			o.Operands = append(o.Operands, text.Unknown)
		}
		j.endContainers(c, o.Operands, o.Has("a"))
	case "exec":
		if operands := command.Operands(); len(operands) > 1 && holdsKillWord(strings.Join(operands[1:], " ")) {
			j.endContainers(c, operands[:1], false)
		}
	case "compose":
		j.compose(c, command.Args)
	}
	return unknownOutput()
}

// endContainers records the end of these containers, or of all.
func (j *judge) endContainers(c *shell.Call, operands []string, all bool) {
	j.maySignal = true
	if len(j.containerServers(c)) == 0 {
		return
	}
	k := j.record(&kill{what: quoteCall(c)})
	if c.Trace.Has(shell.Guess) {
		k.doubt = unknownTargets
	}
	for _, s := range j.containerServers(c) {
		if all {
			k.add(s.process)
		}
		for _, operand := range operands {
			c.Spend(len(operand))
			switch j.lookUpContainer(c, s, strings.TrimPrefix(operand, "/")) {
			case shell.Succeeded:
				k.add(s.process)
			case shell.Undecided:
				k.doubt = "an MCP server runs in a container, and it is not known whether in that one"
			case shell.Failed:
			}
		}
	}
}

// lookUpContainer finds out whether a word stands for a server's container. It may ask the engine, once.
func (j *judge) lookUpContainer(c *shell.Call, s *containerServer, word string) shell.Status {
	// An engine makes up a name, such as "eager_turing", for a container that was given none.
	madeUp := s.client.Name == "" && strings.Count(word, "_") == 1
	switch {
	case word == s.listedID() || (word == s.client.Name && word != ""):
		return shell.Succeeded
	case !text.Known(word):
		return shell.Undecided
	case !madeUp && !container.IsID(word) && !container.IsID(s.client.Name):
		return shell.Failed
	}
	if !s.asked {
		s.asked = true
		s.known = j.learnNames(c, s)
	}
	for _, name := range s.known {
		if name == word || (container.IsID(name) && strings.HasPrefix(name, word)) {
			return shell.Succeeded
		}
	}
	// A short word of the letters a to f, such as "db", is far more often a name than the start of an id.
	likelyName := len(word) < 6 && !strings.ContainsAny(word, "0123456789")
	// The engine gives an id and a name, and an id file only the id.
	wouldHaveMatched := len(s.known) > 1 || (len(s.known) == 1 && container.IsID(word))
	if wouldHaveMatched || (likelyName && !madeUp) {
		return shell.Failed
	}
	return shell.Undecided
}

func (j *judge) learnNames(c *shell.Call, s *containerServer) []string {
	for _, p := range j.scan(c, false) {
		if p.ContainerOf == s.HostPID() && p.Name == proc.ContainerParent {
			return container.NamesByParent(p.Argv)
		}
	}
	if j.ContainerNames != nil {
		if names := j.ContainerNames(*s.process); len(names) > 0 {
			return names
		}
	}
	if s.client.IDFile == "" {
		return nil
	}
	if id := strings.TrimSpace(c.ReadFile(s.client.IDFile).Text); container.IsID(id) {
		return []string{id}
	}
	return nil
}

// compose doubts a command that ends a project's containers while a server is one of some project's.
func (j *judge) compose(c *shell.Call, args []string) {
	ends := slices.ContainsFunc(args, func(arg string) bool { return text.HasWord("down kill stop restart rm", arg) })
	if !ends {
		return
	}
	j.maySignal = true
	if slices.ContainsFunc(j.containerServers(c), func(s *containerServer) bool { return s.client.Verb == "compose" }) {
		j.record(&kill{what: quoteCall(c), doubt: "an MCP server runs under compose, and it is not known whether in that project"})
	}
}

// listContainers is `docker ps`. It lists the servers' containers alone, since no other matters.
func (j *judge) listContainers(c *shell.Call, args []string) shell.Output {
	o := getopt.Parse(args, "q|quiet a|all f|filter= format= n|last= l|latest no-trunc s|size noheading")
	if o.Unlisted || o.Has("n", "l") {
		return unknownOutput()
	}
	format, header := strings.CutPrefix(cmp.Or(o.Value("format"), "table {{.ID}}   {{.Image}}   "+text.Cell+"   Up   {{.Names}}"), "table ")
	if o.Has("q") {
		format = "{{.ID}}"
		header = false
	}
	format = strings.NewReplacer("{{ ", "{{", " }}", "}}").Replace(text.Unescape(format))
	var lines []string
	if header && !o.Has("noheading") {
		lines = []string{"CONTAINER ID"}
	}
	for _, s := range j.containerServers(c) {
		name := cmp.Or(s.client.Name, s.listedID())
		line := strings.NewReplacer("{{.ID}}", s.listedID(), "{{.Names}}", name, "{{.Image}}", cmp.Or(s.client.Image, text.Cell)).Replace(format)
		passes := passesFilters(s.client, o.Values("f"))
		if passes == shell.Undecided || strings.Contains(line, "{{") || line == "json" {
			return unknownOutput()
		}
		if passes == shell.Succeeded {
			lines = append(lines, line)
		}
	}
	return shell.Output{Value: shell.Value{Text: text.Unlines(lines)}}
}

// passesFilters applies the filters of `docker ps`. Of those with one key any must hold, and so must every key.
func passesFilters(client container.Client, filters []string) shell.Status {
	passed := map[string]bool{}
	undecided := map[string]bool{}
	for _, filter := range filters {
		key, value, _ := strings.Cut(filter, "=")
		status := passesFilter(client, key, value)
		passed[key] = passed[key] || status == shell.Succeeded
		undecided[key] = undecided[key] || status == shell.Undecided
	}
	result := shell.Succeeded
	for key, ok := range passed {
		if !ok && !undecided[key] {
			return shell.Failed
		}
		if !ok {
			result = shell.Undecided
		}
	}
	return result
}

func passesFilter(client container.Client, key, value string) shell.Status {
	switch {
	case !text.Known(value):
	case key == "status":
		return shell.StatusOf(value == "running")
	case key == "ancestor" && client.Image != "":
		return shell.StatusOf(container.SameImage(client.Image, value))
	case key == "name" && client.Name != "":
		if re, err := text.Regexp(value, text.Perl, false); err == nil {
			return shell.StatusOf(re.MatchString(client.Name) || re.MatchString("/"+client.Name))
		}
	case key == "label" && slices.ContainsFunc(client.Labels, func(label string) bool { return strings.HasPrefix(label+"=", value+"=") }):
		return shell.Succeeded
	}
	return shell.Undecided
}

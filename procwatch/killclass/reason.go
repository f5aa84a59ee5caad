package killclass

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

const maxNamed = 5

// label is a short name for a process. For this session's own job, which the
// model knows by its script, that is the script's name; no other process's
// arguments are ever shown.
func label(p *process) string {
	name := p.Name
	runsScript := isBare(name) && len(p.Argv) > 1 && isScriptName(p.Argv[1])
	if p.Role == procwatch.Job && runsScript {
		name = path.Base(p.Argv[1])
	} else if !strings.HasPrefix(name, "tmux") {
		name, _, _ = strings.Cut(name, " ") // npm puts its arguments in its name
	}
	return printable(name[:min(len(name), 32)])
}

func isScriptName(arg string) bool {
	isFile := path.IsAbs(arg) || text.HasWord(".py .js .mjs .ts .rb .pl", path.Ext(arg))
	return isFile && !strings.ContainsAny(arg, " =")
}

func describe(processes []*process) string {
	titles := map[procwatch.Role]string{
		procwatch.MCP: "the daemon ", procwatch.Agent: "the agent ", procwatch.Supervisor: "the supervisor ",
		procwatch.Host: "this session's host ", procwatch.Neighbour: "another session's job ",
	}
	var parts []string
	for _, p := range processes[:min(len(processes), maxNamed)] {
		who := fmt.Sprintf("%s%s (pid %d)", titles[p.Role], label(p), p.PID)
		if p.Role == procwatch.MCP && p.Server != "" {
			who = fmt.Sprintf("the MCP server %q (pid %d)", p.Server, p.PID)
		} else if p.Role == procwatch.Job {
			who = fmt.Sprintf("pid %d (%s)", p.PID, label(p))
		}
		parts = append(parts, who)
	}
	if more := len(processes) - maxNamed; more > 0 {
		parts = append(parts, strconv.Itoa(more)+" more")
	}
	last := len(parts) - 1
	if last < 1 {
		return strings.Join(parts, "")
	}
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}

// denial says who would be hit, and what to do instead.
func (j *judge) denial(k *kill, r rule) string {
	jobs := k.hits(procwatch.Job)
	daemons := k.hits(procwatch.MCP)
	others := k.hits(procwatch.Other)
	neighbours := k.hits(procwatch.Neighbour)
	victims := slices.Concat(k.hits(procwatch.Agent), daemons, k.hits(procwatch.Supervisor, procwatch.Host), neighbours, others)
	verb := " would end "
	if len(jobs) > 0 {
		verb = " would also end "
	}
	var lines []string
	switch {
	case len(victims) > len(others):
		lines = append(lines, k.what+verb+describe(victims)+".")
	case len(victims) > 0:
		lines = append(lines, k.what+verb+describe(victims)+", which this session did not start.")
	case r == bareRuntime:
		lines = append(lines, k.what+" goes by a runtime's name or a wildcard, so it would end anyone's process that matches when it runs.")
	default:
		lines = append(lines, k.what+" is aimed at an MCP server by name.")
	}
	if len(neighbours) > 0 {
		lines = append(lines, fmt.Sprintf("Pid %d belongs to %s, which is still at work. Leave it running; if it holds a port that you need, use another port.",
			neighbours[0].PID, j.sessionOf(neighbours[0])))
	}
	switch {
	case len(jobs) == 1:
		lines = append(lines, fmt.Sprintf("The only match that this session started is %s: run `kill %d`.", describe(jobs), jobs[0].PID))
	case len(jobs) > 1:
		lines = append(lines, fmt.Sprintf("The matches that this session started are %s: end the one you mean by its pid, "+
			"as in `kill %d`, or with its children, as in `agentrun stop %[2]d`.", describe(jobs), jobs[0].PID))
	default:
		lines = append(lines, "`agentrun ps` lists the jobs that this session started, and `agentrun stop PID` ends one with its children.")
	}
	if k.clients {
		lines = append(lines, "lsof lists a port's clients too: add `-sTCP:LISTEN` to get only the server.")
	}
	if len(daemons) > 0 || r == hitsDaemon {
		lines = append(lines, "To recover an MCP server, ask the user to reconnect it (/mcp); do not kill it.")
	}
	if len(victims) > 0 {
		allow := strings.TrimSpace(fmt.Sprintf("agentrun allow --kill %d %s", victims[0].HostPID(), printable(j.agent().Session)))
		lines = append(lines, "If that process really must end, ask the user to run `"+allow+"` in a terminal of their own, and then kill it by its pid.")
	}
	return strings.Join(lines, "\n")
}

// sessionOf names the session of a neighbour: by its id or, in a table that has none, by its agent.
func (j *judge) sessionOf(p *process) string {
	if p.Session != "" {
		return "session " + printable(p.Session)
	}
	for range j.processes { // a table's parents may form a loop
		p = j.byPID[p.PPID]
		if p == nil {
			break
		}
		if p.Role == procwatch.Agent {
			return fmt.Sprintf("the session of %s (pid %d)", label(p), p.PID)
		}
	}
	return "another session"
}

func ownShellWarning(pattern string, jobs []*process) string {
	var fixes []string
	if len(jobs) > 0 && len(jobs) <= maxNamed {
		fixes = append(fixes, "run `kill "+numbers(" ", pids(jobs)...)+"`")
	}
	quotable := len(pattern) < 100 && text.Known(pattern) && !strings.ContainsAny(pattern, "'|")
	if quotable && text.IsLetter(pattern[0]) {
		fixes = append(fixes, "write the pattern as '["+pattern[:1]+"]"+printable(pattern[1:])+"' in a command that does not otherwise hold it")
	}
	if len(fixes) == 0 {
		fixes = append(fixes, "kill by pid")
	}
	return "With -f, the pattern also matches the shell that runs this command, which would be ended before the rest of the command runs. " +
		"To avoid that, " + strings.Join(fixes, ", or ") + "."
}

package preflight

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/toolmatch"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

const trustFix = "read its .agentrun.toml, and then run `agentrun trust`"

func checkIgnoredKeys(r *run) []diag.Problem {
	project := r.Spec.Project
	if len(project.Ignored) == 0 {
		return nil
	}
	return []diag.Problem{{
		Level: diag.Warning, Path: project.File, Fix: "read the file, and then run `agentrun trust`",
		Message: "this project is not trusted, so these keys were ignored: " + strings.Join(project.Ignored, ", "),
	}}
}

// checkHookTools warns of the hooks' patterns that no tool of any agent can match.
func checkHookTools(r *run) (problems []diag.Problem) {
	check := func(who string, patterns []string) {
		for _, pattern := range patterns {
			if doubt, fix := toolmatch.Doubt(pattern); doubt != "" {
				message := fmt.Sprintf("%s has the tool pattern %q, which %s", who, strings.TrimSpace(pattern), doubt)
				problems = append(problems, found(diag.Warning, message, fix)...)
			}
		}
	}
	for _, i := range r.Spec.Interceptors {
		check(fmt.Sprintf("the interceptor %q", i.Name), i.Tools)
	}
	for _, h := range r.Spec.Hooks {
		check(fmt.Sprintf("the hook %q", h.Name), h.Tools)
	}
	return problems
}

func checkSystem(r *run) []diag.Problem { return uselessOptions(&r.Spec, runtime.GOOS) }

// uselessOptions warns of the options that do nothing on an operating system.
// The shield and the sandbox say so themselves.
func uselessOptions(request *spec.Spec, system string) []diag.Problem {
	if system == "linux" || request.MaxMemory == 0 {
		return nil
	}
	return found(diag.Warning, "--max-memory does nothing on this system, where agentrun cannot weigh a process", "leave it out")
}

// checkMisplacedOptions explains an option of agentrun's that stands after the agent's
// name, which is where an alias puts it. A later agent may have a flag of that name, so
// the launch goes on.
func checkMisplacedOptions(r *run) (problems []diag.Problem) {
	for _, stray := range r.Facts.Strays {
		at := slices.IndexFunc(config.Keys, func(k config.Key) bool { return "--"+k.Flag() == stray.Flag })
		if at < 0 {
			continue
		}
		typed := []string{stray.Typed}
		if config.Keys[at].TakesValue() && stray.Typed == stray.Flag {
			typed = append(typed, cmp.Or(stray.Next, "VALUE"))
		}
		problems = append(problems, diag.Problem{
			Level:   diag.Warning,
			Message: fmt.Sprintf("%s comes after the name %s, so it goes to %[2]s and not to agentrun", stray.Flag, r.Agent),
			Fix:     "agentrun's options go before the name, so with an alias type it in full: " + r.retry(proc.ShellQuote(typed...)),
		})
	}
	return problems
}

// checkBarredVariables warns of an --env-allow that cannot be honoured.
func checkBarredVariables(r *run) (problems []diag.Problem) {
	for _, name := range r.Barred {
		if slices.Contains(r.Spec.EnvAllow, name) {
			message := name + " is withheld in spite of --env-allow: it disarms hooks, belongs to a parent session, or is ruled out by --auth"
			problems = append(problems, found(diag.Warning, message, "leave it out of --env-allow")...)
		}
	}
	return problems
}

// checkProjectsVariables says where an untrusted project and the user disagree on a variable.
func checkProjectsVariables(r *run) (problems []diag.Problem) {
	env := r.Environment
	if len(env.KeptDespiteProject) > 0 {
		problems = found(diag.Warning, "this project is not trusted, so its env and env_deny were ignored for variables that your set-up depends on: "+
			strings.Join(env.KeptDespiteProject, ", "), trustFix)
	}
	overruled := slices.DeleteFunc(slices.Clone(env.DroppedByProject), func(name string) bool { return !environ.MatchesAny(r.Spec.EnvAllow, name) })
	if len(overruled) > 0 {
		problems = append(problems, diag.Problem{
			Level: diag.Warning, Path: r.Spec.Project.File, Fix: "if the work needs them, remove them from env_deny there",
			Message: "this project withholds variables that you allow: " + strings.Join(overruled, ", "),
		})
	}
	return problems
}

// checkServers looks at those of the servers that will start which the current check
// speaks for. The agents let a server fail without a word.
func checkServers(r *run) (problems []diag.Problem) {
	for _, s := range r.Facts.Servers {
		if s.Check == r.current {
			problems = append(problems, r.serverVariables(s)...)
			problems = append(problems, r.serverCommand(s)...)
		}
	}
	return problems
}

func serverWarning(s agent.Server, problem, fix string) diag.Problem {
	return diag.Problem{Level: diag.Warning, Path: s.Source, Line: s.Line, Message: fmt.Sprintf("the MCP server %q %s", s.Name, problem), Fix: fix}
}

func (r *run) serverVariables(s agent.Server) []diag.Problem {
	var problems []diag.Problem
	for _, name := range s.Refs {
		_, set := environ.Lookup(r.Env, name)
		switch withheld := slices.Contains(r.Dropped, name); {
		case set:
		case withheld && !s.Trusted:
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is withheld because you have not approved this project's server",
				"approve the server in "+r.Agent+" and start again, or pass the variable: "+r.retry("--env-allow "+name)))
		case withheld:
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is withheld", "pass it: "+r.retry("--env-allow "+name)))
		case slices.Contains(s.Required, name):
			problems = append(problems, serverWarning(s, "refers to ${"+name+"}, which is not set", "set "+name+" before you start"))
		}
	}
	return problems
}

func (r *run) serverCommand(s agent.Server) []diag.Problem {
	// The agent itself may set a variable that is still unexpanded here.
	if s.Command == "" || strings.Contains(s.Expanded(r.Env).Command, "${") || s.Program(r.Dir, r.Env) != "" {
		return nil
	}
	if program, _, spaced := strings.Cut(s.Command, " "); spaced {
		return []diag.Problem{serverWarning(s, fmt.Sprintf("will not start: its command, which begins with %q, is not one program", program), `put the arguments in "args"`)}
	}
	return []diag.Problem{serverWarning(s, fmt.Sprintf("will not start: its command %q was not found", s.Command), "install it, or give its full path")}
}

// checkMCPPolicy enforces --mcp=forbid.
func checkMCPPolicy(r *run) []diag.Problem {
	if r.Facts.MCP != mode.MCPForbid {
		return nil
	}
	var problems []diag.Problem
	for _, s := range r.Facts.Declared {
		problems = append(problems, diag.Problem{
			Level: diag.Error, Path: s.Source, Line: s.Line,
			Message: fmt.Sprintf("the MCP server %q is declared, and --mcp=forbid allows none", s.Name),
			Fix:     "remove it, or only keep servers from starting: " + r.retry("--mcp=none"),
		})
	}
	return problems
}

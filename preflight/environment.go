package preflight

import (
	"cmp"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// TicketVariable holds an operator's authorisation. It is read from agentrun's own
// environment and from nowhere else, and is never passed on.
const TicketVariable = "AGENTRUN_OPERATOR_AUTHORIZATION"

// Environment is what becomes of the caller's variables. The lists of names are sorted.
type Environment struct {
	// Passed holds the NAME=value pairs, before a session adds its own.
	Passed []string
	// Dropped names all that the program does not get. Of those, Withheld are the ones that
	// --env-allow would pass, and Barred the ones that nothing would.
	Dropped, Withheld, Barred []string
	// StoodIn names the withheld variables that are set to a value that cannot work, as unset they would choose another target.
	StoodIn []string
	// DroppedByProject and KeptDespiteProject name what an untrusted project asked to withhold.
	DroppedByProject, KeptDespiteProject []string
	// keptFromShells names the withheld variables that a shell's start-up files may not bring back.
	keptFromShells []string
}

// WithholdingScript returns lines for a shell that withhold again what its start-up files have exported.
func (e Environment) WithholdingScript() string {
	return proc.ShellReset(e.Passed, e.keptFromShells...)
}

// variableRules decide on one variable at a time.
type variableRules struct {
	env []string
	// forced holds the pairs that the program gets whatever the rules say.
	forced []string
	user   envwhitelist.Policy
	// project is what an untrusted project asks for; nil if it asks for nothing.
	project *envwhitelist.Policy
}

// fate is what the rules make of a variable.
type fate int

const (
	passed fate = iota
	dropped
	droppedByProject
	keptDespiteProject
)

// newVariableRules returns the rules for a program.
func newVariableRules(request *spec.Spec, program Program) variableRules {
	a := program.Known
	user := envwhitelist.Policy{
		Mode: request.EnvMode, Allow: request.EnvAllow, Deny: request.EnvDeny, Never: registry.ParentSessionVariables(a),
	}
	if a != nil {
		variables := a.Variables(request.Args, request.Env)
		user.Needed = variables.Own
		user.Never = append(user.Never, variables.Never...)
		if request.Auth == mode.AuthLogin {
			user.Never = append(user.Never, variables.APIKeys...)
		}
		if value, set := environ.Lookup(request.Env, variables.ConfigDir); set && value == "" {
			user.Never = append(user.Never, variables.ConfigDir)
		}
	}
	rules := variableRules{env: request.Env, user: user, forced: slices.Concat(program.setEnv, request.SetEnv)}
	// Containers and cron often have no USER, and an agent may find its login by it.
	if !environ.Has(request.Env, "USER") {
		rules.forced = append(derivedUser(user), rules.forced...)
	}
	if project := request.Project; project.EnvMode != "" || len(project.EnvDeny) > 0 {
		rules.project = &envwhitelist.Policy{Mode: cmp.Or(project.EnvMode, user.Mode), Allow: user.Allow, Deny: project.EnvDeny}
	}
	return rules
}

// needing returns the rules with the names that the agent's configuration refers to.
func (r variableRules) needing(names []string) variableRules {
	r.user.Needed = slices.Concat(r.user.Needed, names)
	return r
}

func (r variableRules) judge(name, value string) fate {
	if !r.user.Passes(name, value) {
		return dropped
	}
	if r.project == nil {
		return passed
	}
	project := *r.project
	project.Needed = r.user.Needed
	switch {
	case project.Passes(name, value):
		return passed
	case envwhitelist.Steers(name, value) || environ.MatchesAny(r.user.Needed, name):
		// Without it a program would do something else, not merely less.
		return keptDespiteProject
	}
	return droppedByProject
}

// getenv returns a variable's value if it passes, and otherwise "".
func (r variableRules) getenv(name string) string {
	if value, set := environ.Lookup(r.forced, name); set {
		return value
	}
	value := environ.Get(r.env, name)
	if fate := r.judge(name, value); fate == dropped || fate == droppedByProject {
		return ""
	}
	return value
}

// environment filters the caller's environment.
func environment(request *spec.Spec, place Place, rules variableRules) Environment {
	forced := rules.forced
	e := Environment{Passed: []string{}, Dropped: []string{}}
	for _, pair := range environ.Distinct(request.Env) {
		name, value, _ := strings.Cut(pair, "=")
		switch rules.judge(name, value) {
		case keptDespiteProject:
			e.KeptDespiteProject = append(e.KeptDespiteProject, name)
			e.Passed = append(e.Passed, pair)
		case passed:
			e.Passed = append(e.Passed, pair)
		case droppedByProject:
			e.DroppedByProject = append(e.DroppedByProject, name)
			e.Dropped = append(e.Dropped, name)
		case dropped:
			e.Dropped = append(e.Dropped, name)
		}
	}
	if request.Dir != "" && environ.Has(e.Passed, "PWD") {
		e.Passed = environ.With(e.Passed, "PWD="+place.Dir)
	}
	e.Passed = environ.With(e.Passed, forced...)

	e.Dropped = slices.DeleteFunc(e.Dropped, func(name string) bool {
		return environ.Has(forced, name) || strings.HasPrefix(name, proc.TagPrefix)
	})
	slices.Sort(e.Dropped)
	slices.Sort(e.DroppedByProject)
	slices.Sort(e.KeptDespiteProject)
	for _, name := range e.Dropped {
		if strings.HasPrefix(name, "AGENTRUN_") || environ.MatchesAny(rules.user.Never, name) {
			e.Barred = append(e.Barred, name)
		} else {
			e.Withheld = append(e.Withheld, name)
		}
	}
	standIns := rules.standIns(e.Withheld, place)
	e.StoodIn = environ.Names(standIns)
	e.Passed = append(e.Passed, standIns...)
	e.keptFromShells = slices.DeleteFunc(slices.Clone(e.Withheld), rules.mayShellSet)
	return e
}

// mayShellSet reports whether a command's shell may give a withheld variable a value of its own. Under the
// strict mode that is so for ordinary settings, such as TERM, which the agent and the shell set themselves.
func (r variableRules) mayShellSet(name string) bool {
	isShellsOwn := slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_"}, name)
	standard := envwhitelist.Policy{Deny: slices.Clone(r.user.Deny)}
	if r.project != nil {
		standard.Deny = append(standard.Deny, r.project.Deny...)
	}
	return isShellsOwn || !syntax.ValidName(name) || standard.Passes(name, environ.Get(r.env, name))
}

// derivedUser returns the pair that sets USER; nil if the user has no name, or the policy would drop it.
func derivedUser(policy envwhitelist.Policy) []string {
	account, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil || !policy.Passes("USER", account.Username) {
		return nil
	}
	return []string{"USER=" + account.Username}
}

// unfiltered is the environment of a management command. Even that may start the
// user's MCP servers, and no ticket is theirs.
func unfiltered(request *spec.Spec) Environment {
	return Environment{Passed: environ.Without(request.Env, TicketVariable), Dropped: []string{}}
}

// seenFrom returns the environment as a tool's command finds it inside a sandbox, unless that is nil.
func (e Environment) seenFrom(box *sandbox.Plan) Environment {
	if box == nil {
		return e
	}
	gone := slices.DeleteFunc(slices.Clone(box.DropEnv), func(name string) bool { return !environ.Has(e.Passed, name) })
	e.Dropped = append(slices.Clone(e.Dropped), gone...)
	slices.Sort(e.Dropped)
	// No --env-allow would bring these back, so nobody is told that it would.
	e.Withheld = without(e.Withheld, box.DropEnv...)
	return e
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

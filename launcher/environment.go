package launcher

import (
	"cmp"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/shell/startup"
	"github.com/agentrun/agentrun/internal/state"
)

// policy is the filter for this launch. needs are the names that the agent's
// configuration refers to.
func (l *Launch) policy(needs []string) envwhitelist.Policy {
	spec, a := &l.spec, l.Plan.Detail.Agent
	policy := envwhitelist.Policy{Mode: envwhitelist.Mode(spec.EnvMode), Allow: spec.EnvAllow, Deny: spec.EnvDeny, Never: agent.Foreign(a)}
	if a == nil {
		return policy
	}
	v := a.Variables(spec.Args, spec.Env)
	policy.Needed, policy.Never = slices.Concat(v.Own, needs), append(policy.Never, v.Never...)
	if spec.Auth == "login" {
		policy.Never = append(policy.Never, v.APIKeys...)
	}
	if value, set := environ.Lookup(spec.Env, v.ConfigDir); set && value == "" {
		policy.Never = append(policy.Never, v.ConfigDir)
	}
	return policy
}

// filtered is the environment of a launch.
type filtered struct {
	envwhitelist.Result
	// spared names what an untrusted project asked in vain to withhold.
	spared []string
}

func (l *Launch) filter(needs []string) filtered {
	policy := l.policy(needs)
	result := l.narrow(envwhitelist.Filter(l.spec.Env, policy), policy)
	if l.spec.Dir != "" && slices.Contains(result.Kept, "PWD") {
		result.Env = environ.With(result.Env, "PWD="+l.Plan.Dir)
	}
	// Containers and cron often have no USER, and claude finds its login by it.
	if !environ.Has(l.spec.Env, "USER") {
		result.Env = append(result.Env, envwhitelist.Filter(derivedUser(), policy).Env...)
	}
	result.Env = environ.With(result.Env, l.spec.SetEnv...)
	result.Dropped = slices.DeleteFunc(result.Dropped, func(name string) bool {
		return environ.Has(l.spec.SetEnv, name) || strings.HasPrefix(name, proctree.TagPrefix)
	})
	return result
}

// derivedUser returns the pair that sets USER; nil for a user who has no name.
func derivedUser() []string {
	account, err := user.LookupId(strconv.Itoa(os.Getuid()))
	if err != nil {
		return nil
	}
	return []string{"USER=" + account.Username}
}

// narrow withholds what an untrusted project asks to, from what the user's policy
// has passed. The project has no say on a variable that steers a program.
func (l *Launch) narrow(users envwhitelist.Result, policy envwhitelist.Policy) filtered {
	wish, result := l.spec.Detail.Narrowed, filtered{Result: users}
	if wish.EnvMode == "" && len(wish.EnvDeny) == 0 {
		return result
	}
	policy.Mode, policy.Deny = cmp.Or(envwhitelist.Mode(wish.EnvMode), policy.Mode), wish.EnvDeny
	for _, name := range envwhitelist.Filter(users.Env, policy).Dropped {
		if environ.Steers(name, environ.Get(users.Env, name)) || matchesAny(policy.Needed, name) {
			result.spared = append(result.spared, name)
			continue
		}
		result.Env = slices.DeleteFunc(slices.Clone(result.Env), func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		result.Dropped = append(result.Dropped, name)
	}
	slices.Sort(result.Dropped)
	return result
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// setEnvironment settles the agent's environment, and explains what needs it.
func (l *Launch) setEnvironment(needs []string) {
	p, d := l.Plan, l.Plan.Detail
	result := l.filter(needs)
	p.Env, p.Dropped = result.Env, result.Dropped
	never := append(l.policy(needs).Never, "AGENTRUN_*")
	for _, name := range p.Dropped {
		if !matchesAny(never, name) {
			d.Withheld = append(d.Withheld, name)
		} else if slices.Contains(l.spec.EnvAllow, name) {
			l.report(agent.CheckConfig, agent.Warning, name+" is withheld in spite of --env-allow: it disarms hooks, belongs to a parent session, or is ruled out by --auth", "leave it out of --env-allow")
		}
	}
	if len(result.spared) > 0 {
		l.report(agent.CheckConfig, agent.Warning,
			"this project is not trusted, so its env and env_deny were ignored for variables that your set-up depends on: "+strings.Join(result.spared, ", "),
			"read its .agentrun.toml, and then run `agentrun trust`")
	}
	if l.spec.EnvMode == string(envwhitelist.Inherit) {
		l.report(agent.CheckEnvironment, agent.Note, "--env=inherit: the environment is not filtered, so the session sees every secret in it", "")
	}
	if d.Agent == nil {
		return
	}
	name := d.Agent.Variables(nil, nil).ConfigDir
	if value, set := environ.Lookup(l.spec.Env, name); set && value == "" {
		l.report(agent.CheckConfigDir, agent.Warning, name+" is empty, which can make "+p.Agent+" keep its state in the working directory; it was dropped", "unset it")
	}
}

// checkStartUpFiles warns of the withheld variables that the shell's start-up files
// export again, and stops calling them withheld.
func (l *Launch) checkStartUpFiles(files []string) {
	d := l.Plan.Detail
	if len(d.Withheld) == 0 {
		return
	}
	if d.Sandbox != nil {
		files = slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !d.Sandbox.Policy.Reads(state.Physical(file)) })
	}
	var firsts []startup.Export // of each file
	names := map[string][]string{}
	for _, e := range startup.Exports(files, l.Plan.Env, d.Withheld) {
		if names[e.Path] == nil {
			firsts = append(firsts, e)
		}
		names[e.Path] = append(names[e.Path], e.Name)
		d.Withheld = slices.DeleteFunc(d.Withheld, func(name string) bool { return name == e.Name })
	}
	for _, e := range firsts {
		d.Problems = append(d.Problems, agent.Problem{
			Check: agent.CheckEnvironment, Level: agent.Warning, Path: e.Path, Line: e.Line,
			Message: "the shell of each command reads this file, which exports again what agentrun withholds: " + strings.Join(names[e.Path], ", "),
			Fix: "export it only in interactive shells; or, if commands may have it: " +
				agent.Retry(l.Plan.Agent, "--env-allow "+strings.Join(names[e.Path], ",")),
		})
	}
}

// noteAddedVariables says what the program finds in its environment that the caller's lacks.
func (l *Launch) noteAddedVariables() {
	var names []string
	for _, pair := range l.Plan.Env {
		if name, value, _ := strings.Cut(pair, "="); !environ.Has(l.spec.Env, name) || l.spec.getenv(name) != value {
			names = append(names, name)
		}
	}
	names = append(names, l.Plan.Detail.Command.SetsForTools...)
	slices.Sort(names)
	if len(names) > 0 {
		l.report(agent.CheckEnvironment, agent.Note, "agentrun sets "+strings.Join(slices.Compact(names), ", "), "")
	}
}

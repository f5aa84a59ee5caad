package launcher

import (
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proctree"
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
	if value, set := lookupSet(spec.Env, v.ConfigDir); set && value == "" {
		policy.Never = append(policy.Never, v.ConfigDir)
	}
	return policy
}

func lookupSet(env []string, name string) (string, bool) {
	return lookup(env, name), slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}

func (l *Launch) filter(needs []string) envwhitelist.Result {
	result := envwhitelist.Filter(l.spec.Env, l.policy(needs))
	if l.spec.Dir != "" && slices.Contains(result.Kept, "PWD") {
		result.Env = setVariables(result.Env, "PWD="+l.Plan.Dir)
	}
	result.Env = setVariables(result.Env, l.spec.SetEnv...)
	result.Dropped = slices.DeleteFunc(result.Dropped, func(name string) bool {
		_, set := lookupSet(l.spec.SetEnv, name)
		return set || strings.HasPrefix(name, proctree.TagPrefix)
	})
	return result
}

// setEnvironment settles the agent's environment, and explains what needs it.
func (l *Launch) setEnvironment(needs []string) {
	p, d := l.Plan, l.Plan.Detail
	result := l.filter(needs)
	p.Env, p.Dropped = result.Env, result.Dropped
	never := append(l.policy(needs).Never, "AGENTRUN_*")
	for _, name := range p.Dropped {
		passable := !slices.ContainsFunc(never, func(glob string) bool {
			matched, _ := path.Match(glob, name)
			return matched
		})
		if passable {
			d.Withheld = append(d.Withheld, name)
		} else if slices.Contains(l.spec.EnvAllow, name) {
			l.report("config", agent.Warning, name+" is withheld in spite of --env-allow: it disarms hooks, belongs to a parent session, or is ruled out by --auth", "leave it out of --env-allow")
		}
	}
	if d.Agent == nil {
		return
	}
	name := d.Agent.Variables(nil, nil).ConfigDir
	if value, set := lookupSet(l.spec.Env, name); set && value == "" {
		l.report(agent.CheckConfigDir, agent.Warning, name+" is empty, which can make "+p.Agent+" keep its state in the working directory; it was dropped", "unset it")
	}
}

// setVariables returns env with each NAME=value in place of any other of its name.
func setVariables(env []string, pairs ...string) []string {
	env = slices.Clone(env)
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), pair)
	}
	return env
}

package preflight

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

func noteInherit(r *run) []diag.Problem {
	if r.Spec.EnvMode != mode.EnvInherit {
		return nil
	}
	return note("--env=inherit: the environment is not filtered, so the session sees every secret in it")
}

// noteAddedVariables says what the program finds in its environment that the caller's lacks.
func noteAddedVariables(r *run) []diag.Problem {
	names := slices.Clone(r.Command.SetsForTools)
	for _, pair := range r.Env {
		name, value, _ := strings.Cut(pair, "=")
		if original, set := environ.Lookup(r.Spec.Env, name); !set || original != value {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return note("agentrun sets " + strings.Join(slices.Compact(names), ", "))
}

// checkEmptyConfigDir explains why an empty variable for the agent's folder was dropped.
func checkEmptyConfigDir(r *run) []diag.Problem {
	a := r.Known
	if a == nil {
		return nil
	}
	name := a.Variables(nil, nil).ConfigDir
	if value, set := environ.Lookup(r.Spec.Env, name); !set || value != "" {
		return nil
	}
	return found(diag.Warning, name+" is empty, which can make "+r.Agent+" keep its state in the working directory; it was dropped", "unset it")
}

// checkAuth says which credential will pay, and holds it against --auth.
func checkAuth(r *run) []diag.Problem {
	if r.Known == nil || r.Hosting {
		return nil
	}
	c := r.Command.Credential
	problem := diag.Problem{Level: diag.Note, Message: "paid by " + c.Name}
	switch want := r.Spec.Auth; {
	case want == mode.AuthAPIKey && c.Kind != agent.APIKey:
		problem = diag.Problem{Level: diag.Error, Message: "--auth=api-key, but " + r.Agent + " has no API key that it would use", Fix: "set " + r.Known.Variables(nil, nil).APIKeys[0]}
		if c.Kind != agent.NoCredential {
			problem.Message += "; the session would be paid by " + c.Name
		}
	case want == mode.AuthLogin && (c.Kind == agent.APIKey || c.Kind == agent.Provider):
		problem = diag.Problem{Level: diag.Error, Message: "--auth=login, but the session would be paid by " + c.Name, Fix: "remove that setting, or leave --auth out"}
	case want == mode.AuthLogin && c.Kind == agent.NoCredential:
		problem = diag.Problem{Level: diag.Warning, Message: "--auth=login withholds API keys, and no login was found", Fix: "log in to " + r.Agent}
	case c.Kind == agent.NoCredential:
		problem = diag.Problem{Level: diag.Note, Message: "no credential was found; " + r.Agent + " will ask you to log in"}
	case c.Shadows && want != mode.AuthAPIKey:
		problem = diag.Problem{Level: diag.Warning, Message: "paid by " + c.Name + ", not by your login", Fix: "choose one: " + r.retry("--auth=login") + ", or " + r.retry("--auth=api-key")}
	}
	return []diag.Problem{problem}
}

package preflight

import (
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/mode"
)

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

package preflight

import "github.com/agentrun/agentrun/internal/agent"

// checkAuth says which credential will pay, and holds it against --auth.
func checkAuth(r *run) []Finding {
	if r.Detail.Agent == nil || r.Management || r.Detail.Hosting {
		return nil
	}
	c := r.Detail.Command.Credential
	finding := Finding{Level: Note, Message: "paid by " + c.Name}
	switch want := r.Detail.Auth; {
	case want == "api-key" && c.Kind != agent.APIKey:
		finding = Finding{Level: Error, Message: "--auth=api-key, but " + r.Agent + " has no API key that it would use", Fix: "set " + r.Detail.Agent.Variables(nil, nil).APIKeys[0]}
		if c.Kind != agent.NoCredential {
			finding.Message += "; the session would be paid by " + c.Name
		}
	case want == "login" && (c.Kind == agent.APIKey || c.Kind == agent.Provider):
		finding = Finding{Level: Error, Message: "--auth=login, but the session would be paid by " + c.Name, Fix: "remove that setting, or leave --auth out"}
	case want == "login" && c.Kind == agent.NoCredential:
		finding = Finding{Level: Warning, Message: "--auth=login withholds API keys, and no login was found", Fix: "log in to " + r.Agent}
	case c.Kind == agent.NoCredential:
		finding = Finding{Level: Note, Message: "no credential was found; " + r.Agent + " will ask you to log in"}
	case c.Shadows && want != "api-key":
		finding = Finding{Level: Warning, Message: "paid by " + c.Name + ", not by your login", Fix: "choose one: " + agent.Retry(r.Agent, "--auth=login") + ", or " + agent.Retry(r.Agent, "--auth=api-key")}
	}
	return []Finding{finding}
}

package sandbox

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// Want is something that the session will miss if it is closed. It is never
// granted for that: the agent can edit the configuration that names it.
type Want struct {
	What string // as in "What cannot be read"
	Path string // or else
	URL  string
}

func (p *planner) warn(fix, format string, args ...any) {
	if w := (diag.Problem{Message: fmt.Sprintf(format, args...), Fix: fix}); !slices.Contains(p.plan.Warnings, w) {
		p.plan.Warnings = append(p.plan.Warnings, w)
	}
}

// explainWants comes last, when all that will be allowed is known.
func (p *planner) explainWants() {
	for _, w := range p.req.Wants {
		if w.URL != "" {
			p.explainURL(w)
			continue
		}
		if at := p.resolve(w.Path); at.exists && !p.plan.Policy.Reads(at.path) {
			p.warn("if the agent and its tools may read it, add --allow-read "+at.path, "%s, %s, cannot be read in the sandbox", w.What, w.Path)
		}
	}
}

func (p *planner) explainURL(w Want) {
	u, err := url.Parse(w.URL)
	if p.plan.Policy.Network == nil || err != nil {
		return
	}
	host, port, err := proxy.HostPort(u)
	if err != nil {
		return
	}
	if _, refusal := p.plan.Policy.Network.Judge(host, port); refusal != nil {
		p.warn(refusal.Problem.Fix, "%s, at %s, is not on the allowlist", w.What, proxy.JoinHostPort(host, port))
	}
}

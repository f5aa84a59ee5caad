package sandbox

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// Want is something that the session will miss if it is closed. It is never
// granted for that: the agent can edit the configuration that names it.
type Want struct {
	What  string // as in "What cannot be read"
	Path  string // or else
	URL   string
	Write bool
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
		switch at := p.resolve(w.Path); {
		case !p.plan.Policy.ConfinesFiles():
		case w.Write && !p.writable(at.path):
			p.warn("add --allow-write with its directory, or use a path in the workspace", "%s, %s, cannot be written in the sandbox", w.What, w.Path)
		case !w.Write && at.exists && !p.readable(at.path):
			p.warn("if the agent and its tools may read it, add --allow-read "+at.path, "%s, %s, cannot be read in the sandbox", w.What, w.Path)
		}
	}
}

func (p *planner) explainURL(w Want) {
	n := p.plan.Policy.Network
	u, err := url.Parse(w.URL)
	if n == nil || err != nil {
		return
	}
	host, port, err := proxy.HostPort(u)
	if err != nil {
		return
	}
	fix := "add --allow-host " + host
	allowed := slices.ContainsFunc(n.Hosts, func(text string) bool {
		pat, _ := proxy.ParsePattern(text)
		return pat.Matches(host, port)
	})
	if local := proxy.LocalAddrs(host); len(local) > 0 {
		to := netip.AddrPortFrom(local[0], port)
		fix, allowed = proxy.LocalRefusal(host, to).Problem.Fix, n.AllowsLocal(to)
	}
	if !allowed {
		p.warn(fix, "%s, at %s, is not on the allowlist", w.What, proxy.JoinHostPort(host, port))
	}
}

package sandbox

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/launcher/mode"
)

func (p *planner) planNetwork(k landlock.Kernel) {
	if p.req.Spec.Net != mode.NetAllowlist {
		line := "the network is open"
		if len(p.req.Spec.AllowHosts)+len(p.req.Spec.AllowPorts) > 0 {
			line += ": --allow-host and --allow-port mean nothing without --net=allowlist"
		}
		p.plan.Open = append(p.plan.Open, line)
		if secrets := p.plan.Policy.Secrets; secrets != nil {
			secrets.OpenNetwork = p.usersProxy()
			secrets.OpenNetwork.IsOpen = true
		}
		return
	}
	n := p.usersProxy()
	n.Broker = k.Landlock >= landlock.ABITCP && k.WhyNoBroker == ""
	n.Filter = k.Seccomp
	p.plan.Policy.Network = n
	p.planHosts(n)

	if k.Landlock < landlock.ABITCP {
		p.lacks("a program that ignores the proxy can connect anywhere: that needs Landlock ABI 4 (Linux 6.7)")
		return
	}
	line := "network: through the proxy, only " + cmp.Or(strings.Join(n.Hosts, ", "), "no host")
	if len(n.Ports) > 0 {
		line += fmt.Sprintf("; on localhost, ports %v", n.Ports)
	}
	if n.Broker {
		line += "; on loopback, the session's own servers"
	} else {
		p.lacks("connections are judged by port alone, or by an outer allowlist, so other hosts may be reachable and the session's own servers not: " + k.WhyNoBroker)
	}
	p.enforced(line)
	if !n.Filter {
		p.lacks("UDP and MPTCP can go round the proxy: seccomp filters are not available")
	}
}

// usersProxy returns a network with no hosts, which goes through the user's own proxy if they have one.
func (p *planner) usersProxy() *proxy.Network {
	n := &proxy.Network{
		HTTPProxy:  p.getenv("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPSProxy: p.getenv("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    p.getenv("no_proxy", "NO_PROXY"),
	}
	for _, text := range slices.Compact([]string{n.HTTPProxy, n.HTTPSProxy}) {
		if err := proxy.CheckUpstream(text); text != "" && err != nil {
			p.problem("correct or unset HTTP_PROXY, HTTPS_PROXY and ALL_PROXY", "the sandbox's proxy cannot go through your own proxy: %v", err)
		}
	}
	return n
}

func (p *planner) planHosts(n *proxy.Network) {
	for _, port := range p.req.Spec.AllowPorts {
		if port < 1 || port > 65535 {
			p.problem("give a port from 1 to 65535", "--allow-port %d is not a port", port)
			continue
		}
		n.Ports = append(n.Ports, uint16(port))
	}
	for _, text := range p.req.Spec.AllowHosts {
		if problem := n.AllowHost(text); problem != nil {
			p.problem(problem.Fix, "--allow-host %s", problem.Message)
		}
	}
	for _, s := range p.req.Secrets {
		for _, text := range s.Hosts {
			_ = n.AllowHost(text) // planSecrets reports a faulty one
		}
	}
	for _, endpoint := range p.req.Agent.Endpoints {
		var pat proxy.Pattern
		u, err := url.Parse(endpoint)
		if err == nil {
			// A cloud's endpoints are given as *.suffix, since they depend on the region.
			wild := strings.HasPrefix(u.Host, "*.")
			u.Host = strings.TrimPrefix(u.Host, "*.")
			pat.Name, pat.Port, err = proxy.HostPort(u)
			if wild {
				pat.Name = "*." + pat.Name
			}
		}
		if err != nil {
			p.problem("give the agent a base URL such as https://api.example.com", "the agent's model endpoint is not a URL, so it cannot be allowed")
			continue
		}
		n.Allow(proxy.JoinHostPort(pat.Name, pat.Port), pat)
	}
	for _, endpoint := range p.req.Agent.DoubtedEndpoints {
		access, err := p.plan.Policy.Explain(strings.Replace(endpoint, "*", "any", 1))
		if err == nil && !access.Readable {
			p.problem("if it is yours, "+strings.Replace(access.ToRead, " any.", " *.", 1),
				"the agent's settings name a new endpoint, %s, which a sandboxed agent could have put there", redact.String(endpoint))
		}
	}
}

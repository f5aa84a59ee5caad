package sandbox

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/launcher/mode"
)

func (p *planner) planNetwork(k landlock.Kernel) {
	if p.req.Spec.Net == mode.NetOpen {
		line := "the network is open"
		if len(p.req.Spec.AllowHosts)+len(p.req.Spec.AllowPorts) > 0 {
			line += ": --allow-host and --allow-port mean nothing with --net=open"
		}
		p.plan.Open = append(p.plan.Open, line)
		if secrets := p.plan.Policy.Secrets; secrets != nil {
			secrets.OpenNetwork = p.usersProxy()
			secrets.OpenNetwork.IsOpen = true
		}
		return
	}
	n := p.usersProxy()
	n.IsOwn = p.hasOwnNetwork()
	p.plan.Policy.Network = n
	p.planHosts(n)
	p.proposePorts(n)
	line := "network: through the proxy, only " + cmp.Or(strings.Join(n.Hosts, ", "), "no host")
	if len(n.Ports) > 0 {
		line += fmt.Sprintf("; on localhost, ports %v", n.Ports)
	}
	if n.IsOwn {
		p.replaceResolver(n)
		p.enforced(line + "; the session has a network of its own, whose servers only this machine's loopback reaches")
		return
	}
	n.Broker = k.Landlock >= landlock.ABITCP && k.WhyNoBroker == ""
	switch {
	case !k.Seccomp:
		p.lacks("UDP and MPTCP can go round the proxy: seccomp filters are not available")
	case n.Broker:
		p.plan.Policy.Filters = append(p.plan.Policy.Filters, landlock.MutedUDP)
	default:
		p.plan.Policy.Filters = append(p.plan.Policy.Filters, landlock.PlainTCP)
	}
	const remedy = "open the network with --net=open, or "
	switch {
	case k.Landlock < landlock.ABITCP:
		p.lacksUnless(remedy, "a program that ignores the proxy can connect anywhere: that needs namespaces, or Landlock ABI 4 (Linux 6.7)")
	case !n.Broker:
		p.lacksUnless(remedy, "connections are judged by port alone, or by an outer allowlist, so other hosts may be reachable and the session's own servers not: "+k.WhyNoBroker)
	default:
		p.enforced(line + "; on loopback, the session's own servers")
	}
}

func (p *planner) hasOwnNetwork() bool {
	return p.plan.Policy.HasMounts() && p.req.Spec.Net != mode.NetOpen
}

// replaceResolver has every name but those that stand for the session's own loopback looked up at the bridge's name server.
func (p *planner) replaceResolver(n *proxy.Network) {
	var hosts strings.Builder
	for line := range strings.Lines(p.Head(p.resolve("/etc/hosts").path, maxConfig)) {
		fields := append(strings.Fields(line), "")
		if addr, _ := netip.ParseAddr(fields[0]); addr.IsLoopback() {
			hosts.WriteString(strings.Join(slices.DeleteFunc(fields, n.Names), " ") + "\n")
		}
	}
	// A program that asks for its own machine's name must get an answer.
	name := strings.TrimSpace(p.Head("/proc/sys/kernel/hostname", 256))
	hosts.WriteString("\n127.0.0.1 localhost " + name + "\n")
	services := regexp.MustCompile(`(?m)^hosts:.*`).ReplaceAllString(p.Head(p.resolve("/etc/nsswitch.conf").path, maxConfig), "hosts: files dns")
	for path, text := range map[string]string{"/etc/hosts": hosts.String(), "/etc/nsswitch.conf": services, "/etc/resolv.conf": "nameserver " + proxy.Resolver + "\n"} {
		if at := p.resolve(path); at.isFile() {
			p.replace(at, text)
			p.plan.Policy.View.Links = append(p.plan.Policy.View.Links, at.links...)
		}
	}
}

// proposePorts names the local services in the project's .env. It allows none, since the session can write that file.
func (p *planner) proposePorts(n *proxy.Network) {
	var text string
	for _, dir := range slices.Compact([]string{p.req.Workspace, p.req.Dir}) {
		for _, name := range []string{".env", ".env.local", ".env.development", ".env.test"} {
			text += p.Head(p.resolve(below(dir, name)).path, maxConfig) + "\n"
		}
	}
	if strings.TrimSpace(text) == "" {
		return
	}
	var options []string
	mention := regexp.MustCompile(`(?m)^[^#\n]*?(?:(?:localhost|127\.0\.0\.1|\[::1\]):|\wPORT\s*=\s*["']?)(\d{2,5})\b`)
	for _, match := range mention.FindAllStringSubmatch(text, maxEntries) {
		if port, err := strconv.ParseUint(match[1], 10, 16); err == nil && !slices.Contains(n.Ports, uint16(port)) {
			options = union(options, []string{"--port " + match[1]})
		}
	}
	if options != nil {
		p.plan.Open = append(p.plan.Open, "the project's .env names local ports that are closed; for those that the session does not serve itself: agentrun allow --save "+strings.Join(options, " "))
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
		if allowURL(n, endpoint) != nil {
			p.problem("give the agent a base URL such as https://api.example.com", "the agent's model endpoint is not a URL, so it cannot be allowed")
		}
	}
	for _, host := range p.req.Agent.Chosen.Hosts {
		_ = n.AllowHost(host) // the agent's own sandbox has its own forms too
	}
	if p.req.NoTools || p.req.Agent.Chosen.ClosesNetwork {
		return
	}
	for _, registry := range p.registries() {
		_ = allowURL(n, registry) // its tool will say what is wrong with it
	}
	for _, remote := range p.remotes {
		// A repository from a stranger must not open a local service, or every host.
		host := remoteHost(remote)
		if pat, err := proxy.ParsePattern(host); err == nil && !strings.Contains(host, "*") && proxy.LocalAddrs(pat.Name) == nil {
			n.Allow(host, pat)
		}
	}
}

func allowURL(n *proxy.Network, text string) error {
	u, err := url.Parse(text)
	if err != nil {
		return err
	}
	// A cloud's endpoints are given as *.suffix, since they depend on the region.
	var isWild bool
	u.Host, isWild = strings.CutPrefix(u.Host, "*.")
	var pat proxy.Pattern
	if pat.Name, pat.Port, err = proxy.HostPort(u); err != nil {
		return err
	}
	if isWild {
		pat.Name = "*." + pat.Name
	}
	n.Allow(proxy.JoinHostPort(pat.Name, pat.Port), pat)
	return nil
}

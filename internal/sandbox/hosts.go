package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// pattern is one allowed host.
type pattern struct {
	name string // a name, an address, "*.suffix" or "*"
	port uint16 // 0 is any
}

// maxName is the longest name that DNS can carry.
const maxName = 253

// canonical gives one spelling to each host. It is empty for what is no host.
func canonical(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String()
	}
	if host = strings.TrimSuffix(host, "."); len(host) > maxName {
		return ""
	}
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
			return ""
		}
	}
	return strings.ToLower(host)
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be from 1 to 65535")
	}
	return uint16(port), nil
}

func parsePattern(text string) (p pattern, err error) {
	if strings.Contains(text, "/") {
		return p, errors.New("it must be a host, not a URL or a range")
	}
	if host, port, splitErr := net.SplitHostPort(text); splitErr == nil {
		if p.port, err = parsePort(port); err != nil {
			return p, err
		}
		text = host
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	if text == "*" {
		p.name = text
		return p, nil
	}
	rest, wild := strings.CutPrefix(text, "*.")
	if p.name = canonical(rest); p.name == "" || (wild && isAddr(p.name)) {
		return p, errors.New("it is not a host name in ASCII, with or without *. in front")
	}
	if wild {
		p.name = "*." + p.name
	}
	return p, nil
}

func isAddr(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// matches takes a canonical host.
func (p pattern) matches(host string, port uint16) bool {
	if p.port != 0 && p.port != port {
		return false
	}
	if suffix, wild := strings.CutPrefix(p.name, "*"); wild {
		return suffix == "" || (strings.HasSuffix(host, suffix) && !isAddr(host))
	}
	return p.name == host
}

// localAddrs returns what a canonical host stands for, if it is surely loopback.
func localAddrs(host string) []netip.Addr {
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	if addr, err := netip.ParseAddr(host); err == nil && (addr.IsLoopback() || addr.IsUnspecified()) {
		return []netip.Addr{specified(addr)}
	}
	return nil
}

// specified returns where the kernel sends a connection to addr.
func specified(addr netip.Addr) netip.Addr {
	switch addr {
	case netip.IPv4Unspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	}
	return addr
}

func isLocalhost(addr netip.Addr) bool { return slices.Contains(localAddrs("localhost"), addr) }

// hostPort returns where a URL leads.
func hostPort(u *url.URL) (string, uint16, error) {
	usual := "80"
	if u.Scheme == "https" || u.Scheme == "wss" {
		usual = "443"
	}
	host := canonical(u.Hostname())
	if host == "" {
		return "", 0, errors.New("it has no valid host")
	}
	port, err := parsePort(cmp.Or(u.Port(), usual))
	return host, port, err
}

func joinHostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// parseUpstream reads a proxy variable. Its errors leave out the text, which may hold a password.
func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("it is not an http:// or https:// URL")
	}
	_, _, err = hostPort(u)
	return u, err
}

func (p *planner) planNetwork(k Kernel) {
	if p.req.Net != NetAllowlist {
		line := "the network is open"
		if len(p.req.AllowHosts)+len(p.req.AllowPorts) > 0 {
			line += ": --allow-host and --allow-port mean nothing without --net=allowlist"
		}
		p.plan.Open = append(p.plan.Open, line)
		return
	}
	n := &Network{
		Broker: k.Landlock >= abiTCP && k.WhyNoBroker == "", Filter: k.Seccomp,
		HTTPProxy:  p.getenv("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
		HTTPSProxy: p.getenv("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
		NoProxy:    p.getenv("no_proxy", "NO_PROXY"),
	}
	p.plan.Policy.Network = n
	p.planHosts(n)
	for _, text := range slices.Compact([]string{n.HTTPProxy, n.HTTPSProxy}) {
		if _, err := parseUpstream(text); text != "" && err != nil {
			p.problem("correct or unset HTTP_PROXY, HTTPS_PROXY and ALL_PROXY", "the allowlist cannot go through your own proxy: %v", err)
		}
	}

	if k.Landlock < abiTCP {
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

func (p *planner) planHosts(n *Network) {
	for _, port := range p.req.AllowPorts {
		if port < 1 || port > 65535 {
			p.problem("give a port from 1 to 65535", "--allow-port %d is not a port", port)
			continue
		}
		n.Ports = append(n.Ports, uint16(port))
	}
	for _, text := range p.req.AllowHosts {
		pat, err := parsePattern(text)
		local := localAddrs(pat.name)
		switch {
		case err != nil:
			p.problem("write it as example.com, '*.example.com' or example.com:8443", "--allow-host %q: %v", text, err)
		case len(local) > 0 && isLocalhost(local[0]) && pat.port == 0:
			p.problem("allow each one with --allow-port PORT", "--allow-host %s would open every local service", text)
		default:
			n.allow(text, pat)
		}
	}
	for _, endpoint := range p.req.Endpoints {
		var pat pattern
		u, err := url.Parse(endpoint)
		if err == nil {
			// A cloud's endpoints are given as *.suffix, since they depend on the region.
			wild := strings.HasPrefix(u.Host, "*.")
			u.Host = strings.TrimPrefix(u.Host, "*.")
			if pat.name, pat.port, err = hostPort(u); wild {
				pat.name = "*." + pat.name
			}
		}
		if err != nil {
			p.problem("give the agent a base URL such as https://api.example.com", "the agent's model endpoint is not a URL, so it cannot be allowed")
			continue
		}
		n.allow(joinHostPort(pat.name, pat.port), pat)
	}
}

func (n *Network) allow(text string, pat pattern) {
	if slices.Contains(n.Hosts, text) {
		return
	}
	n.Hosts = append(n.Hosts, text)
	for _, addr := range localAddrs(pat.name) {
		if pat.port != 0 {
			n.Local = append(n.Local, netip.AddrPortFrom(addr, pat.port))
		}
	}
}

// bypasses reports whether NO_PROXY keeps a canonical host from the user's proxy.
func bypasses(noProxy, host string, port uint16) bool {
	addr, _ := netip.ParseAddr(host)
	for entry := range strings.FieldsFuncSeq(noProxy, func(r rune) bool { return r == ',' || r == ' ' }) {
		if prefix, err := netip.ParsePrefix(entry); err == nil && prefix.Contains(addr) {
			return true
		}
		pat, err := parsePattern(strings.TrimPrefix(entry, "."))
		if err == nil && (pat.matches(host, port) || pattern{"*." + pat.name, pat.port}.matches(host, port)) {
			return true
		}
	}
	return false
}

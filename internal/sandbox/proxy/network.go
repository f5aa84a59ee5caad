package proxy

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/agentrun/agentrun/internal/diag"
)

// Allow adds a host to the list. text is how the user wrote the pattern.
func (n *Network) Allow(text string, pat Pattern) {
	if slices.Contains(n.Hosts, text) {
		return
	}
	n.Hosts = append(n.Hosts, text)
	for _, addr := range LocalAddrs(pat.Name) {
		if pat.Port != 0 {
			n.Local = append(n.Local, netip.AddrPortFrom(addr, pat.Port))
		}
	}
}

// Network is an allowlist.
type Network struct {
	Hosts []string         `json:"hosts"`
	Ports []uint16         `json:"ports"`
	Local []netip.AddrPort `json:"local"` // model endpoints on loopback

	Broker bool `json:"broker"` // else Landlock allows the ports, on any host
	Filter bool `json:"filter"` // only unix, netlink and plain TCP sockets

	// The user's own proxy settings, which ours follows.
	HTTPProxy  string `json:"http_proxy,omitempty"`
	HTTPSProxy string `json:"https_proxy,omitempty"`
	NoProxy    string `json:"no_proxy,omitempty"`
}

// AllowsLocal reports whether the user has allowed a service on this machine.
func (n *Network) AllowsLocal(to netip.AddrPort) bool {
	return slices.Contains(n.Local, to) || (IsLocalhost(to.Addr()) && slices.Contains(n.Ports, to.Port()))
}

// Refusal is a connection that was not allowed.
type Refusal struct {
	Target  string // host:port
	Sender  int    // the pid, for a direct connection; 0 at the proxy
	Problem diag.Problem
}

func newRefusal(target, reason, fix string) Refusal {
	return Refusal{Target: target, Problem: diag.Problem{Message: reason, Fix: fix}}
}

// Error is what the refused program is told.
func (r Refusal) Error() string {
	return "the sandbox refused " + r.Target + ": " + r.Problem.Message + "; the user can " + r.Problem.Fix
}

// upstreams returns the function that gives the user's own proxy for a URL; nil for none.
func (n *Network) upstreams() func(*url.URL) (*url.URL, error) {
	// As curl has it, spaces separate entries too, and .example.com covers example.com itself.
	var exempt []string
	for entry := range strings.FieldsFuncSeq(n.NoProxy, func(r rune) bool { return r == ',' || r == ' ' }) {
		exempt = append(exempt, strings.TrimPrefix(entry, "."))
	}
	config := httpproxy.Config{HTTPProxy: n.HTTPProxy, HTTPSProxy: n.HTTPSProxy, NoProxy: strings.Join(exempt, ",")}
	return config.ProxyFunc()
}

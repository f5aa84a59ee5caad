package proxy

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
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

// AllowHost adds a host as a user writes it.
func (n *Network) AllowHost(text string) *diag.Problem {
	pat, err := ParsePattern(text)
	if err != nil {
		return &diag.Problem{Message: fmt.Sprintf("%q: %v", text, err), Fix: "write it as example.com, '*.example.com' or example.com:8443"}
	}
	if local := LocalAddrs(pat.Name); len(local) > 0 && IsLocalhost(local[0]) && pat.Port == 0 {
		return &diag.Problem{Message: text + " would open every local service", Fix: "allow each one with --allow-port PORT, or as localhost:PORT"}
	}
	n.Allow(text, pat)
	return nil
}

// match returns the first allowed host, as it was written, whose pattern fits; "" if none does.
func (n *Network) match(fits func(Pattern) bool) string {
	for _, text := range n.Hosts {
		if pat, err := ParsePattern(text); err == nil && fits(pat) {
			return text
		}
	}
	return ""
}

// Judge says by which entry a host, as HostPort spells it, is allowed, or else why it is
// refused. It leaves aside the servers that a session starts itself.
func (n *Network) Judge(host string, port uint16) (entry string, refusal *Refusal) {
	if local := LocalAddrs(host); len(local) > 0 {
		to := netip.AddrPortFrom(local[0], port)
		if n.AllowsLocal(to) {
			return to.String(), nil
		}
		entry = n.match(func(allowed Pattern) bool { return allowed.names(host, port) })
		refusal = new(LocalRefusal(host, to))
	} else {
		entry = n.match(func(allowed Pattern) bool { return allowed.Matches(host, port) })
		refusal = new(allowable(JoinHostPort(host, port), "the host is not on the allowlist", "host", host))
	}
	if entry != "" {
		return entry, nil
	}
	return "", refusal
}

// Names reports whether an entry has this very name, which is not localhost.
func (n *Network) Names(host string) bool {
	return host != "localhost" && n.match(func(allowed Pattern) bool { return allowed.Name == host }) != ""
}

func (n *Network) allowsSomePort(host string) bool {
	return n.match(func(allowed Pattern) bool { return allowed.Matches(host, allowed.Port) }) != ""
}

// Network is an allowlist.
type Network struct {
	Hosts []string         `json:"hosts"`
	Ports []uint16         `json:"ports"`
	Local []netip.AddrPort `json:"local"` // model endpoints on loopback

	// IsOpen says that there is no list: the proxy is there only for secrets.
	IsOpen bool `json:"-"`

	// IsOwn says that the session has a network namespace. Broker is for one that has none.
	IsOwn  bool `json:"is_own"`
	Broker bool `json:"broker"` // else Landlock allows the ports, on any host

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
	// Grant is the option of `agentrun allow` that would let it through, with its value; "" if none would.
	Grant string
}

func allowable(target, reason, option, value string) Refusal {
	r := newRefusal(target, reason, "allow it with --allow-"+option+" "+value)
	r.Grant = "--" + option + " " + proc.ShellQuote(value)
	return r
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

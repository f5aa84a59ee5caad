package sandbox

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/agentrun/agentrun/internal/shield"
)

// Box is a policy at work in the monitor: it wraps commands, and runs the proxy
// and the broker of an allowlist.
type Box struct {
	policy   Policy
	hosts    []pattern
	proxy    netip.AddrPort
	server   *http.Server
	lookup   lookupFunc
	onRefuse func(Refusal)

	mu       sync.Mutex
	reported map[string]bool
}

// maxReported bounds the targets whose refusal one session reports.
const maxReported = 4096

// Open starts what the policy needs. onRefuse hears of each refused target
// once, however often a client retries, from any goroutine; it may be nil.
func Open(policy Policy, onRefuse func(Refusal)) (*Box, error) {
	return open(policy, onRefuse, net.DefaultResolver.LookupNetIP)
}

func open(policy Policy, onRefuse func(Refusal), lookup lookupFunc) (*Box, error) {
	b := &Box{policy: policy, lookup: lookup, onRefuse: onRefuse, reported: map[string]bool{}}
	if policy.Network == nil {
		return b, nil
	}
	for _, text := range policy.Network.Hosts {
		pat, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("allowed host %q: %w", text, err)
		}
		b.hosts = append(b.hosts, pat)
	}
	if err := b.startProxy(); err != nil {
		return nil, fmt.Errorf("starting the allowlist's proxy on loopback: %w", err)
	}
	return b, nil
}

// Close stops the proxy from taking requests.
func (b *Box) Close() {
	if b.server != nil {
		_ = b.server.Close()
	}
}

// proxyEnv leads a program to the proxy; it is empty when the network is open.
func (p Policy) proxyEnv(proxy netip.AddrPort) []string {
	if p.Network == nil {
		return nil
	}
	env := []string{"NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1", "NODE_USE_ENV_PROXY=1"}
	for name := range strings.FieldsSeq("HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy") {
		env = append(env, name+"=http://"+proxy.String())
	}
	return env
}

// ProxyVariables names the variables that [Box.Environ] sets, for an agent that
// starts its MCP servers with an environment of its own choosing.
func (p Policy) ProxyVariables() (names []string) {
	for _, pair := range p.proxyEnv(netip.AddrPort{}) {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	return names
}

// Environ returns env with the variables that lead to the proxy. Wrap applies it.
func (b *Box) Environ(env []string) []string { return override(env, b.policy.proxyEnv(b.proxy), nil) }

// Terms describes the box in a few words, for the journal.
func (b *Box) Terms() string {
	network := NetOpen
	if b.policy.Network != nil {
		network = NetAllowlist
	}
	return fmt.Sprintf("landlock=%d net=%s", b.policy.Landlock, network)
}

// Wrap returns the arguments and environment with which [Self] runs the program
// at path, confined, with the given argv.
func (b *Box) Wrap(path string, argv, env []string) (wrappedArgv, wrappedEnv []string) {
	s := stage{landlock: b.policy.Landlock, rules: b.policy.Rules, path: path, argv: argv}
	if n := b.policy.Network; n != nil {
		s.closeTCP, s.filter = true, n.Filter
		if !n.Broker {
			s.ports = append([]uint16{b.proxy.Port()}, n.Ports...)
			for _, local := range n.Local {
				s.ports = append(s.ports, local.Port())
			}
		}
	}
	return append([]string{"agentrun", Command}, s.args()...), b.Environ(env)
}

// Run rewrites cmd so that it runs confined, and calls start, which must start
// it from the calling goroutine. cmd.Env should have had the plan's changes.
func (b *Box) Run(cmd *exec.Cmd, start func() error) error {
	cmd.Args, cmd.Env = b.Wrap(cmd.Path, cmd.Args, cmd.Environ())
	cmd.Path = Self
	connect := b.Connect()
	if connect == nil {
		return start()
	}
	var err error
	if failed := shield.Run(shield.Policy{Connect: connect}, func() { err = start() }); failed != nil {
		return failed
	}
	return err
}

// Connect returns the broker, for [shield.Policy]; nil when none is needed.
func (b *Box) Connect() func(sender int, to netip.AddrPort) syscall.Errno {
	if n := b.policy.Network; n == nil || !n.Broker {
		return nil
	}
	return func(sender int, to netip.AddrPort) syscall.Errno {
		to = netip.AddrPortFrom(specified(to.Addr()), to.Port())
		if to == b.proxy {
			return 0
		}
		refusal := Refusal{Target: to.String(), Sender: sender, Reason: "a direct connection goes round the proxy", Fix: "make the program use HTTPS_PROXY, and allow the host with --allow-host"}
		if to.Addr().IsLoopback() {
			errno := b.reachLocal(to)
			if errno != syscall.EACCES {
				return errno
			}
			refusal = localRefusal(to.Addr().String(), to)
			refusal.Sender = sender
		}
		b.refuse(refusal)
		return syscall.EACCES
	}
}

// reachLocal decides a connection to this machine.
func (b *Box) reachLocal(to netip.AddrPort) syscall.Errno {
	if b.policy.Network.allowsLocal(to) {
		return 0
	}
	sockets, err := listeningOn(to)
	switch {
	case err == nil && len(sockets) == 0:
		// What a tool that waits for its server to come up expects to hear.
		return syscall.ECONNREFUSED
	case err == nil && heldBelow(os.Getpid(), sockets):
		return 0
	}
	return syscall.EACCES
}

func localRefusal(host string, to netip.AddrPort) Refusal {
	r := Refusal{Target: joinHostPort(host, to.Port()), Reason: "it is a local service that this session did not start"}
	if r.Fix = "allow it with --allow-host " + r.Target; isLocalhost(to.Addr()) {
		r.Fix = fmt.Sprintf("allow it with --allow-port %d", to.Port())
	}
	return r
}

func (b *Box) refuse(r Refusal) {
	b.mu.Lock()
	fresh := !b.reported[r.Target] && len(b.reported) < maxReported
	if fresh {
		b.reported[r.Target] = true
	}
	b.mu.Unlock()
	if fresh && b.onRefuse != nil {
		b.onRefuse(r)
	}
}

package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/config/mode"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard/shield"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// Box is a policy at work: it wraps commands, and runs the proxy of an allowlist.
// The process that holds it must be a subreaper, and must stay unconfined.
type Box struct {
	policy Policy
	proxy  *proxy.Proxy // nil when the network is open
}

// Open starts what the policy needs. onRefuse is as in [proxy.Open].
func Open(policy Policy, onRefuse func(proxy.Refusal)) (*Box, error) {
	return open(policy, onRefuse, net.DefaultResolver.LookupNetIP)
}

func open(policy Policy, onRefuse func(proxy.Refusal), lookup proxy.Lookup) (*Box, error) {
	if policy.Network == nil {
		return &Box{policy: policy}, nil
	}
	running, err := proxy.Open(policy.Network, onRefuse, lookup)
	if err != nil {
		return nil, err
	}
	return &Box{policy: policy, proxy: running}, nil
}

// Close stops the proxy from taking requests.
func (b *Box) Close() {
	if b.proxy != nil {
		b.proxy.Close()
	}
}

// RefusalEvent is a refused connection as the journal has it.
func RefusalEvent(r proxy.Refusal) journal.Event {
	return journal.Event{Kind: journal.KindNetRefused, PID: r.Sender, Detail: r.Target + ": " + r.Problem.Message + "; " + r.Problem.Fix}
}

// proxyEnv leads a program to the proxy at address.
func proxyEnv(address netip.AddrPort) []string {
	env := []string{"NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1", "NODE_USE_ENV_PROXY=1"}
	for name := range strings.FieldsSeq("HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy") {
		env = append(env, name+"=http://"+address.String())
	}
	return env
}

// ProxyVariables names the variables that [Box.Environ] sets, for an agent that
// starts its MCP servers with an environment of its own choosing.
func (p Policy) ProxyVariables() []string {
	if p.Network == nil {
		return nil
	}
	return environ.Names(proxyEnv(netip.AddrPort{}))
}

// Environ returns env with the variables that lead to the proxy. Wrap applies it.
func (b *Box) Environ(env []string) []string {
	if b.proxy == nil {
		return env
	}
	return environ.With(env, proxyEnv(b.proxy.Address)...)
}

// Terms describes the box in a few words, for the journal.
func (b *Box) Terms() string {
	network := mode.NetOpen
	if b.proxy != nil {
		network = mode.NetAllowlist
	}
	return fmt.Sprintf("landlock=%d net=%s", b.policy.Landlock, network)
}

// Connect returns the broker, for [shield.Policy]; nil when none is needed. If there
// is one, the shield must be installed with it, or no TCP connection at all succeeds.
func (b *Box) Connect() func(sender int, to netip.AddrPort) syscall.Errno {
	if b.proxy == nil {
		return nil
	}
	return b.proxy.Connect()
}

// Wrap returns the arguments and environment with which [landlock.Self] runs the
// program at path, confined, with the given argv.
func (b *Box) Wrap(path string, argv, env []string) (wrappedArgv, wrappedEnv []string) {
	c := landlock.Confinement{ABI: b.policy.Landlock, Rules: b.policy.Rules, Path: path, Argv: argv}
	network := b.policy.Network
	if network != nil {
		c.CloseTCP = true
		c.Filter = network.Filter
	}
	if network != nil && !network.Broker {
		c.Ports = append([]uint16{b.proxy.Address.Port()}, network.Ports...)
		for _, local := range network.Local {
			c.Ports = append(c.Ports, local.Port())
		}
	}
	return append([]string{"agentrun", landlock.Command}, c.Args()...), b.Environ(env)
}

// Run rewrites cmd so that it runs confined, and calls start, which must start
// it from the calling goroutine. cmd.Env should have had the plan's changes.
func (b *Box) Run(cmd *exec.Cmd, start func() error) error {
	cmd.Args, cmd.Env = b.Wrap(cmd.Path, cmd.Args, cmd.Environ())
	cmd.Path = landlock.Self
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

// Enforce sets up the plan's sandbox with no session, for commands that the caller
// starts itself through wrap, until it calls release. log may be nil.
func (p Plan) Enforce(log *journal.Writer) (wrap proc.Wrapper, release func(), err error) {
	// A server that a command leaves behind must stay below us to be reachable.
	_ = proc.Adopt()
	if err := os.Mkdir(p.Temp, 0o700); err != nil {
		return nil, nil, fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
	}
	box, err := Open(p.Policy, func(r proxy.Refusal) {
		if log != nil {
			_ = log.Write(RefusalEvent(r)) // the command's own output has the refusal too
		}
	})
	if err != nil {
		disk.RemoveAll(p.Temp)
		return nil, nil, fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	wrap = func(cmd *exec.Cmd, start func() error) error {
		cmd.Env = p.Environ(cmd.Environ())
		return box.Run(cmd, start)
	}
	release = func() {
		box.Close()
		disk.RemoveAll(p.Temp)
	}
	return wrap, release, nil
}

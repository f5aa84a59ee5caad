package sandbox

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// This file starts commands in a box.

// proxyEnv leads a program to the proxy at address.
func proxyEnv(address netip.AddrPort) []string {
	env := []string{"NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1", "NODE_USE_ENV_PROXY=1"}
	for name := range strings.FieldsSeq("HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy") {
		env = append(env, name+"=http://"+address.String())
	}
	return env
}

// ProxyVariables names the variables that lead to the proxy and make it trusted, for an agent that
// starts its MCP servers with an environment of its own choosing.
func (p Policy) ProxyVariables() []string {
	names := environ.Names(proxyEnv(netip.AddrPort{}))
	switch {
	case p.Secrets != nil:
		return append(names, p.Secrets.Variables...)
	case p.Network != nil:
		return names
	}
	return nil
}

// Environ returns env with the variables that lead to the proxy. Wrap applies it.
func (b *Box) Environ(env []string) []string {
	if b.proxy == nil {
		return env
	}
	return environ.With(env, proxyEnv(b.proxy.Address)...)
}

// Shield adds to a policy what the box needs of the shield, and reports whether there is
// any such thing. If so, nothing may be started in the box without the shield.
func (b *Box) Shield(policy *seccomp.Policy) (needed bool) {
	policy.NoNewPrivs = true
	policy.AsBefore519 = b.policy.Landlock == landlock.ABIFirst
	policy.Confine = b.policy.ShieldsSignals
	policy.Files = b.fileJudge()
	policy.Exec = b.execJudge()
	if b.policy.BrokersSockets {
		policy.Unix = b.mayConnect
	}
	if b.proxy != nil {
		policy.Connect = b.proxy.Connect()
		policy.Divert = b.proxy.Divert()
	}
	if policy.Connect != nil {
		policy.Unreadable = b.proxy.Unreadable
	}
	return policy.IsPartOfSandbox()
}

// Wrap returns the arguments and environment with which agentrun's binary runs the program
// at path, confined, with the given argv. If the box has a Holder, that must start it.
func (b *Box) Wrap(path string, argv, env []string) (wrappedArgv, wrappedEnv []string) {
	p := b.policy
	c := landlock.Confinement{ABI: p.Landlock, Scoped: true, HasBroker: p.Brokers, Filters: p.Filters, Path: path, Argv: argv}
	if !p.mountsInside() && p.fileABI() > 0 {
		c.Rules = p.brokering().applyTo(p.landlockRules())
	}
	if !p.HasMounts() && p.Sealed != "" {
		c.Closed = []string{p.Sealed}
	}
	network := p.Network
	c.CloseTCP = network != nil && !network.IsOwn
	if c.CloseTCP && !network.Broker {
		c.Ports = append([]uint16{b.proxy.Address.Port()}, network.Ports...)
		for _, local := range network.Local {
			c.Ports = append(c.Ports, local.Port())
		}
	}
	return append([]string{"agentrun", landlock.Command}, c.Args()...), b.Environ(env)
}

// Run rewrites cmd so that it runs confined, with no more than an agent's tools get, and calls start,
// which must start it from the calling goroutine. cmd.Env should have had the plan's changes.
func (b *Box) Run(cmd *exec.Cmd, start func() error) error {
	if p := b.policy; p.Tools.isOn() { // by no link, since those are gone once the agent is
		c := p.toolsConfinement()
		c.Path = cmd.Path
		c.Argv = cmd.Args
		cmd.Path, cmd.Args = stepInto(c, p.Binary())
		cmd.Env = environ.Without(cmd.Environ(), p.Tools.Keys...)
	}
	cmd.Args, cmd.Env = b.Wrap(cmd.Path, cmd.Args, cmd.Environ())
	cmd.Path = landlock.Self
	if b.holder != nil {
		return b.holder.Run(cmd, start)
	}
	return b.shielded(start)
}

// shielded calls start on a thread that has what the box needs of the shield.
func (b *Box) shielded(start func() error) (err error) {
	var policy seccomp.Policy
	if !b.Shield(&policy) {
		return start()
	}
	if failed := seccomp.Run(policy, func() { err = start() }); failed != nil {
		return failed
	}
	return err
}

// Enforce sets up the plan's sandbox with no session, for commands that the caller
// starts itself through wrap, until it calls release. log may be nil.
func (p Plan) Enforce(log *journal.Writer, warn func(message string)) (wrap proc.Wrapper, release func(), err error) {
	// A server that a command leaves behind must stay below us to be reachable.
	_ = proc.Adopt()
	removeFolders := func() {
		disk.RemoveAll(p.Temp)
		disk.RemoveAll(p.Policy.Runtime)
	}
	if err := cmp.Or(os.Mkdir(p.Temp, 0o700), os.Mkdir(p.Policy.Runtime, 0o700)); err != nil {
		return nil, nil, fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
	}
	observer := Observer{Warn: warn, Log: func(e journal.Event) {
		if log != nil {
			_ = log.Write(e) // the command's own output has a failure too
		}
	}}
	observer.Refused = func(r proxy.Refusal) { observer.Log(RefusalEvent(r)) }
	observer.Held = func(c held.Change) {
		observer.Log(HeldEvent(c))
		observer.warn("the sandbox held back a change to %s", HeldEvent(c).Detail)
	}
	box, err := Open(p.Policy, nil, observer)
	if err != nil {
		removeFolders()
		return nil, nil, err
	}
	release = func() {
		box.Close()
		removeFolders()
	}
	if p.Policy.HasMounts() {
		err = box.shielded(func() error { return box.Start("") })
	} else {
		err = box.Start("")
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	wrap = func(cmd *exec.Cmd, start func() error) error {
		cmd.Env = p.Environ(cmd.Environ())
		return box.Run(cmd, start)
	}
	return wrap, release, nil
}

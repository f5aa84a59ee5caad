package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Box is a policy at work: it wraps commands, and runs the proxy for an allowlist or for secrets.
// The process that holds it must be a subreaper, and must stay unconfined.
type Box struct {
	policy Policy
	proxy  *proxy.Proxy // nil when the network is open and there is no secret
	tally  *tally
}

// Observer hears what happens at a box's proxy, from any goroutine. Each function may be nil.
type Observer struct {
	// Refused is as in [proxy.Open].
	Refused func(proxy.Refusal)
	// Log gets the events about secrets, and Warn what the user should be told of them.
	Log  func(journal.Event)
	Warn func(message string)
}

func (o Observer) log(e journal.Event) {
	if o.Log != nil {
		o.Log(e)
	}
}

// Open starts what the policy needs.
func Open(policy Policy, observer Observer) (*Box, error) {
	return open(policy, observer, net.DefaultResolver.LookupNetIP)
}

func open(policy Policy, observer Observer, lookup proxy.Lookup) (_ *Box, err error) {
	if err := policy.makeFiles(); err != nil {
		return nil, err
	}
	b := &Box{policy: policy, tally: &tally{observer: observer}}
	network := policy.Network
	var secrets *proxy.Secrets
	if policy.Secrets != nil {
		network = cmp.Or(network, policy.Secrets.OpenNetwork)
		secrets, err = policy.openSecrets(b.tally)
	}
	if err == nil && network != nil {
		b.proxy, err = proxy.Open(network, secrets, observer.Refused, lookup)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// makeFiles fills the session's folder of settings, before anything runs that could interfere.
func (p Policy) makeFiles() error {
	dir := filepath.Join(p.Mounts.Temp, mounts.SettingsFolder)
	for name, text := range p.Files {
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, text, 0o600)); err != nil {
			return err
		}
	}
	for name, target := range p.Shims {
		if err := cmp.Or(os.MkdirAll(filepath.Join(dir, shimFolder), 0o700), os.Symlink(target, filepath.Join(dir, shimFolder, name))); err != nil {
			return err
		}
	}
	return nil
}

// Policy returns the policy as it now stands, with the hosts that have been added.
func (b *Box) Policy() Policy {
	policy := b.policy
	if policy.Network != nil {
		policy.Network = b.proxy.Network()
	}
	return policy
}

// AllowHost adds a host to the allowlist.
func (b *Box) AllowHost(text string) error {
	if b.policy.Network == nil {
		return errors.New("this session's network is open")
	}
	if problem := b.proxy.AllowHost(text); problem != nil {
		return errors.New(problem.Message + "; " + problem.Fix)
	}
	return nil
}

// RecordExposure notes in the state folder what the session can write, before it starts. The
// caller calls end once nothing of the session runs. Where the folder cannot be written,
// a later launch takes nothing for the user's own.
func (p Policy) RecordExposure(dir state.Dir) (end func(), err error) {
	if p.Exposure == nil {
		return func() {}, nil
	}
	end, err = exposure.Begin(dir, *p.Exposure)
	isClosed := dir == "" || errors.Is(err, fs.ErrPermission) || disk.Unwritable(string(dir)) != ""
	if err != nil && !isClosed {
		return nil, fmt.Errorf("cannot record what the sandbox may write: %w", err)
	}
	if err != nil {
		end = func() {}
	}
	return end, nil
}

// Flush journals the uses of secrets that have not been yet.
func (b *Box) Flush() { b.tally.flush() }

// Close stops the proxy from taking requests.
func (b *Box) Close() {
	if b.proxy != nil {
		b.proxy.Close()
	}
	b.Flush()
}

// RefusalEvent is a refused connection as the journal has it.
func RefusalEvent(r proxy.Refusal) journal.Event {
	return journal.Event{Kind: journal.KindNetRefused, PID: r.Sender, Host: r.Target, Detail: r.Target + ": " + r.Problem.Message + "; " + r.Problem.Fix}
}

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

// Terms describes the box in a few words, for the journal.
func (b *Box) Terms() string {
	network := mode.NetOpen
	if b.policy.Network != nil {
		network = mode.NetAllowlist
	}
	return fmt.Sprintf("landlock=%d net=%s", b.policy.Landlock, network)
}

// Shield adds to a policy what the box needs of the shield, and reports whether there is
// any such thing. If so, nothing may be started in the box without the shield.
func (b *Box) Shield(policy *seccomp.Policy) (needed bool) {
	policy.NoNewPrivs = true
	policy.Confine = b.policy.ShieldsSignals
	if b.proxy != nil {
		policy.Connect = b.proxy.Connect()
		policy.Divert = b.proxy.Divert()
	}
	if policy.Connect != nil {
		policy.Unreadable = b.proxy.Unreadable
	}
	return policy.Confine || policy.Connect != nil || policy.Divert != nil
}

// Wrap returns the arguments and environment with which [landlock.Self] runs the
// program at path, confined, with the given argv. It must be started with attr.
func (b *Box) Wrap(path string, argv, env []string, attr *syscall.SysProcAttr) (wrappedArgv, wrappedEnv []string) {
	b.policy.Mounts.Namespace.Request(attr)
	c := landlock.Confinement{ABI: b.policy.Landlock, Rules: b.policy.Rules, Mounts: b.policy.Mounts, Path: path, Argv: argv}
	network := b.policy.Network
	if network != nil {
		c.CloseTCP = true
		c.Filter = network.Filter
		c.MuteUDP = network.Broker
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
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.Args, cmd.Env = b.Wrap(cmd.Path, cmd.Args, cmd.Environ(), cmd.SysProcAttr)
	cmd.Path = landlock.Self
	var policy seccomp.Policy
	if !b.Shield(&policy) {
		return start()
	}
	var err error
	if failed := seccomp.Run(policy, func() { err = start() }); failed != nil {
		return failed
	}
	return err
}

// Enforce sets up the plan's sandbox with no session, for commands that the caller
// starts itself through wrap, until it calls release. log may be nil.
func (p Plan) Enforce(dir state.Dir, log *journal.Writer) (wrap proc.Wrapper, release func(), err error) {
	// A server that a command leaves behind must stay below us to be reachable.
	_ = proc.Adopt()
	endExposure, err := p.Policy.RecordExposure(dir)
	if err != nil {
		return nil, nil, err
	}
	if err := os.Mkdir(p.Temp, 0o700); err != nil {
		endExposure()
		return nil, nil, fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
	}
	observer := Observer{Log: func(e journal.Event) {
		if log != nil {
			_ = log.Write(e) // the command's own output has a failure too
		}
	}}
	observer.Refused = func(r proxy.Refusal) { observer.Log(RefusalEvent(r)) }
	box, err := Open(p.Policy, observer)
	if err != nil {
		disk.RemoveAll(p.Temp)
		endExposure()
		return nil, nil, fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	wrap = func(cmd *exec.Cmd, start func() error) error {
		cmd.Env = p.Environ(cmd.Environ())
		return box.Run(cmd, start)
	}
	release = func() {
		box.Close()
		disk.RemoveAll(p.Temp)
		endExposure()
	}
	return wrap, release, nil
}

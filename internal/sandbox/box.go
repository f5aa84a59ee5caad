package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/namespaces"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Box is a policy at work. The process that holds it must be a subreaper, and must stay unconfined.
// It calls [Open], [Box.Start] and, when it has ended what it ran inside, [Box.Close].
type Box struct {
	policy   Policy
	observer Observer
	proxy    *proxy.Proxy // nil when the network is open and there is no secret
	tally    *tally
	guard    *held.Guard
	denied   *held.Denied
	twins    []*twin
	layout   mounts.Layout
	// holder is nil without namespaces, and network if the session has none of its own.
	holder  *namespaces.Holder
	network *proc.Network
	// root is the root inside, once the box has started.
	root atomic.Pointer[os.File]
	// locks are on the session's folder and on its layers.
	locks       []*os.File
	stopMirrors []func() error
	closing     sync.Once
}

// Observer hears what happens in a box, from any goroutine. Each function may be nil.
type Observer struct {
	// Refused is as in [proxy.Open].
	Refused func(proxy.Refusal)
	// Log gets the events about secrets, and Warn what the user should be told of them.
	Log  func(journal.Event)
	Warn func(message string)
	// Held and Abort are as in [held.Config].
	Held  func(held.Change)
	Abort func(why string)
}

func (o Observer) log(e journal.Event) {
	if o.Log != nil {
		o.Log(e)
	}
}

func (o Observer) warn(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}

// Open makes what the policy needs outside. env is the environment of what will run inside.
func Open(policy Policy, env []string, observer Observer) (*Box, error) {
	return open(policy, env, observer, net.DefaultResolver.LookupNetIP)
}

func open(policy Policy, env []string, observer Observer, lookup proxy.Lookup) (*Box, error) {
	b := &Box{policy: policy, observer: observer, tally: &tally{observer: observer}}
	err := policy.makeFiles()
	if err == nil {
		err = b.openStore()
	}
	if err == nil {
		err = policy.makeToolsFolder(policy.landlockRules(), env)
	}
	if err == nil {
		err = b.openProxy(lookup)
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	return b, nil
}

func (b *Box) openProxy(lookup proxy.Lookup) (err error) {
	network := b.policy.Network
	var secrets *proxy.Secrets
	if b.policy.Secrets != nil {
		network = cmp.Or(network, b.policy.Secrets.OpenNetwork)
		secrets, err = b.policy.openSecrets(b.tally)
	}
	if err == nil && network != nil {
		b.proxy, err = proxy.Open(network, secrets, b.observer.Refused, lookup)
	}
	return err
}

// project returns the policy's project or, if that has no folder, one for this session alone.
func (b *Box) project() Project { return cmp.Or(b.policy.Project, Project(b.policy.Runtime+".held")) }

// openStore makes all that the session has in the place of the user's files.
func (b *Box) openStore() error {
	p := b.policy
	project := b.project()
	project.recoverKilled()
	session := project.path("sessions", filepath.Base(p.Runtime))
	lock, err := lockFolder(session)
	if err != nil {
		return err
	}
	b.locks = append(b.locks, lock)
	config := held.Config{Names: p.Guarded, Store: project.Held(), Session: session, Nests: p.Nests, HasFurtherMounts: p.mountsInside(), Held: b.observer.Held, Abort: b.observer.Abort}
	if config.Abort == nil {
		config.Abort = func(why string) { b.observer.warn("%s", why) }
	}
	if p.HasMounts() {
		config.Cover = func(c mounts.Cover) error { return b.holder.Cover(c) }
		b.denied = held.WatchDenied(mounts.Denials(p.View.Frozen, p.View.Hidden), config.Cover, func(path string, err error) {
			config.Abort(fmt.Sprintf("%s has been replaced, and cannot be denied again: %v", path, err))
		})
	}
	if b.guard, err = held.New(config); err != nil {
		return err
	}
	if p.HasMounts() {
		err = b.layOut()
	} else if len(p.Caches) > 0 {
		err = p.seedCaches(session)
	}
	if err != nil {
		return err
	}
	return b.startMirrors()
}

func (b *Box) layOut() error {
	p := b.policy
	layers, err := b.project().takeLayers()
	if err != nil {
		return err
	}
	b.locks = append(b.locks, layers)
	entries := p.entries(layers.Name())
	for _, f := range p.Agents {
		t, err := makeTwin(f, b.guard, b.project())
		if err != nil {
			return err
		}
		b.twins = append(b.twins, t)
		entries = append(entries, t.entries...)
	}
	entries = append(entries, mounts.Entry{Kind: mounts.Writable, Path: held.Copies, From: held.CopiesIn(b.guard.Session)})
	entries = append(entries, mounts.Entry{Path: held.Sealed, From: held.SealedIn(b.guard.Session)})
	if p.Socket != "" {
		entries = append(entries, mounts.Entry{Kind: mounts.Link, Path: mounts.Session, From: p.Socket})
	}
	shadows := b.guard.Layout
	b.layout = mounts.Layout{
		Entries: slices.Concat(p.frames(entries), entries, shadows.Entries),
		Pinned:  slices.Sorted(slices.Values(union(p.View.Pinned, shadows.Pinned))),
		Covers:  slices.Concat(shadows.Covers, mounts.Denials(p.View.Frozen, slices.Concat(p.View.Hidden, p.boundSockets()))),
	}
	return nil
}

func (b *Box) startMirrors() error {
	var mirrors []Mirror
	if m := b.policy.Mirror; m != nil {
		mirrors = []Mirror{*m}
	}
	if len(mirrors) > 0 && len(b.twins) > 0 {
		mirrors[0].Inner = filepath.Join(b.twins[0].private, filepath.Base(mirrors[0].Inner))
	}
	for _, t := range b.twins {
		mirrors = append(mirrors, t.mirrors...)
	}
	for _, m := range mirrors {
		stop, err := m.Start(func(outer, inner []byte) { b.guard.Hold(m.Outer, held.File(outer), held.File(inner)) })
		if err != nil {
			return err
		}
		b.stopMirrors = append(b.stopMirrors, stop)
	}
	return nil
}

// Start makes the namespaces, if the policy has any. What runs in them gets the seccomp filters
// of the calling thread. terminal is the device of the session's terminal, or "".
func (b *Box) Start(terminal string) (err error) {
	p := b.policy
	if p.HasMounts() {
		b.layout.Terminal = terminal
		ownNetwork := p.Network != nil && p.Network.IsOwn
		b.holder, err = namespaces.Start(namespaces.Setup{Namespace: p.Namespace, Layout: b.layout, OwnNetwork: ownNetwork, UID: os.Geteuid(), GID: os.Getegid()})
		if err == nil && ownNetwork {
			err = b.startBridge()
		}
	}
	if err != nil {
		return fmt.Errorf("cannot set up the sandbox: %w", err)
	}
	// A sandbox of the agent's own may show other links, as in a /tmp of its own.
	if !p.Nests {
		root, _ := os.Open(b.Root() + "/") // without it, calls are only judged more slowly
		b.root.Store(root)
	}
	b.guard.Start()
	b.denied.Start()
	return nil
}

func (b *Box) startBridge() error {
	const netlink, sockDiag = 16, 4 // AF_NETLINK and NETLINK_SOCK_DIAG, which only Linux defines
	diag, err := b.holder.Socket(netlink, syscall.SOCK_RAW, sockDiag)
	if err != nil {
		diag = -1 // the tables in /proc serve
	}
	b.network = &proc.Network{PID: b.holder.PID, Diag: diag}
	return b.proxy.Serve(proxy.Inside{Network: b.network, Socket: b.holder.Socket})
}

// Holder returns the box's namespaces; nil if it has none.
func (b *Box) Holder() *namespaces.Holder { return b.holder }

// Network returns the network inside; nil if that is the host's.
func (b *Box) Network() *proc.Network { return b.network }

// Root returns the path, outside, of the root inside; "" if that is the host's.
func (b *Box) Root() string {
	if b.holder == nil {
		return ""
	}
	return "/proc/" + strconv.Itoa(b.holder.PID) + "/root"
}

// Sync deals with all that the session has written, and reports all that it was refused, so far.
func (b *Box) Sync() {
	b.guard.Sync()
	b.denied.Sync()
	b.hideNewSockets()
	if b.proxy != nil {
		b.proxy.Sync()
	}
}

// Held returns the changes that have been held back so far.
func (b *Box) Held() []held.Change { return b.guard.Changes() }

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

// AgentEnded takes back from the agent's private folder what belongs outside.
func (b *Box) AgentEnded() {
	b.tally.flush()
	for _, stop := range b.stopMirrors {
		if err := stop(); err != nil {
			b.observer.warn("the agent's latest login or settings could not be carried out of the sandbox: %v", err)
		}
	}
	for _, t := range b.twins {
		if err := t.moveOut(); err != nil {
			b.observer.warn("the agent's records could not be carried out of the sandbox: %v", err)
		}
	}
	b.stopMirrors = nil
	b.twins = nil
}

// Close ends all that is in the namespaces, and takes the last look at what the session has written.
func (b *Box) Close() {
	b.closing.Do(func() {
		b.denied.Close()
		_ = b.root.Swap(nil).Close()
		if b.proxy != nil {
			b.proxy.Sync()
			b.proxy.Close()
		}
		if b.holder != nil {
			b.holder.Close()
		}
		b.AgentEnded()
		if b.guard != nil {
			b.closeStore()
		}
		for _, lock := range b.locks {
			_ = lock.Close()
		}
	})
}

func (b *Box) closeStore() {
	err := b.guard.Close()
	switch {
	case err != nil:
		b.observer.warn("a change could not be held back, and is still in %s: %v", b.guard.Session, err)
	case b.policy.Project == "" && len(b.Held()) == 0:
		disk.RemoveAll(string(b.project()))
	default:
		disk.RemoveAll(b.guard.Session)
	}
}

// HeldEvent is a change that was held back, as the journal has it.
func HeldEvent(c held.Change) journal.Event {
	return journal.Event{Kind: journal.KindHeldBack, Path: c.Path, Detail: c.Path + ": " + c.String() + "; to take it: agentrun allow --path " + proc.ShellQuote(c.Path)}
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
	return fmt.Sprintf("namespaces=%t landlock=%d net=%s", b.policy.HasMounts(), b.policy.Landlock, network)
}

// Shield adds to a policy what the box needs of the shield, and reports whether there is
// any such thing. If so, nothing may be started in the box without the shield.
func (b *Box) Shield(policy *seccomp.Policy) (needed bool) {
	policy.NoNewPrivs = true
	policy.Confine = b.policy.ShieldsSignals
	policy.Files = b.fileJudge()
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
	c := landlock.Confinement{ABI: p.Landlock, Scoped: true, Filters: p.Filters, Path: path, Argv: argv}
	if !p.mountsInside() && p.fileABI() > 0 {
		c.Rules = p.landlockRules()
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

// Run rewrites cmd so that it runs confined, and calls start, which must start
// it from the calling goroutine. cmd.Env should have had the plan's changes.
func (b *Box) Run(cmd *exec.Cmd, start func() error) error {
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

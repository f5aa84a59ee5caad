package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/namespaces"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Box is a policy at work. The process that holds it must be a subreaper, and must stay unconfined.
// It calls [Open], [Box.Start] and, when it has ended what it ran inside, [Box.Close].
type Box struct {
	policy   Policy
	brokered brokering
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
	root       atomic.Pointer[os.File]
	hasStarted atomic.Bool
	// changing is as in [seccomp.FileJudge]. Whoever holds it may change fileCalls, the latest that were let through.
	changing  sync.Mutex
	fileCalls atomic.Pointer[[]*fileToolCall]
	// linking is held while a link into the tools' view is made.
	linking sync.Mutex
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
	b := &Box{policy: policy, brokered: policy.brokering(), observer: observer, tally: &tally{observer: observer}}
	err := policy.makeFiles()
	if err == nil {
		err = b.openStore()
	}
	if err == nil {
		err = policy.makeToolsFolder(env)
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

// Start looks over the workspace, and makes the namespaces if the policy has any. What runs in them gets
// the seccomp filters of the calling thread. terminal is the device of the session's terminal, or "".
func (b *Box) Start(terminal string) (err error) {
	p := b.policy
	filled := make(chan error)
	go func() { filled <- b.fillStore() }() // on a thread without the filters, while the helpers start
	if p.HasMounts() {
		ownNetwork := p.Network != nil && p.Network.IsOwn
		b.holder, err = namespaces.Start(namespaces.Setup{Namespace: p.Namespace, OwnNetwork: ownNetwork, UID: os.Geteuid(), GID: os.Getegid()})
		if err == nil && ownNetwork {
			err = b.startBridge()
		}
	}
	err = cmp.Or(<-filled, err)
	if err == nil && p.HasMounts() {
		b.layout.Terminal = terminal
		err = b.holder.Build(b.layout)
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
	b.hasStarted.Store(true)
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

// HeldEvent is a change that was held back, as the journal has it.
func HeldEvent(c held.Change) journal.Event {
	return journal.Event{Kind: journal.KindHeldBack, Path: c.Path, Detail: c.Path + ": " + c.String() + "; to take it: agentrun allow --path " + proc.ShellQuote(c.Path)}
}

// RefusalEvent is a refused connection as the journal has it.
func RefusalEvent(r proxy.Refusal) journal.Event {
	return journal.Event{Kind: journal.KindNetRefused, PID: r.Sender, Host: r.Target, Detail: r.Target + ": " + r.Problem.Message + "; " + r.Problem.Fix}
}

// Terms describes the box in a few words, for the journal.
func (b *Box) Terms() string {
	network := mode.NetOpen
	if b.policy.Network != nil {
		network = mode.NetAllowlist
	}
	return fmt.Sprintf("namespaces=%t landlock=%d net=%s", b.policy.HasMounts(), b.policy.Landlock, network)
}

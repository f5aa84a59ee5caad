package proxy

import (
	"fmt"
	"net/netip"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
)

// Connect returns the broker, for [shield.Policy]; nil when none is needed.
func (p *Proxy) Connect() func(sender int, to netip.AddrPort) syscall.Errno {
	if !p.network.Load().Broker {
		return nil
	}
	return func(sender int, to netip.AddrPort) syscall.Errno {
		to = netip.AddrPortFrom(specified(to.Addr()), to.Port())
		if to == p.Address {
			return 0
		}
		refusal := newRefusal(to.String(), "a direct connection goes round the proxy", "make the program use HTTPS_PROXY, and allow the host with --allow-host")
		if to.Addr().IsLoopback() {
			errno := p.reachLocal(to, sender)
			if errno != syscall.EACCES {
				return errno
			}
			refusal = LocalRefusal(to.Addr().String(), to)
		}
		refusal.Sender = proc.ProcessOf(sender)
		p.refuse(refusal)
		return syscall.EACCES
	}
}

// Unreadable is for [shield.Policy]: it reports a sender whose connections cannot be judged.
func (p *Proxy) Unreadable(sender int) {
	st, _ := proc.Read(proc.ProcessOf(sender))
	refusal := newRefusal("the connections of "+st.Name, "the kernel does not let agentrun look into it, since it runs as another user or its program cannot be read",
		"start the session with --net=open, or where user namespaces are allowed")
	refusal.Sender = st.PID
	p.refuse(refusal)
}

// reachLocal decides a connection to this machine. sender is as in [ownListeners.reach].
func (p *Proxy) reachLocal(to netip.AddrPort, sender int) syscall.Errno {
	if p.network.Load().AllowsLocal(to) {
		return 0
	}
	if p.bridge != nil && p.bridge.isSessions(to) {
		return 0
	}
	return p.listeners.reach(to, sender)
}

// LocalRefusal refuses a service on this machine that host leads to.
func LocalRefusal(host string, to netip.AddrPort) Refusal {
	target := JoinHostPort(host, to.Port())
	const why = "it is a local service that this session did not start"
	if IsLocalhost(to.Addr()) {
		return allowable(target, why, "port", fmt.Sprint(to.Port()))
	}
	return allowable(target, why, "host", target)
}

func (p *Proxy) refuse(r Refusal) {
	p.mu.Lock()
	fresh := !p.reported[r.Target] && len(p.reported) < maxReported
	if fresh {
		p.reported[r.Target] = true
	}
	p.mu.Unlock()
	if fresh && p.onRefuse != nil {
		p.onRefuse(r)
	}
}

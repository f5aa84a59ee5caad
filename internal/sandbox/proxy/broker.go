package proxy

import (
	"fmt"
	"net/netip"
	"os"
	"syscall"
)

// Connect returns the broker, for [shield.Policy]; nil when none is needed.
func (p *Proxy) Connect() func(sender int, to netip.AddrPort) syscall.Errno {
	if !p.network.Broker {
		return nil
	}
	return func(sender int, to netip.AddrPort) syscall.Errno {
		to = netip.AddrPortFrom(specified(to.Addr()), to.Port())
		if to == p.Address {
			return 0
		}
		refusal := newRefusal(to.String(), "a direct connection goes round the proxy", "make the program use HTTPS_PROXY, and allow the host with --allow-host")
		if to.Addr().IsLoopback() {
			errno := p.reachLocal(to)
			if errno != syscall.EACCES {
				return errno
			}
			refusal = LocalRefusal(to.Addr().String(), to)
		}
		refusal.Sender = sender
		p.refuse(refusal)
		return syscall.EACCES
	}
}

// reachLocal decides a connection to this machine.
func (p *Proxy) reachLocal(to netip.AddrPort) syscall.Errno {
	if p.network.AllowsLocal(to) {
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

// LocalRefusal refuses a service on this machine that host leads to.
func LocalRefusal(host string, to netip.AddrPort) Refusal {
	target := JoinHostPort(host, to.Port())
	fix := "allow it with --allow-host " + target
	if IsLocalhost(to.Addr()) {
		fix = fmt.Sprintf("allow it with --allow-port %d", to.Port())
	}
	return newRefusal(target, "it is a local service that this session did not start", fix)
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

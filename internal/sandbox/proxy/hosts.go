package proxy

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Pattern is one allowed host.
type Pattern struct {
	Name string // a name, an address, "*.suffix" or "*"
	Port uint16 // 0 is any
}

// maxName is the longest name that DNS can carry.
const maxName = 253

// canonical gives one spelling to each host. It is empty for what is no host.
func canonical(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String()
	}
	host = strings.TrimSuffix(host, ".")
	if len(host) > maxName {
		return ""
	}
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
			return ""
		}
	}
	return strings.ToLower(host)
}

// parsePort reads a TCP port other than 0.
func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be from 1 to 65535")
	}
	return uint16(port), nil
}

// ParsePattern reads NAME, *.NAME, an address or *, each with an optional :PORT.
func ParsePattern(text string) (p Pattern, err error) {
	if strings.Contains(text, "/") {
		return p, errors.New("it must be a host, not a URL or a range")
	}
	if host, port, splitErr := net.SplitHostPort(text); splitErr == nil {
		p.Port, err = parsePort(port)
		if err != nil {
			return p, err
		}
		text = host
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	if text == "*" {
		p.Name = text
		return p, nil
	}
	rest, wild := strings.CutPrefix(text, "*.")
	p.Name = canonical(rest)
	if p.Name == "" || (wild && isAddr(p.Name)) {
		return p, errors.New("it is not a host name in ASCII, with or without *. in front")
	}
	if wild {
		p.Name = "*." + p.Name
	}
	return p, nil
}

func isAddr(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Matches reports whether the pattern allows a host, as HostPort spells it, on a port.
func (p Pattern) Matches(host string, port uint16) bool {
	if p.Port != 0 && p.Port != port {
		return false
	}
	if suffix, wild := strings.CutPrefix(p.Name, "*"); wild {
		return suffix == "" || (strings.HasSuffix(host, suffix) && !isAddr(host))
	}
	return p.Name == host
}

// names reports whether the pattern is this very service: its address, or its host with its port.
func (p Pattern) names(host string, port uint16) bool {
	isWholeAddress := p.Port == 0 && isAddr(host)
	return p.Name == host && (p.Port == port || isWholeAddress)
}

// LocalAddrs returns what a canonical host stands for, if it is surely loopback.
func LocalAddrs(host string) []netip.Addr {
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	if addr, err := netip.ParseAddr(host); err == nil && (addr.IsLoopback() || addr.IsUnspecified()) {
		return []netip.Addr{specified(addr)}
	}
	return nil
}

// specified returns where the kernel sends a connection to addr.
func specified(addr netip.Addr) netip.Addr {
	switch addr {
	case netip.IPv4Unspecified():
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	}
	return addr
}

// IsLocalhost reports whether the name localhost stands for addr.
func IsLocalhost(addr netip.Addr) bool { return slices.Contains(LocalAddrs("localhost"), addr) }

// HostPort returns where a URL leads.
func HostPort(u *url.URL) (string, uint16, error) {
	usual := "80"
	if u.Scheme == "https" || u.Scheme == "wss" {
		usual = "443"
	}
	host := canonical(u.Hostname())
	if host == "" {
		return "", 0, errors.New("it has no valid host")
	}
	port, err := parsePort(cmp.Or(u.Port(), usual))
	return host, port, err
}

// JoinHostPort is net.JoinHostPort for a numeric port.
func JoinHostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// CheckUpstream says why the value of a proxy variable cannot be used. Its errors
// leave out the text, which may hold a password.
func CheckUpstream(text string) error {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("it is not an http:// or https:// URL")
	}
	_, _, err = HostPort(u)
	return err
}

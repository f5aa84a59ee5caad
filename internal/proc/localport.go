package proc

import (
	"net/netip"
	"net/url"
	"strconv"
)

// LocalPort returns the port of a URL on this machine; 0 for any other.
func LocalPort(address string) int {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Hostname() != "localhost" && !ip.IsLoopback() && !ip.IsUnspecified() {
		return 0
	}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		return port
	}
	if u.Scheme == "https" || u.Scheme == "wss" {
		return 443
	}
	return 80
}

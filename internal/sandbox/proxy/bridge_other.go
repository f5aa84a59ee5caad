//go:build !linux

package proxy

import (
	"errors"
	"net/netip"
)

func (*bridge) watchResets() {}

func (*bridge) reportResets([]netip.AddrPort) {}

func (*bridge) addAlias(netip.Addr, string) error { return errors.ErrUnsupported }

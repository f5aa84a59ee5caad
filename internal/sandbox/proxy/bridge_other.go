//go:build !linux

package proxy

import (
	"errors"
	"net/netip"
	"os"
)

func (*bridge) watchResets() {}

func (*bridge) reportResets([]netip.AddrPort) {}

func (*bridge) addAlias(netip.Addr, string) error { return errors.ErrUnsupported }

func (*bridge) openHandshakes() (*os.File, error) { return nil, errors.ErrUnsupported }

func (*bridge) routeFromCallers(netip.Prefix) error { return errors.ErrUnsupported }

func onlyForCaller(uint16) socketOption { return nil }

func (*bridge) stopWatchingResets() {}

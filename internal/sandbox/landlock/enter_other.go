//go:build !linux

package landlock

import "errors"

const unavailable = "the sandbox is not available on this system: it needs Linux"

// Probe reports that nothing can be enforced here. Even at best effort, do not
// wrap a command on such a system: there is no [Self].
func Probe() Kernel {
	return Kernel{WhyNot: unavailable, WhyNoBroker: unavailable, WhyNoShield: unavailable, WhyNoNamespace: unavailable}
}

func (Confinement) confine() error { return errors.New(unavailable) }

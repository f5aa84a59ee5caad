//go:build !linux

package seccomp

import "errors"

const unavailable = "the shield is not available on this system: it needs Linux"

// Probe reports that there is no shield here.
func Probe() Support { return Support{Why: unavailable} }

// Install fails: there is no shield here.
func Install(Policy) (*Shield, error) { return nil, errors.New(unavailable) }

// Run fails without calling its function: there is no shield here.
func Run(Policy, func()) error { return errors.New(unavailable) }

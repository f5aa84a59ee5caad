//go:build !linux

package mounts

import "syscall"

// Probe reports that there is no namespace to be had.
func Probe() (n Namespace, whyNot string) { return None, "that needs Linux" }

// Request does nothing here.
func (Namespace) Request(*syscall.SysProcAttr) {}

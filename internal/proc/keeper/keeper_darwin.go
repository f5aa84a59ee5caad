package keeper

import "syscall"

// processAttributes is never reached: without /proc, Start has failed by then.
func processAttributes(bool) *syscall.SysProcAttr { return nil }

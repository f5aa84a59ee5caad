package keeper

import "syscall"

// processAttributes gives the keeper a process group of its own, which keeps the terminal's signals away.
func processAttributes(asSibling bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if asSibling {
		attr.Cloneflags = syscall.CLONE_PARENT
	}
	return attr
}

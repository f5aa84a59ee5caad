package document

import (
	"context"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
)

// runChild runs cmd until it exits or ctx ends, and then ends all that it has started.
// The command also dies with this process, if that is killed.
func runChild(ctx context.Context, cmd *exec.Cmd) error {
	// The kernel's signal follows the death of the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	proc.OnParentDeath(cmd.SysProcAttr, syscall.SIGKILL)
	tree, err := proc.Start(cmd)
	if err != nil {
		return err
	}
	defer tree.End(0)
	return tree.Wait(ctx, 0)
}

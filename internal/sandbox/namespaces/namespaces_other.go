//go:build !linux

package namespaces

import (
	"errors"
	"os/exec"

	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// Holder stands for namespaces, which this system lacks.
type Holder struct{ PID, InitPID int }

// Start fails.
func Start(Setup) (*Holder, error) { return nil, errors.ErrUnsupported }

// Build fails.
func (*Holder) Build(mounts.Layout) error { return errors.ErrUnsupported }

// Close does nothing.
func (*Holder) Close() {}

// Spawn fails.
func (*Holder) Spawn(Command) (int, error) { return 0, errors.ErrUnsupported }

// Run fails.
func (*Holder) Run(*exec.Cmd, func() error) error { return errors.ErrUnsupported }

// Socket fails.
func (*Holder) Socket(_, _, _ int) (int, error) { return -1, errors.ErrUnsupported }

// Cover fails.
func (*Holder) Cover(mounts.Cover) error { return errors.ErrUnsupported }

// Main reports that the arguments name no helper.
func Main([]string) (isHelper bool, code int) { return false, 0 }

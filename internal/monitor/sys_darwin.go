package monitor

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
)

func onMainThread() bool { return false }

// OnParentDeath does nothing here.
func OnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}

// pidSpace is the same for all: a start time here is one of the wall clock.
func pidSpace() string { return "darwin" }

func shortPath(folder *os.File, name string) string { return filepath.Join(folder.Name(), name) }

// peerPID is needed only where there are pid namespaces.
func peerPID(*net.UnixConn) int { return 0 }

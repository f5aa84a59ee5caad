package proc

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// OnMainThread is false here, where no thread is special.
func OnMainThread() bool { return false }

// OnParentDeath does nothing here.
func OnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}

// PIDSpace is the same for all: a start time here is one of the wall clock.
func PIDSpace() string { return "darwin" }

// ShortPath has no shorter path to offer here.
func ShortPath(folder *os.File, name string) string { return filepath.Join(folder.Name(), name) }

// PeerPID is needed only where there are pid namespaces.
func PeerPID(*net.UnixConn) int { return 0 }

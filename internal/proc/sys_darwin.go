package proc

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// UnreadInput returns nothing: another process's descriptors cannot be borrowed here.
func UnreadInput(int) []byte { return nil }

// BytesMoved returns 0: it cannot be read here without cgo.
func BytesMoved(int) uint64 { return 0 }

// BytesReceived fails, for the same reason.
func (*Network) BytesReceived([]uint64) (uint64, error) { return 0, errors.ErrUnsupported }

// Sockets returns none: another process's descriptors cannot be read here without cgo.
func Sockets(int) []uint64 { return nil }

// Clients returns none, for the same reason.
func Clients() map[uint64]uint64 { return nil }

// SocketsAt returns none, for the same reason.
func (*Network) SocketsAt(fs.FileInfo) []uint64 { return nil }

// HeldSockets returns none, for the same reason.
func HeldSockets(int) []uint64 { return nil }

// ListenerFor finds none.
func ListenerFor(netip.AddrPort) (listener TCPSocket, ok bool) { return listener, false }

// ConnectedSocket finds none.
func ConnectedSocket(_, _ netip.AddrPort) (socket TCPSocket, ok bool) { return socket, false }

// TCPListeners fails, since there is no table to read.
func TCPListeners() ([]TCPSocket, error) { return (*Network)(nil).TCPListeners() }

// TCPListeners is the package's [TCPListeners] for this network.
func (n *Network) TCPListeners() ([]TCPSocket, error) { return n.readTCP(true) }

// ProcessOf returns its argument: threads have no ids of that kind here.
func ProcessOf(thread int) int { return thread }

func awaitExit(ID, time.Duration) bool { return false }

func becomeSubreaper() error { return errors.ErrUnsupported }

// nextZombie finds none: without a subreaper, orphans go to launchd.
func nextZombie() int { return 0 }

// IsExiting cannot tell here.
func (ID) IsExiting() bool { return false }

// HasChildren reports whether the calling process has any child, live or dead.
func HasChildren() bool { return len(childrenByScan()(os.Getpid())) > 0 }

// Observe returns a function that blocks until id, which need not be a child,
// has ended. Its wait status is not known here.
func Observe(id ID) func() (syscall.WaitStatus, bool) {
	return func() (syscall.WaitStatus, bool) { return pollExit(id) }
}

// StartedAs is not known here.
func StartedAs() string { return "" }

// DetachTitle does nothing here.
func DetachTitle() {}

// SetTitle does nothing here.
func SetTitle(...string) {}

// TakeName does nothing here.
func TakeName(string) {}

// SetOwnName does nothing here.
func SetOwnName() {}

// Seal does nothing here.
func Seal() {}

const stateZombie = 5

// Read returns the state of pid, or false if there is no such process.
func Read(pid int) (Stat, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(info.Proc.P_pid) != pid {
		return Stat{}, false
	}
	return fromKinfo(info), true
}

func fromKinfo(info *unix.KinfoProc) Stat {
	pid := int(info.Proc.P_pid)
	sid, _ := unix.Getsid(pid)
	return Stat{
		ID:   ID{PID: pid, Start: uint64(info.Proc.P_starttime.Nano())},
		PPID: int(info.Eproc.Ppid), PGID: int(info.Eproc.Pgid), SID: sid,
		Name:   unix.ByteSliceToString(info.Proc.P_comm[:]),
		Zombie: info.Proc.P_stat == stateZombie,
		Kernel: pid == 0,
	}
}

// All returns every process that the caller can see.
func All() []Stat {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]Stat, len(infos))
	for i := range infos {
		all[i] = fromKinfo(&infos[i])
	}
	return all
}

// Argv returns the command line of pid; nil if it has none or is gone.
func Argv(pid int) []string {
	argv, _ := procArgs(pid)
	return argv
}

// Environ returns the environment that pid started with, if it can be read.
func Environ(pid int) []string {
	_, env := procArgs(pid)
	return env
}

func procArgs(pid int) (argv, env []string) {
	raw, _ := unix.SysctlRaw("kern.procargs2", pid)
	return parseProcArgs(raw)
}

// Now returns the present in the unit of ID.Start.
func Now() uint64 { return uint64(time.Now().UnixNano()) }

func childLister() func(int) []int { return childrenByScan() }

// Started returns when the process started.
func (id ID) Started() time.Time { return time.Unix(0, int64(id.Start)) }

package landlock

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// Pdeathsig belongs to the main thread and is lost by an exec from any other.
// Only during init is the main goroutine sure to be on it.
func init() {
	if isStartedAsCommand() {
		runtime.LockOSThread()
		dieOfSignals()
	}
}

func isStartedAsCommand() bool { return len(os.Args) > 1 && os.Args[1] == Command }

// dieOfSignals takes the runtime's handlers away. They act on whichever thread
// the signal finds, and exec may end that thread first, which loses the signal.
func dieOfSignals() {
	const sigsetSize = 8
	var byDefault [4]uint64 // a struct sigaction of zeros
	for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM} {
		if !signal.Ignored(sig) {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, sigsetSize, 0, 0)
		}
	}
}

// awaitHandlers waits for every thread, so also for one that was in a handler before dieOfSignals. A build with cgo cannot do it.
func awaitHandlers() { _, _, _ = syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0) }

// Probe asks the kernel what it can enforce.
func Probe() Kernel {
	var k Kernel
	switch abi, err := ll.LandlockGetABIVersion(); err {
	case nil:
		k.Landlock = abi
	case unix.EOPNOTSUPP:
		k.WhyNot = "Landlock is switched off; add it to the kernel's lsm= boot parameter"
	default:
		k.WhyNot = "Landlock needs Linux 5.13 and, in a container, a seccomp profile that allows it (" + err.Error() + ")"
	}
	native, _ := bpf.Arch()
	// Only a kernel that has filters goes so far as to read the missing one.
	k.Seccomp = native != 0 && unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0) == unix.EFAULT
	support := seccomp.Probe()
	k.WhyNoShield = support.Why
	if support.Nested {
		k.WhyNoShield = seccomp.ErrNested.Error()
	}
	if support.Nested && seccomp.IsWSL() {
		k.WhyNoShield = seccomp.WhyTaken()
	}
	k.Namespace, k.WhyNoNamespace = mounts.Probe()
	k.WhyNoBroker = cmp.Or(k.WhyNoShield, whyMemoryIsClosed(k.Namespace))
	k.InContainer = isInContainer()
	k.HasUnshare = unix.Access(Unshare, unix.X_OK) == nil
	return k
}

// isInContainer goes by the numbers that the kernel gives to the host's own pid and ipc namespaces.
// A distribution under WSL has others too, and yet is where its user works.
func isInContainer() bool {
	pids, _ := os.Readlink("/proc/self/ns/pid")
	ipc, _ := os.Readlink("/proc/self/ns/ipc")
	isApart := pids != "pid:[4026531836]" && ipc != "ipc:[4026531839]"
	return isApart && pids != "" && !seccomp.IsWSL()
}

// whyMemoryIsClosed says why the shield cannot read the arguments of a call; "" if it can.
func whyMemoryIsClosed(n mounts.Namespace) string {
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
		return "process_vm_readv is refused here, so agentrun cannot read what a program asks for"
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope := strings.TrimSpace(string(text))
	// At 2 it takes a capability, which root has, and so has the owner of a user namespace.
	if scope == "3" || (scope == "2" && n == mounts.None) {
		return "kernel.yama.ptrace_scope is " + scope + ", so agentrun cannot read what a program asks for"
	}
	return ""
}

// confine acts on the calling thread alone, which exec makes the whole process.
func (s Confinement) confine() error {
	runtime.LockOSThread()
	if isStartedAsCommand() {
		awaitHandlers()
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("no_new_privs: %w", err)
	}
	if err := s.cover(); err != nil {
		return fmt.Errorf("mounts: %w", err)
	}
	if err := s.restrict(); err != nil {
		return fmt.Errorf("landlock: %w", err)
	}
	for _, filter := range s.Filters {
		if _, err := bpf.Install(filter.code(), 0); err != nil {
			return fmt.Errorf("seccomp filter %s: %w", filter, err)
		}
	}
	return dropCapabilities()
}

// cover hides the covered paths, but for the rules within them.
func (s Confinement) cover() error {
	var within []mounts.Entry
	for _, r := range s.Within {
		if r.Access.Writes() {
			within = append(within, mounts.Entry{Kind: mounts.Writable, Path: r.Path})
		} else {
			within = append(within, mounts.Entry{Kind: mounts.ReadOnly, Path: r.Path})
		}
	}
	return mounts.Narrow(s.Covered, within)
}

const (
	readRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	// fileRights are those that a rule for a single file can carry.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
)

func handledRights(abi int) uint64 {
	rights := uint64(ll.AccessFSRefer - 1)
	for since, right := range [...]uint64{ABIRefer: ll.AccessFSRefer, ABITruncate: ll.AccessFSTruncate, ABIIoctl: ll.AccessFSIoctlDev, ABIUnix: ll.AccessFSResolveUnix} {
		if abi >= since {
			rights |= right
		}
	}
	return rights
}

func (a Access) rights() uint64 {
	switch a {
	case List:
		return ll.AccessFSReadDir
	case Socket:
		return readRights | ll.AccessFSResolveUnix
	case Device:
		return readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
	case BrokeredPaths:
		return Write.rights() &^ (ll.AccessFSMakeSym | ll.AccessFSRemoveDir)
	case Brokered: // to move a folder takes the right to remove one too
		return readRights | ll.AccessFSMakeDir | ll.AccessFSMakeSock | ll.AccessFSIoctlDev
	case Write, Create, CreateFile:
		// With a device node of its own, root would reach the whole disk. A socket that was made inside needs no right.
		return ^uint64(ll.AccessFSMakeChar | ll.AccessFSMakeBlock | ll.AccessFSResolveUnix)
	}
	return readRights
}

func (s Confinement) restrict() error {
	var attr ll.RulesetAttr
	if s.ABI > 0 && len(s.Rules) > 0 {
		attr.HandledAccessFS = handledRights(s.ABI)
	}
	if s.Scoped && s.ABI >= ABIScope {
		attr.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	if s.CloseTCP && s.ABI >= ABITCP {
		attr.HandledAccessNet = ll.AccessNetConnectTCP
	}
	if attr == (ll.RulesetAttr{}) {
		return nil
	}
	var mark uintptr
	if s.HasBroker {
		mark = seccomp.BrokeredDomain
	}
	made, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0, mark, 0, 0)
	if errno != 0 {
		return errno
	}
	ruleset := int(made)
	defer func() { _ = unix.Close(ruleset) }()
	for _, r := range s.Rules {
		if err := s.addRuleAround(ruleset, r, attr.HandledAccessFS); err != nil {
			return fmt.Errorf("%s: %w", r.Path, err)
		}
	}
	runsSelf := s.Keeper != 0 || s.Path == Self
	if runsSelf && attr.HandledAccessFS != 0 {
		if err := allowSelf(ruleset); err != nil {
			return fmt.Errorf("%s: %w", Self, err)
		}
	}
	for _, port := range s.Ports {
		if attr.HandledAccessNet == 0 {
			break
		}
		if err := ll.LandlockAddNetPortRule(ruleset, &ll.NetPortAttr{AllowedAccess: ll.AccessNetConnectTCP, Port: uint64(port)}, 0); err != nil {
			return fmt.Errorf("port %d: %w", port, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, mark); errno != 0 {
		return errno
	}
	return nil
}

// allowSelf lets the running binary be run again, also if another file has taken its path.
func allowSelf(ruleset int) error {
	fd, err := unix.Open(Self, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: readRights & fileRights, ParentFd: fd}, 0)
}

// addRuleAround grants a rule, less the closed paths below it. Landlock has no exceptions, so
// this grants each of their neighbours, at every level down to them, as they are now.
func (s Confinement) addRuleAround(ruleset int, r Rule, handled uint64) error {
	prefix := strings.TrimSuffix(r.Path, "/") + "/"
	if !slices.ContainsFunc(s.Closed, func(closed string) bool { return strings.HasPrefix(closed, prefix) }) {
		return addRule(ruleset, r, handled)
	}
	entries, _ := os.ReadDir(r.Path)
	for _, entry := range entries {
		below := Rule{Access: r.Access, Path: prefix + entry.Name()}
		if entry.Type()&os.ModeSymlink != 0 || slices.Contains(s.Closed, below.Path) {
			continue
		}
		if err := s.addRuleAround(ruleset, below, handled); err != nil {
			return err
		}
	}
	// The folder can be listed. That reaches the names in what is closed, and nothing in its files.
	return addRule(ruleset, Rule{Access: List, Path: r.Path}, handled)
}

func addRule(ruleset int, r Rule, handled uint64) error {
	// The planned path had no link in it. One that is there now, when a hook
	// starts, may be the agent's, and must not lead the rule elsewhere.
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, r.Path, how)
	switch err {
	case nil:
	case unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES:
		return nil // the path stays closed
	default:
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	rights := r.Access.rights() & handled
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if rights == 0 {
		return nil
	}
	return ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0)
}

// dropCapabilities leaves root what it needs to own files and switch users. The
// rest would load modules, or read the monitor's environment. With
// no_new_privs, no exec brings them back.
func dropCapabilities() error {
	var keep uint32 = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
		1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE
	if os.Geteuid() != 0 {
		keep = 0 // those of a user namespace
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := [2]unix.CapUserData{{Effective: sets[0].Effective & keep, Permitted: sets[0].Permitted & keep, Inheritable: sets[0].Inheritable & keep}}
	if err := unix.Capset(&header, &kept[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return nil
}

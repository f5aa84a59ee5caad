package confine

import (
	"os"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// Available reports whether this system can confine a program.
func Available() bool {
	_, err := ll.LandlockGetABIVersion()
	native, _ := bpf.Arch()
	return err == nil && native != 0
}

func restrict(readable []string, scratch string) error {
	writable := landlock.RWDirs(scratch)
	if version, _ := ll.LandlockGetABIVersion(); version > 1 {
		writable = writable.WithRefer() // which the first version cannot grant
	}
	rules := []landlock.Rule{
		writable,
		landlock.RWFiles("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom").IgnoreIfMissing(),
		// LibreOffice does not start unless it can make a socket there, whatever TMPDIR is.
		landlock.PathAccess(ll.AccessFSMakeSock, "/tmp").IgnoreIfMissing(),
	}
	for _, path := range readable {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			rules = append(rules, landlock.RODirs(path))
		} else if err == nil {
			rules = append(rules, landlock.ROFiles(path))
		}
	}
	if err := landlock.V11.BestEffort().Restrict(rules...); err != nil {
		return err
	}
	_, err := bpf.Install(noNetwork(), 0)
	return err
}

// noNetwork allows only local sockets, and lets them connect to nothing. Landlock does that only on the latest kernels.
func noNetwork() bpf.Code {
	const x32Calls = 0x40000000
	native, _ := bpf.Arch()
	deny := bpf.Fail(unix.EACCES)
	unknown := bpf.Fail(unix.ENOSYS)
	return slices.Concat(bpf.LoadArch(),
		bpf.If(native, bpf.LoadCall(),
			bpf.IfAny(x32Calls, unknown),
			bpf.If(unix.SYS_IO_URING_SETUP, unknown),
			bpf.If(unix.SYS_CONNECT, deny),
			bpf.If(unix.SYS_SOCKET, bpf.LoadArg(0), bpf.If(unix.AF_UNIX, bpf.Allow()), deny),
			bpf.Allow()),
		unknown)
}

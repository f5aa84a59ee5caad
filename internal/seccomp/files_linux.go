package seccomp

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/seccomp/bpf"
)

// writeFlags are those of an open that can change something.
const writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

// signature says where a call has its arguments. They count from 1, and 0 is one that it lacks.
type signature struct {
	action        FileAction
	dir, path     int
	fromDir, from int
	flags, mode   int
	// keepsLink says that a link at the path is meant itself.
	keepsLink bool
}

// signatures has the calls on files, by their numbers.
var signatures = sync.OnceValue(func() map[int32]signature {
	const setxattrat, removexattrat = 463, 466
	byPath := signature{action: SetAttributes, path: 1}
	ofLink := signature{action: SetAttributes, path: 1, keepsLink: true}
	byDescriptor := signature{action: SetAttributes, dir: 1}
	inFolder := func(flags int) signature { return signature{action: SetAttributes, dir: 1, path: 2, flags: flags} }
	all := map[int32]signature{
		unix.SYS_OPENAT:    {action: OpenToWrite, dir: 1, path: 2, flags: 3, mode: 4},
		unix.SYS_OPENAT2:   {action: OpenToWrite, dir: 1, path: 2},
		unix.SYS_RENAMEAT:  {action: Rename, fromDir: 1, from: 2, dir: 3, path: 4, keepsLink: true},
		unix.SYS_RENAMEAT2: {action: Rename, fromDir: 1, from: 2, dir: 3, path: 4, flags: 5, keepsLink: true},
		unix.SYS_LINKAT:    {action: HardLink, fromDir: 1, from: 2, dir: 3, path: 4, keepsLink: true},
		unix.SYS_SYMLINKAT: {action: Symlink, from: 1, dir: 2, path: 3, keepsLink: true},
		unix.SYS_UNLINKAT:  {action: Remove, dir: 1, path: 2, flags: 3, keepsLink: true},
		unix.SYS_CONNECT:   {action: Connect, path: 2},
		unix.SYS_EXECVE:    {action: Execute, path: 1},

		unix.SYS_FCHMOD: byDescriptor, unix.SYS_FCHOWN: byDescriptor, unix.SYS_FSETXATTR: byDescriptor, unix.SYS_FREMOVEXATTR: byDescriptor,
		unix.SYS_SETXATTR: byPath, unix.SYS_REMOVEXATTR: byPath, unix.SYS_LSETXATTR: ofLink, unix.SYS_LREMOVEXATTR: ofLink,
		unix.SYS_FCHMODAT: inFolder(0), unix.SYS_FCHMODAT2: inFolder(4), unix.SYS_FCHOWNAT: inFolder(5), unix.SYS_UTIMENSAT: inFolder(4),
		setxattrat: inFolder(3), removexattrat: inFolder(3),
	}
	if runtime.GOARCH != "amd64" {
		return all
	}
	const open, rename, creat, link, unlink, symlink, chmod, chown, lchown, utime, utimes, futimesat = 2, 82, 85, 86, 87, 88, 90, 92, 94, 132, 235, 261
	maps.Copy(all, map[int32]signature{
		open:    {action: OpenToWrite, path: 1, flags: 2, mode: 3},
		creat:   {action: OpenToWrite, path: 1, mode: 2},
		rename:  {action: Rename, from: 1, path: 2, keepsLink: true},
		link:    {action: HardLink, from: 1, path: 2, keepsLink: true},
		symlink: {action: Symlink, from: 1, path: 2, keepsLink: true},
		unlink:  {action: Remove, path: 1, keepsLink: true},

		chmod: byPath, chown: byPath, lchown: ofLink, utime: byPath, utimes: byPath, futimesat: inFolder(0),
	})
	return all
})

// fileCalls picks the calls with one of the actions.
func fileCalls(actions []FileAction) (code bpf.Code) {
	for _, number := range slices.Sorted(maps.Keys(signatures())) {
		call := signatures()[number]
		verdict := bpf.Notify()
		switch {
		case !slices.Contains(actions, call.action):
			continue
		case call.action == OpenToWrite && call.flags != 0:
			verdict = slices.Concat(bpf.LoadArg(uint32(call.flags-1)), bpf.IfAny(writeFlags, bpf.Notify()), bpf.Allow())
		case call.action == Connect: // one to an IP address must cost nothing
			for _, size := range ipAddressSizes() {
				verdict = bpf.Unless(uint32(size), verdict)
			}
			verdict = slices.Concat(bpf.LoadArg(2), verdict, bpf.LoadCall())
		}
		code = append(code, bpf.If(uint32(number), verdict)...)
	}
	return code
}

// isFileCall reports whether a call is one for the policy's [FileJudge].
func (s *Shield) isFileCall(n *notice) bool {
	call, isKnown := signatures()[n.call]
	if !isKnown || s.policy.Files == nil || !slices.Contains(s.policy.Files.Actions, call.action) {
		return false
	}
	return call.action != Connect || !slices.Contains(ipAddressSizes(), n.arg(2))
}

// mindsFileCall is the quick look that nearly every call on a file ends with.
func (s *Shield) mindsFileCall(n *notice) bool {
	call, ok := n.fileCall(viewer{thread: int(n.thread), sharedRoot: s.policy.Files.Root.Load()})
	return ok && s.policy.Files.Minds(call)
}

func (s *Shield) answerFileCall(n *notice) answer {
	call, ok := n.fileCall(viewer{thread: int(n.thread), inDetail: true})
	from, found := readTask(int(n.thread))
	if !ok || !found || !s.waiting(n) {
		return proceed()
	}
	for _, umask := range field(string(from.status), "Umask", 8) {
		call.Mode &^= fs.FileMode(umask)
	}
	call.IsAgents = s.policy.Agent != nil && s.policy.Agent(from.pid())
	switch a := s.policy.Files.Answer(call); {
	case a.File != nil:
		defer a.File.Close()
		return s.handOver(n, int(a.File.Fd()), call.Flags&unix.O_CLOEXEC)
	case a.IsDone || a.Errno != 0:
		return result(a.Errno)
	}
	return proceed()
}

// handOver answers a call with a copy of one of our descriptors.
func (s *Shield) handOver(n *notice, fd, flags int) answer {
	add := addFD{id: n.id, from: uint32(fd), newFlags: uint32(flags)}
	for {
		number, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
		if errno == 0 {
			return answer{value: int64(number)}
		}
		if errno != unix.EINTR {
			return result(errno)
		}
	}
}

// at returns the argument at a place in a [signature], or otherwise.
func (n *notice) at(place, otherwise int) int {
	if place == 0 {
		return otherwise
	}
	return n.arg(place - 1)
}

// read fills a buffer from the caller's memory, as far as that goes.
func (n *notice) read(address uint64, into []byte) []byte {
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	got, _ := unix.ProcessVMReadv(int(n.thread), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	return into[:max(got, 0)]
}

// text returns the string at a place in a [signature]. One that is left out is empty.
func (n *notice) text(place int) (_ string, ok bool) {
	if place == 0 || n.args[place-1] == 0 {
		return "", true
	}
	const usualPath = 256
	for _, size := range []int{usualPath, unix.PathMax} {
		if text, _, isWhole := bytes.Cut(n.read(n.args[place-1], make([]byte, size)), []byte{0}); isWhole {
			return string(text), true
		}
	}
	return "", false
}

// environment returns the starts of the variables in an execve.
func (n *notice) environment() (env []string) {
	const mostVariables, pointerSize = 8192, 8
	for pointer := range slices.Chunk(n.read(n.args[2], make([]byte, mostVariables*pointerSize)), pointerSize) {
		if len(pointer) < pointerSize || binary.NativeEndian.Uint64(pointer) == 0 {
			break
		}
		env = append(env, unix.ByteSliceToString(n.read(binary.NativeEndian.Uint64(pointer), make([]byte, unix.PathMax))))
	}
	return env
}

// socketPath returns the path in the address of a connect; "" if it has none.
func (n *notice) socketPath() string {
	const pathAt = 2
	address := n.read(n.args[1], make([]byte, min(max(n.arg(2), pathAt), unix.SizeofSockaddrUnix)))
	if len(address) <= pathAt || binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return ""
	}
	return unix.ByteSliceToString(address[pathAt:])
}

// openFlags returns the flags and the mode of an open.
func (n *notice) openFlags(call signature) (flags, mode int) {
	if n.call != unix.SYS_OPENAT2 {
		return n.at(call.flags, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC), n.at(call.mode, 0)
	}
	var how unix.OpenHow
	_, _ = binary.Decode(n.read(n.args[2], make([]byte, unix.SizeofOpenHow)), binary.NativeEndian, &how)
	return int(how.Flags), int(how.Mode)
}

// fileCall works out a call. ok is false for one that changes no file that has a name, and for one that cannot be read.
func (n *notice) fileCall(v viewer) (c FileCall, ok bool) {
	call := signatures()[n.call]
	c = FileCall{Action: call.action, Flags: n.at(call.flags, 0)}
	follows := !call.keepsLink
	changesFile := true
	switch call.action {
	case OpenToWrite:
		flags, mode := n.openFlags(call)
		c.Flags = flags
		c.Mode = fs.FileMode(mode).Perm()
		follows = flags&(unix.O_NOFOLLOW|unix.O_EXCL) == 0
		changesFile = flags&writeFlags != 0 && flags&(unix.O_PATH|unix.O_DIRECTORY) == 0
	case Remove:
		changesFile = c.Flags&unix.AT_REMOVEDIR == 0
	case SetAttributes:
		follows = follows && c.Flags&unix.AT_SYMLINK_NOFOLLOW == 0
	}
	if !changesFile {
		return c, false
	}
	path, ok := n.text(call.path)
	switch call.action {
	case Connect:
		path = n.socketPath()
		ok = path != ""
	case Execute:
		c.To.Path = path
		if v.inDetail {
			c.Env = n.environment()
		}
		return c, ok
	}
	from, isRead := n.text(call.from)
	if !ok || !isRead {
		return c, false
	}
	c.To, ok = v.locate(n.at(call.dir, unix.AT_FDCWD), path, follows)
	if call.action == Symlink {
		c.Target = from
	} else if call.from != 0 {
		c.From, _ = v.locate(n.at(call.fromDir, unix.AT_FDCWD), from, false)
	}
	return c, ok
}

// viewer looks at files as a thread sees them.
type viewer struct {
	thread int
	// inDetail asks for all of a [Place], and not only for what Minds needs.
	inDetail bool
	// sharedRoot is as in [FileJudge]; it may be nil.
	sharedRoot *os.File
}

// locate finds the place of a path that starts from one of the thread's descriptors. An empty path stands for that itself.
func (v viewer) locate(dir int, path string, follows bool) (_ Place, ok bool) {
	follows = follows && path != ""
	if path, ok = v.fromRoot(dir, path); !ok {
		return Place{}, false
	}
	if place, isPlain := v.glance(path); isPlain {
		return place, true
	}
	root, err := unix.Open(procPath(v.thread, "root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return Place{}, false
	}
	defer func() { _ = unix.Close(root) }()
	const maxLinks = 40
	for range maxLinks {
		place, target, err := v.lookUp(root, path)
		if target == "" || !follows {
			return place, err == nil
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(place.Path) + "/" + target
		}
		if path, ok = v.fromRoot(dir, target); !ok {
			break
		}
	}
	return Place{}, false
}

// glance returns the place of a path that has no link in it, as nearly all do, by one system call.
func (v viewer) glance(path string) (p Place, isPlain bool) {
	root, err := v.sharedRoot.SyscallConn()
	if err != nil || strings.Contains(path, "/..") {
		return p, false
	}
	_ = root.Control(func(root uintptr) {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
		folder, err := unix.Openat2(int(root), path, &how)
		if err == nil {
			_ = unix.Close(folder)
		}
		p = Place{Path: filepath.Clean(path), IsFolder: err == nil}
		isPlain = err == nil || err == unix.ENOENT || err == unix.ENOTDIR
	})
	return p, isPlain
}

// fromRoot makes a path absolute, and takes out of its start the links by which a process names its own folders and descriptors.
func (v viewer) fromRoot(dir int, path string) (_ string, ok bool) {
	start := "cwd"
	if dir != unix.AT_FDCWD {
		start = "fd/" + strconv.Itoa(dir)
	}
	if own := ownLink().FindStringSubmatch(path); own != nil {
		start = own[1]
		path = "./" + path[len(own[0]):]
	}
	if filepath.IsAbs(path) {
		return path, true
	}
	folder := readLink(unix.AT_FDCWD, procPath(v.thread, start))
	return folder + "/" + strings.TrimPrefix(path, "./"), filepath.IsAbs(folder)
}

// ownLink matches such a link. libc uses one for an O_PATH descriptor.
var ownLink = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/(?:proc/self|proc/thread-self|dev)/(cwd|root|fd/\d+)(?:/+|$)`)
})

// lookUp returns the place of an absolute path, and the target of the link that is there, if one is.
func (v viewer) lookUp(root int, path string) (p Place, target string, err error) {
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	// Most paths have no link, and are then known without asking the kernel.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	folder, err := unix.Openat2(root, dir, &how)
	if err == unix.ELOOP {
		how.Resolve = unix.RESOLVE_IN_ROOT
		folder, err = unix.Openat2(root, dir, &how)
		dir = readLink(unix.AT_FDCWD, ownDescriptor(folder))
	}
	if err == unix.EAGAIN { // a rename came in between
		return v.lookUp(root, path)
	}
	if err != nil {
		return p, "", err
	}
	defer func() { _ = unix.Close(folder) }()
	p.Path = filepath.Join(dir, name)
	var st unix.Stat_t
	_ = unix.Fstatat(folder, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	p.IsFolder = st.Mode&unix.S_IFMT == unix.S_IFDIR
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		target = readLink(folder, name)
	}
	if v.inDetail {
		p.Folder, _ = os.Stat(ownDescriptor(folder))
		p.File, _ = os.Lstat(ownDescriptor(folder) + "/" + name)
		p.IsFolderReadOnly = unix.Access(ownDescriptor(folder), unix.W_OK) != nil
		p.IsFileReadOnly = target == "" && unix.Access(ownDescriptor(folder)+"/"+name, unix.W_OK) == unix.EROFS
	}
	return p, target, nil
}

func ownDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// readLink returns "" for what is no link.
func readLink(dir int, name string) string {
	var target [unix.PathMax]byte
	size, _ := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(size, 0)])
}

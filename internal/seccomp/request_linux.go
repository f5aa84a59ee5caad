package seccomp

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// request is our copy of the arguments of a call on files.
type request struct {
	action    FileAction
	attribute Attribute
	thread    int
	// from is the old name in a Rename or a HardLink, and has the target of a Symlink.
	to, from name
	flags    int
	// mode has the type too, in a MakeNode.
	mode uint32
	// resolve has openat2's restrictions on the path.
	resolve uint64
	// truncates says that the call is truncate, to this length.
	truncates bool
	length    int64
}

// name is a path as a caller gives it.
type name struct {
	// dir is the caller's descriptor from which it starts. An empty path stands for that itself.
	dir  int
	path string
	// follows says that a link at its end is followed.
	follows bool
}

// onlyNew are the flags of an open that must make its file.
const onlyNew = unix.O_CREAT | unix.O_EXCL

func (r request) hasOldName() bool { return r.action == Rename || r.action == HardLink }

// kinds returns the sorts of change that a call is, whatever its paths lead to.
func (r request) kinds() Brokering {
	kinds := BrokersAll
	swaps := r.action == Rename && r.flags&RenameExchange != 0
	changesPaths := r.action == Symlink || r.action == RemoveFolder || swaps
	if changesPaths || r.truncates {
		kinds |= BrokersPaths
	}
	if r.hasOldName() {
		kinds |= BrokersMoves
	}
	return kinds
}

// makesUnnamedFile reports whether the call is an open with O_TMPFILE.
func (r request) makesUnnamedFile() bool {
	return r.action == OpenToWrite && r.flags&unix.O_TMPFILE == unix.O_TMPFILE
}

// mayCreate reports whether the caller's umask matters.
func (r request) mayCreate() bool {
	opensOrCreates := r.action == OpenToWrite && r.flags&unix.O_CREAT != 0
	return opensOrCreates || r.action == MakeNode || r.makesUnnamedFile()
}

// request reads a call on files. ok is false for one that changes nothing, and for one that cannot be read.
func (n *notice) request() (r request, ok bool) {
	call := signatures()[n.arch][n.call]
	r = request{action: call.action, attribute: call.attribute, thread: int(n.thread), flags: n.at(call.flags, 0), mode: uint32(n.at(call.mode, 0))}
	r.to.dir = n.at(call.dir, unix.AT_FDCWD)
	r.from.dir = n.at(call.fromDir, unix.AT_FDCWD)
	switch call.action {
	case OpenToWrite:
		n.readOpen(call, &r)
		opensFolder := r.flags&unix.O_DIRECTORY != 0 && !r.makesUnnamedFile()
		if r.flags&writeFlags == 0 || r.flags&unix.O_PATH != 0 || opensFolder {
			return r, false
		}
	case Remove:
		if r.flags&unix.AT_REMOVEDIR != 0 {
			r.action = RemoveFolder
		}
	case HardLink:
		r.from.follows = r.flags&unix.AT_SYMLINK_FOLLOW != 0
	case SetAttributes:
		r.to.follows = r.flags&unix.AT_SYMLINK_NOFOLLOW == 0 && !call.meansLink
	case Connect:
		r.to.path = n.socketPath()
		r.to.follows = true
		return r, r.to.path != ""
	}
	var hasFrom bool
	r.to.path, ok = n.text(call.path)
	r.from.path, hasFrom = n.text(call.from)
	// An empty path names nothing, but in a call that can take a descriptor instead.
	linksDescriptor := r.action == HardLink && r.flags&unix.AT_EMPTY_PATH != 0
	lacksTo := r.to.path == "" && !n.namesDescriptor(call)
	lacksFrom := r.from.path == "" && r.hasOldName() && !linksDescriptor
	if r.makesUnnamedFile() {
		r.to.path += "/."
	}
	isWhole := ok && hasFrom
	return r, isWhole && !lacksTo && !lacksFrom
}

// namesDescriptor reports whether a call on attributes is for the file that a descriptor stands for, if it has no path.
func (n *notice) namesDescriptor(call signature) bool {
	hasPath := call.path != 0 && n.args[call.path-1] != 0
	hasDescriptor := n.at(call.dir, unix.AT_FDCWD) != unix.AT_FDCWD
	return call.action == SetAttributes && ((hasDescriptor && !hasPath) || n.at(call.flags, 0)&unix.AT_EMPTY_PATH != 0)
}

// readOpen reads what differs between open, creat, openat2 and truncate.
func (n *notice) readOpen(call signature, r *request) {
	switch {
	case call.length != 0:
		r.flags = unix.O_WRONLY
		r.truncates = true
		r.length = int64(n.args[call.length-1]) | int64(n.at(call.lengthHigh, 0))<<32
	case call.how != 0:
		var how unix.OpenHow
		_, _ = binary.Decode(n.read(n.args[call.how-1], make([]byte, unix.SizeofOpenHow)), binary.NativeEndian, &how)
		r.flags = int(how.Flags)
		r.mode = uint32(how.Mode)
		r.resolve = how.Resolve
	case call.flags == 0:
		r.flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
	}
	r.to.follows = r.flags&unix.O_NOFOLLOW == 0 && r.flags&onlyNew != onlyNew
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
	return n.textAt(n.args[place-1])
}

// textAt returns a string in the caller's memory. One that is longer than a path can be is cut.
func (n *notice) textAt(address uint64) (_ string, isWhole bool) {
	const usualPath = 256
	var text []byte
	for _, size := range []int{usualPath, unix.PathMax} {
		if text, _, isWhole = bytes.Cut(n.read(address, make([]byte, size)), []byte{0}); isWhole {
			break
		}
	}
	return string(text), isWhole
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

package seccomp

import (
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// FileAction is what a [FileCall] would do.
type FileAction int

// The actions.
const (
	// OpenToWrite also stands for truncate.
	OpenToWrite FileAction = iota
	Rename
	HardLink
	Symlink
	Remove
	RemoveFolder
	// MakeNode makes a named pipe, or an empty file.
	MakeNode
	// SetAttributes changes an [Attribute]. It is for callers that have the same mounts as the shield, which makes each such change.
	SetAttributes
	// Connect is to a unix socket that has a path.
	Connect
)

// Attribute is something that a file has beside its contents.
type Attribute int

// The attributes.
const (
	OwnerOrTimes Attribute = iota
	FileMode
	Extended
)

// FileJudge sees calls on files before the kernel does, for what neither a mount nor Landlock can
// say: they know no name that does not exist yet.
//
// A call that is left to the kernel has its path read again there, and a second thread can swap that
// in between. Nor does the judge see a program whose memory it may not read. So it is a boundary
// only in the folders that it brokers, and for attributes.
type FileJudge struct {
	Actions []FileAction
	// Minds picks the calls for Answer, by their action and paths alone. All other calls wait meanwhile, so it must not block.
	Minds  func(FileCall) bool
	Answer func(FileCall) FileAnswer
	// Brokers says which of a thread's changes Landlock refuses at a path. The shield makes each of those
	// that passes, from its own copy of the path. It may be nil.
	Brokers func(thread int, path string) Brokering
	// MakesEachTruncate is for a Landlock that does not judge truncate. That call then fails unless the shield makes it.
	MakesEachTruncate bool
	// IsOn is false until the sandbox has been built. Until then, every call is left to the kernel.
	IsOn *atomic.Bool
	// Changing is held from the look at a call's paths until the shield has answered it, or made its change. So no
	// other change can move a folder in between.
	Changing *sync.Mutex
	// Root, while it is set, is a folder from which all callers see the same links. It makes the look for Minds quicker.
	Root *atomic.Pointer[os.File]
}

// Brokering is a set of the changes that the shield makes in a folder.
type Brokering int

// Its members.
const (
	BrokersAll Brokering = 1 << iota
	// BrokersPaths is for the changes by which a path could come to lead elsewhere: those that make or move a link, and
	// those that move a folder. Landlock takes that for its removal. It includes truncate.
	BrokersPaths
	// BrokersMoves is for renames and hard links. Before Linux 5.19, Landlock refuses each from one folder to another.
	BrokersMoves
	// RefusesTheRest is for a caller that Landlock does not bind. If its path leads out of the brokered
	// folders, the call fails, since that path could lead back in by the time the kernel reads it.
	RefusesTheRest
)

// RenameExchange is the flag with which a Rename swaps two names.
const RenameExchange = 2

// BrokeredDomain is passed to landlock_create_ruleset and landlock_restrict_self, as a further argument that the kernel ignores, for a
// domain whose only rule in the brokered folders is that they are brokered. Any other domain binds the shield too.
const BrokeredDomain = 0x62726f6b

// FileCall is a system call that waits for its answer.
type FileCall struct {
	Action FileAction
	// To is the file or the new name, and From the old name in a Rename or a HardLink.
	To, From Place
	// Target is that of a Symlink.
	Target string
	// Flags are those of open, or of renameat2.
	Flags int
	// Mode is the one that the file would get.
	Mode      fs.FileMode
	Attribute Attribute
	// IsAgents says that an agent's own process makes the call.
	IsAgents bool
}

// Place is a name in a folder, as the caller sees them through its mounts.
type Place struct {
	// Path has no link in it.
	Path string
	// File is nil if nothing has the name.
	Folder, File fs.FileInfo
	// IsFolder is known to Minds too, for the From of a Rename.
	IsFolder bool
	// IsFolderReadOnly and IsFileReadOnly say that they are on a read-only mount.
	IsFolderReadOnly, IsFileReadOnly bool
	// IsFolderClosed says that the folder's mode lets no name be made or removed.
	IsFolderClosed bool
}

// FileAnswer is the fate of a call. Its zero value lets the call pass.
type FileAnswer struct {
	// IsDone has the call return 0, and Errno has it fail.
	IsDone bool
	Errno  syscall.Errno
	// File is what an open returns. It is closed here.
	File *os.File
}

// ExecJudge can have a process run another program than the one that it asks for. It trusts the
// process, which could change its mind after the answer.
type ExecJudge struct {
	// Minds picks the calls for Answer, by the calling thread. It must not block.
	Minds  func(thread int) bool
	Answer func(ExecCall) ExecAnswer
	// Failed is told of a call that was refused because the kernel does not let the shield change it.
	Failed func(error)
}

// ExecCall is an execve that waits for its answer.
type ExecCall struct {
	Thread int
	// Path is as the caller gave it. Each of Argv and Env is cut at 4 KiB.
	Path      string
	Argv, Env []string
}

// ExecAnswer is the fate of an execve. Its zero value lets the call pass.
type ExecAnswer struct {
	Errno syscall.Errno
	// Instead is the program to run, with the same arguments and environment. The call then comes again, with this path.
	Instead string
}

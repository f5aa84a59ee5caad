package seccomp

import (
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
)

// FileAction is what a [FileCall] would do.
type FileAction int

// The actions.
const (
	OpenToWrite FileAction = iota
	Rename
	HardLink
	Symlink
	Remove
	// SetAttributes changes a mode, an owner, a time or an extended attribute.
	SetAttributes
	// Connect is to a unix socket that has a path.
	Connect
	// Execute is the start of a program. The Path of its To is as the caller gave it, links and all.
	Execute
)

// FileJudge sees calls on files before the kernel does, for what neither a mount nor Landlock can
// say: they know no name that does not exist yet.
//
// A call that it passes is carried out by the kernel, which reads the path again. So a second thread
// can swap the path in between. Nor does it see 32-bit programs, those whose memory it may not read,
// or paths through another process's /proc. Whoever uses it needs a second line for those.
type FileJudge struct {
	Actions []FileAction
	// Minds picks the calls for Answer, by their action and paths alone. All other calls wait meanwhile, so it must not block.
	Minds  func(FileCall) bool
	Answer func(FileCall) FileAnswer
	// Root, while it is set, is a folder from which all callers see the same links. It makes the look for Minds quicker.
	Root *atomic.Pointer[os.File]
}

// FileCall is a system call that waits for its answer.
type FileCall struct {
	Action FileAction
	// To is the file or the new name, and From the old name in a Rename or a HardLink.
	To, From Place
	// Target is that of a Symlink.
	Target string
	// Flags are those of open, or of renameat2.
	Flags int
	// Mode is the one that a new file would get.
	Mode fs.FileMode
	// Env is what an Execute gives its program.
	Env []string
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
	// IsFolderReadOnly and IsFileReadOnly say that the caller cannot write them.
	IsFolderReadOnly, IsFileReadOnly bool
}

// FileAnswer is the fate of a call. Its zero value leaves the call to the kernel.
type FileAnswer struct {
	// IsDone has the call return 0, and Errno has it fail.
	IsDone bool
	Errno  syscall.Errno
	// File is what an open returns. It is closed here.
	File *os.File
}

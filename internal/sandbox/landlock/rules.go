package landlock

import "github.com/agentrun/agentrun/internal/sandbox/mounts"

// The Landlock ABI versions that brought what we rely on.
const (
	ABIFirst    = 1 // Linux 5.13 to 5.18
	ABIRefer    = 2 // below it, no file can be moved to another folder
	ABITruncate = 3
	ABITCP      = 4
	ABIIoctl    = 5
	ABIScope    = 6
	ABIUnix     = 9
)

// Kernel is what this machine can enforce.
type Kernel struct {
	Landlock       int    // the ABI version; 0 when there is none
	WhyNot         string // why Landlock is 0
	Seccomp        bool   // a socket filter can be installed
	WhyNoBroker    string // empty when connect calls can be brokered
	WhyNoShield    string // empty when signals can be judged one by one
	Namespace      mounts.Namespace
	WhyNoNamespace string
	// InContainer says that the processes, terminals and shared memory here are not the host's.
	InContainer bool
	// HasUnshare says that util-linux's unshare is at [Unshare].
	HasUnshare bool
}

// Unshare is the program by which a process enters a user namespace of its own, which no Go program can do.
const Unshare = "/usr/bin/unshare"

// Access is what a rule grants.
type Access string

// The kinds of access. Each but List includes Read.
const (
	List   Access = "list" // see the names in a folder
	Read   Access = "read"
	Socket Access = "socket" // connect to the unix sockets that others have made
	Device Access = "device" // write and control existing devices
	Write  Access = "write"
	Create Access = "create" // Write, to a directory that is made when missing
	// CreateFile is Write, to a file that is made when missing.
	CreateFile Access = "create-file"
	// Brokered is Write, less all by which a file could be made, changed or moved. The shield does that for the session.
	Brokered Access = "brokered"
	// BrokeredPaths is Write, less the making and moving of links, and the moving and removal of folders.
	BrokeredPaths Access = "brokered-paths"
)

// Writes reports whether the access lets files be changed.
func (a Access) Writes() bool { return a == Write || a == Create || a == CreateFile }

// Rule grants access to a file, or to all below a directory. The path is free of symbolic links.
type Rule struct {
	Access Access `json:"access"`
	Path   string `json:"path"`
	// Why says what the path is, for `agentrun why`.
	Why string `json:"why,omitempty"`
}

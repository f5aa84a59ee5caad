package landlock

import "github.com/agentrun/agentrun/internal/sandbox/mounts"

// The Landlock ABI versions that brought what we rely on.
const (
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
}

// Access is what a rule grants.
type Access string

// The kinds of access. Each includes Read.
const (
	Read   Access = "read"
	Socket Access = "socket" // connect to unix sockets
	Device Access = "device" // write and control existing devices
	Write  Access = "write"
	Create Access = "create" // Write, to a directory that is made when missing
	// CreateFile is Write, to a file that is made when missing.
	CreateFile Access = "create-file"
)

// Writes reports whether the access lets files be changed.
func (a Access) Writes() bool { return a == Write || a == Create || a == CreateFile }

// Rule grants access to a file, or to all below a directory. The path is free of symbolic links.
type Rule struct {
	Access Access `json:"access"`
	Path   string `json:"path"`
	// Except is a folder below Path that stays closed; "" if there is none.
	Except string `json:"except,omitempty"`
	// Why says what the path is, for `agentrun why`.
	Why string `json:"why,omitempty"`
}

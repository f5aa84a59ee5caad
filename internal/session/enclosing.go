package session

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Enclosure is the session that a process runs in.
type Enclosure struct {
	// Client reaches the innermost session.
	Client Client
	// Guard is the strongest mode among all the sessions around the process.
	Guard mode.Guard
}

// Enclosing returns the session that the calling process is in, if any. It goes
// by ancestry, which no process can shed below a subreaper. Where a pid namespace
// hides the ancestors, the monitors are asked, and the socket's variable can only
// add to that.
func Enclosing() (Enclosure, bool) {
	var e Enclosure
	for _, st := range proc.Ancestors(os.Getpid()) {
		if st.Name != "agentrun" {
			continue
		}
		if argv := proc.Argv(st.PID); isMonitor(st, argv) {
			e.Guard = mode.Stricter(e.Guard, mode.Guard(argv[3]))
			if e.Client == "" {
				e.Client = Client(SocketIn(argv[4]))
			}
		}
	}
	if socket, err := os.Readlink(mounts.Session); err == nil { // a sandbox's pid namespace hides its monitor
		guard, _ := Client(socket).call(VerbEncloses, "", shortWait)
		e = Enclosure{Client: cmp.Or(e.Client, Client(socket)), Guard: mode.Stricter(e.Guard, cmp.Or(mode.Guard(guard), mode.GuardBlock))}
	}
	if e.Client == "" {
		e = beyondNamespace()
	}
	socket := os.Getenv(hookclient.SocketVariable)
	if e.Client == "" && socket != "" {
		if info, err := os.Stat(socket); err == nil && info.Mode()&fs.ModeSocket != 0 {
			e = Enclosure{Client: Client(socket), Guard: mode.GuardBlock}
		}
	}
	return e, e.Client != ""
}

// beyondNamespace asks the sessions of other pid namespaces whether the caller
// is theirs. An agent's own sandbox may make such a namespace and also forbid the asking,
// which is then taken for a yes.
func beyondNamespace() (e Enclosure) {
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return e
	}
	space := proc.PIDSpace()
	for _, r := range readRecords(dir) {
		socket := SocketIn(r.Folder)
		if _, err := os.Stat(socket); err != nil || r.PIDSpace == space {
			continue
		}
		guard, err := r.Client().call(VerbEncloses, "", shortWait)
		if errors.Is(err, syscall.EPERM) {
			guard = string(mode.GuardBlock)
		}
		if guard != "" { // the records come oldest first, so the innermost is last
			e = Enclosure{Client: Client(socket), Guard: mode.Stricter(e.Guard, mode.Guard(guard))}
		}
	}
	return e
}

// IsSandboxed reports whether the innermost session confines the caller.
func (e Enclosure) IsSandboxed() bool {
	checks, _ := e.Client.Checks()
	return checks.Sandboxed
}

// IsInside reports whether the process with this pid is in any session.
func IsInside(pid int) bool {
	return slices.ContainsFunc(proc.Ancestors(pid), func(st proc.Stat) bool { return st.Name == "agentrun" && isMonitor(st, proc.Argv(st.PID)) })
}

package monitor

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/hookclient"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/state"
)

// Enclosure is the session that a process runs in.
type Enclosure struct {
	// Client reaches the innermost session.
	Client Client
	// Guard is the strongest mode among all the sessions around the process.
	Guard string
}

// StrongerGuard returns the stricter of two guard modes.
func StrongerGuard(a, b string) string {
	modes := []string{"off", "audit", "block", "strict"}
	return modes[max(0, slices.Index(modes, a), slices.Index(modes, b))]
}

// Enclosing returns the session that the calling process is in, if any. It goes
// by ancestry, which no process can shed below a subreaper. Where a pid namespace
// hides the ancestors, the monitors are asked, and the socket's variable can only
// add to that.
func Enclosing() (Enclosure, bool) {
	var e Enclosure
	for _, st := range proctree.Ancestors(os.Getpid()) {
		if st.Name != "agentrun" {
			continue
		}
		if argv := proctree.Argv(st.PID); isMonitor(st, argv) {
			if e.Guard = StrongerGuard(e.Guard, argv[3]); e.Client == "" {
				e.Client = Client(SocketIn(argv[4]))
			}
		}
	}
	if e.Client == "" {
		e = beyondNamespace()
	}
	if socket := os.Getenv(hookclient.SocketVariable); e.Client == "" && socket != "" {
		if info, err := os.Stat(socket); err == nil && info.Mode()&fs.ModeSocket != 0 {
			e = Enclosure{Client: Client(socket), Guard: "block"}
		}
	}
	return e, e.Client != ""
}

// isMonitor recognises a process with the command line that [Argv] gives.
func isMonitor(st proctree.Stat, argv []string) bool {
	return st.Name == "agentrun" && len(argv) == 5 && argv[1] == "monitor"
}

// beyondNamespace asks the sessions of other pid namespaces whether the caller
// is theirs. codex's sandbox makes such a namespace and also forbids the asking,
// which is then taken for a yes.
func beyondNamespace() (e Enclosure) {
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return e
	}
	space := pidSpace()
	for _, r := range readRecords(dir) {
		socket := SocketIn(r.Folder)
		if _, err := os.Stat(socket); err != nil || r.PIDSpace == space {
			continue
		}
		guard, err := Client(socket).call(verbEncloses, nil, 2*time.Second)
		if errors.Is(err, syscall.EPERM) {
			guard = []byte("block")
		}
		if len(guard) > 0 { // the records come oldest first, so the innermost is last
			e = Enclosure{Client: Client(socket), Guard: StrongerGuard(e.Guard, string(guard))}
		}
	}
	return e
}

// encloses answers verbEncloses: the guard's mode if pid is in this session, and otherwise nothing.
func (s *session) encloses(pid int) []byte {
	if slices.ContainsFunc(proctree.Ancestors(pid), func(st proctree.Stat) bool { return st.PID == os.Getpid() }) {
		return []byte(s.Guard)
	}
	return nil
}
